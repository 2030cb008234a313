/* Adds CUDA kernels to a compressor in C or C++. `h5zwasm build` compiles the project's one .cu
 * file to PTX, and puts that into the module. Declare the trait "device" in h5zw_plan, and define
 * the two functions at the end. The kernels must give the same bytes as h5zw_encode and
 * h5zw_decode.
 *
 * For more than one launch, h5zwasm_wit.h beside this folder has all of the interface h5zwasm:cuda.
 */
#ifndef H5ZWASM_CUDA_H
#define H5ZWASM_CUDA_H

#include "h5zwasm_compressor.h"
#include "h5zwasm_kernel.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The job for calling a kernel on the CPU, with the block and its stream at offset 0. */
h5zw_job h5zw_job_for(const h5zw_layout *layout, size_t stream_size);

/* Runs a kernel on the current batch, with a CUDA block of so many threads for each job, and takes
 * the jobs' results. The kernel is extern "C", and takes (h5zw_job *jobs, unsigned char *values,
 * unsigned char *streams). Unless `settings` is NULL, it takes those bytes by value as well. */
h5zw_status h5zw_launch(const char *kernel, unsigned threads, const void *settings, size_t size);

/* Yours to define. Each calls h5zw_launch. The first may ask for options. */

h5zw_status h5zw_encode_batch(void);
h5zw_status h5zw_decode_batch(uint32_t format);

#ifdef __cplusplus
}
#endif

#endif
