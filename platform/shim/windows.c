#include "loader.h"

#include <stdlib.h>
#include <wchar.h>
#include <windows.h>

#define LIBRARY_W L"" LIBRARY
#define ROOM 4096

static HMODULE open_in(const wchar_t *folder, size_t length, const wchar_t *rest) {
    wchar_t given[ROOM], path[ROOM];
    if (length == 0 || length + 1 + wcslen(rest) >= ROOM) {
        return NULL;
    }
    wmemcpy(given, folder, length);
    given[length] = L'\\';
    wcscpy(given + length + 1, rest);
    /* Windows would look for a relative path in all the folders of PATH. */
    DWORD needed = GetFullPathNameW(given, ROOM, path, NULL);
    return needed > 0 && needed < ROOM ? LoadLibraryW(path) : NULL;
}

void *function_of_filter(const char *name) {
    static const wchar_t here;
    HMODULE library = NULL, self;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN, LIBRARY_W, &library);
    wchar_t text[ROOM];
    DWORD found = GetEnvironmentVariableW(L"HDF5_PLUGIN_PATH", text, ROOM);
    for (const wchar_t *folders = text; !library && found > 0 && found < ROOM && *folders;) {
        size_t length = wcscspn(folders, L";");
        library = open_in(folders, length, LIBRARY_W);
        folders += length + (folders[length] == L';');
    }
    DWORD by_address =
        GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
    if (!library && GetModuleHandleExW(by_address, &here, &self) &&
        GetModuleFileNameW(self, text, ROOM) && wcsrchr(text, L'\\')) {
        size_t length = (size_t)(wcsrchr(text, L'\\') - text);
        library = open_in(text, length, LIBRARY_W);
        library = library ? library : open_in(text, length, L"..\\plugin\\" LIBRARY);
    }
    return library ? (void *)GetProcAddress(library, name) : NULL;
}
