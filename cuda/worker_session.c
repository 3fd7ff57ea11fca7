#include "cuda/worker_session.h"

#include <signal.h>

#include "cuda/message.h"

// The first GPU that is tried may be the very one that stalls the driver.
enum { PROBES = 2 };

static void read_line(void *context, const char *line)
{
    struct worker_session *worker = context;
    const struct host_checker *checker = worker->checker;
    struct arena *arena = checker->arena;
    json_t *message = json_loads(line, 0, NULL);
    struct finding finding;
    if (json_object_get(message, "step")) {
        worker->step = message_string(arena, message, "step");
        double fraction = json_number_value(json_object_get(message, "fraction"));
        worker->finished = fraction == 1;
        worker->fraction = worker->finished ? worker->fraction : fraction;
        worker->timed->deadline_ms = message_flag(message, "starting")
                                         ? checker->timeouts.starting_ms
                                         : checker->timeouts.working_ms;
    } else if (json_object_get(message, "pair")) {
        worker->pair = message_integer(message, "pair");
        worker->direct = message_flag(message, "direct");
    } else if (json_object_get(message, "error")) {
        worker->driver_error = message_string(arena, message, "error");
    } else if (json_object_get(message, "doubt")) {
        worker->inconclusive = message_string(arena, message, "doubt");
    } else if (message_read_finding(arena, message, &finding)) {
        if (json_object_get(message, "target"))
            LIST_ADD(arena, &worker->of_targets,
                     (struct target_finding){message_integer(message, "target"), finding});
        else
            check_add_finding(arena, &worker->check, finding);
    }
    json_decref(message);
    if (checker->progress && worker->changed)
        worker->changed(worker);
}

void worker_session_prepare(struct worker_session *worker, struct timed_child *timed,
                            const char *mode, const struct check_spec *spec, const char *uuids)
{
    // The first would make every launch wait, which spoils the timings. The others forbid PTX.
    static const char *const unset[] = {"CUDA_LAUNCH_BLOCKING", "CUDA_DISABLE_PTX_JIT",
                                        "CUDA_DISABLE_JIT"};
    struct arena *arena = worker->checker->arena;
    *worker = (struct worker_session){worker->checker, worker->changed, worker->context, timed,
                                      .step = "starting"};
    *timed = worker_child(arena, mode, worker->checker->timeouts);
    timed->child.input = check_spec_text(arena, spec);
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
    struct arena *arena = worker->checker->arena;
    const struct timed_child *timed = worker->timed;
    // However long the driver takes to let go of a GPU, the tests are over.
    if (timed_child_succeeded(timed) || worker->finished)
        return true;
    const char *what = text_format(arena, "while %s, the worker %s", worker->step,
                                   timed_child_outcome(arena, timed));
    if (!timed_child_timed_out(timed) && !crashed(&timed->child))
        return error_fail(error, STATUS_SYSTEM, "the check was cut short: %s", what);
    if (!worker->inconclusive)
        worker->inconclusive = what;
    return true;
}

bool worker_session_run(struct worker_session *worker, const char *mode,
                        const struct check_spec *spec, const char *uuids, struct error *error)
{
    struct arena *arena = worker->checker->arena;
    worker_session_prepare(worker, NEW(arena, struct timed_child), mode, spec, uuids);
    timed_children_run(arena, worker->timed, 1);
    return worker_session_close(worker, error);
}

static int32_t next_to_probe(const struct machine *machine, const enum probe_priority *priority)
{
    int32_t best = NO_GPU;
    for (uint32_t id = 0; id < machine->kind.visible.count; id++) {
        uint8_t gpu = machine->kind.visible.physical[id];
        if (!machine->states[gpu].fault &&
            priority[gpu] < (best == NO_GPU ? PROBE_NEVER : priority[best]))
            best = gpu;
    }
    return best;
}

enum driver_state driver_probe(struct host_checker *checker, const enum probe_priority *priority)
{
    const struct machine *machine = checker->machine;
    enum probe_priority *order = COPY_ARRAY(checker->arena, priority, machine->kind.gpus->count);
    enum driver_state state = DRIVER_UNPROVEN;
    for (int32_t probe = 0, gpu;
         probe < PROBES && state != DRIVER_WORKS && (gpu = next_to_probe(machine, order)) != NO_GPU;
         probe++) {
        struct check_target other = {gpu, .uuid = machine->kind.gpus->gpus[gpu].uuid};
        struct check_spec spec = {checker->spec->host, .targets = {.items = &other, .count = 1}};
        struct worker_session worker = {.checker = checker};
        worker_session_run(&worker, "start", &spec, other.uuid,
                           &(struct error){.arena = checker->arena});
        state = worker.finished && !worker.driver_error ? DRIVER_WORKS
                : timed_child_timed_out(worker.timed)   ? DRIVER_STALLED
                                                        : DRIVER_UNPROVEN;
        order[gpu] = PROBE_AGAIN;
    }
    return state;
}
