// Bit packing. It follows pack.rs. A thread takes a whole group, whose 32 words become its 32 bit
// planes when they are transposed as a matrix of bits.
#pragma once

#include "block.cuh"

// A tile in shared memory has a word of padding after each group. So a warp meets no conflict of
// banks, whether its lanes take neighbouring places or neighbouring groups.
constexpr u32 PADDED_TILE = 33 * THREADS;

__device__ inline u32 padded(u32 place) { return place + place / 32; }

struct Group {
    u32 words[32];

    // Swaps the two off-diagonal quarters of the matrix, then those of each quarter, and so on.
    __device__ void transpose() {
#pragma unroll
        for (u32 round = 0; round < 5; round++) {
            const u32 side = 16 >> round, low = ~0u / ((1u << side) + 1);
#pragma unroll
            for (u32 row = 0; row < 32; row++) {
                if (row & side) continue;
                const u32 differing = (words[row] >> side ^ words[row + side]) & low;
                words[row + side] ^= differing;
                words[row] ^= differing << side;
            }
        }
    }
};

// Packs the tile that lies in `shared`, with zeros to the end of its last group. The widths and the
// planes go to the scratch space, as their place in the stream depends on the earlier tiles.
__device__ inline void pack(const Block &block, u32 *shared) {
    const u32 index = blockIdx.y * THREADS + threadIdx.x;
    Group group;
    u32 any = 0;
    if (index < block.groups) {
#pragma unroll
        for (u32 at = 0; at < 32; at++) any |= group.words[at] = shared[33 * threadIdx.x + at];
        block.widths[index] = static_cast<u8>(32 - __clz(any));
    }
    const u32 width = 32 - __clz(any);
    const Scan planes = scan(width, Sum());
    if (width != 0) group.transpose();
#pragma unroll
    for (u32 bit = 0; bit < 32; bit++)
        if (bit < width) shared[planes.before + bit] = group.words[bit];
    __syncthreads();
    u32 *out = block.spare + block.tile().start;
    for (u32 at = threadIdx.x; at < planes.total; at += THREADS) out[at] = shared[at];
    if (threadIdx.x == 0) block.planes[blockIdx.y] = planes.total;
}

// Moves a packed tile into the stream, if that has room for all tiles.
__device__ inline void gather(const Block &block) {
    const u32 before = sum_of(block.planes, {0, blockIdx.y});
    const u32 len = 1 + block.groups + 4 * sum_of(block.planes, {0, block.tiles});
    Writer measure = {nullptr, block.head->at};
    measure.number(len);
    const bool is_first = blockIdx.y == 0 && threadIdx.x == 0;
    if (is_first) block.result = measure.at + len;
    if (measure.at + len > block.stream_size) return;

    if (is_first) {
        Writer writer = {block.stream, block.head->at};
        writer.number(len);
        writer.put(block.head->axes, 1);
    }
    u8 *widths = block.stream + measure.at + 1;
    const u32 index = blockIdx.y * THREADS + threadIdx.x;
    if (index < block.groups) widths[index] = block.widths[index];
    put_words(widths + block.groups + 4 * before, block.spare + block.tile().start,
              block.planes[blockIdx.y]);
}

// Notes how many planes come before each tile. Tells whether the widths and all planes fit into
// `len` bytes, which are at least as many as the groups.
__device__ inline bool find_planes(const Block &block, const u8 *widths, u32 len) {
    bool is_damaged = false;
    for (u32 tile = warp(); tile < block.tiles; tile += WARPS) {
        u32 planes = 0;
#pragma unroll
        for (u32 round = 0; round < WARPS; round++) {
            const u32 group = tile * THREADS + 32 * round + lane();
            const u32 width = group < block.groups ? widths[group] : 0;
            planes += width;
            is_damaged |= width > 32;
        }
        planes = sum_warp(planes);
        if (lane() == 0) block.notes[tile] = planes;
    }
    if (__syncthreads_or(is_damaged)) return false;
    const Range own = share(block.tiles, threadIdx.x, THREADS);
    u32 planes = 0;
    for (u32 tile = own.start; tile < own.end; tile++) planes += block.notes[tile];
    const Scan counted = scan(planes, Sum());
    for (u32 tile = own.start, before = counted.before; tile < own.end; tile++) {
        block.planes[tile] = before;
        before += block.notes[tile];
    }
    return 4 * counted.total <= len - block.groups;
}

// This thread's group of the tile, as differences. Afterwards `shared` is free again.
__device__ inline Group unpack(const Block &block, u32 *shared) {
    const u8 *widths = block.stream + block.head->at;
    const u32 index = blockIdx.y * THREADS + threadIdx.x;
    const u32 width = index < block.groups ? widths[index] : 0;
    const Scan planes = scan(width, Sum());
    get_words(shared, widths + block.groups + 4 * block.planes[blockIdx.y], planes.total);
    __syncthreads();
    Group group;
#pragma unroll
    for (u32 bit = 0; bit < 32; bit++)
        group.words[bit] = bit < width ? shared[planes.before + bit] : 0;
    __syncthreads();
    // The lowest plane has the signs of the zigzags, so a few operations undo all 32 of them.
    const u32 signs = group.words[0];
#pragma unroll
    for (u32 bit = 0; bit < 31; bit++) group.words[bit] = group.words[bit + 1] ^ signs;
    group.words[31] = signs;
    group.transpose();
    return group;
}
