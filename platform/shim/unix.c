#define _GNU_SOURCE
#include "loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef __APPLE__
#define LOADED_AS "@rpath/" LIBRARY
#else
#define LOADED_AS LIBRARY
#endif

static void *open_in(const char *folder, size_t length, const char *rest) {
    char path[PATH_MAX];
    int needed = snprintf(path, sizeof path, "%.*s/%s", (int)length, folder, rest);
    return length > 0 && needed < PATH_MAX ? dlopen(path, RTLD_LAZY) : NULL;
}

void *function_of_filter(const char *name) {
    static char here;
    void *library = dlopen(LOADED_AS, RTLD_LAZY | RTLD_NOLOAD);
    const char *folders = getenv("HDF5_PLUGIN_PATH");
    while (!library && folders && *folders) {
        size_t length = strcspn(folders, ":");
        library = open_in(folders, length, LIBRARY);
        folders += length + (folders[length] == ':');
    }
    Dl_info self;
    if (!library && dladdr(&here, &self) && strrchr(self.dli_fname, '/')) {
        size_t length = (size_t)(strrchr(self.dli_fname, '/') - self.dli_fname);
        library = open_in(self.dli_fname, length, LIBRARY);
        library = library ? library : open_in(self.dli_fname, length, "../plugin/" LIBRARY);
    }
    return library ? dlsym(library, name) : NULL;
}
