#include "cuda/machine_watch.h"

#include <poll.h>

#include "cuda/driver.h"
#include "cuda/message.h"
#include "cuda/sysfs.h"
#include "cuda/worker_child.h"
#include "os/clock.h"
#include "os/line_child.h"

enum {
    PATIENCE_SECONDS = 2,       // for which one look waits for the worker
    LONGEST_REST_SECONDS = 600, // for which an answer stands; it would miss a GPU that fails
    // The worker's own NVML might count as a user of CUDA, so it is let go now and then.
    LONGEST_IDLE_WORKER_SECONDS = 60,
};

struct machine_watch {
    struct worker_timeouts timeouts;
    struct line_child worker;
    double started_at, asked_at; // the second is 0 unless an answer is awaited
    double answered_at, retry_at;
    bool all_were_idle;
    json_t *answer, *problem; // the latest of each, or NULL
};

struct machine_watch *machine_watch_new(struct arena *arena, struct error *error)
{
    struct machine_watch *watch = NEW(arena, struct machine_watch);
    return worker_timeouts_read(&watch->timeouts, error) ? watch : NULL;
}

static void fail(struct machine_watch *watch, const char *problem)
{
    json_decref(watch->problem);
    watch->problem = message_of_string(problem);
    watch->asked_at = 0;
    watch->retry_at = clock_seconds() + watch->timeouts.working_ms / 1e3;
    line_child_stop(&watch->worker);
}

static void take_line(struct machine_watch *watch, struct arena *arena, const char *line)
{
    json_t *message = json_loads(line, 0, NULL);
    if (json_object_get(message, "error")) {
        fail(watch, message_string(arena, message, "error"));
    } else if (json_object_get(message, "gpus")) {
        json_decref(watch->answer);
        json_decref(watch->problem);
        watch->answer = json_incref(message);
        watch->problem = NULL;
        watch->asked_at = 0;
        watch->answered_at = clock_seconds();
    }
    json_decref(message);
}

// A worker that will not die is never joined by another.
static void ask(struct machine_watch *watch, struct arena *arena)
{
    struct line_child *worker = &watch->worker;
    if (!line_child_is_open(worker)) {
        if (!line_child_is_gone(worker) || clock_seconds() < watch->retry_at)
            return;
        watch->started_at = clock_seconds();
        struct error error = {.arena = arena};
        if (!line_child_start(worker, worker_child(arena, "watch", watch->timeouts).child,
                              &error)) {
            fail(watch, error.message);
            return;
        }
    }
    line_child_prompt(worker);
    watch->asked_at = clock_seconds();
}

static void await_answer(struct machine_watch *watch, struct arena *arena)
{
    struct line_child *worker = &watch->worker;
    double until = watch->asked_at + PATIENCE_SECONDS;
    while (watch->asked_at) {
        struct pollfd watched[LINE_CHILD_STREAMS];
        line_child_watch(worker, watched);
        int ready = poll(watched, LINE_CHILD_STREAMS, (int)(1e3 * MAX(until - clock_seconds(), 0)));
        for (const char *line; (line = line_child_read(worker, arena));)
            take_line(watch, arena, line);
        if (watch->asked_at && !line_child_is_open(worker))
            fail(watch, "the worker that asked it has died");
        if (ready == 0)
            break;
    }
    double most = watch->timeouts.starting_ms / 1e3;
    if (watch->asked_at && clock_seconds() - watch->asked_at > most)
        fail(watch, text_format(arena, "it gave no answer in %g s", most));
}

static bool is_all_idle(const struct machine *machine)
{
    for (uint32_t i = 0; i < machine->kind.gpus->count; i++)
        if (machine->states[i].processes.count || machine->states[i].activity.utilisation > 0)
            return false;
    return true;
}

const struct machine *machine_watch_look(struct machine_watch *watch, struct arena *arena,
                                         const char **problem)
{
    *problem = NULL;
    if (!watch->started_at && !driver_is_present())
        return machine_of_worker(arena, NULL);

    double now = clock_seconds();
    bool is_unused = sysfs_cuda_is_unused(arena, sysfs_hardware_root());
    bool rests = watch->all_were_idle && !line_child_is_open(&watch->worker) &&
                 (is_unused || !json_array_size(json_object_get(watch->answer, "gpus"))) &&
                 now - watch->answered_at < LONGEST_REST_SECONDS;
    if (!rests && !watch->asked_at)
        ask(watch, arena);
    await_answer(watch, arena);

    struct machine *machine = machine_of_worker(arena, watch->answer);
    machine = machine ? machine : machine_of_worker(arena, NULL);
    if (watch->problem)
        *problem = text_format(arena, DRIVER_IS_BROKEN "%s", json_string_value(watch->problem));
    else if (watch->asked_at)
        *problem = "the NVIDIA driver has not answered yet";
    watch->all_were_idle = !*problem && is_all_idle(machine);
    if (watch->all_were_idle && (is_unused || !machine->kind.gpus->count ||
                                 now - watch->started_at > LONGEST_IDLE_WORKER_SECONDS))
        line_child_stop(&watch->worker);
    line_child_is_gone(&watch->worker);

    for (uint32_t i = 0; i < machine->kind.gpus->count; i++) {
        struct gpu_state *state = &machine->states[i];
        if (rests)
            state->activity.idle_ms = state->activity.work_ago_ms = state->activity.millijoules = 0;
        if (*problem) {
            state->activity = GPU_ACTIVITY_UNKNOWN;
            state->processes.count = 0;
        }
    }
    return machine;
}

void machine_watch_end(struct machine_watch *watch)
{
    line_child_stop(&watch->worker);
    json_decref(watch->answer);
    json_decref(watch->problem);
}
