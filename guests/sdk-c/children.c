/* The functions of h5zwasm_parent.h that run children. */
#include <math.h>

#include "call.h"
#include "children_wit.h"
#include "h5zwasm_parent.h"

#define HOST(name) h5zwasm_children_children_##name

void h5zw_child_option(const char *name, const char *help, const char *fallback) {
    Options *more = declare(name, "pipeline", help);
    if (fallback) put(more, "default", text(copy(fallback)));
    if (!fallback) put(more, "required", flag(true));
}

/* The number under a key, or else `otherwise`. */
static double number(const void *options, const char *key, double otherwise) {
    const Value *value = find(options, key);
    if (value && value->tag == KIND(INT)) return value->val.int_;
    return value && value->tag == KIND(REAL) ? value->val.real : otherwise;
}

static Options overrides_of(h5zw_child child) {
    Options all = {0};
    for (size_t at = 0; at < child.override_count; at++)
        put(&all, child.overrides[at].option, text(copy(child.overrides[at].value)));
    return all;
}

h5zw_status h5zw_child_range(const char *child, const char *option, h5zw_range *range) {
    children_wit_string_t names[] = {BORROW(child), BORROW(option)};
    HOST(option_domain_t) domain;
    Error error;
    *range = (h5zw_range){false, false, -INFINITY, INFINITY};
    if (!HOST(describe_option)(&names[0], &names[1], &domain, (void *)&error))
        return pass_on(&error);
    if (!domain.is_some) return H5ZW_OK;
    const String kind = {domain.val.kind.ptr, domain.val.kind.len};
    range->is_integer = equals(kind, "int");
    range->is_number = range->is_integer || equals(kind, "real");
    range->min = number(&domain.val.more, "min", -INFINITY);
    range->max = number(&domain.val.more, "max", INFINITY);
    HOST(domain_free)(&domain.val);
    return H5ZW_OK;
}

h5zw_status h5zw_child_plan(h5zw_child child, const h5zw_layout *input) {
    children_wit_string_t name = BORROW(child.name);
    Options overrides = overrides_of(child);
    Layout layout = lower_layout(input);
    HOST(planned_t) planned;
    Error error;
    const bool is_done =
        HOST(plan)(&name, (void *)&overrides, (void *)&layout, &planned, (void *)&error);
    release_options(&overrides);
    release_layout(&layout);
    if (!is_done) return pass_on(&error);
    for (size_t at = 0; at < planned.traits.len; at++) {
        char *trait = strndup((char *)planned.traits.ptr[at].ptr, planned.traits.ptr[at].len);
        h5zw_trait(trait);
        free(trait);
    }
    widen_blocks(number(&planned.more, "block-size", 0));
    HOST(planned_free)(&planned);
    return H5ZW_OK;
}

h5zw_status h5zw_child_encode(h5zw_child child, const h5zw_layout *input, const void *data,
                              h5zw_bytes *stream, double *seconds) {
    children_wit_string_t name = BORROW(child.name);
    children_wit_list_u8_t block = {(uint8_t *)data, input->size};
    Options overrides = overrides_of(child);
    Layout layout = lower_layout(input);
    HOST(encoded_t) encoded;
    Error error;
    const bool is_done =
        HOST(encode)(&name, (void *)&overrides, (void *)&layout, &block, &encoded, (void *)&error);
    release_options(&overrides);
    release_layout(&layout);
    *stream = (h5zw_bytes){0};
    if (!is_done) return pass_on(&error);
    *stream = YIELD(encoded.data);
    if (seconds) *seconds = number(&encoded.more, "nanoseconds", 0) / 1e9;
    release_options((void *)&encoded.more);
    return H5ZW_OK;
}

h5zw_status h5zw_child_decode(const char *child, const h5zw_layout *output, const void *stream,
                              size_t stream_size, void *data) {
    children_wit_string_t name = BORROW(child);
    children_wit_list_u8_t frame = {(uint8_t *)stream, stream_size}, block;
    Layout layout = lower_layout(output);
    Error error;
    const bool is_done = HOST(decode)(&name, (void *)&layout, &frame, &block, (void *)&error);
    release_layout(&layout);
    if (!is_done) return pass_on(&error);
    memcpy(data, block.ptr, block.len);
    RELEASE(block);
    return H5ZW_OK;
}
