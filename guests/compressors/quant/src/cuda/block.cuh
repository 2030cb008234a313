// One block of a batch, and the pieces of its stream.
#pragma once

#include "team.cuh"

// A block's offsets into the batch's buffers, and its extents with the fastest first. mod.rs fills
// these in.
struct Job {
    u64 values, stream, stream_size, scratch;
    u64 extents[4];
};

// The most elements of a block. With more, an index or a number of the stream could pass 28 bits,
// which is all that Reader::number takes.
constexpr u64 MAX_COUNT = 1 << 24;
// The bytes of a stream's header: one of flags, and eight of the step.
constexpr u32 HEADER = 9;

struct Block {
    u8 *values, *stream;
    u32 size, stream_size, count, groups;
    u32 strides[5];
    // Scratch space: a word for each element, another for each, and one for each group of 32.
    u32 *indices, *spare, *per_group;

    __device__ Block(const Job &job, u8 *all_values, u8 *streams, u32 *scratch, u32 element_size)
        : values(all_values + job.values), stream(streams + job.stream), size(element_size) {
        stream_size = static_cast<u32>(job.stream_size);
        strides[0] = 1;
#pragma unroll
        for (int axis = 0; axis < 4; axis++) strides[axis + 1] = strides[axis] * job.extents[axis];
        count = strides[4];
        groups = (count + 31) / 32;
        indices = scratch + job.scratch;
        spare = indices + 32 * groups;
        per_group = spare + 32 * groups;
    }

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

// A stream has no alignment, so these go byte by byte.
__device__ inline void put_bytes(u8 *to, u64 bits, u32 len) {
    for (u32 byte = 0; byte < len; byte++) to[byte] = static_cast<u8>(bits >> 8 * byte);
}

__device__ inline u64 get_bytes(const u8 *from, u32 len) {
    u64 bits = 0;
    for (u32 byte = 0; byte < len; byte++) bits |= static_cast<u64>(from[byte]) << 8 * byte;
    return bits;
}

// Writes a stream, or with no bytes only measures it.
struct Writer {
    u8 *bytes;
    u32 at;

    __device__ void put(u64 bits, u32 len) {
        if (bytes) put_bytes(bytes + at, bits, len);
        at += len;
    }

    __device__ void number(u32 number) {
        for (; number >= 0x80; number >>= 7) put(number | 0x80, 1);
        put(number, 1);
    }
};

// Reads a stream that may be damaged. Once it has failed, its results mean nothing.
struct Reader {
    const u8 *bytes;
    u32 at, end;
    bool has_failed;

    // Moves past `len` bytes, and returns where they start.
    __device__ u32 skip(u32 len) {
        has_failed |= len > end - at;
        if (has_failed) return 0;
        at += len;
        return at - len;
    }

    __device__ u64 get(u32 len) {
        const u32 start = skip(len);
        return has_failed ? 0 : get_bytes(bytes + start, len);
    }

    __device__ u32 number() {
        u32 number = 0;
        for (u32 shift = 0; shift < 28; shift += 7) {
            const u32 byte = static_cast<u32>(get(1));
            number |= (byte & 0x7f) << shift;
            if (byte < 0x80) return number;
        }
        has_failed = true;
        return 0;
    }
};
