// Writing and reading the fields of a stream, which has no alignment.
#pragma once

#include "team.cuh"

// The bytes of a stream's header: one of flags, and eight of the step.
constexpr u32 HEADER = 9;

__device__ inline void put_bytes(u8 *to, u64 bits, u32 len) {
    for (u32 byte = 0; byte < len; byte++) to[byte] = static_cast<u8>(bits >> 8 * byte);
}

__device__ inline u64 get_bytes(const u8 *from, u32 len) {
    u64 bits = 0;
    for (u32 byte = 0; byte < len; byte++) bits |= static_cast<u64>(from[byte]) << 8 * byte;
    return bits;
}

// Writes a stream, or with no bytes only measures it.
struct Writer {
    u8 *bytes;
    u32 at;

    __device__ void put(u64 bits, u32 len) {
        if (bytes) put_bytes(bytes + at, bits, len);
        at += len;
    }

    __device__ void number(u32 number) {
        for (; number >= 0x80; number >>= 7) put(number | 0x80, 1);
        put(number, 1);
    }
};

// Reads a stream that may be damaged. Once it has failed, its results mean nothing.
struct Reader {
    const u8 *bytes;
    u32 at, end;
    bool has_failed;

    // Moves past `len` bytes, and returns where they start.
    __device__ u32 skip(u32 len) {
        has_failed |= len > end - at;
        if (has_failed) return 0;
        at += len;
        return at - len;
    }

    __device__ u64 get(u32 len) {
        const u32 start = skip(len);
        return has_failed ? 0 : get_bytes(bytes + start, len);
    }

    __device__ u32 number() {
        u32 number = 0;
        for (u32 shift = 0; shift < 28; shift += 7) {
            const u32 byte = static_cast<u32>(get(1));
            number |= (byte & 0x7f) << shift;
            if (byte < 0x80) return number;
        }
        has_failed = true;
        return 0;
    }
};

// The word that starts `skipped` bytes into the first of two neighbouring words.
__device__ inline u32 straddling(const u32 *words, u32 skipped) {
    return __funnelshift_r(words[0], words[1], 8 * skipped);
}

// All threads copy `count` words into a stream. They store aligned words, but for a few bytes.
__device__ inline void put_words(u8 *to, const u32 *words, u32 count) {
    if (count == 0) return;
    const u32 lead = (0 - reinterpret_cast<u64>(to)) % 4;
    u32 *aligned = reinterpret_cast<u32 *>(to + lead);
    for (u32 at = threadIdx.x; at < count - 1; at += THREADS)
        aligned[at] = straddling(words + at, lead);
    if (threadIdx.x != 0) return;
    put_bytes(to, words[0], lead);
    put_bytes(to + lead + 4 * (count - 1), words[count - 1] >> 8 * lead, 4 - lead);
}

// The reverse. It loads up to three bytes before `from`, and none beyond the words.
__device__ inline void get_words(u32 *words, const u8 *from, u32 count) {
    if (count == 0) return;
    const u32 skipped = reinterpret_cast<u64>(from) % 4;
    const u32 *aligned = reinterpret_cast<const u32 *>(from - skipped);
    for (u32 at = threadIdx.x; at < count - 1; at += THREADS)
        words[at] = straddling(aligned + at, skipped);
    if (threadIdx.x == 0) words[count - 1] = static_cast<u32>(get_bytes(from + 4 * (count - 1), 4));
}
