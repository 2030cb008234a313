// The host's own kernels. Each takes a table, and has a row of the grid for each entry.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

struct alignas(16) u128 {
    u64 halves[2];
};

constexpr u32 THREADS = 256;

// A thread's first index along its row of the grid, and the step to its next.
__device__ inline u32 first_index() { return blockIdx.y * THREADS + threadIdx.x; }
__device__ inline u32 index_step() { return gridDim.y * THREADS; }

// Units of 1 to 16 bytes, along up to four axes. The fastest comes first. With a unit of 0 it is so
// many neighbouring bytes, of any alignment.
struct Box {
    u8 *to;
    const u8 *from;
    u64 unit, units;
    struct {
        u64 count;
        i64 to, from;
    } axes[4];
};

template <class Unit>
__device__ void copy_box(const Box box) {
    for (u32 index = first_index(); index < box.units; index += index_step()) {
        u8 *to = box.to;
        const u8 *from = box.from;
        u32 rest = index;
#pragma unroll
        for (const auto &axis : box.axes) {
            const u32 count = static_cast<u32>(axis.count);
            const u32 above = rest < count ? 0 : rest / count;
            const u32 at = rest - above * count;
            to += at * axis.to;
            from += at * axis.from;
            rest = above;
        }
        *reinterpret_cast<Unit *>(to) = *reinterpret_cast<const Unit *>(from);
    }
}

// Stores aligned words, each made of two aligned words that lie wholly within the source. A few
// bytes at both ends go one by one.
__device__ inline void copy_bytes(u8 *to, const u8 *from, u32 len) {
    const u32 lead = 4 + (0 - reinterpret_cast<u64>(to)) % 4;
    const u32 words = len < lead + 4 ? 0 : (len - lead - 4) / 4;
    const u32 skipped = reinterpret_cast<u64>(from + lead) % 4;
    const u32 *source = reinterpret_cast<const u32 *>(from + lead - skipped);
    u32 *target = reinterpret_cast<u32 *>(to + lead);
    for (u32 at = first_index(); at < words; at += index_step())
        target[at] = __funnelshift_r(source[at], source[at + 1], 8 * skipped);
    const u32 at = first_index() < lead ? first_index() : first_index() + 4 * words;
    if (at < len) to[at] = from[at];
}

// Cuts chunks out of an array and puts them back, pads them, and assembles frames.
extern "C" __global__ void copy_boxes(const Box *boxes) {
    const Box &box = boxes[blockIdx.x];
    switch (box.unit) {
        case 0: return copy_bytes(box.to, box.from, static_cast<u32>(box.units));
        case 1: return copy_box<u8>(box);
        case 2: return copy_box<u16>(box);
        case 4: return copy_box<u32>(box);
        case 8: return copy_box<u64>(box);
        default: return copy_box<u128>(box);
    }
}

struct Elements {
    const u8 *bytes;
    u64 len, size;
};

// Most blocks differ at once, so each round looks twice as far as the one before.
extern "C" __global__ void find_constant(const Elements *blocks, u32 *is_constant) {
    const Elements block = blocks[blockIdx.x];
    const u64 pairs = block.len - block.size;
    bool differs = false;
    for (u64 done = 0; done < pairs && !differs; done = 2 * done + THREADS) {
        const u64 end = 2 * done + THREADS < pairs ? 2 * done + THREADS : pairs;
        for (u64 at = done + threadIdx.x; at < end; at += THREADS)
            differs |= block.bytes[at] != block.bytes[at + block.size];
        differs = __syncthreads_or(differs);
    }
    if (threadIdx.x == 0) is_constant[blockIdx.x] = !differs;
}

// A CRC-32C is a polynomial whose highest bit stands for x^0.
__host__ __device__ constexpr u32 times_x(u32 a) { return a >> 1 ^ (a & 1 ? 0x82f63b78u : 0); }

__host__ __device__ constexpr u32 product(u32 a, u32 b) {
    u32 sum = 0;
    for (; a != 0; a <<= 1, b = times_x(b)) sum ^= a >> 31 ? b : 0;
    return sum;
}

// What 1, 2, 4 and so on zero bytes multiply a sum by.
struct Powers {
    u32 of[32] = {1u << 23};
    __host__ __device__ constexpr Powers() {
        for (int at = 1; at < 32; at++) of[at] = product(of[at - 1], of[at - 1]);
    }
};
__constant__ const Powers POWERS = Powers();

struct Span {
    const u8 *bytes;
    u64 len;
};

constexpr u32 SEGMENT = 256;

// Each thread sums a segment, and moves the sum past the bytes that follow. The sums start as 0.
extern "C" __global__ void checksum(const Span *spans, u32 *sums) {
    __shared__ u32 table[THREADS];
    u32 entry = threadIdx.x;
    for (int bit = 0; bit < 8; bit++) entry = times_x(entry);
    table[threadIdx.x] = entry;
    __syncthreads();

    const Span span = spans[blockIdx.x];
    const bool is_aligned = reinterpret_cast<u64>(span.bytes) % 4 == 0;
    const auto step = [&](u32 sum) { return sum >> 8 ^ table[sum & 0xff]; };
    u32 total = first_index() == 0 ? ~0u : 0;
    for (u64 start = first_index() * SEGMENT; start < span.len; start += index_step() * SEGMENT) {
        const u64 end = start + SEGMENT < span.len ? start + SEGMENT : span.len;
        u32 sum = start == 0 ? ~0u : 0;
        u64 at = start;
        for (; is_aligned && at + 4 <= end; at += 4)
            sum = step(step(step(step(sum ^ *reinterpret_cast<const u32 *>(span.bytes + at)))));
        for (; at < end; at++) sum = step(sum ^ span.bytes[at]);
        for (u64 rest = span.len - end, bit = 0; rest != 0; rest >>= 1, bit++)
            if (rest & 1) sum = product(POWERS.of[bit], sum);
        total ^= sum;
    }
    for (int lanes = 16; lanes != 0; lanes /= 2) total ^= __shfl_xor_sync(~0u, total, lanes);
    if (threadIdx.x % 32 == 0 && total != 0) atomicXor(&sums[blockIdx.x], total);
}
