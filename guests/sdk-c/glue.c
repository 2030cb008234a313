/* Joins the functions of h5zwasm_compressor.h to wit-bindgen's C bindings. */
#include "call.h"
#include "h5zwasm_compressor.h"

#define EXPORT(name) exports_h5zwasm_plugin_compressor_##name

const char h5zw_glue = 0;

static uint32_t known_format;
/* The state of the current call. */
static EXPORT(info_t) info;
static EXPORT(stage_t) stage;
static size_t block_size;

void h5zw_compressor(const char *name, const char *version, const char *summary, uint32_t format) {
    info.name = copy(name);
    info.version = copy(version);
    info.summary = copy(summary);
    if (!format) die("stream formats start from 1", "");
    known_format = format;
}

void h5zw_elements(unsigned elements) {
    for (int index = 0; H5ZW_NUMBERS >> index; index++)
        if (elements >> index & 1) *PUSH(info.elements) = copy(element_name(1u << index));
}

void h5zw_max_rank(size_t rank) { put(&info.more, "max-rank", integer(rank)); }

const void *h5zw_fill(void) {
    return h5zw_has("host:fill") ? need("host:fill", KIND(BYTES))->val.bytes.ptr : NULL;
}

void h5zw_trait(const char *name) { *PUSH(stage.traits) = copy(name); }
void h5zw_block_size(size_t size) { block_size = size; }
void widen_blocks(size_t size) { block_size = size > block_size ? size : block_size; }

void h5zw_output(const h5zw_layout *layout) {
    if (stage.output.is_some) release_layout(&stage.output.val);
    stage.output.is_some = true;
    stage.output.val = lower_layout(layout);
}

void EXPORT(describe)(EXPORT(info_t) * result) {
    h5zw_describe();
    *result = info;
    result->options = call.declared;
    memset(&info, 0, sizeof info);
    memset(&call.declared, 0, sizeof call.declared);
}

/* Starts a call. The options may be NULL. */
static h5zw_layout begin(Layout *layout, Options *options) {
    if (!known_format) {
        EXPORT(info_t) unused;
        EXPORT(describe)(&unused);
        EXPORT(info_free)(&unused);
    }
    if (options) call.given = *options;
    call.no_options = options ? NULL : "h5zw_decode gets no options, so the stream must hold ";
    return lift_layout(layout);
}

bool EXPORT(plan)(Options *options, Layout *input, EXPORT(stage_t) * result, Error *error) {
    h5zw_layout layout = begin(input, options);
    h5zw_status status = h5zw_plan(&layout);
    if (block_size) put(&stage.more, "block-size", integer(block_size));
    block_size = 0;
    if (status != H5ZW_OK) EXPORT(stage_free)(&stage);
    *result = stage;
    result->format = known_format;
    memset(&stage, 0, sizeof stage);
    return end(status, error);
}

bool EXPORT(encode)(Options *options, Layout *input, Bytes *data, Bytes *result, Error *error) {
    h5zw_layout layout = begin(input, options);
    h5zw_status status = h5zw_encode(&layout, data->ptr);
    RELEASE(*data);
    return deliver(status, result, error);
}

bool EXPORT(decode)(Layout *output, uint32_t format, Bytes *data, Bytes *result, Error *error) {
    h5zw_layout layout = begin(output, NULL);
    h5zw_status status =
        format > known_format
            ? h5zw_fail(H5ZW_UNSUPPORTED,
                        "the data has stream format %u, and this version reads up to %u; "
                        "install a newer one",
                        format, known_format)
            : h5zw_decode(&layout, format, data->ptr, data->len, h5zw_stream(layout.size));
    RELEASE(*data);
    return deliver(status, result, error);
}
