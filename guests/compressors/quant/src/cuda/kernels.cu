// The kernels for quant's level 0, which write the same bytes as the CPU. The threads of one CUDA
// block do all the work on one block of values, so its indices stay in the cache from the bound
// check to the packing.
//
// Anything unusual is left to the CPU: indices beyond 32 bits, very many exact values, and damage.

#include "exact.cuh"
#include "grid.cuh"
#include "predict.cuh"

// The result for a block that is left to the CPU, as in mod.rs.
constexpr u32 DECLINED = ~0u;

__device__ inline u32 size_of(u32 element) {
    return with_type(element,
                     [](auto type) -> u32 { return sizeof(typename decltype(type)::Stored); });
}

// What snap_all can find: a value that the grid doesn't keep, and an index beyond 32 bits.
constexpr u32 MISSES = 1, WIDE = 2;

// Fills in the indices, and marks the values that the grid doesn't keep. Returns this thread's
// findings.
template <class Type>
__device__ u32 snap_all(const Block &block, const Grid &grid) {
    using Stored = typename Type::Stored;
    u32 found = 0;
    for (u32 group = warp(); group < block.groups; group += WARPS) {
        const u32 at = 32 * group + lane();
        Snapped snapped = {0, true};
        if (at < block.count)
            snapped = Type::snap(reinterpret_cast<Stored *>(block.values)[at], grid);
        block.indices[at] = static_cast<u32>(snapped.index);
        const bool is_wide =
            sizeof(Stored) == 8 && snapped.index != static_cast<int>(snapped.index);
        found |= !snapped.is_kept ? MISSES : is_wide ? WIDE : 0;
        const u32 marks = __ballot_sync(ALL_LANES, !snapped.is_kept);
        if (lane() == 0) block.per_group[group] = marks;
    }
    return found;
}

// Writes the bit-packed Lorenzo differences from `start` on, if they fit, and returns where they
// end. It follows pack.rs: a warp takes a group, and each ballot is one bit plane.
__device__ inline u32 pack(const Block &block, u32 start) {
    const u32 axes = choose(block);
    const Range own = share(block.groups, warp(), WARPS);
    u32 planes = 0;
    for (u32 group = own.start; group < own.end; group++) {
        const u32 at = 32 * group + lane();
        u32 any = block.spare[at] = at < block.count ? residual(block, at, axes) : 0;
        for (u32 lanes = 16; lanes != 0; lanes /= 2) any |= __shfl_xor_sync(ALL_LANES, any, lanes);
        if (lane() == 0) planes += block.per_group[group] = 32 - __clz(any);
    }
    const Scan counted = scan(planes, Sum());
    const u32 len = 1 + block.groups + 4 * counted.total;
    Writer measure = {nullptr, start};
    measure.number(len);
    if (measure.at + len > block.stream_size) return measure.at + len;

    if (threadIdx.x == 0) {
        Writer writer = {block.stream, start};
        writer.number(len);
        writer.put(axes, 1);
    }
    u8 *widths = block.stream + measure.at + 1;
    u8 *out = widths + block.groups + 4 * __shfl_sync(ALL_LANES, counted.before, 0);
    for (u32 group = own.start; group < own.end; group++) {
        const u32 word = block.spare[32 * group + lane()], width = block.per_group[group];
        u32 plane = 0;
        for (u32 bit = 0; bit < width; bit++) {
            const u32 ballot = __ballot_sync(ALL_LANES, word >> bit & 1);
            if (bit == lane()) plane = ballot;
        }
        if (lane() < width) put_bytes(out + 4 * lane(), plane, 4);
        if (lane() == 0) widths[group] = static_cast<u8>(width);
        out += 4 * width;
    }
    return measure.at + len;
}

__device__ inline u32 encode(const Block &block, u32 element, const Grid &grid) {
    if (block.count > MAX_COUNT) return DECLINED;
    const u32 found =
        with_type(element, [&](auto type) { return snap_all<decltype(type)>(block, grid); });
    if (__syncthreads_or(found & WIDE)) return DECLINED;
    const Runs runs = __syncthreads_or(found & MISSES) ? find_runs(block) : Runs{nullptr, 0};
    if (runs.count > most_runs(block)) return DECLINED;

    const bool writes = threadIdx.x == 0 && block.stream_size >= HEADER + 4;
    Writer writer = {writes ? block.stream : nullptr, 0};
    writer.put(0, 1);
    writer.put(grid.step, 8);
    writer.number(runs.count);
    // The shortest stream has four more bytes than the header.
    if (block.stream_size < HEADER + 4) return HEADER + 4;
    return pack(block, runs.count == 0 ? writer.at : write_runs(block, runs, writer.at));
}

// Turns the widths and the planes behind them into differences. Tells whether they fit their `len`
// bytes.
__device__ inline bool unpack(const Block &block, const u8 *widths, u32 len) {
    const Range own = share(block.groups, warp(), WARPS);
    u32 planes = 0;
    bool is_damaged = false;
    for (u32 group = own.start + lane(); group < own.end; group += 32) {
        planes += widths[group];
        is_damaged |= widths[group] > 32;
    }
    const Scan counted = scan(planes, Sum());
    if (__syncthreads_or(is_damaged) || 4 * counted.total > len - block.groups) return false;

    const u8 *in = widths + block.groups + 4 * __shfl_sync(ALL_LANES, counted.before, 0);
    for (u32 group = own.start; group < own.end; group++) {
        const u32 width = widths[group];
        const u32 plane = lane() < width ? static_cast<u32>(get_bytes(in + 4 * lane(), 4)) : 0;
        u32 word = 0;
        for (u32 bit = 0; bit < width; bit++)
            word |= (__shfl_sync(ALL_LANES, plane, bit) >> lane() & 1) << bit;
        block.indices[32 * group + lane()] = word >> 1 ^ (0 - (word & 1));
        in += 4 * width;
    }
    __syncthreads();
    return true;
}

// The parsed part of a stream that comes before the widths.
struct Head {
    u64 step;
    Runs runs;
    u32 axes, widths, len;
    bool is_sound;
};

__device__ inline Head read_head(const Block &block, u32 element) {
    Reader reader = {block.stream, 0, block.stream_size, block.count > MAX_COUNT};
    reader.has_failed |= reader.get(1) != 0;
    const u64 step = reader.get(8);
    reader.has_failed |= !with_type(element, [&](auto type) { return type.is_step(step); });
    const Runs runs = read_runs(block, reader);
    const u32 len = reader.number(), part = reader.skip(len);
    if (reader.has_failed || len < 1 + block.groups) return {};
    return {step, runs, block.stream[part], part + 1, len - 1, true};
}

__device__ inline bool decode(const Block &block, u32 element) {
    __shared__ Head shared;
    if (threadIdx.x == 0) shared = read_head(block, element);
    __syncthreads();
    const Head head = shared;
    if (!head.is_sound || !unpack(block, block.stream + head.widths, head.len)) return false;
    add_up(block, head.axes);
    with_type(element, [&](auto type) {
        auto *values = reinterpret_cast<typename decltype(type)::Stored *>(block.values);
        for (u32 at = threadIdx.x; at < block.count; at += THREADS)
            values[at] = type.at(static_cast<int>(block.indices[at]), head.step);
    });
    __syncthreads();
    apply_runs(block, head.runs);
    return true;
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    quant_encode(const Job *jobs, u8 *values, u8 *streams, u32 *scratch, u32 *sizes, u32 element,
                 Grid grid) {
    const Block block(jobs[blockIdx.x], values, streams, scratch, size_of(element));
    const u32 size = encode(block, element, grid);
    if (threadIdx.x == 0) sizes[blockIdx.x] = size;
}

extern "C" __global__ void __launch_bounds__(THREADS, 2)
    quant_decode(const Job *jobs, u8 *values, u8 *streams, u32 *scratch, u32 *results,
                 u32 element) {
    const Block block(jobs[blockIdx.x], values, streams, scratch, size_of(element));
    const bool is_done = decode(block, element);
    if (threadIdx.x == 0) results[blockIdx.x] = is_done ? 0 : DECLINED;
}
