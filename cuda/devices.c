// Testing each device by itself, and telling a bad GPU from a driver that has stalled for all.
#include "cuda/worker_session.h"

struct device_tests {
    struct inspection *inspection;
    const uint32_t *targets;
    struct worker_session *workers;
    size_t count;
    double weight;                      // in the whole of the progress
    enum suspicion suspicion[MAX_GPUS]; // by physical index
    bool driver_works;                  // the latest worker got through
};

static void show_slowest(struct worker_session *worker)
{
    const struct device_tests *tests = worker->context;
    double slowest = 1;
    for (size_t i = 0; i < tests->count; i++)
        slowest = MIN(slowest, tests->workers[i].finished ? 1 : tests->workers[i].fraction);
    worker->inspection->progress(worker->inspection->context, tests->weight * slowest);
}

// Runs the workers of `count` targets side by side.
static bool run_workers(struct device_tests *tests, size_t first, size_t count, struct error *error)
{
    struct inspection *inspection = tests->inspection;
    struct timed_child *children = NEW_ARRAY(inspection->arena, struct timed_child, count);
    for (size_t i = first; i < first + count; i++) {
        struct target *target = &inspection->found[tests->targets[i]];
        struct host_work own = {inspection->work->host, inspection->work->full,
                                .targets = {.items = target, .count = 1}};
        tests->workers[i] = (struct worker_session){inspection, show_slowest, .context = tests};
        worker_session_prepare(&tests->workers[i], &children[i - first], "device", &own,
                               target->uuid ? target->uuid : "");
    }
    timed_children_run(inspection->arena, children, count);
    for (size_t i = first; i < first + count; i++)
        if (!worker_session_close(&tests->workers[i], error))
            return false;
    return true;
}

static bool has_failed(const struct worker_session *worker)
{
    return worker->check.verdict == VERDICT_FAILED;
}

static bool is_in_question(const struct worker_session *worker)
{
    return (worker->doubt || worker->broken) && !has_failed(worker);
}

static enum suspicion suspicion_of(const struct worker_session *worker)
{
    return has_failed(worker) || worker->broken ? NEVER_PROBE
           : worker->doubt                      ? SUSPECTED
                                                : ABOVE_SUSPICION;
}

static bool is_gpu(const struct device_tests *tests, size_t i)
{
    return tests->inspection->found[tests->targets[i]].physical != NO_GPU;
}

static void suspect(struct device_tests *tests, size_t i, enum suspicion suspicion)
{
    if (is_gpu(tests, i))
        tests->suspicion[tests->inspection->physical[tests->targets[i]]] = suspicion;
}

// Adds a finding to a worker that is in question, unless a second run clears it. Sets
// `*driver_problem` instead where no GPU can be blamed.
static bool retest_alone(struct device_tests *tests, size_t i, const char **driver_problem,
                         struct error *error)
{
    struct worker_session *worker = &tests->workers[i];
    suspect(tests, i, NEVER_PROBE);
    enum driver_state state = tests->driver_works || !is_gpu(tests, i)
                                  ? DRIVER_WORKS
                                  : driver_probe(tests->inspection, tests->suspicion);
    if (worker->doubt && state != DRIVER_STALLED && !run_workers(tests, i, 1, error))
        return false;
    tests->driver_works = is_gpu(tests, i) && !worker->doubt && state == DRIVER_WORKS;
    if (!is_in_question(worker)) {
        suspect(tests, i, suspicion_of(worker));
        return true;
    }

    const char *problem = worker->doubt ? worker->doubt : worker->broken;
    bool started = check_find(&worker->check, TEST_IDENTITY, NULL) || !is_gpu(tests, i);
    bool opened = check_find(&worker->check, "allocation", NULL) || !is_gpu(tests, i);
    if (state == DRIVER_STALLED || (state == DRIVER_UNPROVEN && !(worker->doubt && started))) {
        *driver_problem = problem;
        return true;
    }
    // A refusal that names its cause says nothing of the GPU's health.
    struct finding finding = {"start", "busy", .detail = problem};
    if (worker->doubt)
        finding =
            (struct finding){opened ? "worker" : "start", "failed",
                             .detail = text_format(tests->inspection->arena,
                                                   "%s, and again when tested alone", problem)};
    check_add_finding(tests->inspection->arena, &worker->check, finding);
    return true;
}

bool inspect_devices(struct inspection *inspection, const uint32_t *targets, size_t count,
                     double weight, struct error *error)
{
    struct arena *arena = inspection->arena;
    struct device_tests tests = {inspection, targets,
                                 NEW_ARRAY(arena, struct worker_session, count), count,
                                 .weight = weight};
    if (!run_workers(&tests, 0, count, error))
        return false;
    for (size_t i = 0; i < count; i++)
        suspect(&tests, i, suspicion_of(&tests.workers[i]));

    const char *driver_problem = NULL;
    bool any_failed = false;
    for (size_t i = 0; i < count; i++) {
        struct worker_session *worker = &tests.workers[i];
        struct device_check *check = &inspection->checks[targets[i]];
        bool in_question = is_in_question(worker);
        if (in_question && !driver_problem && !retest_alone(&tests, i, &driver_problem, error))
            return false;
        *check = worker->check;
        if (in_question && driver_problem)
            check_add_finding(arena, check,
                              (struct finding){"start", "busy", .detail = driver_problem});
        any_failed |= check->verdict == VERDICT_FAILED;
    }
    // A GPU that has failed is the likely cause, and its verdict must not be lost.
    return !driver_problem || any_failed || driver_is_broken(error, driver_problem);
}
