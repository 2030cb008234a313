/* The functions of h5zwasm_common.h and call.h. They call none of the bindings, which would make a
 * compressor of every module. */
#include "call.h"

#include <stdarg.h>
#include <stdio.h>

static const char *const ELEMENTS[] = {"u8",  "i8",  "u16", "i16", "u32", "i32",
                                       "u64", "i64", "f16", "f32", "f64"};
enum { ELEMENT_COUNT = sizeof ELEMENTS / sizeof *ELEMENTS };

/* In the order of h5zw_status. */
static const char *const KINDS[] = {"", "bad-option", "unsupported", "corrupt", "failed"};

Call call;

/* It has the bindings' own name, so that a module which calls both has one import. */
__attribute__((import_module("h5zwasm:plugin/log@1.0.0"), import_name("write"))) void
__wasm_import_h5zwasm_plugin_log_write(uint8_t *line, size_t len);

_Noreturn void die(const char *what, const char *name) {
    snprintf(call.message, sizeof call.message, "%s%s", what, name);
    __wasm_import_h5zwasm_plugin_log_write((uint8_t *)call.message, strlen(call.message));
    __builtin_trap();
}

void *resize(void *memory, size_t size) {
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

String copy(const char *text) { return copy_part(text, text ? strlen(text) : 0); }

bool equals(String string, const char *text) {
    return string.len == strlen(text) && memcmp(string.ptr, text, string.len) == 0;
}

void put(Options *options, const char *key, Value value) {
    *PUSH(*options) = (h5zwasm_plugin_types_tuple2_string_value_t){copy(key), value};
}

Value *find(const Options *options, const char *key) {
    for (size_t index = 0; index < options->len; index++)
        if (equals(options->ptr[index].f0, key)) return &options->ptr[index].f1;
    return NULL;
}

static void release_last(Options *options) {
    const Value *value = &options->ptr[--options->len].f1;
    if (value->tag == KIND(TEXT)) RELEASE(value->val.text);
    if (value->tag == KIND(BYTES)) RELEASE(value->val.bytes);
    RELEASE(options->ptr[options->len].f0);
}

void release_options(Options *options) {
    const Options all = *options;
    while (options->len) release_last(options);
    RELEASE(all);
    options->ptr = NULL;
}

static Value real(double value) { return (Value){KIND(REAL), {.real = value}}; }

h5zw_status h5zw_fail(h5zw_status status, const char *format, ...) {
    char *const message = call.message;
    va_list arguments;
    va_start(arguments, format);
    int len = vsnprintf(message, sizeof call.message, format, arguments);
    va_end(arguments);
    /* A WIT string must be UTF-8, so don't cut one within a character. */
    for (size_t at = sizeof call.message - 2;
         len >= (int)sizeof call.message && at && message[at] & 0x80;)
        message[at--] = 0;
    return status;
}

Options *declare(const char *name, const char *kind, const char *help) {
    OptionInfo *option = PUSH(call.declared);
    *option = (OptionInfo){copy(name), copy(kind), copy(help), {0}};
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
    if (!call.declared.len) die("declare an option before h5zw_required or h5zw_optional", "");
    Options *more = &call.declared.ptr[call.declared.len - 1].more;
    release_last(more);
    put(more, "required", flag(required));
}

void h5zw_required(void) { replace_default(true); }
void h5zw_optional(void) { replace_default(false); }

Value *need(const char *option, uint8_t kind) {
    Value *value = find(&call.given, option);
    if (call.no_options) die(call.no_options, option);
    if (!value) die("it reads an option that is not declared, or not given: ", option);
    if (value->tag != kind) die("it reads an option as another kind than it declares: ", option);
    return value;
}

bool h5zw_has(const char *option) { return find(&call.given, option) != NULL; }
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

uint8_t *h5zw_stream(size_t size) {
    /* Shrinking would gain nothing, as the host takes the bytes at once. */
    if (size == 0 || size > call.stream_room)
        call.stream.ptr = resize(call.stream.ptr, call.stream_room = size);
    call.stream.len = size;
    return call.stream.ptr;
}

const char *element_name(unsigned element) {
    for (int index = 0; index < ELEMENT_COUNT; index++)
        if (element == 1u << index) return ELEMENTS[index];
    return "opaque";
}

h5zw_layout lift_layout(Layout *wit) {
    h5zw_layout layout = {.element_size = wit->element_size, .rank = wit->shape.len, .count = 1};
    for (int index = 0; index < ELEMENT_COUNT; index++)
        if (equals(wit->element, ELEMENTS[index])) layout.element = 1u << index;
    for (size_t axis = 0; axis < layout.rank; axis++)
        layout.count *= layout.shape[axis] = wit->shape.ptr[axis];
    layout.size = layout.count * layout.element_size;
    release_layout(wit);
    return layout;
}

Layout lower_layout(const h5zw_layout *layout) {
    Layout wit = {copy(element_name(layout->element)), layout->element_size, {0}};
    for (size_t axis = 0; axis < layout->rank; axis++) *PUSH(wit.shape) = layout->shape[axis];
    return wit;
}

void release_layout(Layout *layout) {
    RELEASE(layout->element);
    RELEASE(layout->shape);
}

bool end(h5zw_status status, Error *error) {
    release_options(&call.given);
    call.no_options = NULL;
    if (status != H5ZW_OK) {
        const char *kind = KINDS[(unsigned)status < H5ZW_FAILED ? status : H5ZW_FAILED];
        if (!call.message[0]) h5zw_fail(status, "it says \"%s\", and gives no reason", kind);
        *error = (Error){copy(kind), copy(call.message)};
    }
    call.message[0] = 0;
    return status == H5ZW_OK;
}

bool deliver(h5zw_status status, Bytes *result, Error *error) {
    if (status != H5ZW_OK) h5zw_stream(0);
    *result = call.stream;
    call.stream = (Bytes){0};
    call.stream_room = 0;
    return end(status, error);
}

h5zw_status pass_on(Error *error) {
    h5zw_status status = H5ZW_BAD_OPTION;
    while (status < H5ZW_FAILED && !equals(error->kind, KINDS[status])) status++;
    h5zw_fail(status, "%.*s", (int)error->message.len, error->message.ptr);
    RELEASE(error->kind);
    RELEASE(error->message);
    return status;
}
