/* Write an h5zwasm compressor in C or C++: include this header, and define the four functions at
 * its end. `h5zwasm build` supplies the rest.
 *
 * h5zwasm_common.h has the types, the options and h5zw_stream. h5zwasm_parent.h has children, jobs,
 * MPI ranks and metrics.
 */
#ifndef H5ZWASM_COMPRESSOR_H
#define H5ZWASM_COMPRESSOR_H

#include "h5zwasm_common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* For h5zw_describe. */

/* `name` is the one in specs. `format` is the stream format that this version writes, from 1.
 * h5zw_decode is never handed a higher one. */
void h5zw_compressor(const char *name, const char *version, const char *summary, uint32_t format);
/* The types to be told by name, such as H5ZW_F32 | H5ZW_F64. */
void h5zw_elements(unsigned elements);
/* Has the host merge the slowest axes of blocks that have more. */
void h5zw_max_rank(size_t rank);

/* For h5zw_plan and h5zw_encode. */

/* The dataset's fill value, which is one element, or NULL. */
const void *h5zw_fill(void);

/* For h5zw_plan. */

/* The traits that the WIT interface lists. The host ignores a name that it doesn't know. */
#define H5ZW_TRAIT_WHOLE_CHUNK "whole-chunk"
#define H5ZW_TRAIT_COLLECTIVE "collective"
#define H5ZW_TRAIT_LOSSY "lossy"
#define H5ZW_TRAIT_ERROR_BOUNDED "error-bounded"
#define H5ZW_TRAIT_SELF_GUARDING "self-guarding"
#define H5ZW_TRAIT_REWRITE_STABLE "rewrite-stable"
#define H5ZW_TRAIT_KEEPS_ZERO "keeps-zero"
#define H5ZW_TRAIT_DEVICE "device"
#define H5ZW_TRAIT_CUBE_BLOCKS "cube-blocks"
/* If h5zw_has("host:give-decoded"), h5zw_encode adds to its stream what h5zw_decode would give. */
#define H5ZW_TRAIT_GIVES_DECODED "gives-decoded"
/* Declares one of them. */
void h5zw_trait(const char *name);
/* Asks for blocks of about so many bytes. Larger ones leave less to do in parallel. */
void h5zw_block_size(size_t size);
/* Promises that the stream is exactly such an array, which the next stage may make use of. */
void h5zw_output(const h5zw_layout *layout);

/* Yours to define. */

void h5zw_describe(void);
/* Accepts or refuses such blocks. It runs when a dataset is created, before data is at stake. */
h5zw_status h5zw_plan(const h5zw_layout *input);
/* Compresses one block into h5zw_stream. It may overwrite `data`. */
h5zw_status h5zw_encode(const h5zw_layout *input, void *data);
/* Fills `data`, which has output->size bytes. It gets no options, and the stream may be damaged. */
h5zw_status h5zw_decode(const h5zw_layout *output, uint32_t format, const uint8_t *stream,
                        size_t stream_size, void *data);

#ifdef __wasm__
/* Draws the glue out of its library, into just those programs that include this header. */
extern const char h5zw_glue;
__attribute__((used)) static const char *const h5zw_uses_glue = &h5zw_glue;
#endif

#ifdef __cplusplus
}
#endif

#endif
