// A compressor to start from. It launches the kernels on a GPU, or else calls them as functions.
#include <h5zwasm_cuda.h>

#include "kernels.cu"

void h5zw_describe() {
    h5zw_compressor("@NAME@", "0.1.0", "Drops the bytes that all elements share", 1);
    h5zw_elements(H5ZW_NUMBERS);
}

h5zw_status h5zw_plan(const h5zw_layout *input) {
    if (input->element_size > 8) return h5zw_fail(H5ZW_UNSUPPORTED, "it takes up to 8 bytes each");
    h5zw_trait(H5ZW_TRAIT_DEVICE);
    return H5ZW_OK;
}

h5zw_status h5zw_encode(const h5zw_layout *input, void *data) {
    h5zw_job job = h5zw_job_for(input, 1 + input->element_size + input->size);
    encode_blocks(&job, static_cast<byte *>(data), h5zw_stream(job.stream_size));
    h5zw_stream(job.result);
    return H5ZW_OK;
}

h5zw_status h5zw_decode(const h5zw_layout *output, uint32_t /* format */, const uint8_t *stream,
                        size_t stream_size, void *data) {
    h5zw_job job = h5zw_job_for(output, stream_size);
    decode_blocks(&job, static_cast<byte *>(data), const_cast<byte *>(stream));
    return job.result == 0 ? H5ZW_OK : h5zw_fail(H5ZW_CORRUPT, "the stream has the wrong length");
}

h5zw_status h5zw_encode_batch() { return h5zw_launch("encode_blocks", 256, nullptr, 0); }

h5zw_status h5zw_decode_batch(uint32_t /* format */) {
    return h5zw_launch("decode_blocks", 256, nullptr, 0);
}
