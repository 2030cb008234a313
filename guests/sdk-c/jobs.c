/* The functions of h5zwasm_parent.h that run jobs. */
#include "call.h"
#include "h5zwasm_parent.h"
#include "jobs_wit.h"

h5zw_status h5zw_map(h5zw_bytes shared, const h5zw_bytes *jobs, size_t count, h5zw_bytes *results,
                     h5zw_status *statuses) {
    jobs_wit_list_u8_t common = {shared.data, shared.size};
    jobs_wit_list_list_u8_t all = {(void *)jobs, count};
    h5zwasm_threads_pool_list_result_list_u8_error_t answers;
    h5zwasm_threads_pool_run_all(&common, &all, &answers);
    h5zw_status first = H5ZW_OK;
    /* Going backwards leaves the message of the first failure. */
    for (size_t at = count; at--;) {
        const bool has_failed = answers.ptr[at].is_err;
        results[at] = has_failed ? (h5zw_bytes){0} : YIELD(answers.ptr[at].val.ok);
        if (has_failed) first = pass_on((void *)&answers.ptr[at].val.err);
        if (statuses) statuses[at] = has_failed ? first : H5ZW_OK;
    }
    RELEASE(answers);
    return first;
}

bool exports_h5zwasm_threads_worker_run(jobs_wit_list_u8_t *shared, jobs_wit_list_u8_t *job,
                                        jobs_wit_list_u8_t *result,
                                        exports_h5zwasm_threads_worker_error_t *error) {
    call.no_options = "h5zw_run_job gets no options, so the job must hold ";
    const h5zw_status status = h5zw_run_job(YIELD(*shared), YIELD(*job));
    RELEASE(*shared);
    RELEASE(*job);
    return deliver(status, (void *)result, (void *)error);
}
