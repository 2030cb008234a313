/* Writes and shows the references of HDF5 1.12, which h5py lacks.
 *
 *   references write FILE OTHER
 *   references show FILE
 */
#include <hdf5.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MUST(call)                   \
    ({                               \
        __auto_type result = (call); \
        if (result < 0) exit(1);     \
        result;                      \
    })

enum { COUNT = 5 };

static void write_references(const char *path, const char *other_path) {
    hid_t file = MUST(H5Fcreate(path, H5F_ACC_TRUNC, 0, 0));
    hid_t other = MUST(H5Fcreate(other_path, H5F_ACC_TRUNC, 0, 0));
    H5Gclose(MUST(H5Gcreate2(other, "far", 0, 0, 0)));
    hsize_t length = 100, start = 10, count = 7, references = COUNT;
    hid_t space = H5Screate_simple(1, &length, NULL);
    hid_t target = MUST(H5Dcreate2(file, "target", H5T_NATIVE_INT, space, 0, 0, 0));
    H5Aclose(MUST(H5Acreate2(target, "note", H5T_NATIVE_INT, space, 0, 0)));
    H5Sselect_hyperslab(space, H5S_SELECT_SET, &start, NULL, &count, NULL);

    H5R_ref_t all[COUNT] = {0};
    MUST(H5Rcreate_object(file, "target", 0, &all[0]));
    MUST(H5Rcreate_region(file, "target", space, 0, &all[1]));
    MUST(H5Rcreate_attr(file, "target", "note", 0, &all[2]));
    MUST(H5Rcreate_object(other, "far", 0, &all[3]));
    space = H5Screate_simple(1, &references, NULL);
    hid_t holder = MUST(H5Dcreate2(file, "holder", H5T_STD_REF, space, 0, 0, 0));
    MUST(H5Dwrite(holder, H5T_STD_REF, H5S_ALL, H5S_ALL, 0, all));
    hid_t wrapped = H5Tcreate(H5T_COMPOUND, sizeof *all);
    H5Tinsert(wrapped, "member", 0, H5T_STD_REF);
    MUST(H5Awrite(MUST(H5Acreate2(holder, "wrapped", wrapped, space, 0, 0)), wrapped, all));
    for (int i = 0; i < COUNT - 1; i++) H5Rdestroy(&all[i]);
}

static void show(H5R_ref_t *all) {
    for (int i = 0; i < COUNT; i++) {
        char file[99], object[99], attribute[99] = "-";
        long points = 0;
        if (!memcmp(&all[i], &(H5R_ref_t){0}, sizeof *all)) {
            puts("null");
            continue;
        }
        hid_t id = MUST(H5Ropen_object(&all[i], 0, 0));
        MUST(H5Fget_name(id, file, sizeof file));
        MUST(H5Iget_name(id, object, sizeof object));
        if (H5Rget_type(&all[i]) == H5R_ATTR)
            MUST(H5Aget_name(MUST(H5Ropen_attr(&all[i], 0, 0)), sizeof attribute, attribute));
        if (H5Rget_type(&all[i]) == H5R_DATASET_REGION2)
            points = H5Sget_select_npoints(MUST(H5Ropen_region(&all[i], 0, 0)));
        printf("%s %s %s %ld\n", file, object, attribute, points);
        H5Rdestroy(&all[i]);
    }
}

int main(int argc, char **argv) {
    if (argc == 4) {
        write_references(argv[2], argv[3]);
        return 0;
    }
    H5R_ref_t all[COUNT];
    hid_t holder = MUST(H5Dopen2(MUST(H5Fopen(argv[2], H5F_ACC_RDONLY, 0)), "holder", 0));
    MUST(H5Dread(holder, H5T_STD_REF, H5S_ALL, H5S_ALL, 0, all));
    show(all);
    hid_t attribute = MUST(H5Aopen(holder, "wrapped", 0));
    MUST(H5Aread(attribute, H5Aget_type(attribute), all));
    show(all);
}
