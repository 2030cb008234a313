// `sperr`: the wavelet compressor SPERR, within an error bound.
//
// The stream is SPERR's own for one field. There is nothing here about NaN, fill values or `rel`:
// the host sees to those, and stores exactly any value that rounding takes beyond the bound.
#include <algorithm>
#include <cmath>
#include <cstring>

#include <field.hpp>
#include <h5zwasm_compressor.h>

namespace {

// It names SPERR 0.8.5, whose decoder must give the same bits for as long as there is such data.
constexpr uint32_t FORMAT = 805;

// SPERR can't take so few values, so they are the stream.
bool is_tiny(const h5zw_layout &layout) { return layout.count <= 2; }

field::Shape shape_of(const h5zw_layout &layout) {
    field::Shape shape = {0, {1, 1, 1}};
    for (size_t axis = layout.rank; axis--;)
        if (layout.shape[axis] > 1) shape.extents[shape.rank++] = layout.shape[axis];
    if (shape.rank == 3 && std::ranges::max(shape.extents) > field::MAX_VOLUME_EXTENT)
        return {2, {shape.extents[0], shape.extents[1] * shape.extents[2], 1}};
    return {std::max<size_t>(shape.rank, 1), shape.extents};
}

template <class T>
void store(const std::vector<double> &values, void *data) {
    std::ranges::copy(values, static_cast<T *>(data));
}

template <class T>
h5zw_status compress(const h5zw_layout &input, T *data) {
    std::vector<double> values(data, data + input.count), decoded;
    const double least = field::least_tolerance(values);
    // The host keeps what SPERR can't.
    if (std::isinf(least)) std::ranges::fill(values, 0.0);
    const double tolerance = std::min(std::max(h5zw_real("abs"), least), 1e290);
    const bool gives_decoded = h5zw_has("host:give-decoded");
    const auto stream = field::encode(shape_of(input), std::move(values), field::Mode::TOLERANCE,
                                      tolerance, gives_decoded ? &decoded : nullptr);
    if (stream.empty()) return h5zw_fail(H5ZW_FAILED, "SPERR has refused the values");
    store<T>(decoded, data);
    const size_t more = gives_decoded ? input.size : 0;
    uint8_t *const out = h5zw_stream(stream.size() + more);
    std::memcpy(out, stream.data(), stream.size());
    std::memcpy(out + stream.size(), data, more);
    return H5ZW_OK;
}

}  // namespace

void h5zw_describe() {
    h5zw_compressor("sperr", "0.8.5", "SPERR: wavelets, within an error bound", FORMAT);
    h5zw_elements(H5ZW_F32 | H5ZW_F64);
    h5zw_max_rank(3);
    h5zw_real_option("abs", "The greatest error of any value", 0, INFINITY, 0);
    h5zw_required();
}

h5zw_status h5zw_plan(const h5zw_layout *input) {
    if (input->element == H5ZW_OPAQUE) return h5zw_fail(H5ZW_UNSUPPORTED, "it takes f32 and f64");
    h5zw_trait(H5ZW_TRAIT_ERROR_BOUNDED);
    h5zw_trait(H5ZW_TRAIT_GIVES_DECODED);
    // Its wavelets gain from a wide view along each axis.
    h5zw_trait(H5ZW_TRAIT_CUBE_BLOCKS);
    h5zw_block_size(4 << 20);
    return H5ZW_OK;
}

h5zw_status h5zw_encode(const h5zw_layout *input, void *data) {
    if (is_tiny(*input)) {
        const size_t copies = 1 + h5zw_has("host:give-decoded");
        uint8_t *const out = h5zw_stream(copies * input->size);
        for (size_t at = 0; at < copies; at++)
            std::memcpy(out + at * input->size, data, input->size);
        return H5ZW_OK;
    }
    if (input->element == H5ZW_F32) return compress(*input, static_cast<float *>(data));
    return compress(*input, static_cast<double *>(data));
}

h5zw_status h5zw_decode(const h5zw_layout *output, uint32_t format, const uint8_t *stream,
                        size_t stream_size, void *data) {
    if (format != FORMAT) return h5zw_fail(H5ZW_UNSUPPORTED, "another build of SPERR wrote this");
    if (is_tiny(*output)) {
        if (stream_size != output->size) return h5zw_fail(H5ZW_CORRUPT, "the stream is damaged");
        std::memcpy(data, stream, stream_size);
        return H5ZW_OK;
    }
    const auto values =
        field::decode(shape_of(*output), {stream, stream_size}, field::Mode::TOLERANCE);
    if (values.size() != output->count) return h5zw_fail(H5ZW_CORRUPT, "the stream is damaged");
    (output->element == H5ZW_F32 ? store<float> : store<double>)(values, data);
    return H5ZW_OK;
}
