/* Comes first in every C file: what Zstandard needs in place of a C library. */
#include <limits.h>
#include <stddef.h>
#include <stdint.h>

/* Zstandard takes the width of size_t for that of the CPU's registers. WebAssembly has 64-bit
 * registers and a 32-bit size_t, which would rule out the library's fast bit streams. It doesn't
 * assume that size_t and pointers are equally wide, so it gets a wider size_t. */
#define size_t uint64_t

void *h5zwasm_calloc(uint64_t size);
void h5zwasm_free(void *memory);

#define ZSTD_DEPS_MALLOC
#define ZSTD_malloc(size) h5zwasm_calloc(size)
#define ZSTD_calloc(count, size) h5zwasm_calloc((uint64_t)(count) * (size))
#define ZSTD_free(memory) h5zwasm_free(memory)

/* Clang would move 16 bytes as two halves. */
typedef char h5zwasm_vector __attribute__((vector_size(16), aligned(1), may_alias));
static inline __attribute__((always_inline)) void *h5zwasm_memcpy(void *to, const void *from,
                                                                  size_t len) {
    if (!__builtin_constant_p(len) || len != 16) return __builtin_memcpy(to, from, len);
    *(h5zwasm_vector *)to = *(const h5zwasm_vector *)from;
    return to;
}

#define ZSTD_DEPS_COMMON
#define ZSTD_memcpy h5zwasm_memcpy
#define ZSTD_memmove __builtin_memmove
#define ZSTD_memset __builtin_memset

/* This takes the emmintrin.h beside this file. */
#define ZSTD_ARCH_X86_SSE2

#define XXH_NO_STDLIB
#define ZSTD_LEGACY_SUPPORT 0
#define ZSTD_TRACE 0
