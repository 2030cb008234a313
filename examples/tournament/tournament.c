/* A compressor that uses children, threads and MPI ranks. Build it with `h5zwasm build`.
 *
 * tournament(a=[zstd], to=12) tries its child at each level up to 12, and keeps the smallest
 * stream. The levels are dealt out to the ranks, each of which runs its share as jobs. The ranks
 * then compare their best sizes, and the winner sends its stream to the others.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <h5zwasm_parent.h>

enum { MAX_LEVEL = 32 };

/* A job gets no options and no layout, so it carries what it needs. The block is shared. */
typedef struct {
    h5zw_layout layout;
    int level;
} Job;

/* What each rank tells the others. */
typedef struct {
    size_t size;
    int level;
} Entry;

void h5zw_describe(void) {
    h5zw_compressor("tournament", "1.0.0", "Tries each level of its child", 1);
    h5zw_elements(H5ZW_NUMBERS);
    h5zw_child_option("a", "A pipeline whose first stage has the option `level`", "zstd");
    h5zw_int_option("to", "The highest level to try", 1, MAX_LEVEL, 6);
}

h5zw_status h5zw_plan(const h5zw_layout *input) {
    h5zw_range levels;
    const h5zw_status status = h5zw_child_range("a", "level", &levels);
    if (status != H5ZW_OK) return status;
    if (!levels.is_integer || levels.min > 1 || levels.max < h5zw_int("to"))
        return h5zw_fail(H5ZW_BAD_OPTION, "its child lacks the levels from 1 to `to`");
    h5zw_trait(H5ZW_TRAIT_COLLECTIVE);
    return h5zw_child_plan((h5zw_child){.name = "a"}, input);
}

h5zw_status h5zw_run_job(h5zw_bytes block, h5zw_bytes bytes) {
    const Job *job = bytes.data;
    char level[12];
    snprintf(level, sizeof level, "%d", job->level);
    const h5zw_child child = {"a", &(h5zw_override){"level", level}, 1};
    h5zw_bytes stream;
    const h5zw_status status = h5zw_child_encode(child, &job->layout, block.data, &stream, NULL);
    if (status == H5ZW_OK) memcpy(h5zw_stream(stream.size), stream.data, stream.size);
    free(stream.data);
    return status;
}

/* Of equals the lower level wins, so the choice doesn't depend on which rank has tried what. */
static bool beats(Entry a, Entry b) {
    return a.size != b.size ? a.size < b.size : a.level < b.level;
}

/* Runs this rank's levels, and keeps the best stream. */
static h5zw_status try_own(const h5zw_layout *input, void *data, Entry *best, h5zw_bytes *stream) {
    const h5zw_group group = h5zw_here();
    Job jobs[MAX_LEVEL];
    h5zw_bytes arguments[MAX_LEVEL], results[MAX_LEVEL];
    size_t count = 0;
    for (int level = 1 + group.rank; level <= h5zw_int("to"); level += group.size, count++) {
        jobs[count] = (Job){*input, level};
        arguments[count] = (h5zw_bytes){&jobs[count], sizeof *jobs};
    }
    const h5zw_status status =
        h5zw_map((h5zw_bytes){data, input->size}, arguments, count, results, NULL);
    for (size_t at = 0; at < count; at++) {
        const Entry entry = {results[at].size, jobs[at].level};
        const bool is_better = beats(entry, *best);
        free(is_better ? stream->data : results[at].data);
        if (is_better) *best = entry, *stream = results[at];
    }
    return status;
}

/* Finds the rank that has the best entry of all. */
static h5zw_status compare(Entry own, size_t *winner) {
    const size_t ranks = h5zw_here().size;
    h5zw_bytes *all = calloc(ranks, sizeof *all);
    if (!all) return h5zw_fail(H5ZW_FAILED, "out of memory");
    const h5zw_status status = h5zw_all_gather((h5zw_bytes){&own, sizeof own}, all);
    for (size_t rank = 0; status == H5ZW_OK && rank < ranks; rank++)
        if (beats(*(Entry *)all[rank].data, *(Entry *)all[*winner].data)) *winner = rank;
    for (size_t rank = 0; rank < ranks; rank++) free(all[rank].data);
    free(all);
    return status;
}

h5zw_status h5zw_encode(const h5zw_layout *input, void *data) {
    Entry best = {SIZE_MAX, 0};
    h5zw_bytes own = {0}, stream = {0};
    size_t winner = 0;
    /* A rank may give up by itself. The host then ends the call on all ranks. */
    h5zw_status status = try_own(input, data, &best, &own);
    if (status == H5ZW_OK) status = compare(best, &winner);
    if (status == H5ZW_OK) status = h5zw_broadcast(winner, own, &stream);
    if (status == H5ZW_OK) memcpy(h5zw_stream(stream.size), stream.data, stream.size);
    free(own.data);
    free(stream.data);
    return status;
}

h5zw_status h5zw_decode(const h5zw_layout *output, uint32_t format, const uint8_t *stream,
                        size_t stream_size, void *data) {
    (void)format;
    return h5zw_child_decode("a", output, stream, stream_size, data);
}
