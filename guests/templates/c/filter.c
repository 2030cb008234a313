/* A sandboxed filter to start from. It stores a count and a byte for each run. */
#include <string.h>

#include <h5zwasm_filter.h>

h5zw_filter_info h5zw_describe_filter(void) {
    h5zw_filter_info info = {33000, "@NAME@", "0.1.0", "A count and a byte for each run", false};
    return info;
}

h5zw_status h5zw_encode_chunk(const h5zw_cd_values *cd_values, void *data, size_t size) {
    (void)cd_values;
    const uint8_t *bytes = (const uint8_t *)data;
    uint8_t *stream = h5zw_stream(2 * size + 2);
    size_t len = 0;
    for (size_t at = 0; at < size;) {
        uint8_t count = 1;
        while (count < 255 && at + count < size && bytes[at + count] == bytes[at]) count++;
        stream[len++] = count;
        stream[len++] = bytes[at];
        at += count;
    }
    /* HDF5 can lose track of a chunk that keeps its length, so add an empty run. */
    memset(stream + len, 0, 2);
    h5zw_stream(len == size ? len + 2 : len);
    return H5ZW_OK;
}

h5zw_status h5zw_decode_chunk(const h5zw_cd_values *cd_values, const uint8_t *stream,
                              size_t stream_size, size_t likely_size) {
    (void)cd_values, (void)likely_size;
    if (stream_size % 2) return h5zw_fail(H5ZW_CORRUPT, "the last run is cut short");
    uint64_t size = 0;
    for (size_t at = 0; at < stream_size; at += 2) size += stream[at];
    if (size > INT32_MAX) return h5zw_fail(H5ZW_CORRUPT, "the runs are too long");
    uint8_t *chunk = h5zw_stream((size_t)size);
    for (size_t at = 0; at < stream_size; chunk += stream[at], at += 2)
        memset(chunk, stream[at + 1], stream[at]);
    return H5ZW_OK;
}
