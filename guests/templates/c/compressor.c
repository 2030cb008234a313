/* A compressor to start from. It stores each value's difference from an earlier one, in as few
 * bytes as that takes. */
#include <string.h>

#include <h5zwasm_compressor.h>

void h5zw_describe(void) {
    h5zw_compressor("@NAME@", "0.1.0", "Differences, in few bytes each", 1);
    h5zw_elements(H5ZW_NUMBERS);
    h5zw_int_option("lag", "How far back the earlier value lies", 1, 64, 1);
}

h5zw_status h5zw_plan(const h5zw_layout *input) {
    if (input->element_size > 8) return h5zw_fail(H5ZW_UNSUPPORTED, "its elements are too large");
    return H5ZW_OK;
}

/* The bits of the element that lies `back` places before `at`, or 0 if there is none. */
static uint64_t bits(const h5zw_layout *layout, const void *data, size_t at, size_t back) {
    uint64_t value = 0;
    size_t size = layout->element_size;
    if (back <= at) memcpy(&value, (const char *)data + (at - back) * size, size);
    return value;
}

h5zw_status h5zw_encode(const h5zw_layout *input, void *data) {
    uint8_t lag = (uint8_t)h5zw_int("lag");
    uint8_t *stream = h5zw_stream(1 + 2 * input->size);
    size_t len = 0;
    /* h5zw_decode gets no options, so the stream starts with the lag. */
    stream[len++] = lag;
    for (size_t at = 0; at < input->count; at++) {
        uint64_t step = bits(input, data, at, 0) - bits(input, data, at, lag);
        /* The sign goes into the lowest bit, and then seven bits into each byte. */
        uint64_t code = step << 1 ^ -(step >> 63);
        for (; code >= 0x80; code >>= 7) stream[len++] = (uint8_t)code | 0x80;
        stream[len++] = (uint8_t)code;
    }
    h5zw_stream(len);
    return H5ZW_OK;
}

h5zw_status h5zw_decode(const h5zw_layout *output, uint32_t format, const uint8_t *stream,
                        size_t stream_size, void *data) {
    (void)format;
    size_t len = 1, size = output->element_size;
    if (size > 8) return h5zw_fail(H5ZW_UNSUPPORTED, "its elements are too large");
    for (size_t at = 0; at < output->count; at++) {
        uint64_t code = 0;
        for (int shift = 0; shift < 64; shift += 7) {
            if (len >= stream_size) return h5zw_fail(H5ZW_CORRUPT, "the stream ends early");
            code |= (uint64_t)(stream[len] & 0x7f) << shift;
            if (stream[len++] < 0x80) break;
        }
        uint64_t value = bits(output, data, at, stream[0]) + (code >> 1 ^ -(code & 1));
        memcpy((char *)data + at * size, &value, size);
    }
    return H5ZW_OK;
}
