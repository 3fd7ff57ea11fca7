#include <stdio.h>
#include <sys/prctl.h>

#include "cli/command.h"
#include "config/source.h"
#include "cuda/worker/worker.h"
#include "workflow/check/check.h"

static bool run(struct invocation *invocation, struct error *error)
{
    struct arena *arena = invocation->arena;
    const char *task = invocation->operands.items[0];
    // It was started as /proc/self/exe, and would otherwise be listed as "exe".
    prctl(PR_SET_NAME, "dpengine-check");
    if (text_equal(task, "discover")) {
        worker_discover(arena);
        return true;
    }

    const struct source *order = source_read(arena, "-", error);
    if (order && text_equal(task, "host")) {
        fputs(check_serve(arena, order->text), stdout);
        return true;
    }
    struct host_work work;
    if (!order || !work_parse(arena, order->text, &work, error))
        return false;
    if (text_equal(task, "device"))
        worker_test_device(arena, &work);
    else if (text_equal(task, "start"))
        worker_start_cuda(arena, &work);
    else
        worker_test_pairs(arena, &work);
    return true;
}

const struct command worker_command = {
    .name = "worker",
    .summary = "call the GPU driver on behalf of another dpengine",
    .operands = "TASK",
    .first_operand_choices = "discover|host|device|start|pairs",
    .options = (const struct option_spec[]){{0}},
    .least_operands = 1,
    .most_operands = 1,
    .hidden = true,
    .run = run,
};
