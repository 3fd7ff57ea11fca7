#include <inttypes.h>
#include <math.h>

#include "cuda/kernels/arithmetic.h"
#include "cuda/message.h"
#include "cuda/worker/device_tester.h"

enum { QUICK_LAUNCHES = 4, FULL_LAUNCHES = 32, SPARE_LAUNCHES = 16, WAVES = 2 };
// One from each unit, but four from the tensor cores.
enum { RESULTS_IN_A_ROUND = ARITHMETIC_UNITS + 3 };

static const char *const unit_names[ARITHMETIC_UNITS] = {"integer", "float32", "float64",
                                                         "tensor core"};

static bool compute(struct executor *executor, uint32_t blocks)
{
    struct kernel_mailbox *mailbox = executor->mailbox;
    uint64_t digests[COUNT_OF(mailbox->digests)];
    struct kernel_args args = {
        .seed = executor_new_seed(executor),
        .digests = words_const(words_of(mailbox->digests, COUNT_OF(digests))),
        .visited = bytes_of(mailbox->visited, MAX_MULTIPROCESSORS),
    };
    kernel_expect_digests(args.seed, words_of(digests, COUNT_OF(digests)));
    if (!executor_call(
            executor,
            executor->cuda->upload(address_of(mailbox->digests), digests, sizeof digests, NULL),
            "copying") ||
        !executor_begin(executor) || !executor_launch(executor, KERNEL_ARITHMETIC, args, blocks) ||
        !executor_end(executor))
        return false;

    const struct kernel_report *report = &executor->seen.report;
    return report->wrong == 0 ||
           executor_fail(executor, "failed",
                         "%" PRIu64 " wrong result%s of arithmetic; one is from the %s unit of "
                         "multiprocessor %" PRIu64,
                         report->wrong, text_plural(report->wrong),
                         unit_names[report->where % ARITHMETIC_UNITS], report->multiprocessor);
}

static uint32_t count_visited(const struct executor *executor)
{
    uint32_t count = 0;
    for (size_t i = 0; i < MAX_MULTIPROCESSORS; i++)
        count += executor->seen.visited[i] != 0;
    return count;
}

// No call puts a block on a chosen multiprocessor. So there are more blocks than fit at once, and
// each says where it ran.
bool test_arithmetic(struct device_tester *tester)
{
    struct executor *executor = &tester->executor;
    uint32_t all = executor_attribute(executor, CUDA_MULTIPROCESSORS);
    uint32_t blocks =
        WAVES * all * (executor_attribute(executor, CUDA_RESIDENT_THREADS) / BLOCK_THREADS);
    uint32_t launches = tester->full ? FULL_LAUNCHES : QUICK_LAUNCHES;
    double fastest = INFINITY;
    for (uint32_t i = 0; i < launches + (count_visited(executor) < all ? SPARE_LAUNCHES : 0); i++) {
        message_send_step("testing arithmetic", 0.85, false);
        if (!compute(executor, MAX(blocks, 1)))
            return send_executor_error(executor, "arithmetic");
        // Only the launches that every level makes are timed, so that all figures compare.
        if (i < QUICK_LAUNCHES)
            fastest = MIN(fastest, executor->seconds);
    }
    uint32_t visited = count_visited(executor);
    const char *detail = visited < all ? text_format(tester->arena, "%u of %u could not be reached",
                                                     all - visited, all)
                                       : NULL;
    send_finding((struct finding){"arithmetic", detail ? "unchecked" : "passed", visited,
                                  "multiprocessors", detail});
    double results = (double)blocks * BLOCK_THREADS * ARITHMETIC_ROUNDS * RESULTS_IN_A_ROUND;
    if (fastest > 0 && !is_shared(tester->target))
        send_finding((struct finding){"arithmetic-speed", "passed",
                                      round(results / fastest / 1e7) / 100, "billion/s", NULL});
    return true;
}
