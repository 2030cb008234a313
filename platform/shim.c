/* An HDF5 plugin for one registered filter id, which it leaves to the one libh5zwasm.so.
 *
 * `h5zwasm shim` writes the id and the name into copies of the compiled library. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY "libh5zwasm.so"

/* Becomes the id in decimal, a space, and the filter's name. */
static char identity[1024] = "h5zwasm shim identity";

static void *open_in(const char *folder, size_t length, const char *rest) {
    char path[PATH_MAX];
    int needed = snprintf(path, sizeof path, "%.*s/%s", (int)length, folder, rest);
    return length > 0 && needed < PATH_MAX ? dlopen(path, RTLD_LAZY) : NULL;
}

/* The copy that the process has, or else the one that HDF5 would load, or else the nearest. */
static void *open_library(void) {
    void *library = dlopen(LIBRARY, RTLD_LAZY | RTLD_NOLOAD);
    const char *folders = getenv("HDF5_PLUGIN_PATH");
    while (!library && folders && *folders) {
        size_t length = strcspn(folders, ":");
        library = open_in(folders, length, LIBRARY);
        folders += length + (folders[length] == ':');
    }
    Dl_info self;
    if (!library && dladdr(identity, &self) && strrchr(self.dli_fname, '/')) {
        size_t length = (size_t)(strrchr(self.dli_fname, '/') - self.dli_fname);
        library = open_in(self.dli_fname, length, LIBRARY);
        library = library ? library : open_in(self.dli_fname, length, "../plugin/" LIBRARY);
    }
    return library;
}

int H5PLget_plugin_type(void) { return 0; }

const void *H5PLget_plugin_info(void) {
    /* A class that no search wants. NULL would end the search for any filter. */
    static const int no_class[16] = {1, -1};
    char *name;
    unsigned id = (unsigned)strtoul(identity, &name, 10);
    void *library = open_library();
    const void *(*sandboxed_filter_class)(unsigned, const char *) = NULL;
    if (library) {
        *(void **)&sandboxed_filter_class = dlsym(library, "h5zwasm_stand_in_class");
    }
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
