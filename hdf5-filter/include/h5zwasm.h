/* The C API of libh5zwasm.so. Reading and writing through HDF5 needs none of it.
 *
 * Any thread may call any function. Those that return an int return 0 on success and -1 on
 * failure, and then h5zwasm_last_error() names the cause.
 */
#ifndef H5ZWASM_H
#define H5ZWASM_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

#define H5ZWASM_FILTER_ID 42617
#define H5ZWASM_MAX_CD_VALUES 256
/* Room for any stored spec and its final NUL. */
#define H5ZWASM_MAX_SPEC 1024

/* The message of this thread's last failure. It is valid until the next one. */
const char *h5zwasm_last_error(void);

/* The H5Z_class2_t to pass to H5Zregister, for programs that don't use HDF5_PLUGIN_PATH. */
const void *h5zwasm_filter_class(void);

/* Checks a spec against the installed compressors, and makes the values for H5Pset_filter.
 * NULL stands for the default spec. */
int h5zwasm_cd_values(const char *spec, unsigned values[H5ZWASM_MAX_CD_VALUES], size_t *count);

/* Reads the spec out of a dataset's cd_values. */
int h5zwasm_spec(const unsigned *values, size_t count, char spec[H5ZWASM_MAX_SPEC]);

/* Compresses an array in C order into a packet, which holds all that decoding needs.
 *
 * `element` is "u8" to "i64", "f16", "f32", "f64" or "opaque". `note` is any text to keep with the
 * data, or NULL. Release `*packet` with h5zwasm_free. */
int h5zwasm_encode(const char *spec, const char *element, size_t element_size, int big_endian,
                   size_t rank, const size_t *shape, const void *data, const char *note,
                   void **packet, size_t *packet_size);

/* Checks a packet, and tells the size of its data. `*note` points into the packet, and has no
 * final NUL. */
int h5zwasm_peek(const void *packet, size_t packet_size, size_t *data_size, const char **note,
                 size_t *note_size);

/* Restores a packet's data. `data_size` must be what h5zwasm_peek reports. */
int h5zwasm_decode(const void *packet, size_t packet_size, void *data, size_t data_size);

void h5zwasm_free(void *packet);

#ifdef __cplusplus
}
#endif

#endif
