/* Write the sandboxed version of a registered filter in C or C++: include this header, and define
 * the functions at its end. `h5zwasm build` supplies the rest, and makes filter-ID.wasm.
 *
 * It reads and writes the native filter's own cd_values and chunks, byte for byte.
 * h5zwasm_common.h has the types and h5zw_stream.
 */
#ifndef H5ZWASM_FILTER_H
#define H5ZWASM_FILTER_H

#include "h5zwasm_common.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct h5zw_filter_info {
    uint16_t id;
    const char *name; /* HDF5 stores it in each dataset, so use the native filter's. */
    const char *version, *summary;
    bool is_lossy; /* Whether some cd_values make it return other values */
} h5zw_filter_info;

enum { H5ZW_MAX_CD_VALUES = 256 };

/* The values beyond `count` are 0. */
typedef struct h5zw_cd_values {
    size_t count;
    uint32_t values[H5ZW_MAX_CD_VALUES];
} h5zw_cd_values;

/* A dataset's chunks, as a filter learns of them at creation. */
typedef struct h5zw_chunk {
    h5zw_layout layout;
    bool is_big_endian; /* Whether numbers will arrive like that */
    size_t base_size;   /* Of one item if the element is an array, and otherwise of the element */
} h5zw_chunk;

/* Yours to define. */

h5zw_filter_info h5zw_describe_filter(void);
/* This one may be left out. It checks and completes the cd_values of a new dataset, and may be
 * given its own earlier result. */
h5zw_status h5zw_set_local(h5zw_cd_values *cd_values, const h5zw_chunk *chunk);
/* So may this. It gives the bytes of a chunk if the cd_values tell, and otherwise 0. */
uint64_t h5zw_chunk_size(const h5zw_cd_values *cd_values);
/* Puts a valid stream into h5zw_stream, even for data that doesn't shrink. If the format allows,
 * that has another length than `data`, which may be overwritten. */
h5zw_status h5zw_encode_chunk(const h5zw_cd_values *cd_values, void *data, size_t size);
/* Puts the chunk into h5zw_stream. No checksum has vouched for `stream`. `likely_size` is a hint at
 * the chunk's length, or 0. */
h5zw_status h5zw_decode_chunk(const h5zw_cd_values *cd_values, const uint8_t *stream,
                              size_t stream_size, size_t likely_size);

#ifdef __wasm__
/* Draws the glue out of its library, into just those programs that include this header. */
extern const char h5zw_filter_glue;
__attribute__((used)) static const char *const h5zw_uses_filter_glue = &h5zw_filter_glue;
#endif

#ifdef __cplusplus
}
#endif

#endif
