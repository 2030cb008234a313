/* Joins the functions of h5zwasm_filter.h to wit-bindgen's C bindings. */
#include "call.h"
#include "filter_wit.h"
#include "h5zwasm_filter.h"

#define EXPORT(name) exports_h5zwasm_compat_registered_filter_##name

const char h5zw_filter_glue = 0;

__attribute__((weak)) h5zw_status h5zw_set_local(h5zw_cd_values *cd_values,
                                                 const h5zw_chunk *chunk) {
    (void)cd_values, (void)chunk;
    return H5ZW_OK;
}

__attribute__((weak)) uint64_t h5zw_chunk_size(const h5zw_cd_values *cd_values) {
    (void)cd_values;
    return 0;
}

static void check_count(size_t count) {
    if (count > H5ZW_MAX_CD_VALUES) die("there are more cd_values than HDF5 allows", "");
}

static h5zw_cd_values lift_cd_values(filter_wit_list_u32_t *words) {
    h5zw_cd_values cd_values = {words->len, {0}};
    check_count(words->len);
    if (words->len) memcpy(cd_values.values, words->ptr, words->len * sizeof *words->ptr);
    filter_wit_list_u32_free(words); /* This call also makes the linker keep the bindings. */
    return cd_values;
}

/* The number that the host has passed under a key, or else `otherwise`. */
static size_t size_under(const char *key, size_t otherwise) {
    return h5zw_has(key) ? (size_t)h5zw_int(key) : otherwise;
}

void EXPORT(describe)(EXPORT(info_t) * result) {
    const h5zw_filter_info info = h5zw_describe_filter();
    *result = (EXPORT(info_t)){.id = info.id};
    *(String *)&result->name = copy(info.name);
    *(String *)&result->version = copy(info.version);
    *(String *)&result->summary = copy(info.summary);
    put((void *)&result->more, "lossy", flag(info.is_lossy));
}

bool EXPORT(set_local)(filter_wit_list_u32_t *words, EXPORT(layout_t) * layout,
                       EXPORT(options_t) * more, filter_wit_list_u32_t *result,
                       EXPORT(error_t) * error) {
    call.given = *(Options *)more;
    h5zw_cd_values cd_values = lift_cd_values(words);
    h5zw_chunk chunk = {lift_layout((void *)layout), false, 0};
    chunk.is_big_endian = h5zw_has("host:big-endian") && h5zw_flag("host:big-endian");
    chunk.base_size = size_under("host:base-size", chunk.layout.element_size);
    const h5zw_status status = h5zw_set_local(&cd_values, &chunk);
    check_count(cd_values.count);
    *result = (filter_wit_list_u32_t){0};
    while (status == H5ZW_OK && result->len < cd_values.count) {
        const uint32_t word = cd_values.values[result->len];
        *PUSH(*result) = word;
    }
    return end(status, (void *)error);
}

bool EXPORT(chunk_size)(filter_wit_list_u32_t *words, uint64_t *size) {
    const h5zw_cd_values cd_values = lift_cd_values(words);
    *size = h5zw_chunk_size(&cd_values);
    return *size > 0;
}

bool EXPORT(encode)(filter_wit_list_u32_t *words, filter_wit_list_u8_t *data,
                    filter_wit_list_u8_t *result, EXPORT(error_t) * error) {
    const h5zw_cd_values cd_values = lift_cd_values(words);
    const h5zw_status status = h5zw_encode_chunk(&cd_values, data->ptr, data->len);
    RELEASE(*data);
    return deliver(status, (void *)result, (void *)error);
}

bool EXPORT(decode)(filter_wit_list_u32_t *words, filter_wit_list_u8_t *data,
                    EXPORT(options_t) * more, filter_wit_list_u8_t *result,
                    EXPORT(error_t) * error) {
    call.given = *(Options *)more;
    const h5zw_cd_values cd_values = lift_cd_values(words);
    const h5zw_status status =
        h5zw_decode_chunk(&cd_values, data->ptr, data->len, size_under("host:size", 0));
    RELEASE(*data);
    return deliver(status, (void *)result, (void *)error);
}
