// The kernels for quant's level 0, which write the same bytes as the CPU.
//
// A batch goes through the kernels in the order in which they stand here. Most have a CUDA block
// for each tile of each block, so that a few blocks fill a device. The two that must see a whole
// block have one for each block, and do little.
//
// Anything unusual is left to the CPU: indices beyond 32 bits, very many exact values, and damage.

#include "grid.cuh"
#include "predict.cuh"
#include "runs.cuh"

// What snap_tile can find: a value that the grid doesn't keep, and an index beyond 32 bits.
constexpr u32 MISSES = 1, WIDE = 2;

// Fills in the indices, and marks the values that the grid doesn't keep and the starts of their
// runs. Returns this thread's findings.
template <class Type>
__device__ u32 snap_tile(const Block &block, const Grid &grid) {
    using Stored = typename Type::Stored;
    const u32 end = least(32 * block.groups, block.tile().start + TILE);
    u32 found = 0;
    for (u32 first = block.tile().start + 8 * threadIdx.x; first < end; first += 8 * THREADS) {
        const u32 count = least(8, block.count - least(block.count, first));
        const auto values =
            Eight<Stored>::load(reinterpret_cast<Stored *>(block.values) + first, count);
        Eight<u32> indices;
        u32 marks = 0, starts = 0;
#pragma unroll
        for (u32 at = 0; at < 8; at++) {
            const Snapped snapped = Type::snap(values.of[at], grid);
            indices.of[at] = static_cast<u32>(snapped.index);
            marks |= snapped.is_kept ? 0 : 1 << at;
            if (sizeof(Stored) == 8 && snapped.index != static_cast<int>(snapped.index))
                found |= snapped.is_kept ? WIDE : 0;
        }
        *reinterpret_cast<Eight<u32> *>(block.indices + first) = indices;
        marks &= (1 << count) - 1;
        // A value with the bits of the one before it has the same mark, and so goes on with its
        // run.
        if (marks != 0) {
            u64 before = first == 0 ? ~block.bits(0) : block.bits(first - 1);
#pragma unroll
            for (u32 at = 0; at < 8; at++) {
                u64 bits = 0;
                memcpy(&bits, &values.of[at], sizeof(Stored));
                starts |= bits == before ? 0 : 1 << at;
                before = bits;
            }
            found |= MISSES;
        }
        reinterpret_cast<u8 *>(block.marks)[first / 8] = static_cast<u8>(marks);
        reinterpret_cast<u8 *>(block.starts)[first / 8] = static_cast<u8>(starts & marks);
    }
    return found;
}

// Writes a stream up to the end of its runs, and chooses its axes. Returns the block's result if
// that is known already, and otherwise 0.
__device__ inline u32 survey(const Block &block, u64 step) {
    u32 found = 0;
    for (u32 tile = threadIdx.x; tile < block.tiles; tile += THREADS) found |= block.notes[tile];
    if (__syncthreads_or(found & WIDE)) return DECLINED;
    const Runs runs = __syncthreads_or(found & MISSES) ? find_runs(block) : Runs{nullptr, 0};
    if (runs.count > most_runs(block)) return DECLINED;
    // The shortest stream has four more bytes than the header.
    if (block.stream_size < HEADER + 4) return HEADER + 4;

    Writer writer = {threadIdx.x == 0 ? block.stream : nullptr, 0};
    writer.put(0, 1);
    writer.put(step, 8);
    writer.number(runs.count);
    const u32 end = runs.count == 0 ? writer.at : write_runs(block, runs, writer.at);
    const u32 axes = choose(block, runs.count != 0);
    if (threadIdx.x == 0) *block.head = {step, true, axes, runs.count, end};
    return 0;
}

// Checks all lengths of a stream, and finds its runs and planes. Tells whether it is sound.
__device__ inline bool parse(const Block &block) {
    Reader reader = {block.stream, 0, block.stream_size, false};
    reader.has_failed |= reader.get(1) != 0;
    const u64 step = reader.get(8);
    const u32 runs = reader.number();
    const auto takes_step = [&](auto type) { return type.is_step(step); };
    if (reader.has_failed || !with_type(block.element, takes_step)) return false;
    reader.at = read_runs(block, runs, reader.at);
    if (reader.at == 0) return false;
    const u32 len = reader.number(), part = reader.skip(len);
    if (reader.has_failed || reader.at != block.stream_size || len < 1 + block.groups) return false;
    if (threadIdx.x == 0) *block.head = {step, true, block.stream[part], runs, part + 1};
    return find_planes(block, block.stream + part + 1, len - 1);
}

template <class Type>
__device__ void restore_tile(const Block &block, u64 step) {
    using Stored = typename Type::Stored;
    const Range tile = block.tile();
    for (u32 first = tile.start + 8 * threadIdx.x; first < tile.end; first += 8 * THREADS) {
        const Eight<u32> indices = *reinterpret_cast<Eight<u32> *>(block.indices + first);
        Eight<Stored> values;
#pragma unroll
        for (u32 at = 0; at < 8; at++)
            values.of[at] = Type::at(static_cast<int>(indices.of[at]), step);
        values.store(reinterpret_cast<Stored *>(block.values) + first, tile.end - first);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) quant_snap(BATCH, Grid grid) {
    const Block block = BLOCK;
    if (!block.has_tile()) return;
    const u32 found =
        with_type(element, [&](auto type) { return snap_tile<decltype(type)>(block, grid); });
    const bool misses = __syncthreads_or(found & MISSES), is_wide = __syncthreads_or(found & WIDE);
    if (threadIdx.x == 0) block.notes[blockIdx.y] = misses * MISSES | is_wide * WIDE;
}

extern "C" __global__ void __launch_bounds__(THREADS) quant_survey(BATCH, Grid grid) {
    const Block block = BLOCK;
    const u32 result = survey(block, grid.step);
    if (threadIdx.x != 0 || result == 0) return;
    *block.head = {};
    block.result = result;
}

extern "C" __global__ void __launch_bounds__(THREADS) quant_hold(BATCH) {
    const Block block = BLOCK;
    if (block.has_tile() && block.head->goes_on && block.notes[blockIdx.y] & MISSES) hold(block);
}

extern "C" __global__ void __launch_bounds__(THREADS) quant_pack(BATCH) {
    __shared__ u32 shared[PADDED_TILE];
    const Block block = BLOCK;
    if (!block.has_tile() || !block.head->goes_on) return;
    subtract(block, block.head->axes, shared);
    pack(block, shared);
}

extern "C" __global__ void __launch_bounds__(THREADS) quant_gather(BATCH) {
    const Block block = BLOCK;
    if (block.has_tile() && block.head->goes_on) gather(block);
}

extern "C" __global__ void __launch_bounds__(THREADS) quant_parse(BATCH) {
    const Block block = BLOCK;
    const bool is_sound = parse(block);
    if (threadIdx.x != 0) return;
    if (!is_sound) *block.head = {};
    block.result = is_sound ? 0 : DECLINED;
}

extern "C" __global__ void __launch_bounds__(THREADS) quant_unpack(BATCH) {
    __shared__ u32 shared[PADDED_TILE];
    const Block block = BLOCK;
    if (!block.has_tile() || !block.head->goes_on) return;
    Group group = unpack(block, shared);
    if (block.head->axes & 1) add_up_rows(block, group);
#pragma unroll
    for (u32 at = 0; at < 32; at++) shared[33 * threadIdx.x + at] = group.words[at];
    __syncthreads();
    const u32 start = block.tile().start, count = least(TILE, 32 * block.groups - start);
#pragma unroll 8
    for (u32 at = threadIdx.x, slot = padded(at); at < count;
         at += THREADS, slot += padded(THREADS))
        block.indices[start + at] = shared[slot];
}

extern "C" __global__ void __launch_bounds__(THREADS) quant_add_up(BATCH, u32 axis) {
    const Block block = BLOCK;
    if (!(block.head->axes >> axis & 1)) return;
    if (axis != 0) {
        add_up_lines(block, axis);
    } else if (block.has_tile()) {
        carry_rows(block);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS) quant_restore(BATCH) {
    const Block block = BLOCK;
    const Head head = *block.head;
    if (!block.has_tile() || !head.goes_on) return;
    with_type(element, [&](auto type) { restore_tile<decltype(type)>(block, head.step); });
    if (head.runs == 0) return;
    __syncthreads();
    apply_runs(block, head.runs);
}
