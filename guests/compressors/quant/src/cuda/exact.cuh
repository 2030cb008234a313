// Run-length coding of the values that the grid can't keep. It follows exact.rs, with parallel
// scans in place of its running state.
#pragma once

#include "block.cuh"

// The kinds of a run, as in exact.rs.
constexpr u32 KNOWN = 0, COMMON = 1, STRAY = 2;

struct Run {
    u32 start, end;
    // For the decoder: where the stream has its value.
    u32 value;
};

// A block's runs, which lie in its spare words. A block with more than fit there is left to the
// CPU.
struct Runs {
    Run *all;
    u32 count;
};

// How many runs fit the spare words, at three words each.
__device__ inline u32 most_runs(const Block &block) { return 32 * block.groups / 3; }

// Finds the runs from the marks, and notes the last unmarked place before each group.
__device__ inline Runs find_runs(const Block &block) {
    const Range own = share(block.groups, threadIdx.x, THREADS);
    const auto kept_after = [&](u32 group, u32 kept) {
        return ~block.marks[group] == 0 ? kept : 32 * group + 32 - __clz(~block.marks[group]);
    };
    u32 starts = 0, kept = 0;
    for (u32 group = own.start; group < own.end; group++) {
        starts += __popc(block.starts[group]);
        kept = kept_after(group, kept);
    }
    const Scan counted = scan(starts, Sum());
    kept = scan(kept, Greatest()).before;
    const Runs runs = {reinterpret_cast<Run *>(block.spare), counted.total};
    if (runs.count > most_runs(block)) return runs;

    for (u32 group = own.start, next = counted.before; group < own.end; group++) {
        block.kept[group] = kept;
        kept = kept_after(group, kept);
        const u32 marks = block.marks[group], starts = block.starts[group];
        const u32 beyond =
            group + 1 < block.groups ? block.marks[group + 1] & ~block.starts[group + 1] : 0;
        const u32 lasts = marks & ~((marks & ~starts) >> 1 | beyond << 31);
        for (u32 rest = starts | lasts; rest != 0; rest &= rest - 1) {
            const u32 bit = rest & (0 - rest), at = 32 * group + 31 - __clz(bit);
            if (starts & bit) runs.all[next++].start = at;
            if (lasts & bit) runs.all[next - 1].end = at + 1;
        }
    }
    __syncthreads();
    return runs;
}

// The index that is coded for a place. For a marked one it is that of the last unmarked one.
__device__ inline u32 held(const Block &block, u32 at) {
    const u32 unmarked = ~block.marks[at / 32] << (31 - at % 32);
    const u32 end = unmarked != 0 ? at + 1 - __clz(unmarked) : block.kept[at / 32];
    return end == 0 ? 0 : block.indices[end - 1];
}

// Gives the marked places of a tile those indices.
__device__ inline void hold(const Block &block) {
    const Range tile = block.tile();
#pragma unroll 4
    for (u32 at = tile.start + threadIdx.x; at < tile.end; at += THREADS)
        if (block.marks[at / 32] >> at % 32 & 1) block.indices[at] = held(block, at);
}

// Writes the runs from `start` on, if they fit, and returns where they end.
__device__ inline u32 write_runs(const Block &block, const Runs &runs, u32 start) {
    const Range own = share(runs.count, threadIdx.x, THREADS);
    const auto value = [&](u32 run) { return block.bits(runs.all[run].start); };
    const auto recurs = [&](u32 run) {
        return (run + 1 < runs.count && value(run + 1) == value(run)) ||
               (run + 2 < runs.count && value(run + 2) == value(run));
    };
    // The common value is always that of the last run that recurs.
    u32 last = 0;
    for (u32 run = own.start; run < own.end; run++) last = recurs(run) ? run + 1 : last;
    const u32 inherited = scan(last, Greatest()).before;
    const auto write = [&](Writer writer) {
        for (u32 run = own.start, common = inherited; run < own.end; run++) {
            const bool is_known = common != 0 && value(common - 1) == value(run);
            const Run places = runs.all[run];
            writer.number(places.start - (run == 0 ? 0 : runs.all[run - 1].end));
            writer.number(3 * (places.end - places.start - 1) + (is_known      ? KNOWN
                                                                 : recurs(run) ? COMMON
                                                                               : STRAY));
            if (!is_known) writer.put(value(run), block.size);
            if (recurs(run)) common = run + 1;
        }
        return writer.at;
    };
    const Scan lens = scan(write({nullptr, 0}), Sum());
    if (start + lens.total <= block.stream_size) write({block.stream, start + lens.before});
    __syncthreads();
    return start + lens.total;
}
