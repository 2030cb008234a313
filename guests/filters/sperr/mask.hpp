// H5Z-SPERR's record of the places whose values are missing.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace mask {

// Appends the record for these places.
void write(const std::vector<bool> &is_missing, std::vector<uint8_t> &stream);

// Takes the record for `count` places off the stream's start. A damaged one gives no places.
std::vector<bool> read(std::span<const uint8_t> &stream, size_t count);

}  // namespace mask
