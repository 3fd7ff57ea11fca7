// What `gpus` assumes of the driver, on GPU 0 of a machine that nobody else is using.
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

#include "cuda/driver.h"
#include "cuda/sysfs.h"
#include "cuda/worker/discovery.h"
#include "os/clock.h"
#include "os/timed_child.h"
#include "workflow/pool/idle.h"

enum { SKIPPED = 77, SETTLING_MS = 20000, GAP_MS = 40000, AFTER_WORK_MS = 1500, BYTES = 1 << 20 };

static struct arena arena;
static struct gpu_discovery discovery = {.arena = &arena, .count = 1};
static bool all_hold = true;

static void expect(bool holds, const char *assumption)
{
    printf("%s: %s\n", holds ? "ok" : "WRONG", assumption);
    all_hold &= holds;
}

static struct gpu_look look(const struct gpu_look *last, struct gpu_activity *activity)
{
    *activity = discovery_activity(&discovery, 0, false);
    printf("%d%%, %jd bytes, idle for %jd ms, worked %jd ms ago, %jd mJ, %jd mW\n",
           activity->utilisation, (intmax_t)activity->memory_used, (intmax_t)activity->idle_ms,
           (intmax_t)activity->work_ago_ms, (intmax_t)activity->millijoules,
           (intmax_t)activity->milliwatts);
    return gpu_look_next(last, &(struct gpu_state){.activity = *activity}, clock_now_ms());
}

// A context, and memory in it, on NVML's first GPU.
static bool open_gpu(void)
{
    struct cuda cuda;
    cuda_context context;
    cuda_address address;
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    return cuda_load(&cuda, &(struct error){.arena = &arena}) && !cuda.init(0) &&
           !cuda.open_context(&context, 0) && !cuda.use_context(context) &&
           !cuda.allocate(&address, BYTES);
}

// A check runs real kernels, in a process that has gone by the next look.
static bool work(void)
{
    struct timed_child check = {.deadline_ms = 120000};
    CHILD_ADD_WORDS(&arena, &check.child, getenv("DPENGINE"), "check", "--level=full");
    timed_children_run(&arena, &check, 1);
    return timed_child_succeeded(&check);
}

int main(void)
{
    bool is_real = !getenv("STANDIN_MACHINE");
    bool was_unused = sysfs_cuda_is_unused(&arena, "");
    if (!nvml_start(&discovery.nvml, &(struct error){.arena = &arena}) ||
        NVML(&discovery.nvml, device, 0, discovery.handles) != 0)
        return 1;
    printf("CUDA is %s\n", was_unused ? "unused" : "in use, or the kernel does not say");
    struct gpu_activity activity;
    poll(NULL, 0, is_real ? SETTLING_MS : 0);
    struct gpu_look first = look(NULL, &activity);
    if (activity.utilisation != 0)
        return SKIPPED;
    if (!activity.idle_ms)
        puts("This GPU keeps no samples while idle, so only a watch sees its idle time.");

    poll(NULL, 0, is_real ? GAP_MS : 10);
    struct gpu_look second = look(&first, &activity);
    expect(!activity.millijoules || second.idle.estimated >= second.at - first.at,
           "an idle GPU's energy counter rises by its idle power");
    if (!is_real)
        return !all_hold;

    expect(work(), "a check passes");
    int64_t worked_until = clock_now_ms();
    poll(NULL, 0, AFTER_WORK_MS);
    struct gpu_look third = look(&second, &activity);
    expect(third.idle.estimated < third.at - second.at,
           "work between two looks ends the idle time");
    poll(NULL, 0, GAP_MS);
    struct gpu_look fourth = look(&second, &activity);
    expect(fourth.idle.estimated < fourth.at - second.at,
           "so does work that the samples have lost");
    printf("the work ended %jd ms ago\n", (intmax_t)(fourth.at - worked_until));
    expect(open_gpu() && !sysfs_cuda_is_unused(&arena, ""), "the kernel shows that CUDA is in use");
    return !all_hold;
}
