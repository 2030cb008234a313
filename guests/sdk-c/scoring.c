/* The functions of h5zwasm_parent.h that run metrics. */
#include <math.h>

#include "call.h"
#include "h5zwasm_parent.h"
#include "scoring_wit.h"

void h5zw_metrics_option(const char *name, const char *help) {
    put(declare(name, "metrics", help), "required", flag(false));
}

h5zw_status h5zw_scores(const char *option, const h5zw_layout *block, const void *original,
                        const void *decoded, h5zw_score scores[H5ZW_MAX_METRICS], size_t *count) {
    scoring_wit_string_t name = BORROW(option);
    scoring_wit_list_u8_t pair[] = {{(uint8_t *)original, block->size},
                                    {(uint8_t *)decoded, block->size}};
    Layout layout = lower_layout(block);
    h5zwasm_metric_scoring_list_score_t all;
    Error error;
    const bool is_done = h5zwasm_metric_scoring_measure(&name, (void *)&layout, &pair[0], &pair[1],
                                                        &all, (void *)&error);
    release_layout(&layout);
    *count = 0;
    if (!is_done) return pass_on(&error);
    for (; *count < all.len && *count < H5ZW_MAX_METRICS; ++*count) {
        const h5zwasm_metric_scoring_score_t *it = &all.ptr[*count];
        scores[*count] = (h5zw_score){it->value, it->min.is_some ? it->min.val : -INFINITY,
                                      it->max.is_some ? it->max.val : INFINITY};
    }
    h5zwasm_metric_scoring_list_score_free(&all);
    return H5ZW_OK;
}
