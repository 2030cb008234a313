/* The two calls that src/lib.rs makes. Each returns a length, or an error code of Zstandard's. */
#define ZSTD_STATIC_LINKING_ONLY
#include "zstd.h"

#define TRY(call)                                \
    do {                                         \
        size_t result = (call);                  \
        if (ZSTD_isError(result)) return result; \
    } while (0)

/* The Zstandard contexts are kept, since setting one up costs more than a small block does. */

size_t h5zwasm_compress(void *out, size_t room, const void *in, size_t len, int level, int light,
                        size_t part_len) {
    static ZSTD_CCtx *context;
    /* A context numbers all bytes that it has seen, and takes them as differences of pointers.
     * With its wide size_t it would let them grow past what a 32-bit ptrdiff_t holds. */
    static size_t seen;
    if ((seen += len) > 1 << 30) {
        ZSTD_freeCCtx(context);
        context = NULL;
        seen = len;
    }
    if (!context && !(context = ZSTD_createCCtx())) return (size_t)-ZSTD_error_memory_allocation;
    TRY(ZSTD_CCtx_reset(context, ZSTD_reset_session_and_parameters));
    TRY(ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, level));
    if (light) {
        /* Small tables give byte planes the same ratio in less time. */
        TRY(ZSTD_CCtx_setParameter(context, ZSTD_c_minMatch, 7));
        TRY(ZSTD_CCtx_setParameter(context, ZSTD_c_hashLog, 15));
        TRY(ZSTD_CCtx_setParameter(context, ZSTD_c_chainLog, 14));
    }
    TRY(ZSTD_CCtx_setParameter(context, ZSTD_c_stableInBuffer, 1));
    TRY(ZSTD_CCtx_setParameter(context, ZSTD_c_stableOutBuffer, 1));
    TRY(ZSTD_CCtx_setPledgedSrcSize(context, len));

    ZSTD_outBuffer output = {out, room, 0};
    ZSTD_inBuffer input = {in, 0, 0};
    do {
        input.size = len - input.size > part_len ? input.size + part_len : len;
        ZSTD_EndDirective directive = input.size == len ? ZSTD_e_end : ZSTD_e_flush;
        size_t pending = ZSTD_compressStream2(context, &output, &input, directive);
        TRY(pending);
        if (pending > 0) return (size_t)-ZSTD_error_dstSize_tooSmall;
    } while (input.size < len);
    return output.pos;
}

size_t h5zwasm_decompress(void *out, size_t room, const void *in, size_t len) {
    static ZSTD_DCtx *context;
    if (!context && !(context = ZSTD_createDCtx())) return (size_t)-ZSTD_error_memory_allocation;
    return ZSTD_decompressDCtx(context, out, room, in, len);
}
