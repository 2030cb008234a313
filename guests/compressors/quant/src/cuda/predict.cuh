// The Lorenzo predictor. It follows the crate `h5zwasm-predict`.
#pragma once

#include "block.cuh"

// How many places `choose` samples. It must equal the crate's SAMPLES, and the places must be those
// of its `spread`, or the GPU would write other bytes than the CPU.
constexpr u32 SAMPLES = 600;

// The zigzag of an index's Lorenzo difference along a set of axes.
__device__ inline u32 residual(const Block &block, u32 at, u32 axes) {
    u32 steps[4];
#pragma unroll
    for (int axis = 0; axis < 4; axis++) {
        steps[axis] = block.strides[axis];
        if (axes >> axis & 1 && at % block.strides[axis + 1] < steps[axis]) axes &= ~(1u << axis);
    }
    u32 sum = block.indices[at];
    for (u32 corner = axes; corner != 0; corner = (corner - 1) & axes) {
        u32 place = at;
#pragma unroll
        for (int axis = 0; axis < 4; axis++) place -= corner >> axis & 1 ? steps[axis] : 0;
        sum += __popc(corner) % 2 ? 0 - block.indices[place] : block.indices[place];
    }
    return sum << 1 ^ (0 - (sum >> 31));
}

// The axes whose differences take the fewest bits in a sample.
__device__ inline u32 choose(const Block &block) {
    __shared__ u32 costs[16];
    u32 sets = 1;
#pragma unroll
    for (int axis = 0; axis < 4; axis++) sets <<= block.strides[axis + 1] > block.strides[axis];
    if (threadIdx.x < 16) costs[threadIdx.x] = 0;
    __syncthreads();
    for (u32 set = 1 + warp(); set < sets; set += WARPS) {
        u32 cost = 0;
        for (u32 sample = lane(); sample < least(SAMPLES, block.count); sample += 32) {
            const u32 at = static_cast<u64>(sample * 0x9e3779b9u) * block.count >> 32;
            cost += 32 - __clz(residual(block, at, set));
        }
        atomicAdd(&costs[set], cost);
    }
    __syncthreads();
    u32 best = 1;
    for (u32 set = 2; set < sets; set++) best = costs[set] < costs[best] ? set : best;
    return best;
}

// Running sums along the fastest axis, with a warp for each row.
__device__ inline void add_up_rows(u32 *indices, u32 rows, u32 extent) {
    for (u32 row = warp(); row < rows; row += WARPS) {
        u32 *words = indices + row * extent;
        for (u32 first = 0, sum = 0; first < extent; first += 32) {
            const u32 at = first + lane();
            sum += scan_warp(at < extent ? words[at] : 0, Sum());
            if (at < extent) words[at] = sum;
            sum = __shfl_sync(ALL_LANES, sum, 31);
        }
    }
}

// Running sums along any axis. If there are few lines, several threads share each.
__device__ inline void add_up_lines(u32 *indices, u32 lines, u32 extent, u32 stride) {
    __shared__ u32 totals[THREADS];
    const auto words_of = [&](u32 line) {
        return indices + line / stride * stride * extent + line % stride;
    };
    const u32 parts = lines < THREADS ? THREADS / lines : 1;
    const u32 part = threadIdx.x / lines;
    const Range own = share(extent, part, parts);
    u32 before = 0;
    if (parts > 1) {
        const u32 *words = words_of(threadIdx.x % lines);
        u32 total = 0;
        for (u32 at = own.start; at < own.end; at++) total += words[at * stride];
        totals[threadIdx.x] = total;
        __syncthreads();
        for (u32 earlier = 1; earlier <= part; earlier++)
            before += totals[threadIdx.x - earlier * lines];
    }
    for (u32 line = threadIdx.x % lines; line < lines; line += THREADS) {
        u32 *words = words_of(line);
        // Loading eight before storing any hides the memory's latency.
        for (u32 first = own.start, sum = before; first < own.end; first += 8) {
            u32 next[8];
#pragma unroll
            for (u32 at = 0; at < 8; at++)
                next[at] = first + at < own.end ? words[(first + at) * stride] : 0;
#pragma unroll
            for (u32 at = 0; at < 8; at++)
                if (first + at < own.end) words[(first + at) * stride] = sum += next[at];
        }
    }
}

// Undoes the differences.
__device__ inline void add_up(const Block &block, u32 axes) {
#pragma unroll
    for (int axis = 0; axis < 4; axis++) {
        const u32 stride = block.strides[axis], extent = block.strides[axis + 1] / stride;
        if (!(axes >> axis & 1) || extent == 1) continue;
        const u32 lines = block.count / extent;
        if (stride == 1 && extent >= 32 && lines >= WARPS / 2) {
            add_up_rows(block.indices, lines, extent);
        } else {
            add_up_lines(block.indices, lines, extent, stride);
        }
        __syncthreads();
    }
}
