/* Adds to a file what h5py can't write.
 *
 *   odd_files link FILE      a user-defined link
 *   odd_files narrow FILE    12-bit integers in 32 bits, in headers with no checksum
 */
#include <hdf5.h>
#include <stdlib.h>
#include <string.h>

#define MUST(call)                   \
    ({                               \
        __auto_type result = (call); \
        if (result < 0) exit(1);     \
        result;                      \
    })

enum { COUNT = 5000 };

static hid_t follow(const char *name, hid_t group, const void *value, size_t size, hid_t access,
                    hid_t transfer) {
    return H5Oopen(group, value, access);
}

static void write_link(hid_t file) {
    H5L_class_t class = {H5L_LINK_CLASS_T_VERS, 99, "custom", .trav_func = follow};
    MUST(H5Lregister(&class));
    MUST(H5Lcreate_ud(file, "custom", 99, "/", 2, 0, 0));
}

static void write_narrow(hid_t file, hid_t space) {
    int values[COUNT];
    for (int i = 0; i < COUNT; i++) values[i] = i / 3;
    hid_t type = H5Tcopy(H5T_STD_I32LE);
    MUST(H5Tset_precision(type, 12));
    hid_t dataset = MUST(H5Dcreate2(file, "narrow", type, space, 0, 0, 0));
    MUST(H5Dwrite(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, 0, values));
    hid_t attribute = MUST(H5Acreate2(dataset, "first", type, H5Screate(H5S_SCALAR), 0, 0));
    MUST(H5Awrite(attribute, H5T_NATIVE_INT, values + 99));
    MUST(H5Tcommit2(file, "type", type, 0, 0, 0));
}

int main(int argc, char **argv) {
    hid_t access = H5Pcreate(H5P_FILE_ACCESS), space = H5Screate_simple(1, &(hsize_t){COUNT}, NULL);
    MUST(H5Pset_relax_file_integrity_checks(access, H5F_RFIC_ALL));
    hid_t file = MUST(H5Fopen(argv[2], H5F_ACC_RDWR, access));
    if (!strcmp(argv[1], "link")) write_link(file);
    if (!strcmp(argv[1], "narrow")) write_narrow(file, space);
}
