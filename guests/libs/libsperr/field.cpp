#include "field.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include <SPECK1D_FLT.h>
#include <SPECK2D_FLT.h>
#include <SPECK3D_FLT.h>

// This spares each float operation a check. SPERR gets only values from which it computes no NaN.
extern "C" __attribute__((export_name("h5zwasm:private/any-nan"))) void any_nan() {}

namespace field {
namespace {

// A stream starts with a byte of flags and two numbers. For a constant field those are its count
// and its value. Otherwise they are the mean and the step, and the coded coefficients and outliers
// follow.
constexpr size_t HEADER_SIZE = 17;
// Each of those two parts starts with its number of bit planes, and its number of bits.
constexpr size_t PART_HEADER_SIZE = 9;
// No value takes more bits, at all planes together.
constexpr uint64_t MAX_BITS_PER_VALUE = 512;

// SPERR's encoder decodes the wavelets anyway, to find the values that need a correction.
template <class Base>
struct Coder : Base {
    // After `compress` with a tolerance, this takes the decoder's remaining steps.
    std::vector<double> decoded() {
        if (this->m_has_outlier) {
            std::vector<uint8_t> stream;
            this->m_out_coder.append_encoded_bitstream(stream);
            sperr::Outlier_Coder outliers;
            outliers.use_bitstream(stream.data(), stream.size());
            outliers.set_length(this->m_vals_d.size());
            outliers.set_tolerance(this->m_q / 1.5);
            outliers.decode();
            for (const auto &it : outliers.view_outlier_list()) this->m_vals_d[it.pos] += it.err;
        }
        this->m_conditioner.inverse_condition(this->m_vals_d, this->m_dims,
                                              this->m_condi_bitstream);
        return this->release_decoded_data();
    }
};

template <class Work>
auto with_coder(Shape shape, Work work) {
    const auto run = [&]<class Base>(Coder<Base> &&coder) {
        coder.set_dims(shape.extents);
        return work(coder);
    };
    if (shape.rank == 1) return run(Coder<sperr::SPECK1D_FLT>());
    if (shape.rank == 2) return run(Coder<sperr::SPECK2D_FLT>());
    return run(Coder<sperr::SPECK3D_FLT>());
}

uint64_t number_at(std::span<const uint8_t> stream, size_t at) {
    uint64_t number;
    std::memcpy(&number, &stream[at], sizeof number);
    return number;
}

// SPERR believes all lengths in a stream.
bool is_sound(std::span<const uint8_t> stream, size_t count, Mode mode) {
    if (stream.size() < HEADER_SIZE) return false;
    if (sperr::Conditioner().is_constant(stream[0])) return number_at(stream, 1) == count;
    stream = stream.subspan(HEADER_SIZE);
    for (int part = 0; part < 2 && (part == 0 || !stream.empty()); part++) {
        if (stream.size() < PART_HEADER_SIZE || stream[0] > 64) return false;
        const uint64_t bits = number_at(stream, 1), size = PART_HEADER_SIZE + (bits + 7) / 8;
        if (bits > std::min<uint64_t>(MAX_BITS_PER_VALUE * (count + 8), INT32_MAX)) return false;
        // At a fixed rate, the stream ends where its bits are used up.
        if (size > stream.size()) return mode == Mode::BITS_PER_VALUE && part == 0;
        stream = stream.subspan(size);
    }
    return stream.empty();
}

}  // namespace

double least_tolerance(std::span<const double> values) {
    // The bits of magnitudes are in their order, and those of NaN come last.
    int64_t greatest = 0;
    for (const double value : values)
        greatest = std::max(greatest, std::bit_cast<int64_t>(value) & INT64_MAX);
    const double magnitude = std::bit_cast<double>(greatest);
    // The mean and the wavelets make values up to 2^12 times as large, and an integer has 63 bits.
    return magnitude < 1e290 ? std::max(std::ldexp(magnitude, -50), 1e-300) : INFINITY;
}

std::vector<uint8_t> encode(Shape shape, std::vector<double> values, Mode mode, double quality,
                            std::vector<double> *decoded) {
    return with_coder(shape, [&](auto &coder) {
        std::vector<uint8_t> stream;
        coder.take_data(std::move(values));
        if (mode == Mode::BITS_PER_VALUE) coder.set_bitrate(quality);
        if (mode == Mode::PSNR) coder.set_psnr(quality);
        if (mode == Mode::TOLERANCE) coder.set_tolerance(quality);
        if (coder.compress() != sperr::RTNType::Good) return stream;
        coder.append_encoded_bitstream(stream);
        if (!is_sound(stream, shape.count(), mode)) return std::vector<uint8_t>();
        if (decoded) *decoded = coder.decoded();
        return stream;
    });
}

std::vector<double> decode(Shape shape, std::span<const uint8_t> stream, Mode mode) {
    if (!is_sound(stream, shape.count(), mode)) return {};
    return with_coder(shape, [&](auto &coder) {
        const bool is_done =
            coder.use_bitstream(stream.data(), stream.size()) == sperr::RTNType::Good &&
            coder.decompress() == sperr::RTNType::Good;
        return is_done ? coder.release_decoded_data() : std::vector<double>();
    });
}

}  // namespace field
