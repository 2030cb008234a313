/* An HDF5 program that knows nothing of h5zwasm but the numbers that it is given.
 *
 *   array write FILE RAW TYPE FLAG SHAPE CHUNKS ID,CD_VALUES...
 *   array read FILE RAW
 *
 * TYPE is u1, u2, u4, f4 or f8. FLAG is 0 for a mandatory filter and 1 for an optional one.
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

static int numbers(char *list, hsize_t *out) {
    int count = 0;
    for (char *item = strtok(list, ","); item; item = strtok(NULL, ",")) out[count++] = atoll(item);
    return count;
}

static size_t bytes_in(hid_t dataset) {
    return H5Sget_simple_extent_npoints(H5Dget_space(dataset)) * H5Tget_size(H5Dget_type(dataset));
}

static int write_array(char **argv) {
    hid_t type = !strcmp(argv[4], "u1")   ? H5T_NATIVE_UINT8
                 : !strcmp(argv[4], "u2") ? H5T_NATIVE_UINT16
                 : !strcmp(argv[4], "u4") ? H5T_NATIVE_UINT32
                 : !strcmp(argv[4], "f4") ? H5T_NATIVE_FLOAT
                                          : H5T_NATIVE_DOUBLE;
    hsize_t shape[32], chunks[32], filter[300];
    int rank = numbers(argv[6], shape);
    numbers(argv[7], chunks);
    int count = numbers(argv[8], filter) - 1;
    unsigned values[300];
    for (int i = 0; i < count; i++) values[i] = filter[i + 1];

    hid_t list = MUST(H5Pcreate(H5P_DATASET_CREATE));
    MUST(H5Pset_chunk(list, rank, chunks));
    MUST(H5Pset_filter(list, filter[0], atoi(argv[5]), count, values));
    hid_t file = MUST(H5Fcreate(argv[2], H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    hid_t space = MUST(H5Screate_simple(rank, shape, NULL));
    hid_t dataset = MUST(H5Dcreate2(file, "data", type, space, H5P_DEFAULT, list, H5P_DEFAULT));
    size_t size = bytes_in(dataset);
    void *data = malloc(size);
    if (fread(data, 1, size, fopen(argv[3], "rb")) != size) return 2;
    MUST(H5Dwrite(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, data));
    /* With this set, the chunks stay in the cache until HDF5's exit handler runs. */
    if (getenv("LEAVE_OPEN")) return 0;
    MUST(H5Dclose(dataset));
    return MUST(H5Fclose(file));
}

static int read_array(char **argv) {
    hid_t file = MUST(H5Fopen(argv[2], H5F_ACC_RDONLY, H5P_DEFAULT));
    hid_t dataset = MUST(H5Dopen2(file, "data", H5P_DEFAULT));
    size_t size = bytes_in(dataset);
    void *data = malloc(size);
    if (H5Dread(dataset, H5Dget_type(dataset), H5S_ALL, H5S_ALL, H5P_DEFAULT, data) < 0) return 1;
    return fwrite(data, 1, size, fopen(argv[3], "wb")) == size ? 0 : 2;
}

int main(int argc, char **argv) {
    if (argc == 9) return write_array(argv);
    /* A second try follows a restart of the library, which unloads plugins and drops all ids. */
    if (read_array(argv) == 0) return 0;
    H5close();
    return read_array(argv);
}
