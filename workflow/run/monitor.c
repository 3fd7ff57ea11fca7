#include "workflow/run/monitor.h"

#include <signal.h>

#include "base/units.h"
#include "os/clock.h"

enum { LAST_LINES = 40, UNKILLABLE_SECONDS = 20 };

// How long a failure that looks like a consequence waits for its cause to show: a peer's own exit,
// or the signal that has cancelled the whole job.
#define CAUSE_SECONDS 1.0
#define ADVANCE_SECONDS 0.05

struct watched_task {
    uint32_t replica, position;
    bool is_running, is_stopping, is_gone;
};

struct run_monitor {
    struct arena *arena;
    struct run_console *console;
    const struct tasks *tasks;
    const struct route *route;
    const struct run_rules *rules;
    struct task_output *output;
    struct watched_task *watched;
    struct watched_replicas replicas;
    size_t counts[REPLICA_OVER + 1];
    uint32_t working; // tasks that are running, and are no service
    bool has_workers, is_ending, lacks_reader, has_news;
    struct stopwatch time;
    double advance_at;
    uint64_t failures, result_as;
    struct run_result result;
    int cut_off_status; // once the run has been cancelled or is out of time
};

// A router with one replica does not depend on the first of eight servers. But under TensorFlow,
// TF_CONFIG joins all jobs by their replicas' numbers.
static void group_tasks(struct run_monitor *monitor)
{
    const struct tasks *tasks = monitor->tasks;
    struct map by_key = {0};
    uint32_t replica = 0;
    for (const struct task *task = tasks->items; task < tasks->items + tasks->count; task++) {
        const struct job *job = task_job(tasks, task);
        if (task->index == 0) {
            uint32_t key[] = {task->replica,
                              tasks->framework == FRAMEWORK_TENSORFLOW ? 0 : job->replicas};
            replica = map_add(monitor->arena, &by_key, COPY_ARRAY(monitor->arena, key, 2),
                              sizeof key, (uint32_t)monitor->replicas.count);
        }
        if (replica == monitor->replicas.count)
            LIST_ADD(monitor->arena, &monitor->replicas,
                     (struct watched_replica){.state = REPLICA_OVER, .is_service = true});
        struct watched_replica *own = &monitor->replicas.items[replica];
        monitor->watched[task_number(tasks, task)] =
            (struct watched_task){replica, (uint32_t)own->tasks.count, .is_gone = true};
        LIST_ADD(monitor->arena, &own->tasks, task_number(tasks, task));
        own->is_service &= job->service;
        monitor->has_workers |= !job->service;
    }
    LIST_EACH (own, &monitor->replicas)
        own->records = NEW_ARRAY(monitor->arena, struct task_record, own->tasks.count);
    monitor->counts[REPLICA_OVER] = monitor->replicas.count;
}

struct run_monitor *run_monitor_new(struct run_console *console, const struct tasks *tasks,
                                    const struct route *route, const struct run_rules *rules,
                                    const regex_t *progress)
{
    struct arena *arena = console->context->arena;
    struct run_monitor *monitor = NEW(arena, struct run_monitor);
    *monitor = (struct run_monitor){arena,
                                    console,
                                    tasks,
                                    route,
                                    rules,
                                    task_output_new(console, tasks, progress),
                                    .watched = NEW_ARRAY(arena, struct watched_task, tasks->count)};
    group_tasks(monitor);
    return monitor;
}

static struct watched_replica *replica_of(const struct run_monitor *monitor, uint32_t task)
{
    return &monitor->replicas.items[monitor->watched[task].replica];
}

static struct task_record *record_of(const struct run_monitor *monitor, uint32_t task)
{
    return &replica_of(monitor, task)->records[monitor->watched[task].position];
}

static bool is_worker(const struct run_monitor *monitor, uint32_t task)
{
    return !task_job(monitor->tasks, &monitor->tasks->items[task])->service;
}

static void set_state(struct run_monitor *monitor, struct watched_replica *replica,
                      enum replica_state state)
{
    monitor->counts[replica->state]--;
    monitor->counts[replica->state = state]++;
    monitor->has_news = true;
}

static void begin_task(struct run_monitor *monitor, uint32_t number, uint32_t attempt)
{
    const struct task *task = &monitor->tasks->items[number];
    struct watched_task *watched = &monitor->watched[number];
    *watched = (struct watched_task){watched->replica, watched->position, .is_running = true};
    bool swaps_gpus = monitor->tasks->cluster->hosts.count == 1;
    *record_of(monitor, number) =
        (struct task_record){.place = swaps_gpus ? (uint32_t)task->devices->physical : task->host,
                             .last_line_at = clock_seconds()};
    monitor->working += is_worker(monitor, number);
    task_output_begin(monitor->output, number, attempt);
}

void run_monitor_begin(struct run_monitor *monitor, const bool *tasks, uint32_t attempt)
{
    double now = stopwatch_read(&monitor->time, false);
    LIST_EACH (replica, &monitor->replicas) {
        if (tasks && !tasks[replica->tasks.items[0]])
            continue;
        set_state(monitor, replica, REPLICA_RUNNING);
        replica->has_hung = false;
        replica->interruption = NULL;
        replica->unkillable = NO_TASK;
        replica->running = replica->not_gone = (uint32_t)replica->tasks.count;
        replica->started_at = replica->progress_at = now;
        LIST_EACH (number, &replica->tasks)
            begin_task(monitor, *number, attempt);
    }
}

static void on_output(void *context, uint32_t number, enum task_stream stream, const char *bytes,
                      size_t length)
{
    struct run_monitor *monitor = context;
    uint32_t lines = task_output_add(monitor->output, number, stream, bytes, length);
    struct watched_replica *replica = replica_of(monitor, number);
    if (!lines || replica->state != REPLICA_RUNNING)
        return;
    record_of(monitor, number)->lines += lines;
    record_of(monitor, number)->last_line_at = clock_seconds();
    replica->progress_at = monitor->time.seconds;
}

// Tells whether it was running, and not stopping already.
static bool stop(struct run_monitor *monitor, uint32_t number)
{
    struct watched_task *task = &monitor->watched[number];
    if (task->is_stopping || task->is_gone)
        return false;
    task->is_stopping = true;
    monitor->route->stop(monitor->route->context, number);
    return task->is_running;
}

static void tell_of_failure(struct run_monitor *monitor, const struct watched_replica *replica,
                            uint32_t stopped)
{
    const struct tasks *tasks = monitor->tasks;
    struct arena *arena = monitor->arena;
    uint32_t first = evidence_weigh(replica->records, (uint32_t)replica->tasks.count).first_failed;
    const struct task *task = &tasks->items[replica->tasks.items[first == NO_TASK ? 0 : first]];
    struct text text = {.arena = arena};
    if (replica->has_hung)
        text_add_format(&text, "/job:%s/replica:%u has made no progress for %s",
                        task_job(tasks, task)->name, task->replica,
                        units_duration(arena, monitor->rules->hang_after_seconds));
    else if (replica->interruption || first == NO_TASK ||
             (monitor->console->asked_to_end && !stopped) ||
             (tasks->count == 1 && !monitor->rules->restarts))
        return;
    else
        text_add_format(&text, "%s %s on %s with status %d", task_name(arena, tasks, task),
                        monitor->console->asked_to_end      ? "ended"
                        : replica->records[first].complains ? "gave up on a peer"
                                                            : "failed",
                        task_host(tasks, task), replica->records[first].status);
    if (stopped)
        text_add_format(&text, "; stopping %u %stask%s", stopped, replica->has_hung ? "" : "other ",
                        text_plural(stopped));
    console_notice(monitor->console, text.bytes);
}

static void stop_replica(struct run_monitor *monitor, struct watched_replica *replica)
{
    set_state(monitor, replica, REPLICA_STOPPING);
    replica->due_at = monitor->time.seconds + UNKILLABLE_SECONDS;
    uint32_t stopped = 0;
    LIST_EACH (number, &replica->tasks)
        stopped += stop(monitor, *number);
    tell_of_failure(monitor, replica, stopped);
}

static void fail(struct run_monitor *monitor, struct watched_replica *replica, bool knows_cause)
{
    if (replica->state == REPLICA_RUNNING) {
        set_state(monitor, replica, REPLICA_FAILING);
        replica->failed_as = ++monitor->failures;
        replica->failed_at = monitor->time.seconds;
        replica->due_at = monitor->time.seconds + CAUSE_SECONDS;
    }
    if (replica->state == REPLICA_FAILING && knows_cause)
        stop_replica(monitor, replica);
}

static void end_task(struct run_monitor *monitor, uint32_t number, int status, bool has_failed)
{
    struct watched_replica *replica = replica_of(monitor, number);
    monitor->watched[number].is_running = false;
    monitor->working -= is_worker(monitor, number);
    monitor->has_news = true;
    replica->running--;
    task_output_flush(monitor->output, number);
    console_task_ended(monitor->console, monitor->tasks, &monitor->tasks->items[number], status);
    if (has_failed) {
        struct task_record *record = record_of(monitor, number);
        record->status = status;
        record->failed_as = ++monitor->failures;
        record->failed_at = clock_seconds();
        record->complains = replica->tasks.count > 1 &&
                            evidence_is_complaint(run_monitor_last_lines(monitor, number));
        bool may_be_cancelled =
            (status == 128 + SIGTERM || replica->interruption) && !monitor->console->asked_to_end;
        fail(monitor, replica, !may_be_cancelled && !(record->complains && replica->running));
    } else if (replica->interruption && !monitor->console->asked_to_end) {
        fail(monitor, replica, false); // it may have saved its work, and exited with 0
    }
    if (replica->state == REPLICA_RUNNING && !replica->running)
        set_state(monitor, replica, REPLICA_OVER);
}

static void forget_task(struct run_monitor *monitor, uint32_t number)
{
    if (monitor->watched[number].is_running)
        end_task(monitor, number, RUN_FAILED, false);
    replica_of(monitor, number)->not_gone -= !monitor->watched[number].is_gone;
    monitor->watched[number].is_gone = monitor->has_news = true;
}

static void on_event(void *context, uint32_t number, struct task_event event)
{
    struct run_monitor *monitor = context;
    const struct watched_task *task = &monitor->watched[number];
    bool is_exit = event.kind == TASK_EXITED || event.kind == TASK_WAS_STOPPED;
    // Tasks that are stopped together with a failed one may have failed too, and that is evidence.
    bool may_fail = !task->is_stopping || replica_of(monitor, number)->state == REPLICA_STOPPING;
    if (is_exit && task->is_running)
        end_task(monitor, number, event.status,
                 event.kind == TASK_EXITED && event.status && may_fail);
    else if (event.kind == TASK_IS_GONE)
        forget_task(monitor, number);
    record_of(monitor, number)->was_suspended |= event.kind == TASK_IS_SUSPENDED;
    record_of(monitor, number)->was_stuck |= event.kind == TASK_IS_STUCK;
}

static void on_notice(void *context, const char *notice)
{
    const struct run_monitor *monitor = context;
    console_notice(monitor->console, notice);
}

struct task_listener run_monitor_listener(struct run_monitor *monitor)
{
    return (struct task_listener){monitor, on_output, on_event, on_notice};
}

void run_monitor_interrupt(struct run_monitor *monitor, uint32_t host, const char *why,
                           enum interruption interruption)
{
    if (monitor->counts[REPLICA_OVER] == monitor->replicas.count)
        return;
    for (uint32_t number = 0; number < monitor->tasks->count; number++) {
        struct watched_replica *replica = replica_of(monitor, number);
        const struct watched_task *task = &monitor->watched[number];
        if (monitor->tasks->items[number].host != host || task->is_gone)
            continue;
        bool matters = (task->is_running && !task->is_stopping) ||
                       replica->state == REPLICA_FAILING || replica->state == REPLICA_STOPPING;
        if (matters && !replica->interruption)
            replica->interruption = why;
        if (matters && interruption != INTERRUPTION_SIGNALLED)
            fail(monitor, replica, task->is_running);
        if (interruption == INTERRUPTION_GONE)
            forget_task(monitor, number);
    }
}

// Without a task that has failed, there is only an interruption. If that has turned out to be the
// whole run's, the other tasks may go on saving their work.
static void advance_failure(struct run_monitor *monitor, struct watched_replica *replica)
{
    if (monitor->console->asked_to_end && !run_monitor_result_of(monitor, replica).status)
        set_state(monitor, replica, replica->running ? REPLICA_RUNNING : REPLICA_OVER);
    else
        stop_replica(monitor, replica);
}

static bool hosts_are_settled(const struct run_monitor *monitor,
                              const struct watched_replica *replica)
{
    const struct route *route = monitor->route;
    LIST_EACH (number, &replica->tasks)
        if (!route->news(route->context, monitor->tasks->items[*number].host).is_settled)
            return false;
    return true;
}

static void advance_stop(struct run_monitor *monitor, struct watched_replica *replica)
{
    bool is_overdue = monitor->time.seconds >= replica->due_at &&
                      (monitor->rules->restarts || replica->has_hung) &&
                      !run_monitor_is_ending(monitor);
    if ((replica->not_gone && !is_overdue) || !hosts_are_settled(monitor, replica))
        return;
    LIST_EACH (number, &replica->tasks)
        if (!monitor->watched[*number].is_gone) {
            replica->unkillable = *number;
            record_of(monitor, *number)->was_stuck = true;
            forget_task(monitor, *number);
        }
    set_state(monitor, replica, REPLICA_DOWN);
}

// A service has nothing to say while it waits for the others.
static bool is_hanging(const struct run_monitor *monitor, const struct watched_replica *replica)
{
    int64_t limit = monitor->rules->hang_after_seconds;
    return limit && !(replica->is_service && monitor->has_workers) &&
           !run_monitor_is_ending(monitor) &&
           monitor->time.seconds - replica->progress_at >= (double)limit;
}

// Stops what ended tasks have left behind too.
static void stop_everything(struct run_monitor *monitor, int status)
{
    run_monitor_stop_all(monitor, status);
    if (monitor->counts[REPLICA_OVER] == monitor->replicas.count)
        monitor->route->signal(monitor->route->context, (struct caught){.signal = SIGTERM});
}

static bool time_is_up(const struct run_monitor *monitor)
{
    return monitor->console->time_up_at && clock_seconds() >= monitor->console->time_up_at;
}

void run_monitor_cut_off_if_due(struct run_monitor *monitor)
{
    bool is_cancelled = monitor->console->is_cancelled;
    if (monitor->cut_off_status || !(is_cancelled || time_is_up(monitor)))
        return;
    monitor->cut_off_status = is_cancelled ? RUN_CANCELLED : RUN_OUT_OF_TIME;
    console_notice(monitor->console,
                   is_cancelled
                       ? "the run is cancelled; stopping it"
                       : text_format(monitor->arena,
                                     "the run has reached its time limit of %s; stopping it",
                                     units_duration(monitor->arena, monitor->rules->time_seconds)));
    stop_everything(monitor, monitor->cut_off_status);
}

void run_monitor_advance(struct run_monitor *monitor, bool output_is_paused)
{
    run_monitor_cut_off_if_due(monitor);
    double before = monitor->time.seconds, now = stopwatch_read(&monitor->time, true);
    if (!monitor->has_news && !output_is_paused && now < monitor->advance_at)
        return;
    monitor->has_news = false;
    monitor->advance_at = now + ADVANCE_SECONDS;
    bool is_at_work = monitor->working || !monitor->has_workers;
    LIST_EACH (replica, &monitor->replicas) {
        replica->progress_at += output_is_paused ? now - before : 0;
        if (replica->state == REPLICA_RUNNING && is_hanging(monitor, replica)) {
            replica->has_hung = true;
            fail(monitor, replica, true);
        }
        if (replica->state == REPLICA_FAILING && now >= replica->due_at)
            advance_failure(monitor, replica);
        if (replica->state == REPLICA_STOPPING)
            advance_stop(monitor, replica);
        is_at_work |= !replica->is_service && replica->state != REPLICA_RUNNING &&
                      replica->state != REPLICA_OVER;
    }
    if (!is_at_work && !monitor->is_ending)
        run_monitor_stop_all(monitor, 0);
}

static void set_result(struct run_monitor *monitor, uint64_t failed_as, struct run_result result)
{
    if (result.status && (!monitor->result.status || failed_as < monitor->result_as)) {
        monitor->result = result;
        monitor->result_as = failed_as;
    }
}

void run_monitor_give_up(struct run_monitor *monitor, size_t replica, struct run_result result)
{
    set_state(monitor, &monitor->replicas.items[replica], REPLICA_OVER);
    set_result(monitor, monitor->replicas.items[replica].failed_as, result);
}

void run_monitor_stop_all(struct run_monitor *monitor, int status)
{
    monitor->is_ending = true;
    uint32_t stopped = 0;
    for (uint32_t number = 0; number < monitor->tasks->count; number++)
        stopped += (status || monitor->watched[number].is_running) && stop(monitor, number);
    if (stopped)
        set_result(monitor, ++monitor->failures, (struct run_result){.status = status});
}

void run_monitor_end_for_lack_of_reader(struct run_monitor *monitor)
{
    if (monitor->lacks_reader)
        return;
    monitor->lacks_reader = true;
    stop_everything(monitor, 128 + SIGPIPE);
}

struct run_result run_monitor_finish(struct run_monitor *monitor)
{
    for (uint32_t number = 0; number < monitor->tasks->count; number++)
        task_output_flush(monitor->output, number);
    if (!monitor->cut_off_status)
        return monitor->result;
    return (struct run_result){monitor->cut_off_status,
                               .is_out_of_time = monitor->cut_off_status == RUN_OUT_OF_TIME};
}

const struct watched_replicas *run_monitor_replicas(const struct run_monitor *monitor)
{
    return &monitor->replicas;
}

const char *run_monitor_last_lines(const struct run_monitor *monitor, uint32_t task)
{
    return task_output_last_lines(monitor->output, task, LAST_LINES);
}

struct run_result run_monitor_result_of(const struct run_monitor *monitor,
                                        const struct watched_replica *replica)
{
    uint32_t first = evidence_weigh(replica->records, (uint32_t)replica->tasks.count).first_failed;
    int status = first == NO_TASK ? 0 : replica->records[first].status;
    if (replica->has_hung || monitor->console->asked_to_end)
        return (struct run_result){.status = replica->has_hung ? RUN_HUNG : status};
    if (replica->interruption || first == NO_TASK)
        return (struct run_result){.status = RUN_FAILED};
    const struct task *task = &monitor->tasks->items[replica->tasks.items[first]];
    return (struct run_result){status,
                               .first_failed = task_name(monitor->arena, monitor->tasks, task)};
}

bool run_monitor_has_begun(const struct run_monitor *monitor)
{
    return monitor->time.read_at;
}

size_t run_monitor_count(const struct run_monitor *monitor, enum replica_state state)
{
    return monitor->counts[state];
}

bool run_monitor_is_ending(const struct run_monitor *monitor)
{
    return monitor->is_ending || monitor->console->asked_to_end;
}
