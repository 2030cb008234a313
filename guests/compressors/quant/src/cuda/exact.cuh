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

// Finds the runs from the marks, which are a bit for each element. It also gives each marked place
// the index before it.
__device__ inline Runs find_runs(const Block &block) {
    const Range groups = share(block.groups, threadIdx.x, THREADS);
    const Range own = {32 * groups.start, least(block.count, 32 * groups.end)};
    const auto is_marked = [&](u32 at) { return (block.per_group[at / 32] >> at % 32 & 1) != 0; };
    const auto goes_on = [&](u32 at) {
        return at != 0 && at < block.count && is_marked(at) && is_marked(at - 1) &&
               block.bits(at) == block.bits(at - 1);
    };
    // Each thread needs the number of runs before its places, and the end of the last unmarked one.
    u32 starts = 0, kept = 0;
    for (u32 at = own.start; at < own.end; at++) {
        if (!is_marked(at)) kept = at + 1;
        starts += is_marked(at) && !goes_on(at);
    }
    const Scan counted = scan(starts, Sum());
    kept = scan(kept, Greatest()).before;
    const Runs runs = {reinterpret_cast<Run *>(block.spare), counted.total};
    if (runs.count > most_runs(block)) return runs;

    for (u32 at = own.start, next = counted.before; at < own.end; at++) {
        if (!is_marked(at)) {
            kept = at + 1;
            continue;
        }
        block.indices[at] = kept == 0 ? 0 : block.indices[kept - 1];
        if (!goes_on(at)) runs.all[next++].start = at;
        if (!goes_on(at + 1)) runs.all[next - 1].end = at + 1;
    }
    __syncthreads();
    return runs;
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

// Parses the runs. One thread does this, as each run's place in the stream depends on all before
// it.
__device__ inline Runs read_runs(const Block &block, Reader &reader) {
    const Runs runs = {reinterpret_cast<Run *>(block.spare), reader.number()};
    reader.has_failed |= runs.count > most_runs(block);
    for (u32 run = 0, end = 0, common = 0; run < runs.count && !reader.has_failed; run++) {
        const u32 start = end + reader.number(), code = reader.number();
        const u32 value = code % 3 == KNOWN ? common : reader.skip(block.size);
        if (code % 3 == COMMON) common = value;
        end = start + code / 3 + 1;
        reader.has_failed |= end > block.count || value == 0;
        runs.all[run] = {start, end, value};
    }
    return runs;
}

__device__ inline void apply_runs(const Block &block, const Runs &runs) {
    for (u32 index = warp(); index < runs.count; index += WARPS) {
        const Run run = runs.all[index];
        const u64 bits = get_bytes(block.stream + run.value, block.size);
        for (u32 at = run.start + lane(); at < run.end; at += 32) block.set_bits(at, bits);
    }
}
