/* Comes first in every C file. */
#include <stddef.h>
#include <stdint.h>

/* libdeflate's bit buffers are as wide as size_t, which has half the bits of a register here. */
#define size_t uint64_t

#define FREESTANDING
#define LIBDEFLATE_NO_LIBC_FALLBACKS
#define __STDC_NO_ATOMICS__ 1
