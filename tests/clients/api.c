/* Uses every function of h5zwasm.h, with no HDF5_PLUGIN_PATH. */
#include <assert.h>
#include <h5zwasm.h>
#include <hdf5.h>
#include <string.h>

int main(void) {
    unsigned values[H5ZWASM_MAX_CD_VALUES];
    size_t count;
    assert(h5zwasm_cd_values("zsdt", values, &count) == H5ZWASM_FAILED);
    assert(strstr(h5zwasm_last_error(), "Did you mean `zstd`?"));
    assert(h5zwasm_cd_values("zstd", NULL, &count) == -1);
    assert(h5zwasm_cd_values("Shuffle | LZ4", values, &count) == 0);
    char spec[H5ZWASM_MAX_SPEC];
    assert(h5zwasm_spec(values, count, spec) == 0 && !strcmp(spec, "shuffle|lz4"));

    static int data[1000], back[1000];
    for (int i = 0; i < 1000; i++) data[i] = i;
    assert(H5Zregister(h5zwasm_filter_class()) >= 0);
    hsize_t shape[] = {1000};
    hid_t list = H5Pcreate(H5P_DATASET_CREATE), space = H5Screate_simple(1, shape, NULL);
    H5Pset_chunk(list, 1, shape);
    assert(H5Pset_filter(list, H5ZWASM_FILTER_ID, H5Z_FLAG_MANDATORY, count, values) >= 0);
    hid_t file = H5Fcreate("api.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    hid_t dataset = H5Dcreate2(file, "data", H5T_NATIVE_INT, space, H5P_DEFAULT, list, H5P_DEFAULT);
    assert(H5Dwrite(dataset, H5T_NATIVE_INT, H5S_ALL, H5S_ALL, H5P_DEFAULT, data) >= 0);
    assert(H5Dclose(dataset) >= 0 && H5Fclose(file) >= 0);

    void *packet;
    const char *note;
    size_t extents[] = {10, 100}, size, data_size, note_size;
    assert(h5zwasm_encode(NULL, "i32", 8, 0, 2, extents, data, NULL, &packet, &size) == -1);
    assert(h5zwasm_encode(NULL, "i32", 4, 0, 2, extents, data, "hello", &packet, &size) == 0);
    assert(size < sizeof data / 4);
    assert(h5zwasm_peek(packet, size, &data_size, &note, &note_size) == 0);
    assert(data_size == sizeof data && note_size == 5 && !memcmp(note, "hello", 5));
    assert(h5zwasm_decode(packet, size, back, sizeof back - 1) == -1);
    assert(h5zwasm_decode(packet, size, back, sizeof back) == 0 &&
           !memcmp(data, back, sizeof data));
    h5zwasm_free(packet);

    void *chunk;
    int fill = 501;
    assert(h5zwasm_chunk_cd_values("zfp(abs=1)", "i32", 4, 0, 2, extents, NULL, values, &count));
    assert(
        !h5zwasm_chunk_cd_values("quant(abs=9)", "i32", 4, 0, 2, extents, &fill, values, &count));
    assert(h5zwasm_encode_chunk(values, count, data, 8, &chunk, &size) != 0);
    assert(h5zwasm_encode_chunk(values, count, data, sizeof data, &chunk, &size) == 0);
    assert(size < sizeof data / 4);
    assert(h5zwasm_decode_chunk(values, count, chunk, size, back, sizeof back - 4) != 0);
    assert(h5zwasm_decode_chunk(values, count, chunk, size - 1, back, sizeof back) == -2);
    assert(h5zwasm_decode_chunk(values, count, chunk, size, back, sizeof back) == 0);
    for (int i = 0; i < 1000; i++) {
        assert(back[i] >= i - 9 && back[i] <= i + 9 && (back[i] == fill) == (i == fill));
    }
    h5zwasm_free(chunk);
    return 0;
}
