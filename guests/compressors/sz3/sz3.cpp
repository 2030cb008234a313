// `sz3`: the error-bounded compressor SZ3, with its default algorithm.
//
// The stream is laid out as by SZ3's own SZ_compress, with the codes of huffman.hpp, and then has a
// checksum. That function would also bring in SZ3's other algorithms, so this calls the level
// beneath it. There is nothing here about NaN, fill values or `rel`: the host sees to those.
#include <cmath>
#include <cstring>
#include <vector>

#include "huffman.hpp"
#include "quantizer.hpp"

#include <SZ3/compressor/SZGenericCompressor.hpp>
// SZ3's headers count on those above.
#include <SZ3/api/impl/SZAlgoInterp.hpp>
#include <h5zwasm_compressor.h>

#define XXH_STATIC_LINKING_ONLY
#include <common/xxhash.h>

// SZ3 chooses the Lorenzo predictor only in one dimension, but would compile it for all.
#define WITHOUT_LORENZO(T, N)                                                            \
    template <>                                                                          \
    size_t SZ3::SZ_compress_LorenzoReg<T, N>(SZ3::Config &, T *, SZ3::uchar *, size_t) { \
        return 0;                                                                        \
    }
WITHOUT_LORENZO(float, 2)
WITHOUT_LORENZO(float, 3)
WITHOUT_LORENZO(float, 4)
WITHOUT_LORENZO(double, 2)
WITHOUT_LORENZO(double, 3)
WITHOUT_LORENZO(double, 4)

namespace {

using SZ3::Config;
using SZ3::uchar;

// SZ3's stream changes between its releases, and it reads only its own. So a build on another
// release must have another format, and refuse this one.
constexpr uint32_t FORMAT = 130302;
// The same with SZ3's own Huffman trees
constexpr uint32_t FORMAT_WITH_TREES = 30302;

// Below this ratio, SZ3 tries Zstandard by itself too.
constexpr size_t POOR_RATIO = 3;

// The body follows this, and then the configuration.
struct Header {
    uint32_t magic, version;
    uint64_t body_size;
};

// SZ3 believes whatever a stream says, and a damaged one can keep it busy for minutes.
using Checksum = uint32_t;

// Calls `work` with the number of a block's axes as a constant.
template <class Work>
auto with_rank(const Config &config, Work work) {
    if (config.N == 1) return work(std::integral_constant<unsigned, 1>());
    if (config.N == 2) return work(std::integral_constant<unsigned, 2>());
    if (config.N == 3) return work(std::integral_constant<unsigned, 3>());
    return work(std::integral_constant<unsigned, 4>());
}

template <class T>
h5zw_status decompress(const uchar *stream, size_t count, T *values) {
    Header header;
    std::memcpy(&header, stream, sizeof header);
    const uchar *body = stream + sizeof header, *rest = body + header.body_size;
    Config config;
    config.load(rest);
    if (config.num != count) return h5zw_fail(H5ZW_CORRUPT, "the stream is for another shape");
    if (config.cmprAlgo == SZ3::ALGO_INTERP) {
        with_rank(config, [&](auto rank) {
            SZ3::SZ_decompress_Interp<T, rank>(config, body, header.body_size, values);
        });
    } else if (config.cmprAlgo == SZ3::ALGO_LORENZO_REG && config.N == 1) {
        SZ3::SZ_decompress_LorenzoReg<T, 1>(config, body, header.body_size, values);
    } else if (config.cmprAlgo == SZ3::ALGO_LOSSLESS) {
        auto *bytes = reinterpret_cast<uchar *>(values);
        size_t size = 0;
        SZ3::Lossless_zstd().decompress(body, header.body_size, bytes, size);
    } else {
        return h5zw_fail(H5ZW_UNSUPPORTED, "another of SZ3's algorithms wrote this");
    }
    return H5ZW_OK;
}

template <class T>
h5zw_status compress(const h5zw_layout &input, const T *values) {
    huffman::reads_trees = false;
    Config config;
    config.setDims(input.shape, input.shape + input.rank);
    config.errorBoundMode = SZ3::EB_ABS;
    config.absErrorBound = h5zw_real("abs");
    // With less room SZ3 throws on its way to a fallback, and here a throw is final.
    const size_t room = ZSTD_compressBound(input.size) + 16 * input.count + (1 << 20);
    uchar *const stream = h5zw_stream(room + input.size + (1 << 20));
    uchar *const body = stream + sizeof(Header);

    // Interpolation replaces each value by the one that the decoder will have.
    std::vector<T> decoded(values, values + input.count);
    size_t size = with_rank(config, [&](auto rank) {
        return SZ3::SZ_compress_Interp_lorenzo<T, rank>(config, decoded.data(), body, room);
    });
    if (size == 0 || input.size < POOR_RATIO * size) {
        const auto *bytes = reinterpret_cast<const uchar *>(values);
        const size_t exact_size =
            SZ3::Lossless_zstd().compress(bytes, input.size, body + size, room + input.size - size);
        if (size == 0 || exact_size < size) {
            std::memmove(body, body + size, exact_size);
            size = exact_size;
            config.cmprAlgo = SZ3::ALGO_LOSSLESS;
        }
    }
    const Header header = {config.sz3MagicNumber, config.sz3DataVer, size};
    std::memcpy(stream, &header, sizeof header);
    uchar *rest = body + size;
    size += sizeof header + config.save(rest);
    const Checksum checksum = XXH32(stream, size, 0);
    std::memcpy(stream + size, &checksum, sizeof checksum);
    size += sizeof checksum;

    h5zw_status status = H5ZW_OK;
    if (h5zw_has("host:give-decoded")) {
        if (config.cmprAlgo != SZ3::ALGO_INTERP)
            status = decompress(stream, input.count, decoded.data());
        std::memcpy(stream + size, decoded.data(), input.size);
        size += input.size;
    }
    h5zw_stream(size);
    return status;
}

}  // namespace

// This spares each float operation a check. A prediction that is NaN misses the bound, whatever its
// bits, and the value is then stored apart.
extern "C" __attribute__((export_name("h5zwasm:private/any-nan"))) void any_nan() {}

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
    h5zw_trait(H5ZW_TRAIT_GIVES_DECODED);
    // Its interpolation gains from a wide view along each axis.
    h5zw_trait(H5ZW_TRAIT_CUBE_BLOCKS);
    h5zw_block_size(4 << 20);
    return H5ZW_OK;
}

h5zw_status h5zw_encode(const h5zw_layout *input, void *data) {
    if (input->element == H5ZW_F32) return compress(*input, static_cast<float *>(data));
    return compress(*input, static_cast<double *>(data));
}

h5zw_status h5zw_decode(const h5zw_layout *output, uint32_t format, const uint8_t *stream,
                        size_t stream_size, void *data) {
    if (format != FORMAT && format != FORMAT_WITH_TREES)
        return h5zw_fail(H5ZW_UNSUPPORTED, "another release of SZ3 wrote this");
    huffman::reads_trees = format == FORMAT_WITH_TREES;
    Checksum checksum;
    if (stream_size < sizeof(Header) + sizeof checksum)
        return h5zw_fail(H5ZW_CORRUPT, "the stream is too short");
    const size_t size = stream_size - sizeof checksum;
    std::memcpy(&checksum, stream + size, sizeof checksum);
    if (checksum != XXH32(stream, size, 0)) return h5zw_fail(H5ZW_CORRUPT, "the stream is damaged");
    if (output->element == H5ZW_F32)
        return decompress(stream, output->count, static_cast<float *>(data));
    return decompress(stream, output->count, static_cast<double *>(data));
}
