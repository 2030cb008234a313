/* For a .cu file, which is compiled twice: by NVRTC to PTX, and as C++ into the WebAssembly module.
 *
 * There a kernel is a plain function that runs as one CUDA block of one thread. So write each loop
 * as `for (i = threadIdx.x; i < n; i += blockDim.x)`, and use only what is defined below.
 */
#ifndef H5ZWASM_KERNEL_H
#define H5ZWASM_KERNEL_H

/* One block of a batch. The CUDA block with this index works on it. */
typedef struct h5zw_job {
    /* Offsets into the batch's values and its streams. A stream may have any alignment. */
    unsigned long long values, stream;
    /* When encoding, the room that there is. Write nothing beyond it. */
    unsigned long long stream_size;
    unsigned long long count, element_size;
    /* The fastest axis comes first, and the last stands for all slower ones. */
    unsigned long long extents[3];
    /* The kernel's answer: when encoding the stream's size, even if that doesn't fit, and when
     * decoding 0. It starts as H5ZW_DECLINED, which leaves the block to the CPU. */
    unsigned long long result;
} h5zw_job;

#define H5ZW_DECLINED (~0ull)

#if defined(__cplusplus) && !defined(__CUDACC__)
#define __global__
#define __device__
#define __shared__

inline constexpr struct {
    unsigned x, y, z;
} threadIdx = {0, 0, 0}, blockIdx = {0, 0, 0}, blockDim = {1, 1, 1};

inline void __syncthreads() {}
inline int __syncthreads_or(int vote) { return vote != 0; }

#define H5ZW_ATOMIC(name, expression)        \
    template <class T>                       \
    T name(T *place, decltype(+T()) value) { \
        const T old = *place;                \
        *place = expression;                 \
        return old;                          \
    }
H5ZW_ATOMIC(atomicAdd, old + value)
H5ZW_ATOMIC(atomicOr, old | value)
H5ZW_ATOMIC(atomicXor, old ^ value)
H5ZW_ATOMIC(atomicMin, value < old ? value : old)
H5ZW_ATOMIC(atomicMax, value > old ? value : old)
#endif

#endif
