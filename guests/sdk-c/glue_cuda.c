/* All of glue.c, and what joins the functions of h5zwasm_cuda.h to the bindings. */
#include "glue.c"
#include "h5zwasm_cuda.h"

#define DEVICE(name) h5zwasm_cuda_device_##name
#define BATCH(name) exports_h5zwasm_cuda_device_compressor_##name

typedef DEVICE(borrow_queue_t) Queue;
typedef DEVICE(borrow_buffer_t) Buffer;
typedef DEVICE(argument_t) Argument;

static const uint8_t PTX[] = {
#include "kernels.inc"
};

/* The batch of the current call. */
static struct {
    Queue queue;
    Buffer values, streams;
    h5zw_job *jobs;
    size_t count;
} batch;

h5zw_job h5zw_job_for(const h5zw_layout *layout, size_t stream_size) {
    h5zw_job job = {
        0, 0, stream_size, layout->count, layout->element_size, {1, 1, 1}, H5ZW_DECLINED};
    for (size_t axis = 0; axis < layout->rank; axis++)
        job.extents[axis < 2 ? axis : 2] *= layout->shape[layout->rank - 1 - axis];
    return job;
}

static Argument memory(Buffer buffer) {
    return (Argument){H5ZWASM_CUDA_DEVICE_ARGUMENT_MEMORY, {.memory = {buffer, 0}}};
}

h5zw_status h5zw_launch(const char *kernel, unsigned threads, const void *settings, size_t size) {
    static DEVICE(own_module_t) module;
    static bool is_loaded;
    if (!batch.jobs) die("h5zw_launch is for h5zw_encode_batch and h5zw_decode_batch", "");
    Error error;
    String ptx = {(uint8_t *)PTX, sizeof PTX}, name = {(uint8_t *)kernel, strlen(kernel)};
    is_loaded = is_loaded || DEVICE(static_module_from_ptx)(&ptx, &module, &error);
    Bytes jobs = {(uint8_t *)batch.jobs, batch.count * sizeof *batch.jobs}, answers;
    DEVICE(own_buffer_t) table;
    if (!is_loaded || !DEVICE(method_queue_allocate)(batch.queue, jobs.len, &table, &error))
        return pass_on(&error);

    DEVICE(place_t) start = {DEVICE(borrow_buffer)(table), 0};
    DEVICE(geometry_t) geometry = {{batch.count, 1, 1}, {threads, 1, 1}, 0};
    Argument all[] = {
        memory(start.buffer),
        memory(batch.values),
        memory(batch.streams),
        {H5ZWASM_CUDA_DEVICE_ARGUMENT_SCALAR, {.scalar = {(uint8_t *)settings, size}}},
    };
    DEVICE(list_argument_t) arguments = {all, settings ? 4 : 3};
    const bool is_done =
        DEVICE(method_queue_upload)(batch.queue, &start, &jobs, &error) &&
        DEVICE(method_queue_launch)(batch.queue, DEVICE(borrow_module)(module), &name, &geometry,
                                    &arguments, &error) &&
        DEVICE(method_queue_download)(batch.queue, &start, jobs.len, &answers, &error);
    DEVICE(buffer_drop_own)(table);
    if (!is_done) return pass_on(&error);
    memcpy(batch.jobs, answers.ptr, answers.len);
    h5zwasm_wit_list_u8_free(&answers);
    return H5ZW_OK;
}

static void begin_batch(Options *options, Queue queue, BATCH(list_block_t) * blocks, Buffer values,
                        Buffer streams) {
    h5zw_job *jobs = resize(NULL, blocks->len * sizeof *jobs);
    for (size_t at = 0; at < blocks->len; at++) {
        const h5zw_layout layout = begin(&blocks->ptr[at].layout, options);
        jobs[at] = h5zw_job_for(&layout, blocks->ptr[at].stream_size);
        jobs[at].values = blocks->ptr[at].offset;
        jobs[at].stream = blocks->ptr[at].stream_offset;
    }
    free(blocks->ptr);
    batch.queue = queue, batch.values = values, batch.streams = streams;
    batch.jobs = jobs, batch.count = blocks->len;
}

static bool end_batch(h5zw_status status, Error *error) {
    DEVICE(queue_drop_borrow)(batch.queue);
    DEVICE(buffer_drop_borrow)(batch.values);
    DEVICE(buffer_drop_borrow)(batch.streams);
    batch.jobs = resize(batch.jobs, 0);
    return end(status, error);
}

bool BATCH(encode)(Options *options, Queue queue, BATCH(list_block_t) * blocks, Buffer values,
                   Buffer streams, h5zwasm_wit_list_option_u64_t *sizes, Error *error) {
    begin_batch(options, queue, blocks, values, streams);
    const h5zw_status status = h5zw_encode_batch();
    sizes->len = status == H5ZW_OK ? batch.count : 0;
    sizes->ptr = resize(NULL, sizes->len * sizeof *sizes->ptr);
    for (size_t at = 0; at < sizes->len; at++) {
        sizes->ptr[at].val = batch.jobs[at].result;
        sizes->ptr[at].is_some = batch.jobs[at].result != H5ZW_DECLINED;
    }
    return end_batch(status, error);
}

bool BATCH(decode)(uint32_t format, Queue queue, BATCH(list_block_t) * blocks, Buffer values,
                   Buffer streams, h5zwasm_wit_list_bool_t *done, Error *error) {
    begin_batch(NULL, queue, blocks, values, streams);
    const h5zw_status status = format > known_format ? H5ZW_OK : h5zw_decode_batch(format);
    done->len = status == H5ZW_OK ? batch.count : 0;
    done->ptr = resize(NULL, done->len * sizeof *done->ptr);
    for (size_t at = 0; at < done->len; at++) done->ptr[at] = batch.jobs[at].result == 0;
    return end_batch(status, error);
}
