// Testing each device by itself, and telling a bad GPU from a driver that has stalled for all.
#include "cuda/worker_session.h"

struct device_workers {
    struct host_checker *checker;
    const uint32_t *targets;
    struct worker_session *workers;
    size_t count;
    double weight;                          // this step's fraction of the progress
    enum probe_priority priority[MAX_GPUS]; // by physical index
    bool driver_works;                      // the latest worker got through
};

static void show_slowest(struct worker_session *worker)
{
    const struct device_workers *all = worker->context;
    double slowest = 1;
    for (size_t i = 0; i < all->count; i++)
        slowest = MIN(slowest, all->workers[i].finished ? 1 : all->workers[i].fraction);
    worker->checker->progress(worker->checker->context, all->weight * slowest);
}

// Runs the workers of `count` targets side by side.
static bool run_workers(struct device_workers *all, size_t first, size_t count, struct error *error)
{
    struct host_checker *checker = all->checker;
    struct timed_child *children = NEW_ARRAY(checker->arena, struct timed_child, count);
    for (size_t i = first; i < first + count; i++) {
        struct check_target *target = &checker->found[all->targets[i]];
        struct check_spec own = {checker->spec->host, checker->spec->full,
                                 .targets = {.items = target, .count = 1}};
        all->workers[i] = (struct worker_session){checker, show_slowest, .context = all};
        worker_session_prepare(&all->workers[i], &children[i - first], "device", &own,
                               target->uuid ? target->uuid : "");
    }
    timed_children_run(checker->arena, children, count);
    for (size_t i = first; i < first + count; i++)
        if (!worker_session_close(&all->workers[i], error))
            return false;
    return true;
}

static bool has_failed(const struct worker_session *worker)
{
    return worker->check.verdict == VERDICT_FAILED;
}

static bool needs_retest(const struct worker_session *worker)
{
    return (worker->inconclusive || worker->driver_error) && !has_failed(worker);
}

static enum probe_priority probe_priority_of(const struct worker_session *worker)
{
    return has_failed(worker) || worker->driver_error ? PROBE_NEVER
           : worker->inconclusive                     ? PROBE_IF_NEEDED
                                                      : PROBE_FIRST;
}

static bool is_gpu(const struct device_workers *all, size_t i)
{
    return all->checker->found[all->targets[i]].physical != NO_GPU;
}

static void set_probe_priority(struct device_workers *all, size_t i, enum probe_priority priority)
{
    if (is_gpu(all, i))
        all->priority[all->checker->physical[all->targets[i]]] = priority;
}

// Adds a finding to a worker that needs a retest, unless a second run clears it. Sets
// `*driver_problem` instead where no GPU can be blamed.
static bool retest_alone(struct device_workers *all, size_t i, const char **driver_problem,
                         struct error *error)
{
    struct worker_session *worker = &all->workers[i];
    set_probe_priority(all, i, PROBE_NEVER);
    enum driver_state state = all->driver_works || !is_gpu(all, i)
                                  ? DRIVER_WORKS
                                  : driver_probe(all->checker, all->priority);
    if (worker->inconclusive && state != DRIVER_STALLED && !run_workers(all, i, 1, error))
        return false;
    all->driver_works = is_gpu(all, i) && !worker->inconclusive && state == DRIVER_WORKS;
    if (!needs_retest(worker)) {
        set_probe_priority(all, i, probe_priority_of(worker));
        return true;
    }

    const char *problem = worker->inconclusive ? worker->inconclusive : worker->driver_error;
    bool started = check_find(&worker->check, TEST_IDENTITY, NULL) || !is_gpu(all, i);
    bool opened = check_find(&worker->check, "allocation", NULL) || !is_gpu(all, i);
    if (state == DRIVER_STALLED ||
        (state == DRIVER_UNPROVEN && !(worker->inconclusive && started))) {
        *driver_problem = problem;
        return true;
    }
    // A refusal that names its cause says nothing of the GPU's health.
    struct finding finding = {"start", "busy", .detail = problem};
    if (worker->inconclusive)
        finding = (struct finding){
            opened ? "worker" : "start", "failed",
            .detail = text_format(all->checker->arena, "%s, and again when tested alone", problem)};
    check_add_finding(all->checker->arena, &worker->check, finding);
    return true;
}

bool host_checker_test_devices(struct host_checker *checker, const uint32_t *targets, size_t count,
                               double weight, struct error *error)
{
    struct arena *arena = checker->arena;
    struct device_workers all = {checker, targets, NEW_ARRAY(arena, struct worker_session, count),
                                 count, .weight = weight};
    if (!run_workers(&all, 0, count, error))
        return false;
    for (size_t i = 0; i < count; i++)
        set_probe_priority(&all, i, probe_priority_of(&all.workers[i]));

    const char *driver_problem = NULL;
    bool any_failed = false;
    for (size_t i = 0; i < count; i++) {
        struct worker_session *worker = &all.workers[i];
        struct device_check *check = &checker->checks[targets[i]];
        bool undecided = needs_retest(worker);
        if (undecided && !driver_problem && !retest_alone(&all, i, &driver_problem, error))
            return false;
        *check = worker->check;
        if (undecided && driver_problem)
            check_add_finding(arena, check,
                              (struct finding){"start", "busy", .detail = driver_problem});
        any_failed |= check->verdict == VERDICT_FAILED;
    }
    // A GPU that has failed is the likely cause, and its verdict must not be lost.
    return !driver_problem || any_failed || driver_is_broken(error, driver_problem);
}
