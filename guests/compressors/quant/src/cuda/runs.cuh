// Decoding the runs of exact values.
//
// Where a run starts in the stream depends on all runs before it. So each thread takes a segment of
// the stream, and works out where a parse would leave that segment for every way of entering it.
// One thread chains those answers, and then all parse their own segments.
#pragma once

#include "exact.cuh"

// The most bytes of a run: two numbers and an element. A parse enters a segment within so many.
constexpr u32 LONGEST_RUN = 16, SEGMENT = 32;

// The fields of a run, and where the next one starts.
struct Parsed {
    u32 gap, len, kind, value, next;
    bool has_failed;
};

__device__ inline Parsed parse_run(const Block &block, u32 at) {
    Reader reader = {block.stream, at, block.stream_size, at > block.stream_size};
    const u32 gap = reader.number(), code = reader.number();
    const u32 value = code % 3 == KNOWN ? 0 : reader.skip(block.size);
    const u32 next = reader.has_failed ? at + LONGEST_RUN : reader.at;
    return {gap, code / 3 + 1, code % 3, value, next, reader.has_failed};
}

// Where the first run of this thread's segment starts, given that one starts at `window`. That
// moves on to the first run beyond all segments.
__device__ inline u32 enter_segment(const Block &block, u32 &window, u32 segments) {
    __shared__ u8 exits[SEGMENT][THREADS], entries[THREADS + 1];
    const u32 start = window + SEGMENT * threadIdx.x;
#pragma unroll 1
    for (u32 offset = threadIdx.x < segments ? SEGMENT : 0; offset-- != 0;) {
        const u32 next = parse_run(block, start + offset).next - start;
        exits[offset][threadIdx.x] = next < SEGMENT ? exits[next][threadIdx.x] : next - SEGMENT;
    }
    __syncthreads();
    if (threadIdx.x == 0) {
        entries[0] = 0;
        for (u32 segment = 0, entry = 0; segment < segments; segment++)
            entries[segment + 1] = entry = exits[entry][segment];
    }
    __syncthreads();
    window += SEGMENT * segments + entries[segments];
    return start + (threadIdx.x < segments ? entries[threadIdx.x] : SEGMENT);
}

// Parses `count` runs from `window` on into the spare words. Returns where they end, or 0 if they
// are damaged.
__device__ inline u32 read_runs(const Block &block, u32 count, u32 window) {
    __shared__ u32 after_last;
    if (count == 0) return window;
    if (count > most_runs(block)) return 0;
    Run *runs = reinterpret_cast<Run *>(block.spare);
    // What the earlier windows have left: the runs, the end of their places, and the common value.
    for (u32 done = 0, reached = 0, inherited = 0; done < count;) {
        const u32 segments = least(THREADS, ((count - done) * LONGEST_RUN + SEGMENT - 1) / SEGMENT);
        const u32 limit = window + SEGMENT * (threadIdx.x + 1);
        const u32 first = enter_segment(block, window, segments);
        // What follows the last run is counted as runs too, which changes nothing before it.
        u32 own = 0, places = 0, common = 0;
        for (u32 at = first; at < limit; own++) {
            const Parsed run = parse_run(block, at);
            places += run.gap + run.len;
            common = run.kind == COMMON ? run.value : common;
            at = run.next;
        }
        const Scan indices = scan(own, Sum()), ends = scan(places, Sum());
        const Scan commons = scan(common, Greatest());
        u32 index = done + indices.before, end = reached + ends.before;
        common = greatest(inherited, commons.before);
        bool is_damaged = false;
        for (u32 at = first; at < limit && index < count; index++) {
            const Parsed run = parse_run(block, at);
            const u32 start = end + run.gap, value = run.kind == KNOWN ? common : run.value;
            common = run.kind == COMMON ? value : common;
            end = start + run.len;
            is_damaged |= run.has_failed || end > block.count || value == 0;
            runs[index] = {start, end, value};
            at = run.next;
            if (index + 1 == count) after_last = at;
        }
        if (__syncthreads_or(is_damaged)) return 0;
        done += indices.total;
        reached += ends.total;
        inherited = greatest(inherited, commons.total);
    }
    return after_last;
}

// Writes the exact values over a tile. Each lane loads one run, and the warp stores them in turn.
__device__ inline void apply_runs(const Block &block, u32 count) {
    const Run *runs = reinterpret_cast<Run *>(block.spare);
    const Range tile = block.tile();
    u32 first = 0;
    for (u32 step = 1u << (31 - __clz(count)); step != 0; step /= 2)
        if (first + step <= count && runs[first + step - 1].end <= tile.start) first += step;

    for (u32 index = first + threadIdx.x;; index += THREADS) {
        const Run own = index < count ? runs[index] : Run{tile.end, tile.end, 0};
        const u32 inside = __popc(__ballot_sync(ALL_LANES, own.start < tile.end));
        if (inside == 0) return;
        const u64 value = get_bytes(block.stream + own.value, block.size);
        for (u32 from = 0; from < inside; from++) {
            const auto of_run = [&](u32 word) { return __shfl_sync(ALL_LANES, word, from); };
            const u32 start = greatest(of_run(own.start), tile.start);
            const u32 end = least(of_run(own.end), tile.end);
            const u64 high = of_run(static_cast<u32>(value >> 32));
            const u64 bits = high << 32 | of_run(static_cast<u32>(value));
            for (u32 at = start + lane(); at < end; at += 32) block.set_bits(at, bits);
        }
    }
}
