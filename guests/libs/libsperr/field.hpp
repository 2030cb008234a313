// SPERR's coder for one field of doubles, as the compressor `sperr` and the filter 32028 use it.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

namespace field {

struct Shape {
    // From 1 to 3. With 3 axes, each has at most MAX_VOLUME_EXTENT values.
    size_t rank;
    // The fastest axis comes first, and those beyond the rank are 1.
    std::array<size_t, 3> extents;

    size_t count() const { return extents[0] * extents[1] * extents[2]; }
};

inline constexpr size_t MAX_VOLUME_EXTENT = UINT16_MAX;

// What `quality` means. The numbers are those of SPERR's C interface.
enum class Mode { BITS_PER_VALUE = 1, PSNR, TOLERANCE };

// The least tolerance under which these values still fit SPERR's integers. It is infinite if the
// values are too large for any, or not finite.
double least_tolerance(std::span<const double> values);

// The stream, which is empty after a failure. With a tolerance, `decoded` gets what `decode` will
// return, unless it is null.
std::vector<uint8_t> encode(Shape shape, std::vector<double> values, Mode mode, double quality,
                            std::vector<double> *decoded);

// The values, of which there are none if the stream is damaged.
std::vector<double> decode(Shape shape, std::span<const uint8_t> stream, Mode mode);

}  // namespace field
