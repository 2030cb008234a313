// Lets CUDA C compile for the CPU, for the mock driver. Include it first, and end with
// MOCK_KERNEL(name) for each kernel.
//
// Each thread is a fiber. A warp runs as far as it can before the next starts, and odd blocks run
// their warps backwards, so a missing barrier shows. Threads that meet at different points end the
// process.
#pragma once

#define __CUDACC__
#define __device__
#define __host__
#define __global__
#define __constant__
#define __shared__ static
#define __launch_bounds__(...)
#define memcpy __builtin_memcpy
#define rint __builtin_rint

static struct {
    unsigned x, y, z;
} threadIdx, blockIdx, blockDim, gridDim;

namespace mock {

enum Point { BALLOT, SHUFFLE, BARRIER, END };
constexpr unsigned MAX_THREADS = 1024, STACK_WORDS = 2056;

static void *stacks[MAX_THREADS][STACK_WORDS] __attribute__((aligned(16)));
static void *paused[MAX_THREADS], *scheduler;
// A thread may be one meeting ahead of another, so all that they share comes twice.
static unsigned meetings[MAX_THREADS], barriers[MAX_THREADS], offered[2][32], ballots[2], votes[2];
static Point reached;
static void (*body)();

// How many words below the top of a new stack `swap` starts, and where it finds its return address.
#ifdef __aarch64__
constexpr unsigned FRAME = 20, RETURN = 9;

__attribute__((naked, noinline)) static void swap(void **, void *) {
    asm("sub sp, sp, 160\n"
        "stp x19, x20, [sp, 0]\nstp x21, x22, [sp, 16]\nstp x23, x24, [sp, 32]\n"
        "stp x25, x26, [sp, 48]\nstp x27, x28, [sp, 64]\nstp x29, x30, [sp, 80]\n"
        "stp d8, d9, [sp, 96]\nstp d10, d11, [sp, 112]\nstp d12, d13, [sp, 128]\n"
        "stp d14, d15, [sp, 144]\n"
        "mov x2, sp\nstr x2, [x0]\nmov sp, x1\n"
        "ldp x19, x20, [sp, 0]\nldp x21, x22, [sp, 16]\nldp x23, x24, [sp, 32]\n"
        "ldp x25, x26, [sp, 48]\nldp x27, x28, [sp, 64]\nldp x29, x30, [sp, 80]\n"
        "ldp d8, d9, [sp, 96]\nldp d10, d11, [sp, 112]\nldp d12, d13, [sp, 128]\n"
        "ldp d14, d15, [sp, 144]\n"
        "add sp, sp, 160\nret");
}
#else
constexpr unsigned FRAME = 8, RETURN = 2;

__attribute__((naked, noinline)) static void swap(void **, void *) {
    asm("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
        "mov %rsp, (%rdi); mov %rsi, %rsp;"
        "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}
#endif

// Returns when all lanes of the warp, or for a barrier all threads, have come here.
static void meet(Point point) {
    const unsigned self = threadIdx.x;
    if (self % 32 != 0 && point != reached) __builtin_trap();
    reached = point;
    const bool is_last = self % 32 == 31;
    swap(&paused[self], !is_last          ? paused[self + 1]
                        : point < BARRIER ? paused[self - 31]
                                          : scheduler);
    threadIdx.x = self;
}

static unsigned next_to_start;

static void start() {
    threadIdx.x = next_to_start++;
    body();
    meet(END);
}

static void run_block(bool backwards) {
    const unsigned warps = blockDim.x / 32;
    for (unsigned thread = 0; thread < blockDim.x; thread++) {
        stacks[thread][STACK_WORDS - RETURN] = reinterpret_cast<void *>(start);
        paused[thread] = &stacks[thread][STACK_WORDS - FRAME];
        meetings[thread] = barriers[thread] = 0;
    }
    for (unsigned round = 0, ends = 0; ends < warps; round++) {
        votes[round % 2] = 0;
        for (unsigned turn = 0; turn < warps; turn++) {
            next_to_start = 32 * (backwards ? warps - 1 - turn : turn);
            swap(&scheduler, paused[next_to_start]);
            ends += reached == END;
        }
        if (ends % warps != 0) __builtin_trap();
    }
}

// Returns which of the two sets of values holds the warp's.
static unsigned offer(unsigned mask, unsigned value, Point point) {
    if (mask != ~0u) __builtin_trap();
    const unsigned side = meetings[threadIdx.x]++ % 2, lane = threadIdx.x % 32;
    offered[side][lane] = value;
    ballots[side] = (lane == 0 ? 0 : ballots[side]) | (value != 0) << lane;
    meet(point);
    return side;
}

template <class Function, Function *kernel>
struct Launcher;

template <class... Parameters, void (*kernel)(Parameters...)>
struct Launcher<void(Parameters...), kernel> {
    void (*run)(const unsigned *, void **) = [](const unsigned *geometry, void **given) {
        static void **arguments;
        arguments = given;
        body = [] {
            // Braces evaluate from left to right.
            struct Call {
                Call(Parameters... values) { kernel(values...); }
            };
            void **next = arguments;
            Call{*static_cast<Parameters *>(*next++)...};
        };
        gridDim = {geometry[0], geometry[1], geometry[2]};
        blockDim = {geometry[3], 1, 1};
        for (unsigned block = 0; block < gridDim.x * gridDim.y; block++) {
            blockIdx = {block % gridDim.x, block / gridDim.x, 0};
            run_block(block % 2);
        }
    };
    unsigned long sizes[16] = {sizeof(Parameters)...};
};

}  // namespace mock

#define MOCK_KERNEL(name) mock::Launcher<decltype(name), name> mock_##name __attribute__((used));

static inline int __syncthreads_or(int vote) {
    const unsigned side = mock::barriers[threadIdx.x]++ % 2;
    mock::votes[side] |= vote != 0;
    mock::meet(mock::BARRIER);
    return mock::votes[side];
}

static inline void __syncthreads() { __syncthreads_or(0); }

static inline unsigned __ballot_sync(unsigned mask, int vote) {
    return mock::ballots[mock::offer(mask, vote, mock::BALLOT)];
}

static inline unsigned __shfl_sync(unsigned mask, unsigned value, unsigned lane) {
    return mock::offered[mock::offer(mask, value, mock::SHUFFLE)][lane % 32];
}

static inline unsigned __shfl_xor_sync(unsigned mask, unsigned value, unsigned lanes) {
    return __shfl_sync(mask, value, threadIdx.x ^ lanes);
}

static inline unsigned __shfl_up_sync(unsigned mask, unsigned value, unsigned lanes) {
    return __shfl_sync(mask, value, threadIdx.x % 32 < lanes ? threadIdx.x : threadIdx.x - lanes);
}

static inline int __clz(unsigned word) { return word ? __builtin_clz(word) : 32; }
static inline int __popc(unsigned word) { return __builtin_popcount(word); }
static inline void atomicAdd(unsigned *place, unsigned value) { *place += value; }
static inline void atomicOr(unsigned *place, unsigned value) { *place |= value; }
static inline void atomicXor(unsigned *place, unsigned value) { *place ^= value; }

static inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return static_cast<unsigned __int128>(a) * b >> 64;
}

static inline unsigned __umulhi(unsigned a, unsigned b) { return 1ull * a * b >> 32; }

static inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
    return (1ull * high << 32 | low) >> shift % 32;
}
