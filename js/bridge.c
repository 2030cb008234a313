/* The plugin that h5wasm's HDF5 loads. It hands each chunk to js/src/filter.ts.
 *
 * A plugin can import only what h5wasm exports, and so no function of ours. But it can write to a
 * file descriptor, and JavaScript can make one that decodes. */
#include <stddef.h>

#define EXPORTED __attribute__((visibility("default")))
/* This is the descriptor too. Emscripten's own are far lower. */
#define FILTER_ID 42617

struct span {
    const void *start;
    size_t size;
};

__attribute__((import_module("wasi_snapshot_preview1"), import_name("fd_write"))) int fd_write(
    int descriptor, const struct span *spans, size_t count, size_t *written);

static size_t filter(unsigned flags, size_t count, const unsigned *values, size_t size,
                     size_t *capacity, void **buffer) {
    /* JavaScript replaces the last word with the result. */
    volatile size_t call[] = {flags,          count, (size_t)values, size, (size_t)capacity,
                              (size_t)buffer, 0};
    struct span whole = {(const void *)call, sizeof call};
    size_t written;
    fd_write(FILTER_ID, &whole, 1, &written);
    return call[6];
}

EXPORTED int H5PLget_plugin_type(void) { return 0; }

EXPORTED const void *H5PLget_plugin_info(void) {
    /* H5Z_class2_t, of a filter that only decodes. */
    static struct {
        int version, id;
        unsigned has_encoder, has_decoder;
        const char *name;
        void *can_apply, *set_local;
        __typeof__(filter) *filter;
    } class = {1, FILTER_ID, 0, 1, NULL, NULL, NULL, NULL};
    class.name = "h5zwasm";
    class.filter = filter;
    return &class;
}
