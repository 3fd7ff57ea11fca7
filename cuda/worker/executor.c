#include "cuda/worker/executor.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "base/random.h"
#include "base/units.h"
#include "cuda/kernels/image.h"
#include "cuda/message.h"
#include "os/clock.h"

// No launch covers more, so none runs long enough to wake a display's watchdog.
#define LARGEST_CHUNK (4ULL << 30)
#define SMALLEST_CHUNK (2ULL << 20)
#define BLOCKS_PER_HEARTBEAT 256

bool executor_fail(struct executor *executor, const char *result, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    executor->error =
        (struct executor_error){result, .text = text_vformat(executor->arena, format, arguments)};
    va_end(arguments);
    return false;
}

// Whether an error is about access to the GPU, not its health.
static bool means_busy(unsigned code)
{
    return code == CUDA_OUT_OF_MEMORY || code == CUDA_UNAVAILABLE || code == CUDA_NO_DEVICE ||
           code == CUDA_INVALID_DEVICE || code == CUDA_NOT_LICENSED || code == CUDA_NOT_PERMITTED ||
           (code >= CUDA_FIRST_MPS_ERROR && code <= CUDA_LAST_MPS_ERROR);
}

// Whether an error comes from the GPU itself. The rest are refusals by the driver or the system,
// which a sound GPU meets just as well.
static bool means_fault(unsigned code)
{
    return code == CUDA_BAD_ECC || code == CUDA_BAD_NVLINK || code == CUDA_CONTAINED ||
           code == CUDA_ILLEGAL_ADDRESS || code == CUDA_TIMED_OUT || code == CUDA_ASSERTED ||
           (code >= CUDA_FIRST_EXCEPTION && code <= CUDA_LAST_EXCEPTION) || code == CUDA_UNKNOWN;
}

bool executor_call(struct executor *executor, unsigned code, const char *doing)
{
    if (code == 0)
        return true;
    const char *result = means_fault(code) ? "failed" : means_busy(code) ? "busy" : NULL;
    executor_fail(executor, result, "%s: %s", doing,
                  cuda_describe(executor->arena, executor->cuda, code));
    // One GPU that stalls the driver or leaves the bus can cause these errors on the others.
    executor->error.inconclusive = code == CUDA_TIMED_OUT || code == CUDA_UNKNOWN;
    return false;
}

uint64_t executor_attribute(const struct executor *executor, unsigned attribute)
{
    int value = 0;
    return executor->cuda && executor->cuda->attribute(&value, attribute, executor->device) == 0
               ? value
               : 0;
}

uint64_t executor_new_seed(struct executor *executor)
{
    return executor->seed = mix_bits(executor->seed + (uint64_t)clock_now_ns());
}

void executor_open_cpu(struct arena *arena, struct executor *executor)
{
    *executor = (struct executor){.arena = arena};
    executor->mailbox = &executor->seen;
}

bool executor_find_gpu(struct arena *arena, struct executor *executor, struct cuda *cuda,
                       const char *uuid)
{
    *executor = (struct executor){.arena = arena, .cuda = cuda};
    struct error error = {.arena = arena};
    if (!cuda->init && !cuda_load(cuda, &error))
        return executor_fail(executor, NULL, "%s", error.message);

    int count = 0;
    unsigned code = cuda->init(0);
    if (code == 0)
        code = cuda->device_count(&count);
    if (!executor_call(executor, code, "CUDA does not start")) {
        // That is nearly always the driver's doing, so no error here fails a GPU by itself.
        executor->error.inconclusive = means_fault(code);
        return false;
    }
    for (int number = 0; number < count; number++)
        if (cuda->device(&executor->device, number) == 0 &&
            cuda_device_is(arena, cuda, executor->device, uuid))
            return true;
    return executor_fail(executor, "busy", "CUDA does not show %s", uuid);
}

static bool load_kernels(struct executor *executor)
{
    unsigned capability =
        10 * executor_attribute(executor, CUDA_MAJOR) + executor_attribute(executor, CUDA_MINOR);
    cuda_module module = NULL;
    unsigned code = executor->cuda->load_module(&module, kernel_image(capability));
    for (int kernel = 0; kernel < KERNEL_COUNT && code == 0; kernel++)
        code = executor->cuda->function(&executor->functions[kernel], module, kernel_name(kernel));
    if (code != 0 && !means_fault(code) && !means_busy(code))
        return executor_fail(executor, "unchecked",
                             "the driver cannot load the kernels for sm_%u: %s", capability,
                             cuda_describe(executor->arena, executor->cuda, code));
    return executor_call(executor, code, "loading the kernels");
}

// The driver's addresses are integers, and kernels take pointers.
static void *pointer_to(cuda_address address)
{
    return (void *)(uintptr_t)address;
}

bool executor_open_gpu(struct executor *executor, bool anyone_may)
{
    const struct cuda *cuda = executor->cuda;
    const char *doing = "opening the GPU";
    unsigned code = cuda->open_context(&executor->context, executor->device);
    // These are also the answers of a sound GPU whose compute mode keeps this process out.
    if (code == CUDA_UNKNOWN || code == CUDA_UNAVAILABLE) {
        executor_fail(executor, anyone_may ? "failed" : "busy", "%s: %s", doing,
                      cuda_describe(executor->arena, cuda, code));
        executor->error.inconclusive = anyone_may;
        return false;
    }
    cuda_address mailbox = 0;
    bool opened =
        executor_call(executor, code, doing) &&
        executor_call(executor, cuda->use_context(executor->context), doing) &&
        load_kernels(executor) &&
        executor_call(executor, cuda->new_event(&executor->began, 0), doing) &&
        executor_call(executor, cuda->new_event(&executor->ended, 0), doing) &&
        executor_call(executor, cuda->allocate(&mailbox, sizeof executor->seen), doing) &&
        executor_call(executor, cuda->upload(mailbox, &executor->seen, sizeof executor->seen, NULL),
                      doing) &&
        executor_call(executor, cuda->synchronize(), doing);
    executor->mailbox = pointer_to(mailbox);
    return opened;
}

static unsigned allocate_chunk(struct executor *executor, uint64_t bytes, void **chunk)
{
    if (!executor->cuda) {
        *chunk = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (*chunk == MAP_FAILED)
            return CUDA_OUT_OF_MEMORY;
        madvise(*chunk, bytes, MADV_HUGEPAGE);
        return 0;
    }
    cuda_address address = 0;
    unsigned code = executor->cuda->allocate(&address, bytes);
    *chunk = pointer_to(address);
    return code;
}

bool executor_allocate(struct executor *executor, uint64_t bytes)
{
    uint64_t most = LARGEST_CHUNK;
    while (executor->bytes < bytes) {
        uint64_t cells = (MIN(bytes - executor->bytes, most) + sizeof(struct memory_cell) - 1) /
                         sizeof(struct memory_cell);
        uint64_t size = cells * sizeof(struct memory_cell);
        void *chunk = NULL;
        unsigned code = allocate_chunk(executor, size, &chunk);
        if (code == CUDA_OUT_OF_MEMORY && size <= SMALLEST_CHUNK)
            return true;
        if (code == CUDA_OUT_OF_MEMORY) {
            most = MAX(size / 2 / SMALLEST_CHUNK, 1) * SMALLEST_CHUNK;
        } else if (executor_call(executor, code, "allocating memory")) {
            LIST_ADD(executor->arena, &executor->chunks, cells_of(chunk, cells));
            executor->bytes += size;
        } else {
            return false;
        }
    }
    return true;
}

bool executor_begin(struct executor *executor)
{
    return !executor->cuda ||
           (executor_call(executor, executor->cuda->use_context(executor->context),
                          "turning to the GPU") &&
            executor_call(executor, executor->cuda->record_event(executor->began, NULL),
                          "starting the GPU's clock"));
}

bool executor_launch(struct executor *executor, enum kernel kernel, struct kernel_args args,
                     uint32_t blocks)
{
    if (blocks == 0)
        blocks = (args.memory.size + BLOCK_CELLS - 1) / BLOCK_CELLS;
    args.report = kernel_reports_of(&executor->mailbox->report, 1);
    executor->blocks_launched += blocks;
    if (executor->cuda)
        return executor_call(executor,
                             executor->cuda->launch(executor->functions[kernel], blocks, 1, 1,
                                                    BLOCK_THREADS, 1, 1, 0, NULL, (void *[]){&args},
                                                    NULL),
                             "launching a kernel");
    for (uint32_t block = 0; block < blocks; block++) {
        kernel_run_block(kernel, &args, (struct thread_position){.block = block, .threads = 1});
        // A loaded CPU can be very slow, so tell the parent that this is no hang.
        if (block % BLOCKS_PER_HEARTBEAT == BLOCKS_PER_HEARTBEAT - 1)
            message_send(json_object());
    }
    return true;
}

bool executor_sweep(struct executor *executor, enum kernel kernel, struct kernel_args args)
{
    uint64_t passed = 0, total = executor->bytes / sizeof(struct memory_cell);
    for (size_t i = 0; i < executor->chunks.count; i++) {
        args.memory = executor->chunks.items[args.downwards ? executor->chunks.count - 1 - i : i];
        args.first_cell = args.downwards ? total - passed - args.memory.size : passed;
        passed += args.memory.size;
        if (!executor_launch(executor, kernel, args, 0))
            return false;
    }
    return true;
}

static bool wait_for_gpu(struct executor *executor)
{
    const struct cuda *cuda = executor->cuda;
    const char *doing = "waiting for the GPU";
    float milliseconds = 0;
    bool ended =
        executor_call(executor, cuda->record_event(executor->ended, NULL), doing) &&
        executor_call(executor,
                      cuda->download(&executor->seen, address_of(executor->mailbox),
                                     sizeof executor->seen, NULL),
                      doing) &&
        executor_call(executor, cuda->synchronize(), doing) &&
        executor_call(executor, cuda->milliseconds(&milliseconds, executor->began, executor->ended),
                      doing);
    executor->seconds = milliseconds / 1e3;
    return ended;
}

bool executor_end(struct executor *executor)
{
    if (executor->cuda && !wait_for_gpu(executor))
        return false;
    return executor->seen.report.blocks_finished == executor->blocks_launched ||
           executor_fail(executor, "failed",
                         "a kernel did not run: %" PRIu64 " of %" PRIu64 " blocks finished",
                         executor->seen.report.blocks_finished, executor->blocks_launched);
}

bool executor_memory_was_right(struct executor *executor, const char *what)
{
    const struct kernel_report *report = &executor->seen.report;
    if (report->wrong == 0)
        return true;
    const char *count =
        text_format(executor->arena, "%s wrong 16-byte word%s in %s",
                    units_count(executor->arena, report->wrong), text_plural(report->wrong), what);
    uint64_t byte = report->where * sizeof(struct memory_cell);
    if (const_bytes_compare(const_cells_as_bytes(const_cells_of(&report->expected, 1)),
                            const_cells_as_bytes(const_cells_of(&report->found, 1))) == 0)
        return executor_fail(executor, "failed",
                             "%s; one soon after byte 0x%" PRIx64 " read right again", count, byte);

    bool high = report->expected.low == report->found.low;
    uint64_t expected = high ? report->expected.high : report->expected.low;
    uint64_t found = high ? report->found.high : report->found.low;
    uint64_t bits = __builtin_popcountll(expected ^ found);
    return executor_fail(executor, "failed",
                         "%s; byte 0x%" PRIx64 " has 0x%016" PRIx64 " for 0x%016" PRIx64
                         " (%" PRIu64 " bit%s wrong)",
                         count, byte + (high ? sizeof found : 0), found, expected, bits,
                         text_plural(bits));
}

bool executor_run(struct executor *executor, enum kernel kernel, struct kernel_args args,
                  const char *what)
{
    return executor_begin(executor) && executor_launch(executor, kernel, args, 0) &&
           executor_end(executor) && executor_memory_was_right(executor, what);
}
