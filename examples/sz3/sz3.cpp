// SZ3, the error-bounded compressor, for `sz3(abs=0.01)` or `sz3(rel=1e-4)`.
//
// There is nothing here about NaN, fill values or `rel`: the host sees to those.
#include <cmath>
#include <cstring>

#include <SZ3/api/sz.hpp>
#include <h5zwasm_compressor.h>

#define XXH_STATIC_LINKING_ONLY
#include <common/xxhash.h>

namespace {

// SZ3's stream changes between its releases, and it reads only its own. So a build on another
// release must have another format, and refuse this one.
constexpr uint32_t FORMAT = 30302;

// SZ3 believes whatever a stream says, and a damaged one can keep it busy for minutes.
using Checksum = uint32_t;

template <class T>
void compress(const h5zw_layout &input, const void *data) {
    SZ3::Config config;
    config.setDims(input.shape, input.shape + input.rank);
    config.errorBoundMode = SZ3::EB_ABS;
    config.absErrorBound = h5zw_real("abs");
    // With less room SZ3 throws and catches on its way to a fallback, and here a throw is final.
    const size_t room = SZ3::SZ_compress_size_bound<T>(config) + 16 * input.count + (1 << 20);
    auto *stream = reinterpret_cast<char *>(h5zw_stream(room + sizeof(Checksum)));
    const size_t size = SZ_compress(config, static_cast<const T *>(data), stream, room);
    const Checksum checksum = XXH32(stream, size, 0);
    std::memcpy(h5zw_stream(size + sizeof checksum) + size, &checksum, sizeof checksum);
}

template <class T>
void decompress(const uint8_t *stream, size_t size, void *data) {
    SZ3::Config config;
    auto *values = static_cast<T *>(data);
    SZ_decompress(config, reinterpret_cast<const char *>(stream), size, values);
}

}  // namespace

void h5zw_describe() {
    h5zw_compressor("sz3", SZ3_VER, "SZ3: lossy, within an error bound", FORMAT);
    h5zw_elements(H5ZW_F32 | H5ZW_F64);
    h5zw_max_rank(4);
    h5zw_real_option("abs", "The greatest error of any value", 0, INFINITY, 0);
    h5zw_required();
}

h5zw_status h5zw_plan(const h5zw_layout *input) {
    if (input->element == H5ZW_OPAQUE) return h5zw_fail(H5ZW_UNSUPPORTED, "it takes f32 and f64");
    h5zw_trait(H5ZW_TRAIT_ERROR_BOUNDED);
    // Its interpolation gains from a wide view.
    h5zw_block_size(4 << 20);
    return H5ZW_OK;
}

h5zw_status h5zw_encode(const h5zw_layout *input, void *data) {
    (input->element == H5ZW_F32 ? compress<float> : compress<double>)(*input, data);
    return H5ZW_OK;
}

h5zw_status h5zw_decode(const h5zw_layout *output, uint32_t format, const uint8_t *stream,
                        size_t stream_size, void *data) {
    if (format != FORMAT) return h5zw_fail(H5ZW_UNSUPPORTED, "another release of SZ3 wrote this");
    Checksum checksum;
    if (stream_size < sizeof checksum) return h5zw_fail(H5ZW_CORRUPT, "the stream is too short");
    const size_t size = stream_size - sizeof checksum;
    std::memcpy(&checksum, stream + size, sizeof checksum);
    if (checksum != XXH32(stream, size, 0)) return h5zw_fail(H5ZW_CORRUPT, "the stream is damaged");
    (output->element == H5ZW_F32 ? decompress<float> : decompress<double>)(stream, size, data);
    return H5ZW_OK;
}
