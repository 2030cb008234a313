/* One thread has HDF5 call the filter, while another makes the process's first call of the C API.
 * argv[1] is how many microseconds the second waits. */
#include <h5zwasm.h>
#include <hdf5.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

static pthread_barrier_t start;
static hid_t file, space, ours;

static hid_t create(const char *name, hid_t list) {
    return H5Dcreate2(file, name, H5T_NATIVE_INT, space, H5P_DEFAULT, list, H5P_DEFAULT);
}

static void *create_with_filter(void *dataset) {
    pthread_barrier_wait(&start);
    *(hid_t *)dataset = create("ours", ours);
    return NULL;
}

int main(int argc, char **argv) {
    static int values[100];
    hsize_t shape = 100;
    unsigned words[H5ZWASM_MAX_CD_VALUES];
    size_t count;
    if (h5zwasm_cd_values("lz4", words, &count)) return 2;
    file = H5Fcreate("a.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    space = H5Screate_simple(1, &shape, NULL);
    ours = H5Pcreate(H5P_DATASET_CREATE);
    H5Pset_chunk(ours, 1, &shape);
    H5Zregister(h5zwasm_filter_class());
    H5Pset_filter(ours, H5ZWASM_FILTER_ID, H5Z_FLAG_OPTIONAL, count, words);
    hid_t plain = create("plain", H5P_DEFAULT), created;

    pthread_t thread;
    pthread_barrier_init(&start, NULL, 2);
    pthread_create(&thread, NULL, create_with_filter, &created);
    pthread_barrier_wait(&start);
    if (atoi(argv[1])) usleep(atoi(argv[1]));
    int status = h5zwasm_write(plain, H5T_NATIVE_INT, NULL, values);
    pthread_join(thread, NULL);
    return status != 0 || created < 0;
}
