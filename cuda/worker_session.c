#include "cuda/worker_session.h"

#include <signal.h>

// The first GPU that is tried may be the very one that stalls the driver.
enum { PROBES = 2 };

static void read_line(void *context, const char *line)
{
    struct worker_session *worker = context;
    const struct inspection *inspection = worker->inspection;
    struct arena *arena = inspection->arena;
    json_t *message = json_loads(line, 0, NULL);
    struct finding finding;
    if (json_object_get(message, "step")) {
        worker->step = message_string(arena, message, "step");
        double fraction = json_number_value(json_object_get(message, "fraction"));
        worker->finished = fraction == 1;
        worker->fraction = worker->finished ? worker->fraction : fraction;
        worker->timed->deadline_ms = message_flag(message, "starting")
                                         ? inspection->patience.starting_ms
                                         : inspection->patience.working_ms;
    } else if (json_object_get(message, "pair")) {
        worker->pair = message_integer(message, "pair");
        worker->direct = message_flag(message, "direct");
    } else if (json_object_get(message, "error")) {
        worker->broken = message_string(arena, message, "error");
    } else if (json_object_get(message, "doubt")) {
        worker->doubt = message_string(arena, message, "doubt");
    } else if (message_read_finding(arena, message, &finding)) {
        if (json_object_get(message, "target"))
            LIST_ADD(arena, &worker->of_targets,
                     (struct target_finding){message_integer(message, "target"), finding});
        else
            check_add_finding(arena, &worker->check, finding);
    }
    json_decref(message);
    if (inspection->progress && worker->changed)
        worker->changed(worker);
}

void worker_session_prepare(struct worker_session *worker, struct timed_child *timed,
                            const char *task, const struct host_work *work, const char *uuids)
{
    // The first would make every launch wait, which spoils the timings. The others forbid PTX.
    static const char *const unset[] = {"CUDA_LAUNCH_BLOCKING", "CUDA_DISABLE_PTX_JIT",
                                        "CUDA_DISABLE_JIT"};
    struct arena *arena = worker->inspection->arena;
    *worker = (struct worker_session){worker->inspection, worker->changed, worker->context, timed,
                                      .step = "starting"};
    *timed = worker_child(arena, task, worker->inspection->patience);
    timed->child.input = work_text(arena, work);
    timed->on_line = read_line;
    timed->context = worker;
    child_set_variable(arena, &timed->child, "CUDA_VISIBLE_DEVICES", uuids);
    for (size_t i = 0; i < COUNT_OF(unset); i++)
        child_set_variable(arena, &timed->child, unset[i], NULL);
}

static bool crashed(const struct child *child)
{
    return child->state == CHILD_SIGNALLED &&
           (child->code == SIGSEGV || child->code == SIGBUS || child->code == SIGILL ||
            child->code == SIGFPE || child->code == SIGABRT);
}

bool worker_session_close(struct worker_session *worker, struct error *error)
{
    struct arena *arena = worker->inspection->arena;
    const struct timed_child *timed = worker->timed;
    // However long the driver takes to let go of a GPU, the tests are over.
    if (timed_child_succeeded(timed) || worker->finished)
        return true;
    const char *what = text_format(arena, "while %s, the worker %s", worker->step,
                                   timed_child_outcome(arena, timed));
    if (!timed_child_timed_out(timed) && !crashed(&timed->child))
        return error_fail(error, STATUS_SYSTEM, "the check was cut short: %s", what);
    if (!worker->doubt)
        worker->doubt = what;
    return true;
}

bool worker_session_run(struct worker_session *worker, const char *task,
                        const struct host_work *work, const char *uuids, struct error *error)
{
    struct arena *arena = worker->inspection->arena;
    worker_session_prepare(worker, NEW(arena, struct timed_child), task, work, uuids);
    timed_children_run(arena, worker->timed, 1);
    return worker_session_close(worker, error);
}

static int32_t least_suspected(const struct machine *machine, const enum suspicion *suspicion)
{
    int32_t best = NO_GPU;
    for (uint32_t id = 0; id < machine->kind.visible.count; id++) {
        uint8_t gpu = machine->kind.visible.physical[id];
        if (!machine->states[gpu].fault &&
            suspicion[gpu] < (best == NO_GPU ? NEVER_PROBE : suspicion[best]))
            best = gpu;
    }
    return best;
}

enum driver_state driver_probe(struct inspection *inspection, const enum suspicion *suspicion)
{
    const struct machine *machine = inspection->machine;
    enum suspicion *order = COPY_ARRAY(inspection->arena, suspicion, machine->kind.gpus->count);
    enum driver_state state = DRIVER_UNPROVEN;
    for (int32_t probe = 0, gpu; probe < PROBES && state != DRIVER_WORKS &&
                                 (gpu = least_suspected(machine, order)) != NO_GPU;
         probe++) {
        struct target other = {gpu, .uuid = machine->kind.gpus->gpus[gpu].uuid};
        struct host_work work = {inspection->work->host, .targets = {.items = &other, .count = 1}};
        struct worker_session worker = {.inspection = inspection};
        worker_session_run(&worker, "start", &work, other.uuid,
                           &(struct error){.arena = inspection->arena});
        state = worker.finished && !worker.broken     ? DRIVER_WORKS
                : timed_child_timed_out(worker.timed) ? DRIVER_STALLED
                                                      : DRIVER_UNPROVEN;
        order[gpu] = ALREADY_PROBED;
    }
    return state;
}
