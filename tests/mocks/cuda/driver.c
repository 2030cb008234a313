/* A mock of libcuda, which runs kernels that were compiled for the CPU. It says nothing about
 * speed. It is built against NVIDIA's cuda.h, and is strict wherever that leaves room:
 *
 * - Device memory can't be touched by the host, nor by another device's kernels.
 * - Queued work runs only when something waits for it.
 * - Asynchronous copies need pinned memory, and most calls need the right context.
 *
 * MOCK_DEVICES is the number of devices, and MOCK_KERNELS lists the libraries that kernels.hpp has
 * made. A test can put an interpreter of the PTX in their place. */
#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define ARENA ((size_t)4 << 30)
enum { MAX_DEVICES = 4, MAX_STREAMS = 512, MAX_REGIONS = 4096, MAX_COUNTERS = 64 };

struct CUctx_st {
    char *arena;
    size_t used;
    unsigned long long resets;
    CUresult sticky;
    CUstream default_stream;
};

typedef void (*Kernel)(const unsigned geometry[6], void **arguments);

/* As kernels.hpp has it. */
typedef struct {
    Kernel kernel;
    size_t sizes[16];
} Compiled;

struct CUfunc_st {
    const Compiled *compiled;
    const char *ptx;
    char name[64];
};

/* It runs kernels, and is told of each allocation and of what copies write. */
static struct Interpreter {
    void (*launch)(const char *ptx, const char *name, const unsigned geometry[6], void **arguments);
    void (*allocated)(char *start, size_t len);
    void (*written)(char *start, size_t len);
} interpreter;

typedef struct Work {
    enum { COPY, SET, LAUNCH, WAIT } kind;
    struct Work *next;
    char *to, *from;
    size_t width, rows, to_pitch, from_pitch;
    int byte;
    struct CUfunc_st function;
    unsigned geometry[6];
    char arguments[16][64];
    CUstream other;
    long ticket;
} Work;

struct CUstream_st {
    CUcontext context;
    Work *first, *last;
    long queued, done;
    bool is_capturing;
};

struct CUevent_st {
    CUcontext context;
    CUstream stream;
    long ticket;
    unsigned flags;
};

struct CUmod_st {
    CUcontext context;
    char *ptx;
};

/* An allocation. One with no context is pinned host memory. */
typedef struct {
    char *start;
    size_t len;
    CUcontext context;
} Region;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[MAX_DEVICES];
static struct CUstream_st streams[MAX_STREAMS];
static Region regions[MAX_REGIONS];
static int devices, stream_count;
static pid_t process;
static __thread CUcontext stack[16];
static __thread int depth;
static __thread CUstreamCaptureMode capture_mode;

static struct {
    char name[48];
    long count;
} counters[MAX_COUNTERS];

static struct {
    char function[48];
    long after;
    CUresult result;
} failure;

static long *counter(const char *name) {
    int at = 0;
    while (counters[at].name[0] && strcmp(counters[at].name, name)) at++;
    snprintf(counters[at].name, sizeof counters[at].name, "%s", name);
    return &counters[at].count;
}

static void unlock(const int *unused) {
    (void)unused;
    pthread_mutex_unlock(&lock);
}

#define LOCKED __attribute__((cleanup(unlock))) const int held = pthread_mutex_lock(&lock)

/* For tests: how often a function has been called, or one of the totals that are kept below. */
long mock_count(const char *name) {
    LOCKED;
    return *counter(name);
}

/* For tests: has a function fail, after so many more calls that succeed. */
void mock_fail(const char *function, long after, CUresult result) {
    LOCKED;
    snprintf(failure.function, sizeof failure.function, "%s", function);
    failure.after = after;
    failure.result = result;
}

/* For tests: see `interpreter`. */
void mock_interpret(const struct Interpreter *given) { interpreter = *given; }

/* For tests: has a stream capture a graph, or stop. */
void mock_capture(CUstream stream, int is_capturing) { stream->is_capturing = is_capturing; }

static CUcontext current(void) { return depth ? stack[depth - 1] : NULL; }

static CUresult enter(const char *function, bool needs_context) {
    ++*counter(function);
    if (process != getpid()) return CUDA_ERROR_NOT_INITIALIZED;
    if (needs_context && !current()) return CUDA_ERROR_INVALID_CONTEXT;
    if (!strcmp(failure.function, function) && failure.after-- <= 0) {
        if (failure.result == CUDA_ERROR_ILLEGAL_ADDRESS) current()->sticky = failure.result;
        return failure.result;
    }
    return needs_context ? current()->sticky : CUDA_SUCCESS;
}

#define ENTER(needs_context)                                   \
    LOCKED;                                                    \
    const CUresult entered = enter(__func__, (needs_context)); \
    if (entered) return entered

/* A caller's mistake ends the process, so that no fallback can hide it. */
#define REQUIRE(condition) \
    if (!(condition)) fprintf(stderr, "mock: %s needs %s\n", __func__, #condition), abort()

static Region *region_of(const void *start, size_t len) {
    for (Region *it = regions; it < regions + MAX_REGIONS; it++)
        if (it->start && it->start <= (char *)start && (char *)start + len <= it->start + it->len)
            return it;
    return NULL;
}

static bool is_in(CUcontext context, const void *start, size_t len) {
    const Region *region = region_of(start, len);
    return region && region->context == context;
}

static void expose(CUcontext only, int protection) {
    for (CUcontext it = contexts; it < contexts + devices; it++)
        if (!only || it == only) mprotect(it->arena, it->used, protection);
}

static void run_until(CUstream stream, long ticket) {
    for (Work *work; stream->done < ticket; stream->done++, free(work)) {
        work = stream->first;
        stream->first = work->next;
        if (work->kind == WAIT) {
            run_until(work->other, work->ticket);
            continue;
        }
        expose(work->kind == COPY ? NULL : stream->context, PROT_READ | PROT_WRITE);
        void *arguments[16];
        for (int at = 0; at < 16; at++) arguments[at] = work->arguments[at];
        if (work->kind != LAUNCH && interpreter.written) interpreter.written(work->to, work->width);
        if (work->kind == LAUNCH && interpreter.launch)
            interpreter.launch(work->function.ptx, work->function.name, work->geometry, arguments);
        else if (work->kind == LAUNCH)
            work->function.compiled->kernel(work->geometry, arguments);
        if (work->kind == SET) memset(work->to, work->byte, work->width);
        for (size_t row = 0; row < work->rows; row++)
            memcpy(work->to + row * work->to_pitch, work->from + row * work->from_pitch,
                   work->width);
        expose(NULL, PROT_NONE);
    }
}

static CUstream resolve(CUstream stream) {
    if ((size_t)stream <= (size_t)CU_STREAM_PER_THREAD) stream = current()->default_stream;
    REQUIRE(stream->context == current());
    return stream;
}

static CUresult enqueue(CUstream stream, Work work) {
    stream = resolve(stream);
    Work *kept = memcpy(malloc(sizeof work), &work, sizeof work);
    *(stream->first ? &stream->last->next : &stream->first) = kept;
    stream->last = kept;
    stream->queued++;
    long busy = 0;
    for (int at = 0; at < stream_count; at++) busy += streams[at].first != NULL;
    if (busy > *counter("most busy streams")) *counter("most busy streams") = busy;
    return CUDA_SUCCESS;
}

static CUstream new_stream(CUcontext context) {
    REQUIRE(stream_count < MAX_STREAMS);
    streams[stream_count].context = context;
    return &streams[stream_count++];
}

CUresult cuInit(unsigned flags) {
    LOCKED;
    if (!process) {
        process = getpid();
        devices = atoi(getenv("MOCK_DEVICES") ? getenv("MOCK_DEVICES") : "1");
        for (CUcontext it = contexts; it < contexts + devices; it++) {
            it->arena =
                mmap(NULL, ARENA, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
            it->default_stream = new_stream(it);
        }
    }
    return flags     ? CUDA_ERROR_INVALID_VALUE
           : devices ? enter(__func__, false)
                     : CUDA_ERROR_NO_DEVICE;
}

#define NAMED(code) \
    case code: *name = #code; return CUDA_SUCCESS

CUresult cuGetErrorName(CUresult code, const char **name) {
    switch (code) {
        NAMED(CUDA_ERROR_INVALID_PTX);
        NAMED(CUDA_ERROR_NO_DEVICE);
        default: return CUDA_ERROR_INVALID_VALUE;
    }
}

/* The device that MOCK_OLD names is a Volta. */
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    ENTER(false);
    const bool is_old = getenv("MOCK_OLD") && atoi(getenv("MOCK_OLD")) == device;
    *value = attribute != CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR ? 0 : is_old ? 7 : 9;
    return CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode) {
    const CUstreamCaptureMode before = capture_mode;
    capture_mode = *mode;
    *mode = before;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetId(CUcontext context, unsigned long long *id) {
    ENTER(false);
    *id = context->resets * MAX_DEVICES + (context - contexts);
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    ENTER(true);
    *device = current() - contexts;
    return CUDA_SUCCESS;
}

CUresult cuStreamGetCtx(CUstream stream, CUcontext *context) {
    ENTER(true);
    *context = (size_t)stream <= (size_t)CU_STREAM_PER_THREAD ? current() : stream->context;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    ENTER(false);
    *count = devices;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    ENTER(false);
    REQUIRE(ordinal < devices);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice device) {
    ENTER(false);
    snprintf(name, len, "Mock %d", device);
    return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
    ENTER(false);
    REQUIRE(device < devices);
    *bytes = getenv("MOCK_BYTES") ? strtoul(getenv("MOCK_BYTES"), NULL, 10) : ARENA;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER(false);
    *context = &contexts[device];
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    ENTER(false);
    REQUIRE(context && depth < 16);
    stack[depth++] = context;
    ++*counter("pushed contexts");
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    ENTER(false);
    REQUIRE(depth > 0);
    *context = stack[--depth];
    --*counter("pushed contexts");
    return CUDA_SUCCESS;
}

static void add_region(Region region) {
    Region *slot = regions;
    while (slot->start) slot++;
    REQUIRE(slot < regions + MAX_REGIONS - 1 && region.len > 0);
    *slot = region;
    *counter(region.context ? "device bytes" : "pinned bytes") += region.len;
}

static void remove_region(void *start, CUcontext context) {
    Region *region = region_of(start, 1);
    REQUIRE(region && region->start == start && region->context == context);
    *counter(context ? "device bytes" : "pinned bytes") -= region->len;
    /* Nothing else will come to lie there, so later use shows. */
    mmap(start, region->len, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    region->start = NULL;
}

CUresult cuDevicePrimaryCtxReset(CUdevice device) {
    ENTER(false);
    for (Region *it = regions; it < regions + MAX_REGIONS; it++)
        if (it->start && (!it->context || it->context == contexts + device))
            remove_region(it->start, it->context);
    contexts[device].resets++;
    return CUDA_SUCCESS;
}

static CUresult allocate(CUdeviceptr *address, size_t len) {
    const size_t room = (len + 8191) / 4096 * 4096;
    if (room > ARENA - current()->used) return CUDA_ERROR_OUT_OF_MEMORY;
    char *start = current()->arena + current()->used;
    current()->used += room;
    expose(current(), PROT_READ | PROT_WRITE);
    memset(start, 0xa5, len);
    expose(current(), PROT_NONE);
    add_region((Region){start, len, current()});
    if (interpreter.allocated) interpreter.allocated(start, len);
    *address = (CUdeviceptr)start;
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t len) {
    ENTER(true);
    return allocate(address, len);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *given) {
    ENTER(true);
    const CUmemLocation here = {CU_MEM_LOCATION_TYPE_DEVICE, current() - contexts};
    const CUmemPoolProps wanted = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED, .location = here};
    REQUIRE(!memcmp(given, &wanted, sizeof wanted));
    *pool = (CUmemoryPool)current();
    return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *address, size_t len, CUmemoryPool pool,
                                 CUstream stream) {
    ENTER(true);
    REQUIRE(pool == (CUmemoryPool)resolve(stream)->context);
    return allocate(address, len);
}

CUresult cuMemFreeAsync(CUdeviceptr address, CUstream stream) {
    ENTER(true);
    REQUIRE(capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED);
    remove_region((void *)address, resolve(stream)->context);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr address) {
    ENTER(true);
    REQUIRE(capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED);
    remove_region((void *)address, current());
    return CUDA_SUCCESS;
}

CUresult cuMemHostAlloc(void **start, size_t len, unsigned flags) {
    ENTER(true);
    REQUIRE(flags <= CU_MEMHOSTALLOC_PORTABLE);
    *start = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    add_region((Region){memset(*start, 0x5a, len), len, NULL});
    return CUDA_SUCCESS;
}

CUresult cuMemFreeHost(void *start) {
    ENTER(true);
    remove_region(start, NULL);
    return CUDA_SUCCESS;
}

CUresult cuPointerGetAttribute(void *answer, CUpointer_attribute attribute, CUdeviceptr address) {
    ENTER(false);
    const Region *region = region_of((void *)address, 1);
    if (!region || !region->context) return CUDA_ERROR_INVALID_VALUE;
    switch (attribute) {
        case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
            *(int *)answer = region->context - contexts;
            break;
        case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(char **)answer = region->start; break;
        case CU_POINTER_ATTRIBUTE_CONTEXT: *(CUcontext *)answer = region->context; break;
        case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t *)answer = region->len; break;
        default: REQUIRE(!"a known attribute");
    }
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER(true);
    REQUIRE(flags == CU_STREAM_NON_BLOCKING);
    *stream = new_stream(current());
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER(true);
    run_until(resolve(stream), resolve(stream)->queued);
    return CUDA_SUCCESS;
}

/* It is never found busy, unless a test has it fail in that way. */
CUresult cuStreamQuery(CUstream stream) {
    ENTER(true);
    run_until(resolve(stream), resolve(stream)->queued);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    ENTER(true);
    run_until(event->stream, event->ticket);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    ENTER(true);
    for (CUstream it = streams; it < streams + stream_count; it++)
        if (it->context == current()) run_until(it, it->queued);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status) {
    ENTER(true);
    const bool is_capturing = (size_t)stream > (size_t)CU_STREAM_PER_THREAD && stream->is_capturing;
    *status = is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t len, CUstream stream) {
    ENTER(true);
    REQUIRE(is_in(current(), (void *)to, len) && is_in(NULL, from, len));
    *counter("bytes up") += len;
    return enqueue(stream, (Work){COPY, .to = (char *)to, (char *)from, len, 1});
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t len, CUstream stream) {
    ENTER(true);
    REQUIRE(is_in(current(), (void *)from, len) && is_in(NULL, to, len));
    *counter("bytes down") += len;
    return enqueue(stream, (Work){COPY, .to = to, (char *)from, len, 1});
}

CUresult cuMemcpy3DPeerAsync(const CUDA_MEMCPY3D_PEER *it, CUstream stream) {
    ENTER(true);
    char *to = (char *)it->dstDevice, *from = (char *)it->srcDevice;
    const size_t width = it->WidthInBytes, rows = it->Height;
    REQUIRE(it->Depth == 1 && rows > 0 && width <= it->srcPitch && width <= it->dstPitch);
    REQUIRE(it->srcMemoryType == CU_MEMORYTYPE_DEVICE && it->dstMemoryType == CU_MEMORYTYPE_DEVICE);
    REQUIRE(is_in(it->srcContext, from, (rows - 1) * it->srcPitch + width));
    REQUIRE(is_in(it->dstContext, to, (rows - 1) * it->dstPitch + width));
    return enqueue(stream, (Work){COPY, .to = to, from, width, rows, it->dstPitch, it->srcPitch});
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char byte, size_t len, CUstream stream) {
    ENTER(true);
    REQUIRE(is_in(current(), (void *)to, len));
    return enqueue(stream, (Work){SET, .to = (char *)to, .width = len, .byte = byte});
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER(true);
    *event = malloc(sizeof **event);
    **event = (struct CUevent_st){current(), NULL, 0, flags};
    ++*counter("events");
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    ENTER(true);
    free(event);
    --*counter("events");
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER(true);
    REQUIRE(event->context == current() && !resolve(stream)->is_capturing);
    event->stream = resolve(stream);
    event->ticket = event->stream->queued;
    return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ENTER(true);
    REQUIRE(event->stream && flags == 0);
    return enqueue(stream, (Work){WAIT, .other = event->stream, .ticket = event->ticket});
}

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
    ENTER(true);
    REQUIRE(!((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING));
    REQUIRE(end->stream->done >= end->ticket);
    *milliseconds = 1;
    return CUDA_SUCCESS;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *ptx, unsigned count,
                            CUjit_option *options, void **values) {
    ENTER(true);
    REQUIRE(count == 2 && options[0] == CU_JIT_ERROR_LOG_BUFFER);
    if (!strstr(ptx, ".version")) {
        snprintf(values[0], (size_t)values[1], "it has no .version");
        return CUDA_ERROR_INVALID_PTX;
    }
    *module = malloc(sizeof **module);
    **module = (struct CUmod_st){current(), strdup(ptx)};
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    ENTER(true);
    free(module->ptx);
    free(module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    ENTER(true);
    char text[256], *paths = strdup(getenv("MOCK_KERNELS")), *rest;
    snprintf(text, sizeof text, ".entry %s(", name);
    REQUIRE(module->context == current() && strstr(module->ptx, text));
    snprintf(text, sizeof text, "mock_%s", name);
    const Compiled *found = NULL;
    for (char *it = strtok_r(paths, ":", &rest); it && !found; it = strtok_r(NULL, ":", &rest))
        found = dlsym(dlopen(it, RTLD_NOW), text);
    free(paths);
    REQUIRE(found);
    /* The host launches it before the same thread asks for another. */
    static __thread struct CUfunc_st latest;
    latest = (struct CUfunc_st){found, module->ptx, ""};
    snprintf(latest.name, sizeof latest.name, "%s", name);
    *function = &latest;
    return CUDA_SUCCESS;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream stream,
                        void **arguments, void **extra) {
    ENTER(true);
    REQUIRE(gx && gy && gz && gy < 65536 && bx <= 1024 && bx % 32 == 0 && by == 1 && bz == 1);
    REQUIRE(!shared && !extra);
    Work work = {LAUNCH, .function = *function, .geometry = {gx, gy, gz, bx, by, bz}};
    for (int at = 0; function->compiled->sizes[at]; at++)
        memcpy(work.arguments[at], arguments[at], function->compiled->sizes[at]);
    ++*counter(current() == contexts ? "launches on the first device" : "launches on others");
    return enqueue(stream, work);
}

/* For tests and the mock of GPUDirect Storage: copies at once, past all queues and counters.
 * Tells whether the source is device memory. */
int mock_copy(void *to, const void *from, size_t len) {
    LOCKED;
    expose(NULL, PROT_READ | PROT_WRITE);
    memcpy(to, from, len);
    expose(NULL, PROT_NONE);
    const Region *region = region_of(from, len);
    return region && region->context;
}
