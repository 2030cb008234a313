// A compressor to start from. It stores each value's difference from an earlier one, in as few
// bytes as that takes.
#include <span>

#include <h5zwasm_compressor.h>

namespace {

// Calls `work` with the block as unsigned integers, which show the bits of any element.
template <class Work>
h5zw_status with_bits(const h5zw_layout *layout, void *data, Work work) {
    switch (layout->element_size) {
        case 1: return work(std::span(static_cast<uint8_t *>(data), layout->count));
        case 2: return work(std::span(static_cast<uint16_t *>(data), layout->count));
        case 4: return work(std::span(static_cast<uint32_t *>(data), layout->count));
        case 8: return work(std::span(static_cast<uint64_t *>(data), layout->count));
        default: return h5zw_fail(H5ZW_UNSUPPORTED, "it takes elements of 1, 2, 4 or 8 bytes");
    }
}

template <class T>
uint64_t earlier(std::span<T> values, size_t at, size_t lag) {
    return lag <= at ? values[at - lag] : 0;
}

}  // namespace

void h5zw_describe() {
    h5zw_compressor("@NAME@", "0.1.0", "Differences, in few bytes each", 1);
    h5zw_elements(H5ZW_NUMBERS);
    h5zw_int_option("lag", "How far back the earlier value lies", 1, 64, 1);
}

h5zw_status h5zw_plan(const h5zw_layout *input) {
    h5zw_layout empty = *input;
    empty.count = 0;
    return with_bits(&empty, nullptr, [](auto) { return H5ZW_OK; });
}

h5zw_status h5zw_encode(const h5zw_layout *input, void *data) {
    return with_bits(input, data, [](auto values) {
        const auto lag = static_cast<uint8_t>(h5zw_int("lag"));
        uint8_t *stream = h5zw_stream(1 + 2 * values.size_bytes());
        size_t len = 0;
        // h5zw_decode gets no options, so the stream starts with the lag.
        stream[len++] = lag;
        for (size_t at = 0; at < values.size(); at++) {
            const uint64_t step = values[at] - earlier(values, at, lag);
            // The sign goes into the lowest bit, and then seven bits into each byte.
            uint64_t code = step << 1 ^ -(step >> 63);
            for (; code >= 0x80; code >>= 7) stream[len++] = static_cast<uint8_t>(code | 0x80);
            stream[len++] = static_cast<uint8_t>(code);
        }
        h5zw_stream(len);
        return H5ZW_OK;
    });
}

h5zw_status h5zw_decode(const h5zw_layout *output, uint32_t /* format */, const uint8_t *stream,
                        size_t stream_size, void *data) {
    return with_bits(output, data, [=](auto values) {
        size_t len = 1;
        for (size_t at = 0; at < values.size(); at++) {
            uint64_t code = 0;
            for (int shift = 0; shift < 64; shift += 7) {
                if (len >= stream_size) return h5zw_fail(H5ZW_CORRUPT, "the stream ends early");
                code |= static_cast<uint64_t>(stream[len] & 0x7f) << shift;
                if (stream[len++] < 0x80) break;
            }
            values[at] = earlier(values, at, stream[0]) + (code >> 1 ^ -(code & 1));
        }
        return H5ZW_OK;
    });
}
