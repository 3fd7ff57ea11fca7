#include "cuda/inspect.h"

#include <signal.h>

void check_add_finding(struct arena *arena, struct device_check *check, struct finding finding)
{
    LIST_ADD(arena, &check->findings, finding);
    const char *why = finding.detail ? finding.detail : finding.test;
    if (text_equal(finding.result, "failed")) {
        check->reason = check->verdict == VERDICT_FAILED
                            ? text_format(arena, "%s; %s", check->reason, why)
                            : why;
        check->verdict = VERDICT_FAILED;
    } else if (check->verdict == VERDICT_FAILED) {
        return;
    } else if (text_equal(finding.result, "busy")) {
        check->verdict = VERDICT_BUSY;
        check->reason = why;
    } else if (text_equal(finding.test, "memory") && text_equal(finding.result, "passed")) {
        check->verdict = VERDICT_PASSED; // the first test in which a kernel runs
    } else if (text_equal(finding.result, "unchecked") && check->verdict == VERDICT_UNCHECKED) {
        check->reason = why;
    }
}

static void hear(void *context, const char *line)
{
    struct hearing *hearing = context;
    const struct inspection *inspection = hearing->inspection;
    struct arena *arena = inspection->arena;
    json_t *message = json_loads(line, 0, NULL);
    struct finding finding;
    if (json_object_get(message, "step")) {
        hearing->step = message_string(arena, message, "step");
        hearing->fraction = json_number_value(json_object_get(message, "fraction"));
        hearing->child->deadline_ms = message_flag(message, "starting")
                                          ? inspection->patience.starting_ms
                                          : inspection->patience.working_ms;
    } else if (json_object_get(message, "error")) {
        hearing->broken = message_string(arena, message, "error");
    } else if (message_read_finding(arena, message, &finding)) {
        LIST_ADD(arena, &hearing->findings, finding);
    }
    json_decref(message);
    if (inspection->progress && hearing->changed)
        hearing->changed(hearing);
}

void hearing_prepare(struct hearing *hearing, const char *task, const struct host_work *work,
                     const char *uuids)
{
    struct arena *arena = hearing->inspection->arena;
    struct child *child = hearing->child;
    *child = worker_child(arena, task, hearing->inspection->patience);
    child->input = work_text(arena, work);
    child->on_line = hear;
    child->context = hearing;
    LIST_ADD(arena, &child->environment, text_format(arena, "CUDA_VISIBLE_DEVICES=%s", uuids));
    // It would make every launch wait, which spoils the timings.
    LIST_ADD(arena, &child->environment, "CUDA_LAUNCH_BLOCKING");
    hearing->step = "starting";
}

static bool crashed(const struct child *child)
{
    return child->end == CHILD_SIGNALLED &&
           (child->code == SIGSEGV || child->code == SIGBUS || child->code == SIGILL ||
            child->code == SIGFPE || child->code == SIGABRT);
}

bool hearing_close(struct hearing *hearing, const char *test, struct error *error)
{
    struct arena *arena = hearing->inspection->arena;
    const struct child *child = hearing->child;
    if (child_succeeded(child))
        return true;
    const char *what =
        text_format(arena, "while %s, the worker %s", hearing->step, child_outcome(arena, child));
    if (child->end != CHILD_TIMED_OUT && child->end != CHILD_STUCK && !crashed(child))
        return error_fail(error, STATUS_SYSTEM, "the check was cut short: %s", what);
    // Without GPUs there is no driver to blame.
    if (hearing->fraction == 0 && hearing->inspection->machine)
        hearing->broken = what;
    else
        LIST_ADD(arena, &hearing->findings, (struct finding){test, "failed", .detail = what});
    return true;
}

struct round {
    struct hearing *hearings;
    uint32_t *targets;
    size_t count;
    double weight; // in the whole of the progress
};

static void show_slowest(struct hearing *hearing)
{
    const struct round *round = hearing->context;
    double slowest = 1;
    for (size_t i = 0; i < round->count; i++)
        slowest = MIN(slowest, round->hearings[i].fraction);
    hearing->inspection->progress(hearing->inspection->context, round->weight * slowest);
}

static bool broke_for(const struct inspection *inspection, const struct round *round,
                      uint32_t physical)
{
    for (size_t i = 0; i < round->count; i++)
        if (round->hearings[i].broken && inspection->physical[round->targets[i]] == physical)
            return true;
    return false;
}

// Whether CUDA starts for some other GPU. It does not open that GPU, which may be anyone's.
static bool driver_works_elsewhere(struct inspection *inspection, const struct round *round)
{
    const struct machine *machine = inspection->machine;
    for (uint32_t id = 0; id < machine->kind.visible.count; id++) {
        uint32_t physical = machine->kind.visible.physical[id];
        if (machine->states[physical].fault || broke_for(inspection, round, physical))
            continue;
        struct target other = {(int32_t)physical, .uuid = machine->kind.gpus->gpus[physical].uuid};
        struct host_work work = {inspection->work->host, .targets = {.items = &other, .count = 1}};
        struct child child;
        struct hearing hearing = {.inspection = inspection, .child = &child};
        hearing_prepare(&hearing, "start", &work, other.uuid);
        children_run(inspection->arena, &child, 1);
        return child_succeeded(&child) && !hearing.broken;
    }
    return false;
}

// A refusal may be a passing fault of the driver's, and one bad GPU can make it hang for all. So a
// GPU is drained only if the driver hung or crashed for it alone.
static bool judge_driver(struct inspection *inspection, const struct round *round,
                         struct error *error)
{
    size_t broken = 0;
    for (size_t i = 0; i < round->count; i++)
        broken += round->hearings[i].broken != NULL;
    bool works = false;
    for (size_t i = 0; i < round->count; i++) {
        const struct hearing *hearing = &round->hearings[i];
        struct device_check *check = &inspection->checks[round->targets[i]];
        if (!hearing->broken || check->verdict == VERDICT_FAILED)
            continue;
        works = works || driver_works_elsewhere(inspection, round);
        if (!works)
            return driver_is_broken(error, hearing->broken);
        bool guilty = broken == 1 && !child_succeeded(hearing->child);
        check_add_finding(
            inspection->arena, check,
            (struct finding){"start", guilty ? "failed" : "busy", .detail = hearing->broken});
    }
    return true;
}

static bool test_devices(struct inspection *inspection, struct round *round, struct error *error)
{
    struct arena *arena = inspection->arena;
    struct child *children = NEW_ARRAY(arena, struct child, round->count);
    round->hearings = NEW_ARRAY(arena, struct hearing, round->count);
    for (size_t i = 0; i < round->count; i++) {
        struct target *target = &inspection->found[round->targets[i]];
        struct host_work own = {inspection->work->host, inspection->work->full,
                                .targets = {.items = target, .count = 1}};
        round->hearings[i] =
            (struct hearing){inspection, &children[i], show_slowest, .context = round};
        hearing_prepare(&round->hearings[i], "device", &own, target->uuid ? target->uuid : "");
    }
    children_run(arena, children, round->count);

    for (size_t i = 0; i < round->count; i++) {
        if (!hearing_close(&round->hearings[i], "worker", error))
            return false;
        LIST_EACH (finding, &round->hearings[i].findings)
            check_add_finding(arena, &inspection->checks[round->targets[i]], *finding);
    }
    return judge_driver(inspection, round, error);
}

bool check_is_of_another_gpu(const struct device_check *check)
{
    LIST_EACH (finding, &check->findings)
        if (text_equal(finding->test, TEST_IDENTITY))
            return text_equal(finding->result, "failed");
    return false;
}

bool inspect_host(struct inspection *inspection, struct error *error)
{
    struct arena *arena = inspection->arena;
    const struct host_work *work = inspection->work;
    size_t count = work->targets.count;
    inspection->checks = NEW_ARRAY(arena, struct device_check, count);
    inspection->found = COPY_ARRAY(arena, work->targets.items, count);
    if (!patience_read(&inspection->patience, error))
        return false;

    struct round round = {.targets = NEW_ARRAY(arena, uint32_t, count),
                          .weight = work->pairs.count > 0 ? 0.7 : 1};
    bool misdescribed = false;
    for (uint32_t i = 0; i < count; i++) {
        const struct target *target = &work->targets.items[i];
        bool is_gpu = target->physical != NO_GPU;
        if (target->done && !target->passed)
            continue;
        if (is_gpu && !inspection->machine &&
            !(inspection->machine = machine_discover(arena, error)))
            return false;
        if ((!is_gpu || inspect_identify(inspection, i)) && !target->done)
            round.targets[round.count++] = i;
        misdescribed |= check_is_of_another_gpu(&inspection->checks[i]);
    }
    // The plan is void, so it is no use keeping its user waiting.
    if (misdescribed)
        return true;
    return test_devices(inspection, &round, error) &&
           inspect_pairs(inspection, round.weight, error);
}
