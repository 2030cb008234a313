// The record is a string of bits, the lowest of each byte first. It starts with its own length in
// 32 bits, and one bit that says which is commoner in the mask, a word of 32 ones or one of 32
// zeros. Then each word is 0 for the commoner, 10 for the other, or 11 and its bits. The mask is
// padded with zeros to an even number of words.
#include "mask.hpp"

#include <algorithm>

namespace mask {
namespace {

constexpr unsigned WORD_BITS = 32;

size_t words_for(size_t count) { return (count + 2 * WORD_BITS - 1) / (2 * WORD_BITS) * 2; }

}  // namespace

void write(const std::vector<bool> &is_missing, std::vector<uint8_t> &stream) {
    std::vector<uint32_t> words(words_for(is_missing.size()));
    for (size_t at = 0; at < is_missing.size(); at++)
        words[at / WORD_BITS] |= uint32_t{is_missing[at]} << at % WORD_BITS;
    const uint32_t usual = std::ranges::count(words, ~0u) > std::ranges::count(words, 0u) ? ~0u : 0;

    const size_t start = stream.size();
    uint32_t len = 0;
    const auto put = [&](uint32_t bits, unsigned count) {
        for (unsigned bit = 0; bit < count; bit++, len++) {
            if (len % 8 == 0) stream.push_back(0);
            stream.back() |= (bits >> bit & 1) << len % 8;
        }
    };
    put(0, WORD_BITS);
    put(usual, 1);
    for (const uint32_t word : words) {
        put(word != usual, 1);
        if (word != usual) put(word != ~usual, 1);
        if (word != usual && word != ~usual) put(word, WORD_BITS);
    }
    for (unsigned byte = 0; byte < 4; byte++) stream[start + byte] = len >> 8 * byte;
}

std::vector<bool> read(std::span<const uint8_t> &stream, size_t count) {
    uint64_t at = 0;
    const auto take = [&](unsigned count) {
        uint32_t bits = 0;
        for (unsigned bit = 0; bit < count; bit++, at++)
            if (at / 8 < stream.size()) bits |= uint32_t{stream[at / 8] >> at % 8 & 1u} << bit;
        return bits;
    };
    const uint32_t len = take(WORD_BITS), usual = take(1) ? ~0u : 0;
    std::vector<bool> is_missing;
    for (size_t index = 0; index < words_for(count); index++) {
        const uint32_t word = !take(1) ? usual : !take(1) ? ~usual : take(WORD_BITS);
        for (unsigned bit = 0; bit < WORD_BITS; bit++) is_missing.push_back(word >> bit & 1);
    }
    if (at != len || (at + 7) / 8 > stream.size()) return {};
    stream = stream.subspan((at + 7) / 8);
    is_missing.resize(count);
    return is_missing;
}

}  // namespace mask
