/* The gallery of faulty compressors. Compiled with -DNAME='"odd"', this is the one called `odd`.
 *
 * The sound one, `store`, writes a byte and then the block as it is. */
#undef NDEBUG
#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <h5zwasm_compressor.h>

#define IS(name) (strcmp(NAME, name) == 0)
#define GUARDING (IS("unguarded") || IS("shifted"))
#define BOUNDED                                                                                    \
    (IS("liar") || IS("rounding") || IS("grid") || IS("sloppy") || IS("drift") || IS("wavelet") || \
     GUARDING)

static void *volatile leaked;
static unsigned calls;
static uint8_t last_byte;

void h5zw_describe(void) {
    h5zw_compressor(NAME, "1", "From the gallery", IS("newer") ? 2 : 1);
    h5zw_elements(BOUNDED || IS("blur") ? H5ZW_F32 | H5ZW_F64 | H5ZW_I16 | H5ZW_U8 : H5ZW_NUMBERS);
    h5zw_int_option("level", "Has no effect", 1, 9, IS("default") ? 10 : 5);
    h5zw_text_option("mode", "Has no effect", "fast|small", "fast");
    if (IS("wavelet")) h5zw_text_option("threshold", "Has no effect", "haar|soft", "soft");
    if (BOUNDED) {
        h5zw_real_option("abs", "The error bound", 0, INFINITY, 0);
        h5zw_required();
    }
}

h5zw_status h5zw_plan(const h5zw_layout *input) {
    if (IS("picky") && input->element == H5ZW_F64) return h5zw_fail(H5ZW_UNSUPPORTED, "no doubles");
    if (BOUNDED) h5zw_trait("error-bounded");
    if (IS("blur")) h5zw_trait("lossy");
    if (IS("liar")) h5zw_trait(H5ZW_TRAIT_GIVES_DECODED);
    if (IS("grid") || IS("drift")) h5zw_trait("rewrite-stable");
    if (GUARDING) h5zw_trait("self-guarding");
    if (IS("needy")) h5zw_trait("needs:magic");
    if (IS("cubes")) h5zw_trait(H5ZW_TRAIT_CUBE_BLOCKS), h5zw_block_size(256 << 10);
    if (IS("promise")) h5zw_output(input);
    return H5ZW_OK;
}

/* What the lossy ones make of a value. */
static double lose(double value) {
    if (IS("blur")) return floor(value);
    double abs = h5zw_real("abs");
    if (!isfinite(value) && !GUARDING) abort();
    if (isnan(value)) return 0;
    if (IS("shifted")) return (floor(value / abs) + 0.5) * abs;
    if (IS("rounding") && fabs(value) < 1e30) return round(value / (2 * abs)) * (2 * abs);
    if (IS("sloppy")) return value + (value > 50 ? 3 * abs : 0);
    if (IS("drift"))
        return (float)(value + abs / 2) - value <= abs ? (float)(value + abs / 2) : value;
    /* Multiples of a power of two are exact in either type. */
    double step = ldexp(1, ilogb(abs)), snapped = round(value / step) * step;
    return fabs(snapped) < 1e30 ? snapped : value;
}

h5zw_status h5zw_encode(const h5zw_layout *input, void *data) {
    uint8_t *bytes = data, mark = 1;
    float *floats = data;
    size_t count = input->count;
    bool is_f32 = input->element == H5ZW_F32;

    for (size_t at = 0; at < count && (BOUNDED || IS("blur")); at++) {
        if (is_f32) floats[at] = lose(floats[at]);
        if (input->element == H5ZW_F64) ((double *)data)[at] = lose(((double *)data)[at]);
        if (input->element == H5ZW_I16 && IS("sloppy")) ((int16_t *)data)[at] &= ~7;
    }
    for (size_t at = 0; at < count && is_f32; at++) {
        if (IS("nan") && isnan(floats[at])) floats[at] = NAN;
        if (IS("zero") && floats[at] == 0) floats[at] = 0;
    }
    for (size_t at = 0; at < count && IS("rare") && input->element == H5ZW_I32; at++)
        if (((int32_t *)data)[at] == 0x7654321) ((int32_t *)data)[at] = 0;
    if (IS("odd") && count % 2) bytes[input->size - 1] = 0;
    if (IS("large") && count > 65535) bytes[input->size - 1] ^= 1;
    if (IS("level") && h5zw_int("level") == 9 && !strcmp(h5zw_text("mode"), "fast")) bytes[0] ^= 1;
    if (IS("rank") && input->rank == 3) bytes[0] ^= 1;
    if (IS("assert") && input->element == H5ZW_I32) assert(((int32_t *)data)[0] != INT32_MIN);
    if (IS("spin"))
        for (volatile bool ever = true; ever;) {
        }
    if (IS("counter")) mark = 1 + calls++ % 2;
    if (IS("late")) mark = 1 + (++calls > 500);
    if (IS("leak")) leaked = malloc(24);
    if (IS("chatty")) printf("encoding %zu bytes\n", input->size), fflush(stdout);
    if (IS("inverse"))
        for (size_t at = 0; at < input->size; at++) bytes[at] = ~bytes[at];

    size_t decoded_size = IS("liar") && h5zw_has("host:give-decoded") ? input->size : 0;
    uint8_t *stream = h5zw_stream(1 + input->size + decoded_size);
    memset(stream + 1 + input->size, 0, decoded_size);
    stream[0] = mark;
    memcpy(stream + 1, bytes, input->size);
    return H5ZW_OK;
}

h5zw_status h5zw_decode(const h5zw_layout *output, uint32_t format, const uint8_t *stream,
                        size_t stream_size, void *data) {
    uint8_t *bytes = data;
    if (stream_size != 1 + output->size) return h5zw_fail(H5ZW_CORRUPT, "the length is wrong");
    if (IS("loop"))
        for (volatile uint8_t left = 1; left; left -= stream[0]) {
        }
    (void)format;
    memcpy(bytes, stream + 1, output->size);
    if (IS("inverse"))
        for (size_t at = 0; at < output->size; at++) bytes[at] = ~bytes[at];
    if (IS("previous")) {
        bytes[0] ^= last_byte;
        last_byte = stream[output->size];
    }
    return H5ZW_OK;
}
