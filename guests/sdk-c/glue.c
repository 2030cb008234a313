/* Joins the functions of h5zwasm_compressor.h to wit-bindgen's C bindings. An export owns its
 * arguments, and the bindings free its result. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "h5zwasm_compressor.h"
#include "h5zwasm_wit.h"

#define EXPORT(name) exports_h5zwasm_plugin_compressor_##name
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

static const char *const ELEMENTS[] = {"u8",  "i8",  "u16", "i16", "u32", "i32",
                                       "u64", "i64", "f16", "f32", "f64"};
enum { ELEMENT_COUNT = sizeof ELEMENTS / sizeof *ELEMENTS };

const char h5zw_glue = 0;

static uint32_t known_format;
/* The state of the current call. */
static EXPORT(info_t) info;
static EXPORT(stage_t) stage;
static Options given;
static bool decoding;
static size_t stream_room;
static Bytes stream;
static char message[512];

/* Ends the call with a trap. The host's error quotes the line. */
static _Noreturn void die(const char *what, const char *name) {
    snprintf(message, sizeof message, "%s%s", what, name);
    h5zwasm_plugin_log_write(&(String){(uint8_t *)message, strlen(message)});
    __builtin_trap();
}

static void *resize(void *memory, size_t size) {
    if (size == 0) {
        /* The bindings don't free an empty list. */
        free(memory);
        return NULL;
    }
    memory = realloc(memory, size);
    if (!memory) die("out of memory", "");
    return memory;
}

static String copy_part(const char *text, size_t len) {
    String copy = {resize(NULL, len), len};
    if (len) memcpy(copy.ptr, text, len);
    return copy;
}

static String copy(const char *text) { return copy_part(text, text ? strlen(text) : 0); }

static bool equals(String string, const char *text) {
    return string.len == strlen(text) && memcmp(string.ptr, text, string.len) == 0;
}

static void put(Options *options, const char *key, Value value) {
    *PUSH(*options) = (h5zwasm_plugin_types_tuple2_string_value_t){copy(key), value};
}

static Value flag(bool value) { return (Value){KIND(FLAG), {.flag = value}}; }
static Value integer(int64_t value) { return (Value){KIND(INT), {.int_ = value}}; }
static Value real(double value) { return (Value){KIND(REAL), {.real = value}}; }
static Value text(String value) { return (Value){KIND(TEXT), {.text = value}}; }

h5zw_status h5zw_fail(h5zw_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    int len = vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    /* A WIT string must be UTF-8, so don't cut one within a character. */
    for (size_t end = sizeof message - 2; len >= (int)sizeof message && end && message[end] & 0x80;)
        message[end--] = 0;
    return status;
}

void h5zw_compressor(const char *name, const char *version, const char *summary, uint32_t format) {
    info.name = copy(name);
    info.version = copy(version);
    info.summary = copy(summary);
    if (!format) die("stream formats start from 1", "");
    known_format = format;
}

void h5zw_elements(unsigned elements) {
    for (int index = 0; index < ELEMENT_COUNT; index++)
        if (elements >> index & 1) *PUSH(info.elements) = copy(ELEMENTS[index]);
}

void h5zw_max_rank(size_t rank) { put(&info.more, "max-rank", integer(rank)); }

static Options *declare(const char *name, const char *kind, const char *help) {
    EXPORT(option_info_t) *option = PUSH(info.options);
    *option = (EXPORT(option_info_t)){copy(name), copy(kind), copy(help), {0}};
    return &option->more;
}

/* In each of these the default comes last, where h5zw_optional finds it. */
void h5zw_flag_option(const char *name, const char *help, bool fallback) {
    put(declare(name, "flag", help), "default", flag(fallback));
}

void h5zw_int_option(const char *name, const char *help, int64_t min, int64_t max,
                     int64_t fallback) {
    Options *more = declare(name, "int", help);
    put(more, "min", integer(min));
    put(more, "max", integer(max));
    put(more, "default", integer(fallback));
}

void h5zw_real_option(const char *name, const char *help, double min, double max, double fallback) {
    Options *more = declare(name, "real", help);
    put(more, "min", real(min));
    put(more, "max", real(max));
    put(more, "default", real(fallback));
}

void h5zw_text_option(const char *name, const char *help, const char *choices,
                      const char *fallback) {
    Options *more = declare(name, "text", help);
    while (choices && *choices) {
        size_t len = strcspn(choices, "|");
        put(more, "choice", text(copy_part(choices, len)));
        choices += len + (choices[len] != 0);
    }
    put(more, "default", text(copy(fallback)));
}

static void replace_default(bool required) {
    if (!info.options.len) die("declare an option before h5zw_required or h5zw_optional", "");
    Options *more = &info.options.ptr[info.options.len - 1].more;
    h5zwasm_plugin_types_tuple2_string_value_free(&more->ptr[--more->len]);
    put(more, "required", flag(required));
}

void h5zw_required(void) { replace_default(true); }
void h5zw_optional(void) { replace_default(false); }

static Value *find(const char *option) {
    for (size_t index = 0; index < given.len; index++)
        if (equals(given.ptr[index].f0, option)) return &given.ptr[index].f1;
    return NULL;
}

static Value *need(const char *option, uint8_t kind) {
    Value *value = find(option);
    if (decoding) die("h5zw_decode gets no options, so the stream must hold ", option);
    if (!value) die("it reads an option that is not declared, or not given: ", option);
    if (value->tag != kind) die("it reads an option as another kind than it declares: ", option);
    return value;
}

bool h5zw_has(const char *option) { return find(option) != NULL; }
bool h5zw_flag(const char *option) { return need(option, KIND(FLAG))->val.flag; }
int64_t h5zw_int(const char *option) { return need(option, KIND(INT))->val.int_; }
double h5zw_real(const char *option) { return need(option, KIND(REAL))->val.real; }

const char *h5zw_text(const char *option) {
    /* The first time, add a NUL and count it, so that even an empty text is freed. */
    String *string = &need(option, KIND(TEXT))->val.text;
    if (!string->len) string->ptr = NULL;
    if (!string->len || string->ptr[string->len - 1]) *PUSH(*string) = 0;
    return (const char *)string->ptr;
}

const void *h5zw_fill(void) {
    return find("host:fill") ? need("host:fill", KIND(BYTES))->val.bytes.ptr : NULL;
}

void h5zw_trait(const char *name) { *PUSH(stage.traits) = copy(name); }
void h5zw_block_size(size_t size) { put(&stage.more, "block-size", integer(size)); }

void h5zw_output(const h5zw_layout *layout) {
    if (stage.output.is_some) h5zwasm_plugin_types_layout_free(&stage.output.val);
    const char *name = "opaque";
    for (int index = 0; index < ELEMENT_COUNT; index++)
        if (layout->element == 1u << index) name = ELEMENTS[index];
    stage.output.is_some = true;
    stage.output.val = (Layout){copy(name), layout->element_size, {0}};
    for (size_t axis = 0; axis < layout->rank; axis++)
        *PUSH(stage.output.val.shape) = layout->shape[axis];
}

uint8_t *h5zw_stream(size_t size) {
    /* Shrinking would gain nothing, as the host takes the bytes at once. */
    if (size == 0 || size > stream_room) stream.ptr = resize(stream.ptr, stream_room = size);
    stream.len = size;
    return stream.ptr;
}

void EXPORT(describe)(EXPORT(info_t) * result) {
    h5zw_describe();
    *result = info;
    memset(&info, 0, sizeof info);
}

/* Starts a call. The options may be NULL. */
static h5zw_layout begin(Layout *wit, Options *options) {
    if (!known_format) {
        EXPORT(info_t) unused;
        EXPORT(describe)(&unused);
        EXPORT(info_free)(&unused);
    }
    given = options ? *options : (Options){0};
    decoding = !options;
    message[0] = 0;
    h5zw_layout layout = {.element_size = wit->element_size, .rank = wit->shape.len, .count = 1};
    for (int index = 0; index < ELEMENT_COUNT; index++)
        if (equals(wit->element, ELEMENTS[index])) layout.element = 1u << index;
    for (size_t axis = 0; axis < layout.rank; axis++)
        layout.count *= layout.shape[axis] = wit->shape.ptr[axis];
    layout.size = layout.count * layout.element_size;
    h5zwasm_plugin_types_layout_free(wit);
    return layout;
}

/* Ends a call, and tells whether it has succeeded. */
static bool end(h5zw_status status, Error *error) {
    static const char *const KINDS[] = {"", "bad-option", "unsupported", "corrupt"};
    h5zwasm_plugin_types_options_free(&given);
    given = (Options){0};
    if (status == H5ZW_OK) return true;
    const char *kind = (unsigned)status < H5ZW_FAILED ? KINDS[status] : "failed";
    if (!message[0]) h5zw_fail(status, "it says \"%s\", and gives no reason", kind);
    *error = (Error){copy(kind), copy(message)};
    return false;
}

/* Ends a call whose result is `stream`. */
static bool deliver(h5zw_status status, Bytes *argument, Bytes *result, Error *error) {
    h5zwasm_wit_list_u8_free(argument);
    if (status != H5ZW_OK) h5zw_stream(0);
    *result = stream;
    stream = (Bytes){0};
    stream_room = 0;
    return end(status, error);
}

bool EXPORT(plan)(Options *options, Layout *input, EXPORT(stage_t) * result, Error *error) {
    h5zw_layout layout = begin(input, options);
    h5zw_status status = h5zw_plan(&layout);
    if (status != H5ZW_OK) EXPORT(stage_free)(&stage);
    *result = stage;
    result->format = known_format;
    memset(&stage, 0, sizeof stage);
    return end(status, error);
}

bool EXPORT(encode)(Options *options, Layout *input, Bytes *data, Bytes *result, Error *error) {
    h5zw_layout layout = begin(input, options);
    return deliver(h5zw_encode(&layout, data->ptr), data, result, error);
}

bool EXPORT(decode)(Layout *output, uint32_t format, Bytes *data, Bytes *result, Error *error) {
    h5zw_layout layout = begin(output, NULL);
    h5zw_status status =
        format > known_format
            ? h5zw_fail(H5ZW_UNSUPPORTED,
                        "the data has stream format %u, and this version reads up to %u; "
                        "install a newer one",
                        format, known_format)
            : h5zw_decode(&layout, format, data->ptr, data->len, h5zw_stream(layout.size));
    return deliver(status, data, result, error);
}
