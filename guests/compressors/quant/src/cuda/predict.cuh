// The Lorenzo predictor. It follows the crate `h5zwasm-predict`.
#pragma once

#include "exact.cuh"
#include "pack.cuh"

// How many places `choose` samples. It must equal the crate's SAMPLES, and the places must be those
// of its `spread`, or the GPU would write other bytes than the CPU.
constexpr u32 SAMPLES = 600;

__device__ inline u32 zigzag(u32 word) { return word << 1 ^ (0 - (word >> 31)); }

// Adds the bits that the difference at one place takes, for each set of axes, to `costs`.
__device__ inline void add_costs(const Block &block, bool has_runs, u32 at, u32 (&costs)[16]) {
    u32 inner = 0, corners[16];
#pragma unroll
    for (u32 axis = 0; axis < 4; axis++)
        inner |= (at % block.strides[axis + 1] >= block.strides[axis]) << axis;
#pragma unroll
    for (u32 set = 0; set < 16; set++) {
        u32 place = at;
#pragma unroll
        for (u32 axis = 0; axis < 4; axis++) place -= set >> axis & 1 ? block.strides[axis] : 0;
        corners[set] = set & ~inner ? 0 : has_runs ? held(block, place) : block.indices[place];
    }
    // The values at the corners of a box become the differences along each set of its axes.
#pragma unroll
    for (u32 axis = 1; axis < 16; axis *= 2) {
#pragma unroll
        for (u32 set = 0; set < 16; set++)
            if (set & axis) corners[set] = corners[set ^ axis] - corners[set];
    }
#pragma unroll
    for (u32 set = 1; set < 16; set++) costs[set] += 32 - __clz(zigzag(corners[set]));
}

// The axes whose differences take the fewest bits in a sample.
__device__ inline u32 choose(const Block &block, bool has_runs) {
    __shared__ u32 totals[16];
    if (threadIdx.x < 16) totals[threadIdx.x] = 0;
    __syncthreads();
    u32 sets = 1, costs[16] = {};
#pragma unroll
    for (u32 axis = 0; axis < 4; axis++) sets <<= block.strides[axis + 1] > block.strides[axis];
#pragma unroll 1
    for (u32 sample = threadIdx.x; sample < least(SAMPLES, block.count); sample += THREADS)
        add_costs(block, has_runs, __umulhi(sample * 0x9e3779b9u, block.count), costs);
#pragma unroll
    for (u32 set = 1; set < 16; set++) {
        if (set >= sets) continue;
        const u32 cost = sum_warp(costs[set]);
        if (lane() == 0) atomicAdd(&totals[set], cost);
    }
    __syncthreads();
    u32 best = 1;
    for (u32 set = 2; set < sets; set++) best = totals[set] < totals[best] ? set : best;
    return best;
}

// The difference at a place along `N` axes. `back` leads to its neighbour along each, or is 0.
template <int N>
__device__ u32 difference(const u32 *indices, u32 at, const u32 *back) {
    if constexpr (N == 0) {
        return indices[at];
    } else {
        const u32 behind = difference<N - 1>(indices, at - back[N - 1], back);
        return difference<N - 1>(indices, at, back) - behind * least(back[N - 1], 1);
    }
}

// Puts the zigzags of the tile's differences along `N` axes into `shared`.
template <int N>
__device__ void subtract_along(const Block &block, u32 axes, u32 *shared) {
    const Range tile = block.tile();
    // A place's phase is its offset within its line, plane or volume. Stepping it spares a
    // division.
    u32 strides[N], periods[N], phases[N], steps[N];
#pragma unroll
    for (int nth = 0; nth < N; nth++, axes &= axes - 1) {
        const u32 *stride = block.strides + 31 - __clz(axes & (0 - axes));
        strides[nth] = stride[0];
        periods[nth] = stride[1];
        phases[nth] = (tile.start + threadIdx.x) % periods[nth];
        steps[nth] = THREADS % periods[nth];
    }
    u32 *slot = shared + padded(threadIdx.x), at = tile.start + threadIdx.x;
#pragma unroll 4
    for (; at < tile.end; at += THREADS, slot += padded(THREADS)) {
        u32 back[N];
#pragma unroll
        for (int nth = 0; nth < N; nth++) {
            back[nth] = phases[nth] >= strides[nth] ? strides[nth] : 0;
            phases[nth] += steps[nth];
            phases[nth] = least(phases[nth], phases[nth] - periods[nth]);
        }
        *slot = zigzag(difference<N>(block.indices, at, back));
    }
    if (at < tile.start + TILE) *slot = 0;
    __syncthreads();
}

__device__ inline void subtract(const Block &block, u32 axes, u32 *shared) {
    switch (__popc(axes)) {
        case 1: return subtract_along<1>(block, axes, shared);
        case 2: return subtract_along<2>(block, axes, shared);
        case 3: return subtract_along<3>(block, axes, shared);
        default: return subtract_along<4>(block, axes, shared);
    }
}

// Turns the groups of a tile into running sums along the fastest axis. A row that has started in an
// earlier tile is left to `carry_rows`, for which the sum at the tile's end is noted.
__device__ inline void add_up_rows(const Block &block, Group &group) {
    __shared__ u32 sums_before[THREADS];
    const u32 extent = block.strides[1], own = 32 * threadIdx.x;
    const u32 x = (block.tile().start + own) % extent;
    u32 row_starts = 0, sum = 0;
#pragma unroll 1
    for (u32 at = x == 0 ? 0 : extent - x; at < 32; at += extent) row_starts |= 1u << at;
#pragma unroll
    for (u32 at = 0; at < 32; at++) sum = (row_starts & 1u << at ? 0 : sum) + group.words[at];
    sums_before[threadIdx.x] = scan(sum, Sum()).before;
    __syncthreads();
    sum = sums_before[threadIdx.x] - sums_before[(own - least(own, x)) / 32];
#pragma unroll
    for (u32 at = 0; at < 32; at++)
        group.words[at] = sum = (row_starts & 1u << at ? 0 : sum) + group.words[at];
    if (threadIdx.x == THREADS - 1) block.notes[blockIdx.y] = sum;
}

// Adds what earlier tiles have of a tile's first row to the rest of that row.
__device__ inline void carry_rows(const Block &block) {
    const Range tile = block.tile();
    const u32 extent = block.strides[1], x = tile.start % extent;
    if (x == 0) return;
    const u32 sum = sum_of(block.notes, {(tile.start - x) / TILE, blockIdx.y});
    const u32 end = least(tile.end, tile.start + extent - x);
    for (u32 at = tile.start + threadIdx.x; at < end; at += THREADS) block.indices[at] += sum;
}

// Running sums along a part of a line, which start from `sum`.
__device__ inline void add_up_part(u32 *words, u32 stride, Range part, u32 sum) {
    // Loading so many before storing any hides the memory's latency.
    constexpr u32 AHEAD = 16;
    u32 at = part.start;
    for (; at + AHEAD <= part.end; at += AHEAD) {
        u32 next[AHEAD];
#pragma unroll
        for (u32 nth = 0; nth < AHEAD; nth++) next[nth] = words[(at + nth) * stride];
#pragma unroll
        for (u32 nth = 0; nth < AHEAD; nth++) words[(at + nth) * stride] = sum += next[nth];
    }
    for (; at < part.end; at++) words[at * stride] = sum += words[at * stride];
}

// Running sums along a slower axis. A CUDA block takes neighbouring lines, and if those are long or
// few, several threads share each.
__device__ inline void add_up_lines(const Block &block, u32 axis) {
    __shared__ u32 totals[THREADS];
    const u32 stride = block.strides[axis], extent = block.strides[axis + 1] / stride;
    const u32 lines = block.count / extent, abreast = least(lines, extent > THREADS ? 32 : THREADS);
    if (extent == 1) return;
    const u32 parts = THREADS / abreast, part = threadIdx.x / abreast;
    for (u32 first = blockIdx.y * abreast; first < lines; first += gridDim.y * abreast) {
        const u32 line = first + threadIdx.x % abreast;
        u32 *words = block.indices + line / stride * stride * extent + line % stride;
        const Range own = line < lines ? share(extent, part, parts) : Range{0, 0};
        u32 before = 0;
        if (parts > 1) {
            u32 total = 0;
#pragma unroll 8
            for (u32 at = own.start; at < own.end; at++) total += words[at * stride];
            totals[threadIdx.x] = total;
            __syncthreads();
            for (u32 earlier = 1; earlier <= part; earlier++)
                before += totals[threadIdx.x - earlier * abreast];
            __syncthreads();
        }
        add_up_part(words, stride, own, before);
    }
}
