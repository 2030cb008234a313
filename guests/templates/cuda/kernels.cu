// The codec, for the GPU and the CPU alike. Of each element it keeps the bytes that are not the
// same throughout the block. The stream is a mask of those bytes, the first element, and a row for
// each.
#include <h5zwasm_kernel.h>

using byte = unsigned char;

__device__ inline unsigned long long stream_size(const h5zw_job &job, unsigned mask) {
    unsigned long long size = 1 + job.element_size;
    for (; mask != 0; mask >>= 1) size += (mask & 1) * job.count;
    return size;
}

extern "C" __global__ void encode_blocks(h5zw_job *jobs, byte *all_values, byte *streams) {
    const h5zw_job job = jobs[blockIdx.x];
    const byte *values = all_values + job.values;
    const unsigned size = job.element_size;

    unsigned mask = 0;
    for (unsigned place = 0; place < size; place++) {
        bool varies = false;
        for (unsigned at = threadIdx.x; at < job.count && !varies; at += blockDim.x)
            varies = values[at * size + place] != values[place];
        if (__syncthreads_or(varies)) mask |= 1 << place;
    }
    if (threadIdx.x == 0) jobs[blockIdx.x].result = stream_size(job, mask);
    if (stream_size(job, mask) > job.stream_size) return;

    byte *stream = streams + job.stream, *row = stream + 1 + size;
    if (threadIdx.x == 0) stream[0] = mask;
    for (unsigned place = 0; place < size; place++) {
        if (threadIdx.x == 0) stream[1 + place] = values[place];
        if (!(mask >> place & 1)) continue;
        for (unsigned at = threadIdx.x; at < job.count; at += blockDim.x)
            row[at] = values[at * size + place];
        row += job.count;
    }
}

extern "C" __global__ void decode_blocks(h5zw_job *jobs, byte *all_values, byte *streams) {
    const h5zw_job job = jobs[blockIdx.x];
    const byte *stream = streams + job.stream;
    // No sandbox guards a GPU, so check each length that a stream implies.
    if (job.stream_size == 0 || job.element_size > 8) return;
    const unsigned mask = stream[0], size = job.element_size;
    if (job.stream_size != stream_size(job, mask)) return;

    const byte *row = stream + 1 + size;
    byte *values = all_values + job.values;
    for (unsigned place = 0; place < size; place++) {
        const bool varies = mask >> place & 1;
        for (unsigned at = threadIdx.x; at < job.count; at += blockDim.x)
            values[at * size + place] = varies ? row[at] : stream[1 + place];
        if (varies) row += job.count;
    }
    if (threadIdx.x == 0) jobs[blockIdx.x].result = 0;
}
