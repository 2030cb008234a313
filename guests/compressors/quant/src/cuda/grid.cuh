// Linear quantization: from values to their indices on the grid, and back. It follows grid.rs
// operation by operation, so that both round alike.
#pragma once

#include "team.cuh"

struct Grid {
    u64 step;
    double abs;
    u64 fill, has_fill;
    // For integers: the greatest u64, divided by the step.
    u64 reciprocal;
};

struct Snapped {
    i64 index;
    bool is_kept;
};

template <class To, class From>
__device__ To bits_as(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

template <class T>
__device__ bool touches_fill(const Grid &grid, T value, T snapped) {
    const T fill = bits_as<T>(grid.fill);
    return (grid.has_fill != 0) & ((value == fill) | (snapped == fill));
}

// The grid for f32 and f64. `MANTISSA` is the number of stored mantissa bits, and `Bits` the signed
// integer of the same size.
template <class T, class Bits, int MANTISSA>
struct Float {
    using Stored = T;

    __device__ static bool is_step(u64 bits) {
        const T step = static_cast<T>(bits_as<double>(bits));
        return step > 0 && step - step == 0;
    }

    __device__ static T at(int index, u64 step) {
        return static_cast<T>(index) * static_cast<T>(bits_as<double>(step));
    }

    __device__ static Snapped snap(T value, const Grid &grid) {
        constexpr i64 LIMIT = 1ll << (MANTISSA - 1);
        constexpr T MAGIC = static_cast<T>(3 * LIMIT);
        const T step = static_cast<T>(bits_as<double>(grid.step));
        // Below a bound of 0 this is NaN, which keeps nothing either.
        const T bound = bits_as<T>(bits_as<Bits>(static_cast<T>(grid.abs)) - 1);
        const T sum = value / step + MAGIC;
        const Bits index = static_cast<u64>(bits_as<Bits>(sum)) - bits_as<Bits>(MAGIC);
        const T snapped = (sum - MAGIC) * step;
        const T error = snapped < value ? value - snapped : snapped - value;
        const bool is_close =
            (error <= bound) | ((error == step * T(0.5)) & (step <= 2 * grid.abs));
        const bool is_near = (-LIMIT < index) & (index < LIMIT);
        return {index, (is_close & is_near & !touches_fill(grid, value, snapped)) != 0};
    }
};

// The grid for f16. NVRTC has no half floats without a toolkit's headers, so they are converted by
// hand. 1008 is the difference between the exponent biases of f64 and f16.
struct Half {
    using Stored = u16;

    __device__ static bool is_step(u64 bits) { return Float<float, int, 23>::is_step(bits); }

    __device__ static double widened(u16 bits) {
        const u64 exponent = bits >> 10 & 31, mantissa = bits & 1023;
        const u64 wide = (exponent == 31 ? 2047 : exponent + 1008) << 52 | mantissa << 42;
        const double size = exponent == 0 ? mantissa * 0x1p-24 : bits_as<double>(wide);
        return bits >> 15 ? -size : size;
    }

    // The value at an index. Like the crate `half`, it rounds by the f64's high word alone.
    __device__ static u16 at(int index, u64 step) {
        const u32 high = bits_as<u64>(index * bits_as<double>(step)) >> 32;
        const u32 sign = high >> 31 << 15;
        const int exponent = static_cast<int>(high >> 20 & 2047) - 1008;
        if (exponent >= 31) return sign | 31 << 10;
        if (exponent < -10) return sign;
        const u32 whole = (high & 0xfffff) | (exponent > 0 ? exponent : 1) << 20;
        const u32 shift = exponent > 0 ? 10 : 11 - exponent;
        return sign | (whole + (1 << (shift - 1)) - 1 + (whole >> shift & 1)) >> shift;
    }

    __device__ static int index_of(double value, u64 step) {
        const double index = rint(value / bits_as<double>(step));
        if (index != index) return 0;
        return index >= 0x1p31 ? 0x7fffffff : index < -0x1p31 ? -0x7fffffff - 1 : index;
    }

    __device__ static Snapped snap(u16 bits, const Grid &grid) {
        const double value = widened(bits), fill = widened(static_cast<u16>(grid.fill));
        const int index = index_of(value, grid.step);
        const double snapped = widened(at(index, grid.step));
        const bool stays = widened(at(index_of(snapped, grid.step), grid.step)) == snapped;
        const bool is_close = (snapped < value ? value - snapped : snapped - value) <= grid.abs;
        const bool is_fill = grid.has_fill && (value == fill || snapped == fill);
        return {index, stays && is_close && !is_fill};
    }
};

// The grid for integers. `Size` is an unsigned type that holds any value's distance from zero.
template <class T, class Size>
struct Integer {
    using Stored = T;
    static constexpr bool IS_SIGNED = T(-1) < T(1);
    static constexpr u64 MAX = ~0ull >> (64 - 8 * sizeof(T) + IS_SIGNED);

    // No encoder writes a greater step, and with these no product below wraps.
    __device__ static bool is_step(u64 step) { return step <= MAX; }

    __device__ static T at(int index, u64 step) {
        if (sizeof(T) < 4) {
            const int product = static_cast<u32>(index) * static_cast<u32>(step);
            const int most = static_cast<int>(MAX), lowest = IS_SIGNED ? ~most : 0;
            return static_cast<T>(product < lowest ? lowest : product > most ? most : product);
        }
        const i64 wide = sizeof(T) == 4 && !IS_SIGNED ? static_cast<u32>(index) : i64(index);
        const bool is_negative = IS_SIGNED && wide < 0;
        const u64 size = is_negative ? -wide : wide;
        const u64 low = size * step, high = __umul64hi(size, step);
        // The CPU's product has twice the bits of the type and a sign, which an unsigned one can
        // reach.
        if (!IS_SIGNED && (sizeof(T) == 4 ? low : high) >> 63) return 0;
        if (high != 0 || low > MAX) return static_cast<T>(is_negative ? ~MAX : MAX);
        return static_cast<T>(is_negative ? 0 - low : low);
    }

    // The step is odd, so there are no ties, and both signs round alike.
    __device__ static Snapped snap(T value, const Grid &grid) {
        const bool is_negative = IS_SIGNED && static_cast<i64>(value) < 0;
        const Size size = is_negative ? 0 - static_cast<Size>(value) : value, step = grid.step;
        // This quotient is at most one too low.
        const Size low = sizeof(Size) == 8 ? __umul64hi(size, grid.reciprocal)
                                           : __umulhi(size, grid.reciprocal >> 32);
        const Size rest = size - low * step, over = rest >= step;
        const u64 steps = low + over + (rest - over * step > step / 2);
        const i64 index = is_negative ? 0 - steps : steps;
        // A wider index leaves the block to the CPU, unless its value is the fill value.
        const bool is_wide = sizeof(T) == 8 && index != static_cast<int>(index);
        const T snapped = is_wide ? value : at(static_cast<int>(index), grid.step);
        return {index, !touches_fill(grid, value, snapped)};
    }
};

// Calls `work` with the type that has this place in the SDK's list of numbers.
template <class Work>
__device__ auto with_type(u32 element, Work work) {
    switch (element) {
        case 0: return work(Integer<u8, u32>());
        case 1: return work(Integer<signed char, u32>());
        case 2: return work(Integer<u16, u32>());
        case 3: return work(Integer<short, u32>());
        case 4: return work(Integer<u32, u32>());
        case 5: return work(Integer<int, u32>());
        case 6: return work(Integer<u64, u64>());
        case 7: return work(Integer<i64, u64>());
        case 8: return work(Half());
        case 9: return work(Float<float, int, 23>());
        default: return work(Float<double, i64, 52>());
    }
}
