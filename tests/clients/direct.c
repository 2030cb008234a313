/* Uses the resources, direct chunk I/O and the writer of h5zwasm.h. */
#include <assert.h>
#include <h5zwasm.h>
#include <hdf5.h>
#include <string.h>

enum { ROWS = 50, COLUMNS = 70 };
static int data[ROWS][COLUMNS], back[ROWS][COLUMNS];

static hid_t create(hid_t file, const char *name, hsize_t rows, hsize_t max_rows,
                    hsize_t max_columns) {
    unsigned values[H5ZWASM_MAX_CD_VALUES];
    size_t count;
    int fill = -7;
    hsize_t shape[] = {rows, COLUMNS}, greatest[] = {max_rows, max_columns}, chunk[] = {8, 16};
    hid_t list = H5Pcreate(H5P_DATASET_CREATE), space = H5Screate_simple(2, shape, greatest);
    assert(h5zwasm_cd_values(NULL, values, &count) == 0);
    H5Pset_chunk(list, 2, chunk);
    H5Pset_fill_value(list, H5T_NATIVE_INT, &fill);
    H5Pset_filter(list, H5ZWASM_FILTER_ID, H5Z_FLAG_MANDATORY, count, values);
    return H5Dcreate2(file, name, H5T_STD_I32LE, space, H5P_DEFAULT, list, H5P_DEFAULT);
}

/* Both ways of reading give `data`. */
static void check(hid_t dataset) {
    memset(back, 0, sizeof back);
    assert(h5zwasm_read(dataset, H5T_NATIVE_INT, NULL, back) == 0);
    assert(!memcmp(data, back, sizeof data));
    memset(back, 0, sizeof back);
    assert(H5Dread(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, back) >= 0);
    assert(!memcmp(data, back, sizeof data));
}

static void set(int (*value)(int row, int column)) {
    for (int at = 0; at < ROWS * COLUMNS; at++)
        data[at / COLUMNS][at % COLUMNS] = value(at / COLUMNS, at % COLUMNS);
}

static int ramp(int row, int column) { return row * 100 + column / 5; }
static int sparse(int row, int column) {
    return row >= 3 && row < 33 && row % 3 == 0 && column >= 10 && column < 60 ? ramp(row, column)
                                                                               : -7;
}

static void use(hid_t access) {
    hid_t creation = H5Pcreate(H5P_FILE_CREATE);
    H5Pset_userblock(creation, 2048);
    hid_t file = H5Fcreate("direct.h5", H5F_ACC_TRUNC, creation, access);

    /* Every third row of a box, into chunks that don't exist yet. */
    hid_t dataset = create(file, "box", ROWS, ROWS, H5S_UNLIMITED);
    set(sparse);
    h5zwasm_region box = {.rank = 2, .start = {3, 10}, .count = {10, 50}, .step = {3}};
    ptrdiff_t strides[] = {3 * sizeof data[0], sizeof(int)};
    assert(h5zwasm_write_strided("here", dataset, H5T_NATIVE_INT, &box, &data[3][10], strides,
                                 NULL) == 0);
    check(dataset);

    /* Over chunks that are dirty in HDF5's cache. */
    assert(H5Dwrite(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, data) >= 0);
    set(ramp);
    assert(h5zwasm_write(dataset, H5T_NATIVE_INT, NULL, data) == 0);
    check(dataset);

    box.count[0] = 17;
    assert(h5zwasm_read(dataset, H5T_NATIVE_INT, &box, back) == H5ZWASM_INVALID);
    assert(strstr(h5zwasm_last_error(), "don't fit into axis 0"));
    assert(h5zwasm_read(file, H5T_NATIVE_INT, NULL, back) == H5ZWASM_INVALID);
    assert(h5zwasm_read(dataset, H5T_NATIVE_INT, NULL, NULL) == H5ZWASM_INVALID);
    H5Dclose(dataset);

    h5zwasm_writer *writer;
    uint64_t frames;
    dataset = create(file, "frames", 0, H5S_UNLIMITED, COLUMNS);
    assert(h5zwasm_writer_open(dataset, &writer) == 0);
    assert(h5zwasm_writer_append(writer, H5T_NATIVE_INT, 11, data) == 0);
    assert(h5zwasm_writer_flush(writer) == 0);
    assert(h5zwasm_writer_append(writer, H5T_NATIVE_INT, ROWS - 11, data[11]) == 0);
    assert(h5zwasm_writer_frames(writer, &frames) == 0 && frames == ROWS);
    assert(h5zwasm_writer_close(writer) == 0);
    H5Dclose(dataset);
    assert(H5Fget_obj_count(file, H5F_OBJ_ALL) == 1 && H5Fclose(file) >= 0);

    file = H5Fopen("direct.h5", H5F_ACC_RDONLY, H5P_DEFAULT);
    for (int which = 0; which < 2; which++) {
        check(dataset = H5Dopen2(file, which ? "frames" : "box", H5P_DEFAULT));
        H5Dclose(dataset);
    }
    H5Fclose(file);
}

int main(void) {
    char *text;
    assert(H5Zregister(h5zwasm_filter_class()) >= 0);
    assert(h5zwasm_set_resource(NULL, "pressio:nthreads", "3") == 0);
    assert(h5zwasm_push_resources() == 0);
    assert(h5zwasm_set_resource("lz4", "/lz4:pressio:nthreads", "2") == 0);
    assert(h5zwasm_set_resource("lz4", "/zstd:pressio:nthreads", "2") == H5ZWASM_INVALID);
    assert(h5zwasm_explain("lz4", &text) == 0 && strstr(text, "/lz4  pressio:nthreads=2"));
    h5zwasm_free(text);
    assert(h5zwasm_pop_resources() == 0 && h5zwasm_pop_resources() == H5ZWASM_INVALID);
    assert(h5zwasm_get_resource("lz4", "pressio:nthreads", &text) == 0 && !strcmp(text, "3"));
    h5zwasm_free(text);

    hid_t latest = H5Pcreate(H5P_FILE_ACCESS);
    H5Pset_libver_bounds(latest, H5F_LIBVER_LATEST, H5F_LIBVER_LATEST);
    use(H5P_DEFAULT);
    use(latest);

    /* Each file has had 16 chunks of the box, and 35 of each whole array. */
    assert(h5zwasm_counters(&text) == 0 && strstr(text, "direct.chunks_written 172\n"));
    h5zwasm_free(text);
    return 0;
}
