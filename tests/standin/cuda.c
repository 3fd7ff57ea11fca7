// It is as strict as a driver about which context owns what, and its device addresses cannot be
// read from the host. Its clock follows from the bytes moved, so timings do not vary.
#include <inttypes.h>
#include <setjmp.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "cuda/kernels/host.h"
#include "tests/standin/standin.h"

enum {
    INVALID_VALUE = 1,
    NOT_INITIALIZED = 3,
    INVALID_IMAGE = 200,
    INVALID_CONTEXT = 201,
    NO_BINARY = 209,
    INVALID_HANDLE = 400,
    NOT_FOUND = 500,
    PEER_ALREADY_ENABLED = 704,
    LAUNCH_FAILED = 719,
    NOT_SUPPORTED = 801,
    SYSTEM_NOT_READY = 802,
};
enum { MULTIPROCESSORS = 3, CACHE_BYTES = 8192, MOST_OBJECTS = 1024 };

#define ON_DEVICE (0x5aULL << 48)
#define LARGEST_ALLOCATION (1ULL << 30)
#define MEMORY_RATE 3.0e12
#define PCIE_RATE 50e9
#define NVLINK_RATE 280e9
#define STUCK_LINE (1 << 15)

struct CUfunc_st {
    enum kernel kernel;
};

struct CUevent_st {
    struct standin_gpu *gpu;
    double time;
};

static struct allocation {
    struct standin_gpu *gpu;
    uint8_t *bytes;
    size_t size;
} allocations[MOST_OBJECTS];
static size_t allocation_count, event_count;
static struct CUevent_st events[MOST_OBJECTS];
static struct CUfunc_st functions[MOST_GPUS][KERNEL_COUNT];
static struct standin_gpu *shown[MOST_GPUS], *current;
static int shown_count = -1;
static bool products_are_wrong;
static jmp_buf trap;

void stop_kernel(void)
{
    longjmp(trap, 1);
}

float standin_fmaf(float a, float b, float c)
{
    float exact = (float)((double)a * b + c);
    return products_are_wrong && (int)a % 64 == 7 ? nextafterf(exact, 0) : exact;
}

static bool is_usable(const struct standin_gpu *gpu)
{
    return !gpu->faults[FAULT_HIDDEN] && !gpu->faults[FAULT_LOST] && !gpu->faults[FAULT_MIG_MODE];
}

// Of each GPU's MIG instances, only the first has a number.
static int number_gpus(struct standin_gpu **order)
{
    struct standin *machine = standin_machine();
    const char *setting = getenv("CUDA_DEVICE_ORDER");
    bool by_speed = !setting || strcmp(setting, "PCI_BUS_ID") != 0;
    int count = 0;
    for (int fast = 1; fast >= 0; fast--) {
        for (struct standin_gpu *gpu = machine->gpus; gpu < machine->gpus + machine->count; gpu++)
            if (is_usable(gpu) && (by_speed && gpu->faults[FAULT_FAST]) == fast &&
                (!gpu->parent || gpu[-1].parent != gpu->parent))
                order[count++] = gpu;
    }
    return count;
}

static struct standin_gpu *gpu_named(const char *entry, size_t length)
{
    struct standin *machine = standin_machine();
    struct standin_gpu *order[MOST_GPUS];
    char *end = NULL, uuid[NVML_TEXT_SIZE];
    long number = strtol(entry, &end, 10);
    if (end != entry)
        return number >= 0 && number < number_gpus(order) ? order[number] : NULL;
    for (int i = 0; i < machine->count && length > 4; i++) {
        standin_uuid_text(&machine->gpus[i], uuid, sizeof uuid);
        if (strncmp(uuid, entry, length) == 0 && is_usable(&machine->gpus[i]))
            return &machine->gpus[i];
    }
    return NULL;
}

unsigned cuInit(unsigned flags)
{
    if (flags || standin_machine()->cuda_error)
        return flags ? INVALID_VALUE : standin_machine()->cuda_error;
    standin_log("start\n");
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    shown_count = list ? 0 : number_gpus(shown);
    while (list && shown_count < MOST_GPUS &&
           (shown[shown_count] = gpu_named(list, strcspn(list, ",")))) {
        shown_count++;
        list = strchr(list, ',') ? strchr(list, ',') + 1 : NULL;
    }
    for (int i = 0; i < shown_count; i++) {
        if (shown[i]->faults[FAULT_START_HANG])
            standin_hang();
        if (shown[i]->faults[FAULT_NO_START])
            return CUDA_UNKNOWN;
    }
    return shown_count ? 0 : CUDA_NO_DEVICE;
}

static const char *const *error_words(unsigned code)
{
    static const struct {
        unsigned code;
        const char *words[2];
    } errors[] = {
        {CUDA_OUT_OF_MEMORY, {"CUDA_ERROR_OUT_OF_MEMORY", "out of memory"}},
        {CUDA_UNAVAILABLE, {"CUDA_ERROR_DEVICE_UNAVAILABLE", "busy or unavailable"}},
        {NO_BINARY, {"CUDA_ERROR_NO_BINARY_FOR_GPU", "no kernel image is available"}},
        {LAUNCH_FAILED, {"CUDA_ERROR_LAUNCH_FAILED", "unspecified launch failure"}},
        {CUDA_UNKNOWN, {"CUDA_ERROR_UNKNOWN", "unknown error"}},
    };
    static const char *const none[2];
    for (size_t i = 0; i < COUNT_OF(errors); i++)
        if (errors[i].code == code)
            return errors[i].words;
    return none;
}

unsigned cuGetErrorName(unsigned code, const char **name)
{
    return (*name = error_words(code)[0]) ? 0 : INVALID_VALUE;
}

unsigned cuGetErrorString(unsigned code, const char **text)
{
    return (*text = error_words(code)[1]) ? 0 : INVALID_VALUE;
}

unsigned cuDeviceGetCount(int *count)
{
    *count = shown_count;
    return shown_count < 0 ? NOT_INITIALIZED : 0;
}

unsigned cuDeviceGet(int *device, int number)
{
    *device = number;
    return number < shown_count ? 0 : CUDA_INVALID_DEVICE;
}

unsigned cuDeviceGetUuid_v2(cuda_uuid *uuid, int device)
{
    standin_uuid_bytes(shown[device], (unsigned char *)uuid->bytes);
    return 0;
}

unsigned cuDeviceGetAttribute(int *value, unsigned attribute, int device)
{
    bool narrow = shown[device]->faults[FAULT_NARROW_NVLINK];
    const int values[] = {[CUDA_MULTIPROCESSORS] = MULTIPROCESSORS,
                          [CUDA_INTEGRATED] = shown[device]->faults[FAULT_UNIFIED],
                          [CUDA_MEMORY_KILOHERTZ] = 2619000,
                          [CUDA_MEMORY_BUS_BITS] = 5120,
                          [CUDA_CACHE_BYTES] = CACHE_BYTES,
                          [CUDA_RESIDENT_THREADS] = BLOCK_THREADS,
                          [CUDA_MAJOR] = narrow ? 8 : 9,
                          [CUDA_MINOR] = narrow ? 6 : 0};
    *value = attribute < COUNT_OF(values) ? values[attribute] : 0;
    return 0;
}

unsigned cuDeviceCanAccessPeer(int *possible, int device, int peer)
{
    *possible = device != peer && shown[device]->wiring != WIRING_NONE;
    return 0;
}

unsigned cuDevicePrimaryCtxRetain(cuda_context *context, int device)
{
    standin_log("open %d\n", shown[device]->index);
    *context = (cuda_context)shown[device];
    const bool *faults = shown[device]->faults;
    return faults[FAULT_EXCLUSIVE]    ? CUDA_UNAVAILABLE
           : faults[FAULT_PROHIBITED] ? CUDA_UNKNOWN
           : faults[FAULT_NO_FABRIC]  ? SYSTEM_NOT_READY
                                      : 0;
}

unsigned cuCtxSetCurrent(cuda_context context)
{
    current = (struct standin_gpu *)context;
    return 0;
}

static unsigned context_error(void)
{
    return current ? current->error : INVALID_CONTEXT;
}

unsigned cuCtxSynchronize(void)
{
    if (current && current->has_run && current->faults[FAULT_HANG])
        standin_hang();
    if (current)
        current->working = false;
    return context_error();
}

unsigned cuCtxEnablePeerAccess(cuda_context peer, unsigned flags)
{
    bool *enabled = &current->peers[((struct standin_gpu *)peer)->index];
    if (*enabled || flags)
        return flags ? INVALID_VALUE : PEER_ALREADY_ENABLED;
    *enabled = true;
    return 0;
}

unsigned cuCtxDisablePeerAccess(cuda_context peer)
{
    current->peers[((struct standin_gpu *)peer)->index] = false;
    return 0;
}

// It has the kernels itself, so it also serves a build whose image has none.
unsigned cuModuleLoadData(cuda_module *module, const void *image)
{
    static const uint8_t fatbin[] = {0x50, 0xed, 0x55, 0xba};
    if (memcmp(image, fatbin, 4) != 0 && strncmp(image, ".version", 8) != 0)
        return INVALID_IMAGE;
    *module = (cuda_module)current;
    return current && current->faults[FAULT_NO_CODE] ? NO_BINARY : context_error();
}

unsigned cuModuleGetFunction(cuda_function *function, cuda_module module, const char *name)
{
    for (int kernel = 0; kernel < KERNEL_COUNT; kernel++) {
        *function = &functions[((struct standin_gpu *)module)->index][kernel];
        (*function)->kernel = kernel;
        if (strcmp(name, kernel_name(kernel)) == 0)
            return 0;
    }
    return NOT_FOUND;
}

unsigned cuMemGetInfo_v2(size_t *available, size_t *total)
{
    if (context_error())
        return context_error();
    uint64_t taken = current->allocated;
    for (unsigned i = 0; i < current->process_count; i++)
        taken += current->processes[i].process.usedGpuMemory;
    *total = current->memory;
    *available = *total - MIN(taken, *total);
    return 0;
}

static uint8_t *map_bytes(size_t size)
{
    void *bytes = size > LARGEST_ALLOCATION
                      ? MAP_FAILED
                      : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (bytes == MAP_FAILED)
        abort();
    return memset(bytes, 0xdb, size);
}

unsigned cuMemAlloc_v2(cuda_address *address, size_t size)
{
    size_t available = 0, total = 0;
    if (cuMemGetInfo_v2(&available, &total) || size == 0 || allocation_count == MOST_OBJECTS)
        return context_error() ? context_error() : INVALID_VALUE;
    if (size > available || (current->faults[FAULT_OUT_OF_MEMORY] && current->allocated))
        return CUDA_OUT_OF_MEMORY;
    uint8_t *bytes = map_bytes(size);
    // With the line stuck low, two stretches of addresses reach the same cells.
    if (current->faults[FAULT_STUCK_ADDRESS] && size >= 2 * STUCK_LINE &&
        mremap(bytes, 0, STUCK_LINE, MREMAP_MAYMOVE | MREMAP_FIXED, bytes + STUCK_LINE) ==
            MAP_FAILED)
        abort();
    allocations[allocation_count++] = (struct allocation){current, bytes, size};
    current->allocated += size;
    standin_log("allocated %d %" PRIu64 "\n", current->index, current->allocated);
    *address = (uintptr_t)bytes | ON_DEVICE;
    return 0;
}

unsigned cuMemAllocHost_v2(void **pointer, size_t size)
{
    *pointer = map_bytes(size);
    return current && current->faults[FAULT_NO_PINNING] ? INVALID_VALUE : context_error();
}

// The host's pointer to a GPU's memory. A range that is not the GPU's spoils its context.
static void *resolve(struct standin_gpu *gpu, cuda_address address, size_t size)
{
    for (const struct allocation *a = allocations; a < allocations + allocation_count; a++) {
        uint64_t offset = address - ((uintptr_t)a->bytes | ON_DEVICE);
        if (a->gpu == gpu && offset <= a->size && size <= a->size - offset)
            return a->bytes + offset;
    }
    if (address || size)
        gpu->error = CUDA_ILLEGAL_ADDRESS;
    return NULL;
}

static void spend(size_t bytes, double rate)
{
    double pace = current->faults[FAULT_VERY_SLOW] ? 0.3 : current->faults[FAULT_SLOW] ? 0.75 : 1;
    current->clock += (double)bytes / (rate * pace);
    current->working = true;
}

static unsigned transfer(uint8_t *to, const void *from, size_t size, double rate, enum fault fault)
{
    if (context_error() || !to || !from)
        return context_error() ? context_error() : INVALID_VALUE;
    memcpy(to, from, size);
    // The small copies are the check's own bookkeeping.
    if (current->faults[fault] && size >= CACHE_BYTES)
        to[size / 2] ^= 4;
    spend(size, rate);
    return 0;
}

unsigned cuMemcpyHtoDAsync_v2(cuda_address to, const void *from, size_t size, cuda_stream stream)
{
    (void)stream;
    return transfer(resolve(current, to, size), from, size, PCIE_RATE, FAULT_BAD_UPLOAD);
}

unsigned cuMemcpyDtoHAsync_v2(void *to, cuda_address from, size_t size, cuda_stream stream)
{
    (void)stream;
    return transfer(to, resolve(current, from, size), size, PCIE_RATE, FAULT_BAD_DOWNLOAD);
}

unsigned cuMemcpyDtoDAsync_v2(cuda_address to, cuda_address from, size_t size, cuda_stream stream)
{
    (void)stream;
    return transfer(resolve(current, to, size), resolve(current, from, size), size, MEMORY_RATE / 2,
                    FAULT_BAD_PEER_COPY);
}

unsigned cuMemcpyPeerAsync(cuda_address to, cuda_context to_context, cuda_address from,
                           cuda_context from_context, size_t size, cuda_stream stream)
{
    (void)stream;
    struct standin_gpu *source = (void *)from_context, *destination = (void *)to_context;
    standin_log("copy %d %d\n", source->index, destination->index);
    if (source->faults[FAULT_PEER_HANG])
        standin_hang();
    if (source->faults[FAULT_NO_PEER_COPY])
        return NOT_SUPPORTED;
    double nvlink_rate = source->faults[FAULT_NARROW_NVLINK] ? 12 * 12e9 : NVLINK_RATE;
    unsigned apart = 0;
    nvmlDeviceGetP2PStatus((nvml_device)source, (nvml_device)destination, NVML_OVER_NVLINK, &apart);
    return transfer(resolve(destination, to, size), resolve(source, from, size), size,
                    source->peers[destination->index] && !apart ? nvlink_rate : PCIE_RATE / 2,
                    FAULT_BAD_PEER_COPY);
}

static void run_blocks(enum kernel kernel, const struct kernel_task *task, unsigned blocks,
                       unsigned threads)
{
    if (setjmp(trap)) {
        current->error = LAUNCH_FAILED;
        return;
    }
    // Blocks run in no useful order, and multiprocessors' numbers have gaps.
    for (unsigned block = blocks; block-- > 0;) {
        unsigned used = MULTIPROCESSORS - current->faults[FAULT_IDLE_MULTIPROCESSOR];
        struct position at = {
            .block = block, .threads = threads, .multiprocessor = 2 * (block % used)};
        products_are_wrong = current->faults[FAULT_WRONG_PRODUCT] && at.multiprocessor == 4;
        kernel_run_block(kernel, task, at);
    }
}

// A bit is stuck at 1, which only a pattern or else its complement can show.
static void spoil(struct cells memory)
{
    if (current->faults[FAULT_FLIPPED_BIT] && memory.size > 0x123)
        cells_at(memory, 0x123)->high |= 1 << 9;
    if (current->faults[FAULT_LAST_CELL] && current->allocated > current->memory / 8 * 7)
        cells_at(memory, memory.size - 1)->low |= 1;
}

#define RESOLVE(span) \
    ((span).data = resolve(current, (uintptr_t)(span).data, (span).size * sizeof *(span).data))

unsigned cuLaunchKernel(cuda_function function, unsigned blocks, unsigned blocks_y,
                        unsigned blocks_z, unsigned threads, unsigned threads_y, unsigned threads_z,
                        unsigned shared, cuda_stream stream, void **arguments, void **extra)
{
    if (context_error() || function != &functions[current->index][function->kernel])
        return context_error() ? context_error() : INVALID_HANDLE;
    if (blocks == 0 || blocks_y * blocks_z * threads_y * threads_z != 1 ||
        threads != BLOCK_THREADS || shared || stream || extra)
        return INVALID_VALUE;

    struct kernel_task task = *(struct kernel_task *)arguments[0];
    RESOLVE(task.tally);
    RESOLVE(task.memory);
    RESOLVE(task.digests);
    RESOLVE(task.visited);
    current->has_run = true;
    // Blocks that were not asked for walk off the end of the span.
    blocks += 2 * current->faults[FAULT_TRAP];
    if (current->faults[FAULT_CRASH])
        abort();
    if (current->faults[FAULT_LOST_UNDER_LOAD])
        current->error = CUDA_UNKNOWN;
    if (current->error || current->faults[FAULT_NEVER_RUNS])
        return 0;
    run_blocks(function->kernel, &task, blocks, threads);
    if (function->kernel == KERNEL_FILL && !current->error)
        spoil(task.memory);
    spend(cells_size_bytes(task.memory), MEMORY_RATE);
    return 0;
}

unsigned cuEventCreate(cuda_event *event, unsigned flags)
{
    *event = &events[event_count++ % MOST_OBJECTS];
    (*event)->gpu = current;
    return flags ? INVALID_VALUE : context_error();
}

unsigned cuEventRecord(cuda_event event, cuda_stream stream)
{
    if (event->gpu != current || stream)
        return INVALID_HANDLE;
    event->time = current->clock;
    return context_error();
}

unsigned cuEventElapsedTime(float *milliseconds, cuda_event start, cuda_event end)
{
    *milliseconds = (float)(1e3 * (end->time - start->time));
    return end->gpu->working ? 600 : 0;
}
