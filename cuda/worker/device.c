#include <math.h>

#include "cuda/message.h"
#include "cuda/worker/device_tester.h"
#include "cuda/worker/worker.h"

void send_finding(struct finding finding)
{
    message_send(message_of_finding(finding));
}

bool send_broken_driver(const char *problem)
{
    message_send_string("error", problem);
    return false;
}

bool send_executor_error(const struct executor *executor, const char *test)
{
    if (!executor->error.result)
        return send_broken_driver(executor->error.text);
    if (executor->error.inconclusive)
        message_send_string("doubt", executor->error.text);
    else
        send_finding(
            (struct finding){test, executor->error.result, .detail = executor->error.text});
    return false;
}

struct finding rate_finding(struct arena *arena, const char *test, double bytes_per_second,
                            double peak, double least)
{
    struct finding finding = {.test = test, .result = "passed"};
    if (bytes_per_second <= 0)
        return finding;
    finding.value = round(bytes_per_second / 1e8) / 10;
    finding.unit = "GB/s";
    if (bytes_per_second < least * peak) {
        finding.result = "slow";
        finding.detail = text_format(arena, "%.0f%% of its peak of %.0f GB/s",
                                     100 * bytes_per_second / peak, peak / 1e9);
    }
    return finding;
}

static bool open_gpu(struct device_tester *tester, struct cuda *cuda)
{
    const struct check_target *target = tester->target;
    message_send_step("starting CUDA", 0, true);
    if (!executor_find_gpu(tester->arena, &tester->executor, cuda, target->uuid))
        return send_executor_error(&tester->executor, "start");
    send_finding((struct finding){TEST_IDENTITY, "passed", .detail = target->model});
    message_send_step("opening the GPU", 0.01, true);
    return executor_open_gpu(&tester->executor, health_anyone_may_open(tester)) ||
           send_executor_error(&tester->executor, "start");
}

static void test_gpu(struct device_tester *tester)
{
    struct cuda cuda = {0};
    message_send_step("starting NVML", 0, true);
    if (!health_before(tester))
        return;
    // Even opening a GPU takes memory that a running job may be about to need.
    if (tester->target->in_use)
        send_finding((struct finding){"start", "unchecked",
                                      .detail = "it is in use, so only its health was read"});
    else if (open_gpu(tester, &cuda) && test_allocation(tester) && test_memory(tester) &&
             test_tensors(tester) && test_arithmetic(tester))
        test_host_copies(tester);
    health_after(tester);
}

void worker_test_device(struct arena *arena, const struct check_spec *spec)
{
    struct device_tester tester = {arena, .target = &spec->targets.items[0], .full = spec->full};
    if (tester.target->physical != NO_GPU) {
        test_gpu(&tester);
        message_send_step("closing the GPU", 1, true);
        return;
    }
    executor_open_cpu(arena, &tester.executor);
    if (test_allocation(&tester) && test_memory(&tester))
        test_tensors(&tester);
}

void worker_start_cuda(struct arena *arena, const struct check_spec *spec)
{
    struct cuda cuda = {0};
    struct executor executor;
    if (!executor_find_gpu(arena, &executor, &cuda, spec->targets.items[0].uuid))
        send_broken_driver(executor.error.text);
    message_send_step("closing the driver", 1, false);
}
