/* Write a metric in C or C++: include this header, and define h5zw_describe and h5zw_measure.
 * `h5zwasm build` supplies the rest. h5zwasm_common.h has the types and the options.
 *
 * A spec gives it limits, as in opt(metric=[NAME(min=0.99)]), so it has no options of its own that
 * are called min or max.
 */
#ifndef H5ZWASM_METRIC_H
#define H5ZWASM_METRIC_H

#include "h5zwasm_common.h"

#ifdef __cplusplus
extern "C" {
#endif

/* For h5zw_describe. `name` is the one in specs. */
void h5zw_metric(const char *name, const char *version, const char *summary);

/* Yours to define. */

void h5zw_describe(void);
/* This one may be left out. It refuses bad settings when a dataset is created. Later blocks may be
 * shorter along any axis. */
h5zw_status h5zw_plan_metric(const h5zw_layout *block);
/* Each array has block->count entries, and `block` tells the type that the values had. A place is
 * valid unless the original has NaN, an infinity or a fill value there, and then both values are 0.
 * At least one valid value has changed. NaN counts as a failure. It may overwrite the arrays. */
h5zw_status h5zw_measure(const h5zw_layout *block, double *original, double *decoded, bool *valid,
                         double *result);

#ifdef __wasm__
/* Draws the glue out of its library, into just those programs that include this header. */
extern const char h5zw_metric_glue;
__attribute__((used)) static const char *const h5zw_uses_metric_glue = &h5zw_metric_glue;
#endif

#ifdef __cplusplus
}
#endif

#endif
