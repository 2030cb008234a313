/* What the host lends to a compressor in C or C++: children, jobs on its threads, MPI ranks and
 * metrics. A module imports only those that it calls.
 *
 * A function that fails has kept the reason, as h5zw_fail does, so you can just return its status.
 */
#ifndef H5ZWASM_PARENT_H
#define H5ZWASM_PARENT_H

#include "h5zwasm_compressor.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Bytes that you are given as a result are yours, to release with free(data). */
typedef struct h5zw_bytes {
    void *data;
    size_t size;
} h5zw_bytes;

/* Children are the pipelines that a spec nests in options, as in mine(a=[shuffle|zstd]). The host
 * runs them, with checksums and with their error bounds kept. */

/* For h5zw_describe. `fallback` is a spec, or NULL if each spec must give the child. */
void h5zw_child_option(const char *name, const char *help, const char *fallback);

/* Replaces an option of a child's first stage. The value is as a spec would have it. */
typedef struct h5zw_override {
    const char *option, *value;
} h5zw_override;

typedef struct h5zw_child {
    const char *name; /* That of its option */
    const h5zw_override *overrides;
    size_t override_count;
} h5zw_child;

/* What an option of a child's first stage takes. */
typedef struct h5zw_range {
    bool is_number; /* It is false too if there is no such option. */
    bool is_integer;
    double min, max; /* They are infinite where it has no limit. */
} h5zw_range;

h5zw_status h5zw_child_range(const char *child, const char *option, h5zw_range *range);
/* For h5zw_plan. Checks that the child takes such blocks, and declares what a parent owes to it:
 * its loss, and the blocks that it would like. */
h5zw_status h5zw_child_plan(h5zw_child child, const h5zw_layout *input);
/* `seconds` may be NULL. Only a search for speed may let its result depend on that. */
h5zw_status h5zw_child_encode(h5zw_child child, const h5zw_layout *input, const void *data,
                              h5zw_bytes *stream, double *seconds);
/* Fills `data`, which has output->size bytes. */
h5zw_status h5zw_child_decode(const char *child, const h5zw_layout *output, const void *stream,
                              size_t stream_size, void *data);

/* Jobs run on other instances, which share no memory with this one. They have its children and
 * metrics, and no options. The host runs blocks in parallel anyway, so this is for work within one.
 */

/* Has h5zw_run_job do up to 4,096 jobs, and puts their results in order. A job that fails has an
 * empty result, and the first such gives the status. `statuses` gets each job's, unless it is NULL.
 */
h5zw_status h5zw_map(h5zw_bytes shared, const h5zw_bytes *jobs, size_t count, h5zw_bytes *results,
                     h5zw_status *statuses);
/* Yours to define, if you call h5zw_map. It puts its result into h5zw_stream. The bytes of `shared`
 * and of `job` are aligned for any type. */
h5zw_status h5zw_run_job(h5zw_bytes shared, h5zw_bytes job);

/* With H5ZW_TRAIT_COLLECTIVE, all ranks of an MPI group run h5zw_encode with the same arguments.
 * What rank 0 returns is stored, and must not depend on their number. All must make the same calls
 * in the same order. With no group, and in all other functions, there is one rank. */

typedef struct h5zw_group {
    size_t rank, size;
    /* The ranks of one worker group call h5zw_child_encode together, and outside any job. The child
     * runs once, on those ranks, and all get the result. By default each rank is one. */
    size_t worker_group, worker_groups;
} h5zw_group;

h5zw_group h5zw_here(void);
/* Gives all ranks the `data` of `root`. */
h5zw_status h5zw_broadcast(size_t root, h5zw_bytes data, h5zw_bytes *result);
/* Gives all ranks the `data` of each, in order. `results` has room for one from each rank. */
h5zw_status h5zw_all_gather(h5zw_bytes data, h5zw_bytes *results);

/* Metrics are listed in an option, as in mine(metric=[dssim(min=0.99)|bias(max=0.001)]). */

/* For h5zw_describe. A spec may leave it out. */
void h5zw_metrics_option(const char *name, const char *help);

enum { H5ZW_MAX_METRICS = 16 };

typedef struct h5zw_score {
    double value;
    double min, max; /* They are infinite where the spec has set no limit. */
} h5zw_score;

/* Runs the metrics of an option on a block and its decoded form. `count` is 0 if no valid value has
 * changed. */
h5zw_status h5zw_scores(const char *option, const h5zw_layout *block, const void *original,
                        const void *decoded, h5zw_score scores[H5ZW_MAX_METRICS], size_t *count);

#ifdef __cplusplus
}
#endif

#endif
