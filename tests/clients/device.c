/* Writes and reads an array in device memory through the C API, and prints the counters. */
#include <assert.h>
#include <cuda.h>
#include <h5zwasm.h>
#include <hdf5.h>
#include <stdio.h>

#define OK(call) assert((call) == 0)

enum { COUNT = 4000 };

int main(void) {
    CUcontext context;
    CUstream stream;
    CUdeviceptr device;
    int *values;
    const size_t size = COUNT * sizeof *values;
    OK(cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxPushCurrent(context));
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuMemAlloc(&device, size) || cuMemHostAlloc((void **)&values, size, 0));
    for (int at = 0; at < COUNT; at++) values[at] = at * at % 1000;
    OK(cuMemcpyHtoDAsync(device, values, size, stream));

    const hid_t file = H5Fcreate("a.h5", H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    const hid_t list = H5Pcreate(H5P_DATASET_CREATE);
    const hid_t space = H5Screate_simple(1, (hsize_t[]){COUNT}, NULL);
    OK(H5Pset_chunk(list, 1, (hsize_t[]){COUNT / 4}));
    OK(h5zwasm_set_filter(list, "quant(abs=0.5,level=0)"));
    OK(h5zwasm_set_resource(NULL, "/quant:cuda:devices", "0,require"));
    const hid_t dataset = H5Dcreate2(file, "data", H5T_NATIVE_INT, space, 0, list, 0);
    OK(h5zwasm_write_device(dataset, H5T_NATIVE_INT, NULL, stream, (void *)device));

    OK(cuMemsetD8Async(device, 9, size, NULL));
    OK(h5zwasm_read_device(dataset, H5T_NATIVE_INT, NULL, NULL, (void *)device));
    OK(cuStreamSynchronize(NULL));
    OK(cuMemcpyDtoHAsync(values, device, size, stream) || cuStreamSynchronize(stream));
    for (int at = 0; at < COUNT; at++) assert(values[at] == at * at % 1000);
    assert(h5zwasm_read_device(dataset, H5T_NATIVE_INT, NULL, NULL, &context) == H5ZWASM_INVALID);

    char *counters;
    OK(h5zwasm_counters(&counters));
    puts(counters);
    return H5Dclose(dataset) || H5Fclose(file);
}
