/* The C API of libh5zwasm.so. Reading and writing through HDF5 needs none of it.
 *
 * Any thread may call any function. Those that return an int return 0 on success, or else one of
 * the negative codes below, and then h5zwasm_last_error() names the cause.
 */
#ifndef H5ZWASM_H
#define H5ZWASM_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define H5ZWASM_FILTER_ID 42617
#define H5ZWASM_MAX_CD_VALUES 256
/* Room for any stored spec and its final NUL. */
#define H5ZWASM_MAX_SPEC 1024

/* A spec or an argument is wrong. */
#define H5ZWASM_INVALID (-1)
/* A compressor is missing or has failed, data is damaged, or HDF5 or the disk has failed. */
#define H5ZWASM_FAILED (-2)
/* The caller's `keep_going` has returned 0. */
#define H5ZWASM_INTERRUPTED (-3)
/* All data is written, but a compressor has failed, so some of it is not compressed. */
#define H5ZWASM_STORED_RAW (-4)

/* The message of this thread's last failure. It is valid until the next one. */
const char *h5zwasm_last_error(void);

/* The H5Z_class2_t to pass to H5Zregister, for programs that don't use HDF5_PLUGIN_PATH. */
const void *h5zwasm_filter_class(void);

/* Gives HDF5 the sandboxed filters for the ids that it lacks, or with `replace` all of them.
 * `hdf5` is any address in that HDF5, or in code that links it, such as a string literal. Unless
 * `text` is NULL, it gets those ids, one to a line. Release it with h5zwasm_free. */
int h5zwasm_register_compat(const void *hdf5, int replace, char **text);

/* Checks a spec against the installed compressors, and makes the values for H5Pset_filter.
 * NULL stands for the default spec. */
int h5zwasm_cd_values(const char *spec, unsigned values[H5ZWASM_MAX_CD_VALUES], size_t *count);

/* The same, and puts the filter on a dataset creation list. `hdf5` is as above. It also registers
 * the filter with that HDF5. h5zwasm_set_filter below is the short form. */
int h5zwasm_set_filter_in(const void *hdf5, int64_t creation_list, const char *spec);

/* Reads the spec out of a dataset's cd_values. */
int h5zwasm_spec(const unsigned *values, size_t count, char spec[H5ZWASM_MAX_SPEC]);

/* Compresses an array in C order into a packet, which holds all that decoding needs.
 *
 * `element` is "u8" to "i64", "f16", "f32", "f64", "complex" (of 8 or 16 bytes) or "opaque". `note`
 * is any text to keep with the data, or NULL. Release `*packet` with h5zwasm_free. */
int h5zwasm_encode(const char *spec, const char *element, size_t element_size, int big_endian,
                   size_t rank, const size_t *shape, const void *data, const char *note,
                   void **packet, size_t *packet_size);

/* Checks a packet, and tells the size of its data. `*note` points into the packet, and has no
 * final NUL. */
int h5zwasm_peek(const void *packet, size_t packet_size, size_t *data_size, const char **note,
                 size_t *note_size);

/* Restores a packet's data. `data_size` must be what h5zwasm_peek reports. */
int h5zwasm_decode(const void *packet, size_t packet_size, void *data, size_t data_size);

/* Bare chunks: the bytes that HDF5 stores for one chunk, for containers that keep the cd_values
 * themselves. Values go straight from and to the caller's memory. */

/* Makes the cd_values for chunks of one type and shape, and checks that the spec takes them. The
 * arguments are those of h5zwasm_encode. `fill` is one element as the data holds it, or NULL. */
int h5zwasm_chunk_cd_values(const char *spec, const char *element, size_t element_size,
                            int big_endian, size_t rank, const size_t *shape, const void *fill,
                            unsigned values[H5ZWASM_MAX_CD_VALUES], size_t *count);

/* Compresses a chunk. Release `*stored` with h5zwasm_free. */
int h5zwasm_encode_chunk(const unsigned *values, size_t count, const void *data, size_t data_size,
                         void **stored, size_t *stored_size);

/* Restores a chunk, which must have `data_size` bytes. The cd_values may be a dataset's. */
int h5zwasm_decode_chunk(const unsigned *values, size_t count, const void *stored,
                         size_t stored_size, void *data, size_t data_size);

/* Releases a packet, a chunk or a text that this library has returned. */
void h5zwasm_free(void *memory);

/* Resources. A key is "pressio:nthreads", or for one node of the tree "/best/a:pressio:nthreads".
 * "/quant:cuda:devices" grants CUDA devices, and the keys for MPI are in h5zwasm_mpi.h.
 * `spec` names one pipeline, or is NULL for all. Release each `*text` with h5zwasm_free. */

/* Sets a key for this thread's innermost scope, or if it has none, for the process. A NULL value
 * takes the setting back. */
int h5zwasm_set_resource(const char *spec, const char *key, const char *value);
/* The value that holds for this thread. */
int h5zwasm_get_resource(const char *spec, const char *key, char **text);
/* Starts a scope for this thread, with the settings that hold now, and ends it. */
int h5zwasm_push_resources(void);
int h5zwasm_pop_resources(void);
/* The tree of a spec, with each node's share. NULL stands for the default spec. */
int h5zwasm_explain(const char *spec, char **text);
/* The process's counters. Each line has a name, a space and a number. */
int h5zwasm_counters(char **text);

/* Groups of MPI ranks. h5zwasm_mpi.h explains these, and has the forms that take an MPI_Comm. */

/* `comm` is a Fortran handle, and `hdf5` is as for h5zwasm_register_compat. */
int h5zwasm_group_begin_f(int comm, int *is_leader);
int h5zwasm_serve(void);
int h5zwasm_group_end_in(const void *hdf5);
/* Has HDF5 encode the chunks that h5zwasm's open datasets still hold in their caches. */
int h5zwasm_flush_in(const void *hdf5);

/* Direct chunk I/O, which works on several chunks at once.
 *
 * These call HDF5 on the calling thread, so hold whatever lock its own functions need. `dataset`
 * and `type` are hid_t, and `type` is that of the array in memory. */

/* A part of a dataset. A step of 0 stands for 1, and a NULL region for the whole dataset. */
typedef struct h5zwasm_region {
    size_t rank;
    uint64_t start[32], count[32], step[32];
} h5zwasm_region;

/* Called on the calling thread, about every 50 ms. Return 0 to stop. */
typedef int (*h5zwasm_keep_going)(void);

/* `hdf5` is any address in the HDF5 library to use, or in a program or library that links it.
 * `strides` has the bytes from element to element along each axis, or is NULL for C order.
 * `keep_going` may be NULL. After a failed write, each chunk has its old values or its new ones. */
int h5zwasm_write_strided(const void *hdf5, int64_t dataset, int64_t type,
                          const h5zwasm_region *region, const void *data, const ptrdiff_t *strides,
                          h5zwasm_keep_going keep_going);
int h5zwasm_read_strided(const void *hdf5, int64_t dataset, int64_t type,
                         const h5zwasm_region *region, void *data, const ptrdiff_t *strides,
                         h5zwasm_keep_going keep_going);

/* The same for an array in the memory of a CUDA device, which a compressor that is granted that
 * device works on in place. `stream` is a cudaStream_t or CUstream, and NULL the default one. These
 * start after the work that is in it, and are done with the array when they return.
 * H5ZWASM_ANY_STREAM has them wait for all work on the array's device instead. */
#define H5ZWASM_ANY_STREAM ((void *)-1)
int h5zwasm_write_device_strided(const void *hdf5, int64_t dataset, int64_t type,
                                 const h5zwasm_region *region, void *stream, const void *data,
                                 const ptrdiff_t *strides, h5zwasm_keep_going keep_going);
int h5zwasm_read_device_strided(const void *hdf5, int64_t dataset, int64_t type,
                                const h5zwasm_region *region, void *stream, void *data,
                                const ptrdiff_t *strides, h5zwasm_keep_going keep_going);

/* Appends frames along a dataset's first axis, and compresses them in the background. It keeps the
 * resources that hold when it is opened. Close it before the dataset. */
typedef struct h5zwasm_writer h5zwasm_writer;

int h5zwasm_writer_open_in(const void *hdf5, int64_t dataset, h5zwasm_writer **writer);
/* Copies `count` frames. It waits while too many chunks are under way. */
int h5zwasm_writer_append_strided(h5zwasm_writer *writer, int64_t type, uint64_t count,
                                  const void *data, const ptrdiff_t *strides,
                                  h5zwasm_keep_going keep_going);
/* The length that the dataset will have. After a failed append, this tells what was taken. */
int h5zwasm_writer_frames(const h5zwasm_writer *writer, uint64_t *frames);
/* Writes all chunks that are complete, and flushes the file, so that they survive a kill. */
int h5zwasm_writer_flush(h5zwasm_writer *writer);
/* Writes the rest, and releases the writer even if that fails. */
int h5zwasm_writer_close(h5zwasm_writer *writer);

/* Stores each compressor that a file's datasets need inside it. `file` is its hid_t, and `hdf5` and
 * the lock are as above. It fails if the file carries another build of one, unless `replace` is
 * set. Unless `text` is NULL, it gets their names, one to a line. Release it with h5zwasm_free. */
int h5zwasm_embed_in(const void *hdf5, int64_t file, int replace, char **text);

/* The same for arrays in C order, and for the HDF5 that the including code links. */

static inline int h5zwasm_set_filter(int64_t creation_list, const char *spec) {
    return h5zwasm_set_filter_in("here", creation_list, spec);
}

static inline int h5zwasm_write(int64_t dataset, int64_t type, const h5zwasm_region *region,
                                const void *data) {
    return h5zwasm_write_strided("here", dataset, type, region, data, NULL, NULL);
}

static inline int h5zwasm_read(int64_t dataset, int64_t type, const h5zwasm_region *region,
                               void *data) {
    return h5zwasm_read_strided("here", dataset, type, region, data, NULL, NULL);
}

static inline int h5zwasm_write_device(int64_t dataset, int64_t type, const h5zwasm_region *region,
                                       void *stream, const void *data) {
    return h5zwasm_write_device_strided("here", dataset, type, region, stream, data, NULL, NULL);
}

static inline int h5zwasm_read_device(int64_t dataset, int64_t type, const h5zwasm_region *region,
                                      void *stream, void *data) {
    return h5zwasm_read_device_strided("here", dataset, type, region, stream, data, NULL, NULL);
}

static inline int h5zwasm_writer_open(int64_t dataset, h5zwasm_writer **writer) {
    return h5zwasm_writer_open_in("here", dataset, writer);
}

static inline int h5zwasm_writer_append(h5zwasm_writer *writer, int64_t type, uint64_t count,
                                        const void *data) {
    return h5zwasm_writer_append_strided(writer, type, count, data, NULL, NULL);
}

static inline int h5zwasm_embed(int64_t file, int replace) {
    return h5zwasm_embed_in("here", file, replace, NULL);
}

#ifdef __cplusplus
}
#endif

#endif
