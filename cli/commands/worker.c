#include <stdio.h>
#include <sys/prctl.h>

#include "cli/command.h"
#include "config/source.h"
#include "cuda/worker/worker.h"
#include "workflow/check/check.h"

#define WORKER_TASKS "discover|survey|watch|host|device|start|pairs"
enum worker_task {
    WORKER_DISCOVER,
    WORKER_SURVEY,
    WORKER_WATCH,
    WORKER_HOST,
    WORKER_DEVICE,
    WORKER_START,
    WORKER_PAIRS
};

static bool run(struct invocation *invocation, struct error *error)
{
    struct arena *arena = invocation->arena;
    enum worker_task task = invocation->operand_choice;
    // It was started as /proc/self/exe, and would otherwise be listed as "exe".
    prctl(PR_SET_NAME, "dpengine-check");
    static const enum discovery_mode modes[] = {[WORKER_DISCOVER] = DISCOVERY_FOR_PLAN,
                                                [WORKER_SURVEY] = DISCOVERY_FOR_SURVEY,
                                                [WORKER_WATCH] = DISCOVERY_FOR_WATCH};
    if (task < COUNT_OF(modes)) {
        worker_discover(modes[task]);
        return true;
    }

    const struct source *input = source_read(arena, "-", error);
    if (input && task == WORKER_HOST) {
        fputs(check_serve(arena, input->text), stdout);
        return true;
    }
    struct check_spec spec;
    if (!input || !check_spec_parse(arena, input->text, &spec, error))
        return false;
    if (task == WORKER_DEVICE)
        worker_test_device(arena, &spec);
    else if (task == WORKER_START)
        worker_start_cuda(arena, &spec);
    else
        worker_test_pairs(arena, &spec);
    return true;
}

const struct command worker_command = {
    .name = "worker",
    .summary = "call the GPU driver on behalf of another dpengine",
    .operands = "TASK",
    .first_operand_choices = WORKER_TASKS,
    .least_operands = 1,
    .most_operands = 1,
    .hidden = true,
    .run = run,
};
