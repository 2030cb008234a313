/* The state of the current call, and the helpers that all parts of the glue share.
 *
 * Each part has bindings of its own, so that a module imports and exports only what it uses. The
 * types that they share have other names there and the same layout, so pointers to those are cast.
 * An export owns its arguments, and the bindings free its result.
 */
#ifndef H5ZWASM_CALL_H
#define H5ZWASM_CALL_H

#include <stdlib.h>
#include <string.h>

#include "h5zwasm_common.h"
#include "h5zwasm_wit.h"

#define KIND(name) H5ZWASM_PLUGIN_TYPES_VALUE_##name
/* Adds an item to a list of the bindings, and stands for that item. */
#define PUSH(list)                                                       \
    ((list).ptr = resize((list).ptr, ++(list).len * sizeof *(list).ptr), \
     (list).ptr + (list).len - 1)

typedef h5zwasm_wit_string_t String;
typedef h5zwasm_wit_list_u8_t Bytes;
typedef h5zwasm_plugin_types_value_t Value;
typedef h5zwasm_plugin_types_options_t Options;
typedef h5zwasm_plugin_types_layout_t Layout;
typedef h5zwasm_plugin_types_error_t Error;
typedef exports_h5zwasm_plugin_compressor_option_info_t OptionInfo;

typedef struct {
    /* The options that h5zw_describe has declared. */
    exports_h5zwasm_plugin_compressor_list_option_info_t declared;
    Options given;
    /* Why there are no options, in a call that gets none. */
    const char *no_options;
    Bytes stream;
    size_t stream_room;
    char message[512];
} Call;

/* The linker knows these by names that no author's code has. */
#define PRIVATE(name) __asm__("h5zw_private_" #name)

extern Call call PRIVATE(call);

/* Ends the call with a trap. The host's error quotes the line. */
_Noreturn void die(const char *what, const char *name) PRIVATE(die);
/* As realloc, but it never fails, and gives NULL for no bytes. */
void *resize(void *memory, size_t size) PRIVATE(resize);
/* Frees a list of the bindings, whose pointer means nothing if it is empty. */
#define RELEASE(list) free((list).len ? (void *)(list).ptr : NULL)
/* Hands a list of bytes over to the author's code, which frees it. */
#define YIELD(list) ((h5zw_bytes){(list).len ? (list).ptr : NULL, (list).len})

String copy(const char *text) PRIVATE(copy);
bool equals(String string, const char *text) PRIVATE(equals);
/* A string that points into `text`, for the argument of an import. */
#define BORROW(text) {(uint8_t *)(text), strlen(text)}

void put(Options *options, const char *key, Value value) PRIVATE(put);
Value *find(const Options *options, const char *key) PRIVATE(find);
void release_options(Options *options) PRIVATE(release_options);
/* Adds an option to the description, and returns its `more`. */
Options *declare(const char *name, const char *kind, const char *help) PRIVATE(declare);
/* The value of an option, which must have that kind. */
Value *need(const char *option, uint8_t kind) PRIVATE(need);

static inline Value flag(bool value) { return (Value){KIND(FLAG), {.flag = value}}; }
static inline Value integer(int64_t value) { return (Value){KIND(INT), {.int_ = value}}; }
static inline Value text(String value) { return (Value){KIND(TEXT), {.text = value}}; }

/* The name of one of the element types. */
const char *element_name(unsigned element) PRIVATE(element_name);
/* Frees the layout of the bindings, and returns ours for it. */
h5zw_layout lift_layout(Layout *layout) PRIVATE(lift_layout);
Layout lower_layout(const h5zw_layout *layout) PRIVATE(lower_layout);
void release_layout(Layout *layout) PRIVATE(release_layout);

/* Ends a call, and tells whether it has succeeded. */
bool end(h5zw_status status, Error *error) PRIVATE(end);
/* Ends a call whose result is h5zw_stream. */
bool deliver(h5zw_status status, Bytes *result, Error *error) PRIVATE(deliver);
/* Takes over an error of the host's, as h5zw_fail would. */
h5zw_status pass_on(Error *error) PRIVATE(pass_on);

/* Asks for blocks of at least so many bytes. It is in glue.c. */
void widen_blocks(size_t size) PRIVATE(widen_blocks);

#endif
