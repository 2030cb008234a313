/* What compressors, metrics and sandboxed filters share. Their own headers include this one.
 *
 * An instance runs one call at a time, and the functions here refer to that call. Each result must
 * depend on the call's arguments alone.
 */
#ifndef H5ZWASM_COMMON_H
#define H5ZWASM_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Element types. Any that a compressor doesn't list arrives as H5ZW_OPAQUE. */
enum {
    H5ZW_OPAQUE = 0,
    H5ZW_U8 = 1 << 0,
    H5ZW_I8 = 1 << 1,
    H5ZW_U16 = 1 << 2,
    H5ZW_I16 = 1 << 3,
    H5ZW_U32 = 1 << 4,
    H5ZW_I32 = 1 << 5,
    H5ZW_U64 = 1 << 6,
    H5ZW_I64 = 1 << 7,
    H5ZW_F16 = 1 << 8,
    H5ZW_F32 = 1 << 9,
    H5ZW_F64 = 1 << 10,
    H5ZW_NUMBERS = (1 << 11) - 1
};

/* A block of an array, in C order. Its data is little-endian, and aligned for any type. */
typedef struct h5zw_layout {
    unsigned element;
    size_t element_size;
    size_t rank;
    size_t shape[32]; /* The slowest axis comes first. */
    size_t count;     /* Of elements */
    size_t size;      /* In bytes */
} h5zw_layout;

typedef enum h5zw_status {
    H5ZW_OK,
    H5ZW_BAD_OPTION,  /* An option, or a combination of them, is wrong. */
    H5ZW_UNSUPPORTED, /* It can't take this type or shape. */
    H5ZW_CORRUPT,     /* The stream is not one that h5zw_encode wrote. */
    H5ZW_FAILED
} h5zw_status;

/* Returns `status`, and keeps a sentence for the user. */
h5zw_status h5zw_fail(h5zw_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* For h5zw_describe. */

/* Each declares an option. The host enforces the limits, and fills in the default. */
void h5zw_flag_option(const char *name, const char *help, bool fallback);
void h5zw_int_option(const char *name, const char *help, int64_t min, int64_t max,
                     int64_t fallback);
void h5zw_real_option(const char *name, const char *help, double min, double max, double fallback);
/* `choices` is like "fast|small", or NULL for any text. */
void h5zw_text_option(const char *name, const char *help, const char *choices,
                      const char *fallback);
/* Takes the default from the option that was declared last. Specs must or may then give it. */
void h5zw_required(void);
void h5zw_optional(void);

/* For calls that get options. Asking for an option that has no such value ends the call. */

bool h5zw_has(const char *option);
bool h5zw_flag(const char *option);
int64_t h5zw_int(const char *option);
double h5zw_real(const char *option);
const char *h5zw_text(const char *option);

/* For calls whose result is bytes. */

/* Sets the length of the stream, and returns its bytes, which the host will take. Like realloc,
 * it keeps what is there and may move it: ask for enough, write, and then ask for what you used. */
uint8_t *h5zw_stream(size_t size);

#ifdef __cplusplus
}
#endif

#endif
