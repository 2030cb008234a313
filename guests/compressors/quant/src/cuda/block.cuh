// One block of a batch, its scratch space, and the tiles into which it is cut.
#pragma once

#include "stream.cuh"

// The result for a block that is left to the CPU, as in mod.rs.
constexpr u32 DECLINED = ~0u;
// The places that one CUDA block takes: a group of 32 for each thread.
constexpr u32 TILE = 32 * THREADS;

// A block's offsets into the batch's buffers, and the stride of each of its four axes, with the
// fastest first. The last stride is the count of its elements. mod.rs fills these in.
struct Job {
    u64 values, stream, scratch;
    u32 stream_size, strides[5];
};

// The first argument of each kernel is a table of jobs, and these follow.
#define BATCH const Job *jobs, u8 *values, u8 *streams, u32 *scratch, u32 *results, u32 element
#define BLOCK Block(jobs[blockIdx.x], values, streams, scratch, results[blockIdx.x], element)

// What the kernel that sees a whole block tells the later ones, which see a tile each.
struct Head {
    u64 step;
    // Whether anything is left to do.
    u32 goes_on;
    u32 axes, runs;
    // A place in the stream. For the encoder it is the end of the runs, and for the decoder the
    // start of the widths.
    u32 at;
};

struct Block {
    const u32 *strides;
    u8 *values, *stream;
    u32 &result;
    u32 element, size, stream_size, count, groups, tiles;
    // The scratch space, whose length mod.rs must know. It starts with two words for each element.
    u32 *indices, *spare;
    // For each group: a bit for each value that is stored exactly, and one for each start of a run.
    u32 *marks, *starts;
    // For each group: the end of the last unmarked place before it, and its width.
    u32 *kept;
    u8 *widths;
    // For each tile: a count of bit planes, and what else a kernel passes on to the next.
    u32 *planes, *notes;
    Head *head;

    __device__ Block(const Job &job, u8 *all_values, u8 *streams, u32 *scratch, u32 &result,
                     u32 element)
        : strides(job.strides),
          values(all_values + job.values),
          stream(streams + job.stream),
          result(result),
          element(element) {
        // The SDK lists two integers of each size, and then the three floats.
        size = element < 8 ? 1 << element / 2 : 2 << (element - 8);
        stream_size = job.stream_size;
        count = strides[4];
        groups = (count + 31) / 32;
        tiles = (count + TILE - 1) / TILE;
        indices = scratch + job.scratch;
        spare = indices + 32 * groups;
        head = reinterpret_cast<Head *>(spare + 32 * groups);
        marks = reinterpret_cast<u32 *>(head + 1);
        starts = marks + groups;
        kept = starts + groups;
        planes = kept + groups;
        notes = planes + tiles;
        widths = reinterpret_cast<u8 *>(notes + tiles);
    }

    // The places of this CUDA block. The grid is as high as the largest block has tiles.
    __device__ Range tile() const {
        return {least(count, blockIdx.y * TILE), least(count, (blockIdx.y + 1) * TILE)};
    }

    __device__ bool has_tile() const { return blockIdx.y < tiles; }

    __device__ u64 bits(u32 at) const {
        switch (size) {
            case 1: return values[at];
            case 2: return reinterpret_cast<const u16 *>(values)[at];
            case 4: return reinterpret_cast<const u32 *>(values)[at];
            default: return reinterpret_cast<const u64 *>(values)[at];
        }
    }

    __device__ void set_bits(u32 at, u64 bits) const {
        switch (size) {
            case 1: values[at] = static_cast<u8>(bits); break;
            case 2: reinterpret_cast<u16 *>(values)[at] = static_cast<u16>(bits); break;
            case 4: reinterpret_cast<u32 *>(values)[at] = static_cast<u32>(bits); break;
            default: reinterpret_cast<u64 *>(values)[at] = bits;
        }
    }
};

// Neighbouring elements, which a thread loads and stores with few wide accesses.
template <class T>
struct alignas(sizeof(T) == 1 ? 8 : 16) Eight {
    T of[8];

    // Only the first `count` need exist. The others are 0.
    __device__ static Eight load(const T *from, u32 count) {
        if (is_whole(from, count)) return *reinterpret_cast<const Eight *>(from);
        Eight eight;
#pragma unroll
        for (u32 at = 0; at < 8; at++) eight.of[at] = at < count ? from[at] : 0;
        return eight;
    }

    __device__ void store(T *to, u32 count) const {
        if (is_whole(to, count)) {
            *reinterpret_cast<Eight *>(to) = *this;
            return;
        }
#pragma unroll
        for (u32 at = 0; at < 8; at++)
            if (at < count) to[at] = of[at];
    }

    __device__ static bool is_whole(const T *place, u32 count) {
        return count >= 8 && reinterpret_cast<u64>(place) % alignof(Eight) == 0;
    }
};
