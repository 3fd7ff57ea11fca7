#include "workflow/run/detach.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "report/tasks.h"
#include "workflow/agents/programs.h"
#include "workflow/run/run_log.h"

// It may yet be built, or be on another host or in a PATH that the job sets.
static void tell_if_missing(const struct context *context, const char *program)
{
    if (strchr(program, '/') ? access(program, X_OK) != 0
                             : !program_is_in_path(context->arena, program))
        context_notice(context,
                       "\"%s\" cannot be run from here; unless its task can, the run will fail",
                       program);
}

void run_detach_warn(const struct context *context, const struct request *request,
                     const struct strings *given)
{
    const struct strings **commands = commands_choose(context->arena, request, given);
    for (size_t job = 0; job < request->jobs.count; job++)
        if (!job || !text_equal(*commands[job]->items, *commands[job - 1]->items))
            tell_if_missing(context, *commands[job]->items);
    if (context->allocation)
        context_notice(
            context,
            "the run ends with Slurm job %s, so a batch script must `dpengine wait` for it",
            context->allocation);
}

struct announcement {
    const struct run_detachment *detachment;
    int64_t id;
};

static bool announce(void *context, struct error *error)
{
    const struct announcement *announcement = context;
    return announcement->detachment->on_accepted(announcement->id, error);
}

bool run_detach(struct run_detachment *detachment, int64_t id, const char *log_path,
                struct error *error)
{
    if (detachment->is_done)
        return true;
    int log = run_log_create(log_path, error);
    if (log < 0)
        return false;
    if (!detachment_finish(&detachment->process, log, announce,
                           &(struct announcement){detachment, id}, error)) {
        unlink(log_path);
        return false;
    }
    // Python would keep what it prints to a pipe until it exits.
    setenv("PYTHONUNBUFFERED", "1", false);
    detachment->on_detached();
    return detachment->is_done = true;
}
