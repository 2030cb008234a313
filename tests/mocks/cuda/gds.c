/* A mock of HDF5's GPUDirect Storage driver. Like that, it is called "gds", and takes pointers
 * to the host or to a device. It counts the writes that come from a device. */
#include <H5FDdevelop.h>
#include <fcntl.h>
#include <hdf5.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int mock_copy(void *to, const void *from, size_t len);
long mock_device_writes;

typedef struct {
    H5FD_t base;
    int descriptor;
    haddr_t allocated;
} File;

#define FILE_OF(base) ((File *)(base))

static H5FD_t *open_file(const char *name, unsigned flags, hid_t, haddr_t) {
    const int mode = O_RDWR | (flags & H5F_ACC_CREAT ? O_CREAT : 0);
    const int descriptor = open(name, mode | (flags & H5F_ACC_TRUNC ? O_TRUNC : 0), 0666);
    if (descriptor < 0) return NULL;
    File *file = calloc(1, sizeof *file);
    file->descriptor = descriptor;
    return &file->base;
}

static herr_t close_file(H5FD_t *file) {
    const int result = ftruncate(FILE_OF(file)->descriptor, FILE_OF(file)->allocated);
    close(FILE_OF(file)->descriptor);
    free(file);
    return result;
}

static herr_t query(const H5FD_t *, unsigned long *features) {
    *features = H5FD_FEAT_AGGREGATE_METADATA | H5FD_FEAT_ACCUMULATE_METADATA;
    return 0;
}

static haddr_t get_eoa(const H5FD_t *file, H5FD_mem_t) { return FILE_OF(file)->allocated; }

static herr_t set_eoa(H5FD_t *file, H5FD_mem_t, haddr_t address) {
    FILE_OF(file)->allocated = address;
    return 0;
}

static haddr_t get_eof(const H5FD_t *file, H5FD_mem_t) {
    return lseek(FILE_OF(file)->descriptor, 0, SEEK_END);
}

static herr_t read_bytes(H5FD_t *file, H5FD_mem_t, hid_t, haddr_t address, size_t len, void *to) {
    return pread(FILE_OF(file)->descriptor, memset(to, 0, len), len, address) < 0 ? -1 : 0;
}

static herr_t write_bytes(H5FD_t *file, H5FD_mem_t, hid_t, haddr_t address, size_t len,
                          const void *from) {
    void *bytes = malloc(len);
    mock_device_writes += mock_copy(bytes, from, len);
    const ssize_t written = pwrite(FILE_OF(file)->descriptor, bytes, len, address);
    free(bytes);
    return written == (ssize_t)len ? 0 : -1;
}

int mock_use_gds(hid_t access_list) {
    static const H5FD_class_t DRIVER = {
        .version = H5FD_CLASS_VERSION,
        .value = 512,
        .name = "gds",
        .maxaddr = (haddr_t)1 << 62,
        .fc_degree = H5F_CLOSE_WEAK,
        .open = open_file,
        .close = close_file,
        .query = query,
        .get_eoa = get_eoa,
        .set_eoa = set_eoa,
        .get_eof = get_eof,
        .read = read_bytes,
        .write = write_bytes,
        .fl_map = H5FD_FLMAP_DICHOTOMY,
    };
    static hid_t id;
    if (!id) id = H5FDregister(&DRIVER);
    return H5Pset_driver(access_list, id, NULL);
}
