/* The greatest error, unless `fault` says to do otherwise for a block that starts with 7. */
#include <math.h>
#include <string.h>

#include <h5zwasm_metric.h>

#define HAS(fault) (strcmp(h5zw_text("fault"), fault) == 0)

static unsigned calls;

void h5zw_describe(void) {
    h5zw_metric("worst", "1", "The greatest error");
    h5zw_text_option("fault", "What goes wrong", "none|trap|loop|nan|error|counter|refusal",
                     "none");
}

h5zw_status h5zw_plan_metric(const h5zw_layout *block) {
    return HAS("refusal") ? h5zw_fail(H5ZW_UNSUPPORTED, "not %zu axes", block->rank) : H5ZW_OK;
}

h5zw_status h5zw_measure(const h5zw_layout *block, double *original, double *decoded, bool *valid,
                         double *result) {
    *result = HAS("counter") ? calls++ : 0;
    for (size_t at = 0; at < block->count; at++)
        if (valid[at]) *result = fmax(*result, fabs(decoded[at] - original[at]));
    if (original[0] != 7) return H5ZW_OK;
    if (HAS("trap")) __builtin_trap();
    for (volatile bool ever = HAS("loop"); ever;) {
    }
    if (HAS("nan")) *result = NAN;
    return HAS("error") ? h5zw_fail(H5ZW_FAILED, "seven is unlucky") : H5ZW_OK;
}
