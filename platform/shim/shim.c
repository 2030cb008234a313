/* An HDF5 plugin for one registered filter id, which it leaves to the one filter library.
 *
 * `h5zwasm shim` writes the id and the name into copies of the compiled library. */
#include "loader.h"

#include <stdio.h>
#include <stdlib.h>

/* Becomes the id in decimal, a space, and the filter's name. It is not static, so that the
 * compiler can't take its contents for known. */
char identity[1024] = "h5zwasm shim identity";

EXPORTED int H5PLget_plugin_type(void) { return 0; }

EXPORTED const void *H5PLget_plugin_info(void) {
    /* A class that no search wants. NULL would end the search for any filter. */
    static const int no_class[16] = {1, -1};
    char *name;
    unsigned id = (unsigned)strtoul(identity, &name, 10);
    const void *(*sandboxed_filter_class)(unsigned, const char *);
    *(void **)&sandboxed_filter_class = function_of_filter("h5zwasm_stand_in_class");
    if (!sandboxed_filter_class) {
        fprintf(stderr,
                "h5zwasm: error: the shim for filter %u can't find " LIBRARY
                "; add its folder to HDF5_PLUGIN_PATH\n",
                id);
        return no_class;
    }
    const void *class = sandboxed_filter_class(id, name + 1);
    return class ? class : no_class;
}
