// A replica that is down is first judged, which records the end of the attempt, and later started
// again, which begins the next. Other replicas run on meanwhile. Those that fail together, as on a
// lost host, are judged and started together.
#include "workflow/run/recovery.h"

#include <string.h>

#include "os/clock.h"
#include "workflow/plan/attempts.h"
#include "workflow/run/attempt_record.h"
#include "workflow/run/findings.h"
#include "workflow/run/ports.h"

enum { MOST_MOVES_TOLD = 4 };

#define LOOK_SECONDS 0.05

struct replica_history {
    struct failures failures;
    struct findings latest;
    struct decision decision;
    double start_at;             // 0 unless it has been judged, and is to start again
    struct device_list suspects; // what its latest swap has set aside
};

struct recovery {
    struct launch *launch;
    struct recovery_options options;
    struct arena *arena;
    const struct watched_replicas *replicas;
    struct replica_history *histories;
    bool *marked; // tasks
    struct attempt_record record;
    double look_at;
    const char *told; // the latest evidence of those that are judged together
};

static PRINTF_LIKE(2, 3) void tell(const struct recovery *recovery, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    console_notice(recovery->launch->console, text_vformat(recovery->arena, format, arguments));
    va_end(arguments);
}

static const char *replica_name(const struct recovery *recovery, size_t replica)
{
    const struct tasks *tasks = &recovery->launch->tasks;
    const struct task *task = &tasks->items[recovery->replicas->items[replica].tasks.items[0]];
    return recovery->replicas->count == 1 ? "the run"
                                          : text_format(recovery->arena, "/job:%s/replica:%u",
                                                        task_job(tasks, task)->name, task->replica);
}

static void mark(struct recovery *recovery, size_t replica, bool is_marked)
{
    LIST_EACH (task, &recovery->replicas->items[replica].tasks)
        recovery->marked[*task] = is_marked;
}

static bool is_marked(const struct recovery *recovery, size_t replica)
{
    return recovery->marked[recovery->replicas->items[replica].tasks.items[0]];
}

static void go_on_after(const struct recovery *recovery, struct error *error,
                        const char *consequence)
{
    error_note(error, "%s", consequence);
    recovery->launch->context->on_warning(error);
}

static void record_end(const struct recovery *recovery, const struct attempt_end *end)
{
    struct error error = {.arena = recovery->arena};
    if (!planner_end_attempt(recovery->options.planner, end, &error))
        go_on_after(recovery, &error, "how the attempt ended is not recorded yet");
}

static void give_up(struct recovery *recovery, size_t replica, const char *reason)
{
    struct replica_history *history = &recovery->histories[replica];
    struct attempt_end *end = &history->latest.end;
    if (reason)
        tell(recovery, "%s is not started again: %s", replica_name(recovery, replica), reason);
    attempt_record_give_up(&recovery->record, *end, reason);
    history->start_at = 0;
    run_monitor_give_up(
        recovery->launch->monitor, replica,
        (struct run_result){end->exit_status, .first_failed = end->first_failed_task});
}

static void list_unusable_hosts(const struct recovery *recovery)
{
    const struct launch *launch = recovery->launch;
    LIST_EACH (device, launch->avoided)
        if (launch->route.news(launch->route.context, device->host).is_at_fault)
            unusable_add(recovery->options.unusable,
                         launch->tasks.cluster->hosts.items[device->host].name);
}

// Many replicas may have the same evidence.
static void tell_once(struct recovery *recovery, const char *evidence)
{
    if (!text_equal(evidence, recovery->told))
        tell(recovery, "%s", evidence);
    recovery->told = evidence;
}

static void tell_findings(struct recovery *recovery, const struct findings *findings)
{
    const struct launch *launch = recovery->launch;
    const struct attempt_end *end = &findings->end;
    // A plain failure has been told of already, as has a lost host or a drain.
    if ((!findings->failure.has_cause && strchr(end->evidence, ';')) ||
        end->outcome == ATTEMPT_HUNG ||
        (end->outcome == ATTEMPT_HOST_LOST && !findings->failure.has_cause))
        tell_once(recovery, end->evidence);
    if (!end->last_lines)
        return;
    const struct task *task = &launch->tasks.items[findings->task_at_fault];
    if (!console_shows_task(launch->console, &launch->tasks, task))
        tell(recovery, "the last lines of %s:\n%.*s",
             task_name(recovery->arena, &launch->tasks, task), (int)strlen(end->last_lines) - 1,
             end->last_lines);
}

static const char *reason_to_give_up(struct recovery *recovery, size_t replica)
{
    const struct tasks *tasks = &recovery->launch->tasks;
    const struct replica_history *history = &recovery->histories[replica];
    uint32_t restarts = recovery->launch->rules->restarts;
    if (history->decision.action == ACTION_GIVE_UP)
        return restarts ? text_format(recovery->arena, "it has had its %u restart%s", restarts,
                                      text_plural(restarts))
                        : NULL;
    LIST_EACH (device, &history->suspects)
        unusable_remove(recovery->options.unusable, tasks->cluster->hosts.items[device->host].name);
    return history->decision.action == ACTION_FOLLOWED_TASK
               ? "the failure has followed the task to other devices, so the cause is the program"
               : "it has failed in the same way from the start, on several devices, so the cause "
                 "is the program";
}

static void decide(struct recovery *recovery, size_t replica, const struct device_checks *bad)
{
    struct launch *launch = recovery->launch;
    const struct watched_replica *watched = &recovery->replicas->items[replica];
    struct replica_history *history = &recovery->histories[replica];
    history->latest = findings_of(launch, watched, bad);
    LIST_ADD(recovery->arena, &history->failures, history->latest.failure);
    history->decision = decision_make(&history->failures, launch->rules->restarts);
    if (history->decision.action > ACTION_GIVE_UP)
        history->latest.end.suspected = (struct device_ref){0};
    attempt_record_add(&recovery->record, history->latest.end);
    tell_findings(recovery, &history->latest);
    if (watched->unkillable != NO_TASK) {
        const struct task *task = &launch->tasks.items[watched->unkillable];
        const char *host = task_host(&launch->tasks, task);
        unusable_add(recovery->options.unusable, host);
        launch->route.abandon(launch->route.context, task->host,
                              text_format(recovery->arena,
                                          "%s is set aside, since a task there cannot be killed",
                                          host));
    }
    if (history->decision.action >= ACTION_GIVE_UP) {
        give_up(recovery, replica, reason_to_give_up(recovery, replica));
        return;
    }
    history->start_at = clock_seconds() + history->decision.delay_seconds;
    if (history->decision.delay_seconds)
        tell(recovery, "waiting %u s, since the last attempts made no progress",
             history->decision.delay_seconds);
}

// What fails after a signal to end is no evidence of anything.
static void judge_cancelled(struct recovery *recovery)
{
    struct run_monitor *monitor = recovery->launch->monitor;
    for (size_t i = 0; i < recovery->replicas->count; i++)
        if (is_marked(recovery, i))
            run_monitor_give_up(monitor, i,
                                run_monitor_result_of(monitor, &recovery->replicas->items[i]));
}

// The first record is made before the check, which is slow, in case this process is killed.
static void judge(struct recovery *recovery)
{
    recovery->told = NULL;
    struct attempt_record before = recovery->record;
    struct device_checks bad = {0};
    for (size_t i = 0; i < recovery->replicas->count; i++)
        if (is_marked(recovery, i))
            attempt_record_add(
                &before, findings_of(recovery->launch, &recovery->replicas->items[i], &bad).end);
    record_end(recovery, &before.end);

    struct error error = {.arena = recovery->arena};
    if (!planner_check_again(recovery->options.planner, recovery->marked, &bad, &error))
        go_on_after(recovery, &error, "the devices were not all checked after the failure");
    for (size_t i = 0; i < recovery->replicas->count; i++)
        if (is_marked(recovery, i))
            decide(recovery, i, &bad);
    record_end(recovery, &recovery->record.end);
}

// The suspect's host; or where there is only one host, its GPUs.
static void set_suspect_aside(struct recovery *recovery, struct replica_history *history)
{
    struct launch *launch = recovery->launch;
    const struct task *task = &launch->tasks.items[history->latest.failure.suspect];
    history->suspects.count = 0;
    if (launch->tasks.cluster->hosts.count > 1)
        LIST_ADD(recovery->arena, &history->suspects, (struct device){task->host, NO_GPU, 0});
    else if (task->devices->physical != NO_GPU)
        for (uint32_t i = 0; i < task_job(&launch->tasks, task)->devices_per_task; i++)
            LIST_ADD(recovery->arena, &history->suspects, task->devices[i]);
    LIST_EACH (device, &history->suspects)
        LIST_ADD(recovery->arena, launch->avoided, *device);
}

static void take_suspects_back(struct recovery *recovery, struct replica_history *history)
{
    struct device_list *avoided = recovery->launch->avoided;
    LIST_EACH (suspect, &history->suspects)
        LIST_EACH (device, avoided)
            if (device->host == suspect->host && device->physical == suspect->physical) {
                *device = avoided->items[--avoided->count];
                break;
            }
    history->suspects.count = 0;
}

static bool is_swapping(const struct recovery *recovery, size_t replica)
{
    return is_marked(recovery, replica) &&
           recovery->histories[replica].decision.action == ACTION_SWAP;
}

static void note_swap(struct recovery *recovery, struct replica_history *history)
{
    const struct cluster *cluster = recovery->launch->tasks.cluster;
    if (!history->suspects.count)
        return;
    struct device first = history->suspects.items[0];
    const char *host = cluster->hosts.items[first.host].name;
    history->failures.items[history->failures.count - 1].was_swapped = true;
    if (first.physical == NO_GPU)
        unusable_add(recovery->options.unusable, host);
    tell(recovery, "%s%s is set aside, since failures have pointed to it twice; it is not drained",
         host, first.physical == NO_GPU ? "" : text_format(recovery->arena, ":%d", first.physical));
}

// A suspect is kept if nothing can replace it.
static bool place_next(struct recovery *recovery, struct placement *placement, struct error *error)
{
    struct planner *planner = recovery->options.planner;
    bool swaps = false;
    for (size_t i = 0; i < recovery->replicas->count; i++)
        if (is_swapping(recovery, i)) {
            set_suspect_aside(recovery, &recovery->histories[i]);
            swaps = true;
        }
    bool placed =
        planner_next_attempt(planner, &recovery->record.end, recovery->marked, placement, error);
    for (size_t i = 0; i < recovery->replicas->count; i++)
        if (is_swapping(recovery, i))
            (placed ? note_swap : take_suspects_back)(recovery, &recovery->histories[i]);
    return placed || (swaps && planner_next_attempt(planner, &recovery->record.end,
                                                    recovery->marked, placement, error));
}

// "n2 to n4", for each pair of hosts, or "n2:1 to n2:3" within one.
static const char *describe_moves(const struct recovery *recovery, const struct tasks *next)
{
    const struct tasks *tasks = &recovery->launch->tasks;
    struct strings moves = {0};
    for (uint32_t i = 0; i < tasks->count && moves.count <= MOST_MOVES_TOLD; i++) {
        const struct task *from = &tasks->items[i], *to = &next->items[i];
        const char *move = NULL;
        if (from->host != to->host)
            move = text_format(recovery->arena, "%s to %s", task_host(tasks, from),
                               task_host(next, to));
        for (uint32_t n = 0; !move && n < task_job(tasks, from)->devices_per_task; n++)
            if (from->devices[n].physical != to->devices[n].physical)
                move = text_format(recovery->arena, "%s:%d to %s:%d", task_host(tasks, from),
                                   from->devices[n].physical, task_host(next, to),
                                   to->devices[n].physical);
        if (move && !(moves.count && text_equal(move, moves.items[moves.count - 1])))
            LIST_ADD(recovery->arena, &moves, moves.count == MOST_MOVES_TOLD ? "and more" : move);
    }
    return moves.count ? text_format(recovery->arena, "with ranks moved from %s",
                                     text_join(recovery->arena, &moves, ", "))
                       : "on the same devices";
}

static bool take_placement(struct recovery *recovery, const struct placement *placement,
                           struct error *error)
{
    struct launch *launch = recovery->launch;
    struct tasks next = launch->tasks;
    if (placement->id != next.placement->id &&
        !tasks_list(recovery->arena, COPY_ARRAY(recovery->arena, placement, 1), next.framework,
                    recovery->options.command, &next, error))
        return false;
    struct strings names = {0};
    for (size_t i = 0; i < recovery->replicas->count; i++)
        if (is_marked(recovery, i) && names.count <= MOST_MOVES_TOLD)
            LIST_ADD(recovery->arena, &names,
                     names.count == MOST_MOVES_TOLD ? "and more" : replica_name(recovery, i));
    tell(recovery, "attempt %u: starting %s again, %s", placement->attempt,
         text_join(recovery->arena, &names, ", "), describe_moves(recovery, &next));
    ports_keep(&next, &launch->tasks, recovery->marked);
    launch->tasks = next;
    const struct environment *old = &launch->environment;
    launch->environment = (struct environment){.arena = old->arena,
                                               .tasks = old->tasks,
                                               .from_gpus_option = old->from_gpus_option,
                                               .add_address = old->add_address,
                                               .context = old->context,
                                               .attempt = placement->attempt,
                                               .given = old->given};
    return true;
}

static bool start_marked(struct recovery *recovery, struct error *error)
{
    struct placement placement;
    if (!place_next(recovery, &placement, error))
        return false;
    recovery->record.has_end = false;
    while (take_placement(recovery, &placement, error)) {
        if (launch_again(recovery->launch, recovery->marked))
            return true;
        if (launch_is_ending(recovery->launch) ||
            !planner_next_attempt(recovery->options.planner, NULL, recovery->marked, &placement,
                                  error))
            break;
    }
    return false;
}

// False, with nothing changed, if there is too little room for several replicas together.
static bool start_or_give_up(struct recovery *recovery, bool are_several)
{
    struct error error = {.arena = recovery->arena};
    for (size_t i = 0; i < recovery->replicas->count && !recovery->record.has_end; i++)
        if (is_marked(recovery, i))
            attempt_record_repeat(&recovery->record, recovery->histories[i].latest.end);
    bool started = !launch_is_ending(recovery->launch) && start_marked(recovery, &error);
    bool lacks_room = error.status == STATUS_NO_PLAN || error.status == STATUS_CHECK_FAILED;
    if (!started && lacks_room && are_several)
        return false;
    const char *reason = NULL;
    if (!started && error.message)
        reason = text_format(recovery->arena, "%s%s", lacks_room ? "no spare is left: " : "",
                             error.message);
    for (size_t i = 0; i < recovery->replicas->count; i++) {
        if (!is_marked(recovery, i))
            continue;
        recovery->histories[i].start_at = 0;
        if (!started)
            give_up(recovery, i, reason);
    }
    recovery->options.unusable->is_wanted |= !started && lacks_room;
    return true;
}

// The last spare may still serve one of them, and others may need none.
static void start_again(struct recovery *recovery)
{
    LIST(size_t) due = {0};
    for (size_t i = 0; i < recovery->replicas->count; i++)
        if (is_marked(recovery, i))
            LIST_ADD(recovery->arena, &due, i);
    if (start_or_give_up(recovery, due.count > 1))
        return;
    LIST_EACH (replica, &due)
        mark(recovery, *replica, false);
    LIST_EACH (replica, &due) {
        mark(recovery, *replica, true);
        start_or_give_up(recovery, false);
        mark(recovery, *replica, false);
    }
}

// Marks the replicas that are down and have not been judged, or else those whose start is due.
static bool mark_down(struct recovery *recovery, bool judged)
{
    bool any = false, is_ending = run_monitor_is_ending(recovery->launch->monitor);
    for (size_t i = 0; i < recovery->replicas->count; i++) {
        double start_at = recovery->histories[i].start_at;
        bool is_due = judged ? start_at && (is_ending || clock_seconds() >= start_at) : !start_at;
        mark(recovery, i, recovery->replicas->items[i].state == REPLICA_DOWN && is_due);
        any |= is_marked(recovery, i);
    }
    return any;
}

static void recover(struct recovery *recovery)
{
    struct launch *launch = recovery->launch;
    if (!run_monitor_count(launch->monitor, REPLICA_DOWN) ||
        run_monitor_count(launch->monitor, REPLICA_FAILING) ||
        run_monitor_count(launch->monitor, REPLICA_STOPPING))
        return;
    // While replicas wait out a delay, this is called for each message of those that run.
    if (clock_seconds() < recovery->look_at)
        return;
    if (mark_down(recovery, false))
        (launch->console->asked_to_end ? judge_cancelled : judge)(recovery);
    if (mark_down(recovery, true))
        start_again(recovery);
    if (run_monitor_count(launch->monitor, REPLICA_DOWN))
        recovery->look_at = clock_seconds() + LOOK_SECONDS;
}

struct attempt_end recovery_follow(struct launch *launch, struct recovery_options options)
{
    struct arena *arena = launch->context->arena;
    const struct watched_replicas *replicas = run_monitor_replicas(launch->monitor);
    struct recovery recovery = {launch,
                                options,
                                arena,
                                replicas,
                                NEW_ARRAY(arena, struct replica_history, replicas->count),
                                .marked = NEW_ARRAY(arena, bool, launch->tasks.count),
                                .record.launch = launch};
    while (launch_follow(launch)) {
        options.on_step(options.owner);
        recover(&recovery);
    }
    list_unusable_hosts(&recovery);
    return attempt_record_finish(&recovery.record, launch_close(launch));
}
