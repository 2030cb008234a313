/* All of <string.h> that Zstandard's copy of xxHash uses. */
#define memcmp __builtin_memcmp
#define memcpy __builtin_memcpy
#define memset __builtin_memset
