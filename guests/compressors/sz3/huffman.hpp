// Huffman coding of SZ3's quantisation bins, in place of its own.
//
// SZ3 3.3 stores the whole tree, at up to 26 bytes for a symbol, and decodes it a bit at a time.
// A canonical code needs one byte for a symbol, and decodes through a table.
#pragma once

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>
#include <vector>

#include <SZ3/encoder/HuffmanEncoder.hpp>

namespace huffman {

// Set this to read the trees that SZ3 itself writes.
inline bool reads_trees = false;

// The length of each symbol's code plus one, or 0 for a symbol that doesn't occur.
using Lengths = std::vector<uint8_t>;

// Fewer than 2^32 values give codes of at most 46 bits.
constexpr unsigned MAX_LENGTH = 48;
constexpr unsigned TABLE_BITS = 13;
// The decoder works on so many parts of the bins in turn, as each code must wait for the one
// before.
constexpr size_t LANES = 4;

inline Lengths lengths_for(const std::vector<uint32_t> &counts) {
    // The leaves come first, with the rarest in front. Joined nodes then arise in order too.
    std::vector<std::pair<uint32_t, uint32_t>> leaves;
    for (uint32_t symbol = 0; symbol < counts.size(); symbol++)
        if (counts[symbol]) leaves.emplace_back(counts[symbol], symbol);
    std::sort(leaves.begin(), leaves.end());
    const size_t count = leaves.size();
    std::vector<uint32_t> weights(2 * count - 1), parents(weights.size());
    for (size_t at = 0; at < count; at++) weights[at] = leaves[at].first;
    for (size_t node = count, leaf = 0, joined = count; node < weights.size(); node++) {
        for (int side = 0; side < 2; side++) {
            const bool is_leaf =
                leaf < count && (joined == node || weights[leaf] <= weights[joined]);
            const size_t child = is_leaf ? leaf++ : joined++;
            weights[node] += weights[child];
            parents[child] = node;
        }
    }
    Lengths depths(weights.size(), 1), lengths(counts.size());
    for (size_t node = weights.size() - 1; node--;) depths[node] = depths[parents[node]] + 1;
    for (size_t at = 0; at < count; at++) lengths[leaves[at].second] = depths[at];
    return lengths;
}

// Codes rise with their length, and then with their symbol. The first bit of one is its lowest.
struct Code {
    std::array<uint32_t, MAX_LENGTH + 1> of_length = {};
    std::vector<uint32_t> in_order;
    // For each symbol, its code above 8 bits that hold the length
    std::vector<uint64_t> words;

    explicit Code(const Lengths &lengths) : words(lengths.size()) {
        for (const uint8_t length : lengths)
            if (length) of_length.at(length - 1)++;
        std::array<uint32_t, MAX_LENGTH + 1> places;
        std::exclusive_scan(of_length.begin(), of_length.end(), places.begin(), 0u);
        in_order.resize(places.back() + of_length.back());
        for (uint32_t symbol = 0; symbol < lengths.size(); symbol++)
            if (lengths[symbol]) in_order[places[lengths[symbol] - 1]++] = symbol;
        uint64_t next = 0;
        for (const uint32_t symbol : in_order) {
            const unsigned length = lengths[symbol] - 1;
            words[symbol] = __builtin_bitreverse64(next) << 8 | length;
            next += length ? uint64_t(1) << (64 - length) : 0;
        }
    }

    // The symbol whose code starts `bits`, above 8 bits that hold the length.
    uint32_t search(uint64_t bits) const {
        uint64_t place = 0;
        for (size_t length = 1, passed = 0; length <= MAX_LENGTH; length++, bits >>= 1) {
            place = 2 * place + (bits & 1);
            if (place < of_length[length]) return in_order[passed + place] << 8 | length;
            place -= of_length[length];
            passed += of_length[length];
        }
        return 0;
    }
};

}  // namespace huffman

// It saves `base`, the number of symbols and their lengths, with a count for each run of zeros. Bin
// 0, which marks a value that is stored apart, is symbol 0, and any other is the symbol `bin -
// base`.
template <>
class SZ3::HuffmanEncoder<int> : public SZ3::concepts::EncoderInterface<int> {
   public:
    void preprocess_encode(const std::vector<int> &bins, int) override {
        uint32_t least = UINT32_MAX, greatest = 0;
        for (const uint32_t bin : bins)
            least = std::min(least, bin - 1), greatest = std::max(greatest, bin);
        base = std::min(least, greatest);
        std::vector<uint32_t> counts(greatest - base + 1);
        for (const int bin : bins) counts[std::max(bin - base, 0)]++;
        lengths = huffman::lengths_for(counts);
    }

    size_t size_est() override { return 2 * lengths.size() + 32; }

    void save(uchar *&to) override {
        write(base, to);
        write(uint32_t(lengths.size()), to);
        for (auto at = lengths.begin(); at < lengths.end();) {
            write(*at, to);
            if (*at++) continue;
            const auto end = std::find_if(at, lengths.end(), [](uint8_t it) { return it > 0; });
            write(uint16_t(end - at), to);
            at = end;
        }
    }

    void load(const uchar *&from, size_t &left) override {
        if (huffman::reads_trees) return tree.load(from, left);
        uint32_t count;
        read(base, from, left);
        read(count, from, left);
        lengths.assign(count, 0);
        for (size_t at = 0; at < count; at++) {
            uint16_t more = 0;
            read(lengths[at], from, left);
            if (lengths[at] == 0) read(more, from, left);
            at += more;
        }
    }

    // First come the places, in bits, at which the later lanes start. The 8 bytes at the end let
    // the decoder load a whole word at any bit.
    size_t encode(const std::vector<int> &bins, uchar *&bytes) override {
        const huffman::Code code(lengths);
        const uint64_t *const words = code.words.data();
        const int first = base, *from = bins.data(), *const end = from + bins.size();
        uchar *const start = bytes, *const codes = start + 4 * (huffman::LANES - 1), *to = codes;
        uint64_t held = 0, count = 0;
        for (size_t lane = 0; lane < huffman::LANES; lane++) {
            if (lane > 0) write(uint32_t(8 * (to - codes) + count), bytes);
            const int *stop = lane + 1 < huffman::LANES ? from + bins.size() / huffman::LANES : end;
            for (; from < stop; from++) {
                const uint64_t word = words[std::max(*from - first, 0)];
                held |= word >> 8 << count;
                count += word & 0xff;
                std::memcpy(to, &held, sizeof held);
                to += count / 8;
                held >>= count & ~7;
                count %= 8;
            }
        }
        bytes = to;
        write(held, bytes);
        return bytes - start;
    }

    std::vector<int> decode(const uchar *&bytes, size_t count) override {
        if (huffman::reads_trees) {
            const auto bins = tree.decode(bytes, count);
            return {bins.begin(), bins.end()};
        }
        constexpr uint32_t SIZE = 1 << huffman::TABLE_BITS, TOO_LONG = UINT32_MAX;
        const huffman::Code code(lengths);
        const auto with_bin = [first = base](uint32_t it) {
            return it >> 8 ? it + (first << 8) : it;
        };
        std::vector<uint32_t> table(SIZE, TOO_LONG);
        for (const uint32_t symbol : code.in_order) {
            const uint32_t length = lengths[symbol] - 1;
            if (length > huffman::TABLE_BITS) break;
            for (size_t at = code.words[symbol] >> 8; at < SIZE; at += 1 << length)
                table[at] = with_bin(symbol << 8 | length);
        }
        uint32_t places[huffman::LANES] = {};
        for (size_t lane = 1; lane < huffman::LANES; lane++) read(places[lane], bytes);
        const auto next = [&, from = bytes, entries = table.data()](uint32_t &place) {
            uint64_t bits;
            std::memcpy(&bits, from + place / 8, sizeof bits);
            bits >>= place % 8;
            uint32_t entry = entries[bits % SIZE];
            if (__builtin_expect(entry == TOO_LONG, 0)) entry = with_bin(code.search(bits));
            place += entry & 0xff;
            return entry >> 8;
        };
        std::vector<int> bins(count);
        const size_t share = count / huffman::LANES;
        for (int *to = bins.data(), *const end = to + share; to < end; to++)
#pragma unroll
            for (size_t lane = 0; lane < huffman::LANES; lane++)
                to[lane * share] = next(places[lane]);
        uint32_t place = places[huffman::LANES - 1];
        for (size_t at = huffman::LANES * share; at < count; at++) bins[at] = next(place);
        bytes += place / 8 + sizeof(uint64_t);
        return bins;
    }

    void postprocess_encode() override {}
    void preprocess_decode() override {}
    void postprocess_decode() override { tree.postprocess_decode(); }

   private:
    int base = 0;
    huffman::Lengths lengths;
    // This is SZ3's own class, as a long has the size of an int here.
    HuffmanEncoder<long> tree;
};
