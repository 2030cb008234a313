// Registered filter 32028, H5Z-SPERR.
//
// A request is one word with the mode and the quality, and maybe one that says which values are
// missing. What is stored is a word that describes the chunks, that first word, and each extent
// that is greater than 1.
//
// A chunk starts with the kind of missing values that it has. If it has some, their one large value
// and their mask follow. Then comes SPERR's stream, behind a header if the field has three axes.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <optional>

#include <field.hpp>
#include <h5zwasm_filter.h>

#include "mask.hpp"

namespace {

enum Missing : uint8_t { NONE, NANS, LARGE };

// The least magnitude of a large value.
constexpr double LARGE_MAGNITUDE = 1e35;
// The revision of the chunks' format. In the one before, they don't start with a kind.
constexpr uint32_t REVISION = 1;
// The native filter takes no shorter axis.
constexpr size_t MIN_EXTENT = 9;
// The coder takes some 40 bytes for each value, of the sandbox's 4 GiB.
constexpr uint64_t MAX_VALUES = 1 << 26;

struct Params {
    field::Shape shape;
    bool is_single;
    uint32_t missing, revision;
    field::Mode mode;
    double quality;

    size_t size() const { return shape.count() * (is_single ? sizeof(float) : sizeof(double)); }
};

std::optional<Params> read_params(const h5zw_cd_values &cd_values) {
    const uint32_t *words = cd_values.values, rank = words[0] & 3, mode = words[1] >> 28 & 3;
    if (rank < 2 || cd_values.count != 2 + rank || mode == 0) return {};
    field::Shape shape = {rank, {words[2], words[3], rank == 3 ? words[4] : 1}};
    // Without this flag, SPERR is told the slowest axis as its fastest.
    if (words[1] >> 31) std::swap(shape.extents[0], shape.extents[rank - 1]);
    const double count = 1.0 * shape.extents[0] * shape.extents[1] * shape.extents[2];
    if (count == 0 || count > MAX_VALUES) return {};
    if (rank == 3 && std::ranges::max(shape.extents) > field::MAX_VOLUME_EXTENT) return {};
    // The quality has a sign and 16 bits behind the point. That of a tolerance is its logarithm.
    double quality = std::ldexp(words[1] & 0x7ffffff, -16) * (words[1] >> 27 & 1 ? -1 : 1);
    if (field::Mode(mode) == field::Mode::TOLERANCE) quality = std::exp2(quality);
    return Params{
        shape,  (words[0] & 16) != 0, words[0] >> 6 & 15, words[0] >> 10 & 63, field::Mode(mode),
        quality};
}

// SPERR's version, its flags, the extents, and the length of the stream. It is empty for two axes.
std::vector<uint8_t> volume_header(const Params &params, uint32_t stream_size) {
    if (params.shape.rank < 3) return {};
    const auto [x, y, z] = params.shape.extents;
    const uint32_t numbers[] = {x, y, z, stream_size};
    std::vector<uint8_t> header(2 + sizeof numbers);
    header[1] = params.is_single ? 0x60 : 0x40;
    std::memcpy(&header[2], numbers, sizeof numbers);
    return header;
}

// Appends the chunk's kind, large value and mask, and puts the others' mean in the missing places.
template <class T>
void hide_missing(const Params &params, T *data, std::vector<uint8_t> &stream) {
    const auto is_missing = [&](T value) {
        return params.missing == NANS ? std::isnan(value) : std::abs(value) >= T(LARGE_MAGNITUDE);
    };
    const std::span values(
        data, params.missing == NONE || params.revision == 0 ? 0 : params.shape.count());
    const auto first = std::ranges::find_if(values, is_missing);
    if (params.revision > 0)
        stream.push_back(first == values.end() ? NONE : uint8_t(params.missing));
    if (first == values.end()) return;
    const auto large = std::bit_cast<std::array<uint8_t, sizeof(T)>>(*first);
    if (params.missing == LARGE) stream.insert(stream.end(), large.begin(), large.end());
    std::vector<bool> places;
    double sum = 0, count = 0;
    for (const T value : values) {
        places.push_back(is_missing(value));
        if (!places.back()) sum += value, count++;
    }
    mask::write(places, stream);
    std::ranges::replace_if(values, is_missing, T(sum / std::max(count, 1.0)));
}

template <class T>
h5zw_status encode(const Params &params, T *data) {
    std::vector<uint8_t> head;
    hide_missing(params, data, head);
    std::vector<double> values(data, data + params.shape.count());
    const double least = field::least_tolerance(values);
    if (std::isinf(least) || (params.mode == field::Mode::TOLERANCE && params.quality < least))
        return h5zw_fail(
            H5ZW_UNSUPPORTED,
            "the chunk has NaN, or values that are too large for SPERR at this quality");
    const auto body =
        field::encode(params.shape, std::move(values), params.mode, params.quality, nullptr);
    if (body.empty()) return h5zw_fail(H5ZW_UNSUPPORTED, "SPERR has refused the values");
    std::ranges::copy(volume_header(params, body.size()), std::back_inserter(head));
    uint8_t *const stream = h5zw_stream(head.size() + body.size());
    std::ranges::copy(body, std::ranges::copy(head, stream).out);
    return H5ZW_OK;
}

h5zw_status damaged() { return h5zw_fail(H5ZW_CORRUPT, "the chunk is damaged, or cut short"); }

template <class T>
h5zw_status decode(const Params &params, std::span<const uint8_t> stream) {
    // The native filter's NaN has a payload of 1.
    T missing_value = sizeof(T) == 4 ? T(__builtin_nanf("1")) : T(__builtin_nan("1"));
    const uint8_t kind = params.revision == 0 || stream.empty() ? uint8_t{NONE} : stream[0];
    const size_t head_size = (params.revision > 0) + (kind == LARGE ? sizeof(T) : 0);
    if (kind > LARGE || stream.size() < head_size) return damaged();
    if (kind == LARGE) std::memcpy(&missing_value, &stream[1], sizeof(T));
    stream = stream.subspan(head_size);
    const size_t count = params.shape.count();
    const auto is_missing = kind == NONE ? std::vector<bool>() : mask::read(stream, count);
    if (kind != NONE && is_missing.empty()) return damaged();

    const size_t header_size = volume_header(params, 0).size();
    if (stream.size() < header_size) return damaged();
    const auto header = volume_header(params, stream.size() - header_size);
    if (!std::ranges::equal(header, stream.first(header_size))) return damaged();
    const auto values = field::decode(params.shape, stream.subspan(header_size), params.mode);
    if (values.size() != count) return damaged();
    T *const chunk = reinterpret_cast<T *>(h5zw_stream(params.size()));
    std::ranges::copy(values, chunk);
    for (size_t at = 0; at < is_missing.size(); at++)
        if (is_missing[at]) chunk[at] = missing_value;
    return H5ZW_OK;
}

// Calls `work` with the stored parameters and a null pointer to the values' type.
template <class Work>
h5zw_status with_params(const h5zw_cd_values &cd_values, Work work) {
    const auto params = read_params(cd_values);
    if (!params || params->missing > LARGE)
        return h5zw_fail(H5ZW_CORRUPT, "its parameters are damaged, or its chunks are too large");
    if (params->revision > REVISION)
        return h5zw_fail(H5ZW_UNSUPPORTED, "a later version of H5Z-SPERR has made the dataset");
    return params->is_single ? work(*params, static_cast<float *>(nullptr))
                             : work(*params, static_cast<double *>(nullptr));
}

}  // namespace

h5zw_filter_info h5zw_describe_filter() {
    return {32028, "H5Z-SPERR", "0.8.5", "SPERR, as H5Z-SPERR writes it", true};
}

h5zw_status h5zw_set_local(h5zw_cd_values *cd_values, const h5zw_chunk *chunk) {
    const h5zw_layout &layout = chunk->layout;
    if (!(layout.element & (H5ZW_F32 | H5ZW_F64)) || chunk->is_big_endian)
        return h5zw_fail(H5ZW_UNSUPPORTED, "it takes only little-endian floats of 4 or 8 bytes");
    const auto old = read_params(*cd_values);
    const uint32_t quality = cd_values->values[old ? 1 : 0];
    const uint32_t missing = old ? old->missing : cd_values->values[1];
    if ((!old && cd_values->count > 2) || (quality >> 28 & 3) == 0 || missing > LARGE)
        return h5zw_fail(
            H5ZW_BAD_OPTION,
            "it takes a word with the mode and quality, and maybe 0, 1 or 2 for missing values");
    *cd_values = {2, {0, quality}};
    bool is_fit = true;
    for (const size_t extent : std::span(layout.shape, layout.rank)) {
        if (extent > 1) cd_values->values[cd_values->count++] = extent;
        is_fit &= extent == 1 || extent >= MIN_EXTENT;
    }
    const uint32_t rank = cd_values->count - 2;
    if (!is_fit || rank < 2 || rank > 3)
        return h5zw_fail(
            H5ZW_UNSUPPORTED,
            "a chunk must have 9 values or more along 2 or 3 axes, and 1 along any other");
    cd_values->values[0] = rank | (layout.element == H5ZW_F32) << 4 | missing << 6 | REVISION << 10;
    const auto params = read_params(*cd_values);
    if (!params) return h5zw_fail(H5ZW_UNSUPPORTED, "its chunks are too large for the sandbox");
    return params->quality > 0 ? H5ZW_OK
                               : h5zw_fail(H5ZW_BAD_OPTION, "the quality must be positive");
}

uint64_t h5zw_chunk_size(const h5zw_cd_values *cd_values) {
    const auto params = read_params(*cd_values);
    return params ? params->size() : 0;
}

h5zw_status h5zw_encode_chunk(const h5zw_cd_values *cd_values, void *data, size_t size) {
    return with_params(*cd_values, [&]<class T>(const Params &params, T *) {
        if (size != params.size())
            return h5zw_fail(H5ZW_UNSUPPORTED, "an earlier filter has changed the chunk's length");
        return encode(params, static_cast<T *>(data));
    });
}

h5zw_status h5zw_decode_chunk(const h5zw_cd_values *cd_values, const uint8_t *stream,
                              size_t stream_size, size_t) {
    return with_params(*cd_values, [&]<class T>(const Params &params, T *) {
        return decode<T>(params, {stream, stream_size});
    });
}
