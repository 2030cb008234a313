/* A parallel HDF5 program that knows nothing of h5zwasm but the cd_values in its arguments. Ranks
 * write rows that share chunks, and after reopening read those of their neighbour. */
#include <hdf5.h>
#include <stdlib.h>

enum { ROWS = 50, COLUMNS = 300 };

static void must(int condition) {
    if (!condition) MPI_Abort(MPI_COMM_WORLD, 1);
}

static hid_t rows_of(hid_t dataset, int rank) {
    hid_t space = H5Dget_space(dataset);
    hsize_t start[] = {rank * ROWS, 0}, count[] = {ROWS, COLUMNS};
    H5Sselect_hyperslab(space, H5S_SELECT_SET, start, NULL, count, NULL);
    return space;
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    static int values[ROWS * COLUMNS];
    for (int at = 0; at < ROWS * COLUMNS; at++) values[at] = rank * ROWS * COLUMNS + at;
    unsigned words[256];
    for (int at = 1; at < argc; at++) words[at - 1] = strtoul(argv[at], NULL, 10);

    hid_t access = H5Pcreate(H5P_FILE_ACCESS), creation = H5Pcreate(H5P_DATASET_CREATE);
    hid_t transfer = H5Pcreate(H5P_DATASET_XFER), type = H5T_NATIVE_INT;
    hsize_t shape[] = {size * ROWS, COLUMNS}, chunk[] = {32, COLUMNS}, count = ROWS * COLUMNS;
    H5Pset_fapl_mpio(access, MPI_COMM_WORLD, MPI_INFO_NULL);
    H5Pset_dxpl_mpio(transfer, H5FD_MPIO_COLLECTIVE);
    H5Pset_chunk(creation, 2, chunk);
    must(H5Pset_filter(creation, 42617, H5Z_FLAG_MANDATORY, argc - 1, words) >= 0);
    hid_t space = H5Screate_simple(2, shape, NULL), memory = H5Screate_simple(1, &count, NULL);

    hid_t file = H5Fcreate("a.h5", H5F_ACC_TRUNC, H5P_DEFAULT, access);
    hid_t data = H5Dcreate2(file, "data", type, space, H5P_DEFAULT, creation, H5P_DEFAULT);
    must(H5Dwrite(data, type, memory, rows_of(data, rank), transfer, values) >= 0);
    must(H5Dclose(data) >= 0 && H5Fclose(file) >= 0);

    int next = (rank + 1) % size;
    file = H5Fopen("a.h5", H5F_ACC_RDONLY, access);
    data = H5Dopen2(file, "data", H5P_DEFAULT);
    must(H5Dread(data, type, memory, rows_of(data, next), transfer, values) >= 0);
    for (int at = 0; at < ROWS * COLUMNS; at++) must(values[at] == next * ROWS * COLUMNS + at);
    must(H5Dclose(data) >= 0 && H5Fclose(file) >= 0);
    MPI_Finalize();
}
