// What the threads of a CUDA block do together, above all prefix scans. All of the threads must
// call each scan.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

// THREADS is the size of a CUDA block, and must equal THREADS in mod.rs. It doesn't affect the
// stream. With more, a tile would not fit the 48 KiB of shared memory that every GPU has.
constexpr u32 THREADS = 256, WARPS = THREADS / 32, ALL_LANES = ~0u;

__device__ inline u32 lane() { return threadIdx.x % 32; }
__device__ inline u32 warp() { return threadIdx.x / 32; }
__device__ inline u32 least(u32 a, u32 b) { return a < b ? a : b; }
__device__ inline u32 greatest(u32 a, u32 b) { return a > b ? a : b; }

struct Range {
    u32 start, end;
};

// One of `parts` neighbouring ranges that cover `count` things.
__device__ inline Range share(u32 count, u32 part, u32 parts) {
    const u32 each = (count + parts - 1) / parts;
    return {least(count, part * each), least(count, (part + 1) * each)};
}

struct Sum {
    __device__ u32 operator()(u32 a, u32 b) const { return a + b; }
};

struct Greatest {
    __device__ u32 operator()(u32 a, u32 b) const { return greatest(a, b); }
};

// An inclusive scan within a warp: `join` over this lane and those before it.
template <class Join>
__device__ u32 scan_warp(u32 value, Join join) {
    for (u32 lanes = 1; lanes < 32; lanes *= 2) {
        const u32 earlier = __shfl_up_sync(ALL_LANES, value, lanes);
        if (lane() >= lanes) value = join(earlier, value);
    }
    return value;
}

// The sum over a warp, in each of its lanes.
__device__ inline u32 sum_warp(u32 value) {
    for (u32 lanes = 16; lanes != 0; lanes /= 2) value += __shfl_xor_sync(ALL_LANES, value, lanes);
    return value;
}

// The sum of some words. All lanes of a warp must ask for the same.
__device__ inline u32 sum_of(const u32 *words, Range range) {
    u32 sum = 0;
#pragma unroll 1
    for (u32 at = range.start + lane(); at < range.end; at += 32) sum += words[at];
    return sum_warp(sum);
}

struct Scan {
    // The result over the threads before this one, and over all threads.
    u32 before, total;
};

// An exclusive scan over the CUDA block. It also makes what each thread has written visible to the
// others.
template <class Join>
__device__ Scan scan(u32 value, Join join) {
    __shared__ u32 totals[WARPS];
    const u32 through = scan_warp(value, join);
    const u32 neighbour = __shfl_up_sync(ALL_LANES, through, 1);
    __syncthreads();
    if (lane() == 31) totals[warp()] = through;
    __syncthreads();
    Scan result = {lane() == 0 ? 0 : neighbour, 0};
    for (u32 other = 0; other < WARPS; other++) {
        if (other == warp()) result.before = join(result.total, result.before);
        result.total = join(result.total, totals[other]);
    }
    return result;
}
