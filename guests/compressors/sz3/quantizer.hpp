// SZ3's step from a prediction to a bin, in floats alone.
//
// Its own goes through a 64-bit integer, which is slow in WebAssembly. That also overflows under a
// tiny bound, and the encoder could then count on a value that the decoder won't have.
#pragma once

#include <cmath>
#include <cstdint>

#include <SZ3/quantizer/LinearQuantizer.hpp>

// Adding this rounds a small number, and leaves that in the low bits.
inline constexpr double ROUNDER = 0x1.8p52;

#define QUANTIZE(T)                                                                              \
    template <>                                                                                  \
    [[gnu::always_inline]] inline int SZ3::LinearQuantizer<T>::quantize_and_overwrite(T &value,  \
                                                                                      T guess) { \
        const double rounded = (value - guess) * (error_bound_reciprocal / 2) + ROUNDER;         \
        const double steps = rounded - ROUNDER;                                                  \
        const T decoded = guess + 2 * steps * error_bound;                                       \
        if (__builtin_expect(                                                                    \
                std::fabs(steps) < radius && std::fabs(double(decoded) - value) <= error_bound,  \
                1)) {                                                                            \
            value = decoded;                                                                     \
            return radius + int32_t(__builtin_bit_cast(uint64_t, rounded));                      \
        }                                                                                        \
        return store_apart(unpred, value);                                                       \
    }

template <class T>
[[gnu::noinline]] int store_apart(std::vector<T> &apart, T value) {
    apart.push_back(value);
    return 0;
}

QUANTIZE(float)
QUANTIZE(double)
