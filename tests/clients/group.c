/* Compresses with a group and alone, and with no HDF5. argv[1] says how the ranks end, and
 * argv[2] is the spec. */
#include <h5zwasm_mpi.h>
#include <math.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition)                                                  \
    if (!(condition)) {                                                   \
        fprintf(stderr, "line %d: %s\n", __LINE__, h5zwasm_last_error()); \
        exit(1);                                                          \
    }

static const char *spec;

static size_t encode(void **packet) {
    static float values[1 << 14];
    size_t shape = sizeof values / sizeof *values, size;
    for (size_t at = 0; at < shape; at++) values[at] = sinf((float)at / 50);
    CHECK(!h5zwasm_encode(spec, "f32", 4, 0, 1, &shape, values, NULL, packet, &size));
    return size;
}

static int is_leader;
static void *together, *alone;
static size_t size;

static void *join_and_encode(void *unused) {
    MPI_Comm copy;
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    CHECK(!h5zwasm_group_begin(copy, &is_leader));
    MPI_Comm_free(&copy);
    if (is_leader) size = encode(&together);
    return NULL;
}

int main(int argc, char **argv) {
    int level;
    spec = argv[2];
    CHECK(h5zwasm_group_begin_f(0, &is_leader) && strstr(h5zwasm_last_error(), "not running"));
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &level);
    CHECK(h5zwasm_serve() == H5ZWASM_INVALID);
    CHECK(h5zwasm_group_begin(MPI_COMM_NULL, &is_leader) && strstr(h5zwasm_last_error(), "NULL"));

    if (strcmp(argv[1], "thread") == 0) {
        pthread_t thread;
        CHECK(!pthread_create(&thread, NULL, join_and_encode, NULL) && !pthread_join(thread, NULL));
    } else {
        join_and_encode(NULL);
    }
    if (strcmp(argv[1], "orderly") == 0) CHECK(!h5zwasm_group_end());
    MPI_Finalize();

    char *counters;
    CHECK(!h5zwasm_counters(&counters) && strstr(counters, "mpi.calls 1\n"));
    if (is_leader) CHECK(encode(&alone) == size && memcmp(together, alone, size) == 0);
    if (strcmp(argv[1], "late") == 0) CHECK(!h5zwasm_group_end());
    puts("done");
}
