/* Joins the functions of h5zwasm_metric.h to wit-bindgen's C bindings. */
#include "call.h"
#include "h5zwasm_metric.h"
#include "metric_wit.h"

#define EXPORT(name) exports_h5zwasm_metric_metric_##name

const char h5zw_metric_glue = 0;

static EXPORT(info_t) info;

void h5zw_metric(const char *name, const char *version, const char *summary) {
    *(String *)&info.name = copy(name);
    *(String *)&info.version = copy(version);
    *(String *)&info.summary = copy(summary);
}

__attribute__((weak)) h5zw_status h5zw_plan_metric(const h5zw_layout *block) {
    (void)block;
    return H5ZW_OK;
}

void EXPORT(describe)(EXPORT(info_t) * result) {
    h5zw_describe();
    *result = info;
    result->options.ptr = (void *)call.declared.ptr;
    result->options.len = call.declared.len;
    memset(&info, 0, sizeof info);
    memset(&call.declared, 0, sizeof call.declared);
}

bool EXPORT(plan)(EXPORT(options_t) * options, EXPORT(layout_t) * block, EXPORT(error_t) * error) {
    call.given = *(Options *)options;
    const h5zw_layout layout = lift_layout((void *)block);
    return end(h5zw_plan_metric(&layout), (void *)error);
}

bool EXPORT(measure)(EXPORT(options_t) * options, EXPORT(layout_t) * block,
                     metric_wit_list_f64_t *original, metric_wit_list_f64_t *decoded,
                     metric_wit_list_bool_t *valid, double *result, EXPORT(error_t) * error) {
    call.given = *(Options *)options;
    const h5zw_layout layout = lift_layout((void *)block);
    *result = __builtin_nan("");
    const h5zw_status status =
        h5zw_measure(&layout, original->ptr, decoded->ptr, valid->ptr, result);
    RELEASE(*original);
    RELEASE(*decoded);
    metric_wit_list_bool_free(valid); /* This call also makes the linker keep the bindings. */
    return end(status, (void *)error);
}
