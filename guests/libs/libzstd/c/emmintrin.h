/* The SSE2 that Zstandard uses, to copy matches and to search for them, as WebAssembly's SIMD. */
#include <wasm_simd128.h>

#define __m128i v128_t
#define _mm_loadu_si128 wasm_v128_load
#define _mm_storeu_si128 wasm_v128_store
#define _mm_set1_epi8 wasm_i8x16_splat
#define _mm_cmpeq_epi8 wasm_i8x16_eq
#define _mm_movemask_epi8 wasm_i8x16_bitmask
