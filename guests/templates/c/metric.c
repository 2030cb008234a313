/* A metric to start from: the root mean square error, or another power mean of the errors. */
#include <math.h>

#include <h5zwasm_metric.h>

void h5zw_describe(void) {
    h5zw_metric("@NAME@", "0.1.0", "The root mean square error");
    h5zw_int_option("power", "A higher one gives the great errors more weight", 1, 8, 2);
}

h5zw_status h5zw_measure(const h5zw_layout *block, double *original, double *decoded, bool *valid,
                         double *result) {
    double power = (double)h5zw_int("power"), sum = 0, count = 0;
    for (size_t at = 0; at < block->count; at++) {
        if (!valid[at]) continue;
        sum += pow(fabs(decoded[at] - original[at]), power);
        count++;
    }
    *result = pow(sum / count, 1 / power);
    return H5ZW_OK;
}
