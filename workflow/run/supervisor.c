#include "workflow/run/supervisor.h"

#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "os/clock.h"
#include "os/guard.h"
#include "os/signal_witness.h"
#include "report/error.h"
#include "workflow/holds/run_identity.h"
#include "workflow/run/multiplexers.h"
#include "workflow/slurm/clients.h"

enum { LEFTOVER_NOTICE_SECONDS = 2, PAIRING_SECONDS = 2, READ_SIZE = 1 << 16 };

struct task_process {
    uint32_t number;
    const char *program;
    bool is_own; // see task_order.own_input
    struct child child;
    struct process_family family;
    double kill_at; // for what it leaves behind; 0 unless it is being stopped, and is not yet gone
};

struct slurm_signal {
    double at; // 0 if none has come
    bool relayed;
};

struct supervisor {
    struct arena *arena;
    const struct machine *machine;
    struct task_listener listener;
    bool attached, paused, has_new_stop;
    LIST(struct task_process) tasks;
    size_t running;
    LIST(struct pollfd) watched;
    const struct pollfd *also_watched;
    size_t also_watched_count;
    double asked_to_end_at; // by a signal that was passed on; 0 if never
    bool cut_short;         // so leftovers are stopped, not waited for
    struct signal_witness witness;
    struct guard guard;
    struct slurm_signal unpaired[NSIG];

    // This process adopts its tasks' orphans. Once the tasks have ended, its children are therefore
    // the run's leftovers, apart from older ones such as a shell's process substitution.
    struct child_pids older_children, listed;
    LIST(struct child) leftovers;
    double notice_at, kill_leftovers_at;
};

struct supervisor *supervisor_new(struct arena *arena, const struct machine *machine, bool attached,
                                  struct task_listener listener)
{
    struct supervisor *supervisor = NEW(arena, struct supervisor);
    *supervisor = (struct supervisor){
        .arena = arena, .machine = machine, .listener = listener, .attached = attached};
    supervisor->notice_at = supervisor->kill_leftovers_at = INFINITY;
    if (slurm_variable("SLURM_JOB_ID"))
        signal_witness_start(&supervisor->witness, !attached);
    children_list(arena, &supervisor->older_children);
    children_adopt_orphans();
    return supervisor;
}

bool supervisor_guard(struct supervisor *supervisor, double until, struct error *error)
{
    if (!supervisor->guard.child.pid) {
        if (!guard_start(&supervisor->guard, error))
            return false;
        LIST_ADD(supervisor->arena, &supervisor->older_children, supervisor->guard.child.pid);
    }
    guard_allow(&supervisor->guard, until);
    return true;
}

void supervisor_set_machine(struct supervisor *supervisor, const struct machine *machine)
{
    supervisor->machine = machine;
}

void supervisor_close(struct supervisor *supervisor)
{
    guard_stop(&supervisor->guard);
    signal_witness_stop(&supervisor->witness);
}

static struct task_process *task_numbered(const struct supervisor *supervisor, uint32_t number)
{
    LIST_EACH (task, &supervisor->tasks)
        if (task->number == number)
            return task;
    return NULL;
}

// A task that has never started will be added at the end.
static uint32_t slot_of(const struct supervisor *supervisor, const struct task_process *task)
{
    return (uint32_t)(task ? (size_t)(task - supervisor->tasks.items) : supervisor->tasks.count);
}

static void set_family(struct supervisor *supervisor, struct task_process *task,
                       struct process_family family)
{
    task->family = family;
    guard_watch(&supervisor->guard, slot_of(supervisor, task), family);
}

struct guard_slot {
    struct guard *guard;
    uint32_t slot;
};

// The task does this itself, since its supervisor may freeze as soon as it has started it.
static void tell_guard(const struct child *child, void *context)
{
    const struct guard_slot *place = context;
    guard_watch(place->guard, place->slot, process_family_of(child));
}

static void tell(const struct supervisor *supervisor, uint32_t number, enum task_event_kind kind,
                 int status)
{
    supervisor->listener.on_event(supervisor->listener.context, number,
                                  (struct task_event){kind, status});
}

bool supervisor_start(struct supervisor *supervisor, const struct task_order *order,
                      struct error *error)
{
    struct arena *arena = supervisor->arena;
    struct task_process *task = task_numbered(supervisor, order->number);
    struct guard_slot place = {&supervisor->guard, slot_of(supervisor, task)};
    bool is_guarded = supervisor->guard.child.pid;
    int signal = is_guarded ? SIGKILL : SIGTERM;
    // It inherits the run's lease file, which keeps the GPUs held even if this process is killed.
    struct child child = {.command = order->command,
                          .own_group = !supervisor->attached,
                          .inherits_files = true,
                          .parent_death_signal = order->stops_with_parent ? signal : 0,
                          .loads_in_background = true,
                          .before_loading = is_guarded ? tell_guard : NULL,
                          .context = &place};
    task_setup(arena, supervisor->machine, order, &child);
    if (!supervisor->attached) {
        child.streams[STDIN_FILENO] = order->takes_input ? CHILD_STREAM_SHARED : CHILD_STREAM_NULL;
        child.streams[STDOUT_FILENO] = child.streams[STDERR_FILENO] = CHILD_STREAM_PIPE;
    }
    if ((child.input = order->own_input))
        child.streams[STDIN_FILENO] = CHILD_STREAM_TEXT;
    if (supervisor_is_gone(supervisor)) {
        supervisor->cut_short = false;
        supervisor->kill_leftovers_at = INFINITY;
    }
    if (!child_start(&child, error))
        return false;
    // The caller may reuse the command's memory for the next task.
    const char *program = text_format(arena, "%s", order->command.items[0]);
    if (task)
        child_close_pipes(&task->child);
    else
        LIST_ADD(arena, &supervisor->tasks, (struct task_process){.number = order->number});
    task = task_numbered(supervisor, order->number);
    *task = (struct task_process){order->number, program, order->own_input, .child = child};
    task->family = process_family_of(&child);
    supervisor->running++;
    return true;
}

// Returns the number of bytes relayed.
static size_t relay_once(struct supervisor *supervisor, struct task_process *task, int stream)
{
    char bytes[READ_SIZE];
    size_t length = child_read(&task->child, stream, bytes, sizeof bytes);
    if (length > 0)
        supervisor->listener.on_output(supervisor->listener.context, task->number,
                                       stream == STDOUT_FILENO ? TASK_OUTPUT : TASK_ERRORS, bytes,
                                       length);
    return length;
}

static void relay_unread(struct supervisor *supervisor, struct task_process *task)
{
    for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
        for (size_t left = child_unread(&task->child, stream), got = 1; left && got;) {
            got = relay_once(supervisor, task, stream);
            left -= MIN(got, left);
        }
}

// As under a shell, the reason goes to the task's own standard error.
static void relay_load_error(struct supervisor *supervisor, const struct task_process *task)
{
    struct error error = {.arena = supervisor->arena};
    error_fail(&error, STATUS_SYSTEM, "cannot run \"%s\": %s", task->program,
               strerror(task->child.code));
    const char *text = report_error_text(supervisor->arena, &error, supervisor->attached);
    supervisor->listener.on_output(supervisor->listener.context, task->number, TASK_ERRORS, text,
                                   strlen(text));
}

static void finish_task(struct supervisor *supervisor, struct task_process *task)
{
    int status = child_shell_status(&task->child);
    if (status)
        child_signal_group(&task->child, SIGTERM);
    supervisor->cut_short |= status && (supervisor->asked_to_end_at || !supervisor->attached);
    if (--supervisor->running == 0)
        supervisor->notice_at = clock_seconds() + LEFTOVER_NOTICE_SECONDS;
    relay_unread(supervisor, task);
    if (task->child.state == CHILD_NOT_STARTED)
        relay_load_error(supervisor, task);
    if (!status && !task->kill_at) // its number may be another's by the time that it is stopped
        set_family(supervisor, task,
                   (struct process_family){0, {task->family.pipes[0], task->family.pipes[1]}});
    // One that was dumping core already is not ended by the signal that came meanwhile.
    bool crashed = task->child.state == CHILD_SIGNALLED && task->child.code != SIGTERM &&
                   task->child.stop.stage < CHILD_STOP_KILL_SENT;
    bool was_stopped = task->child.stop.stage >= CHILD_STOP_TERM_SENT && !crashed;
    tell(supervisor, task->number, was_stopped ? TASK_WAS_STOPPED : TASK_EXITED, status);
}

static struct task_process *find_task(const struct supervisor *supervisor, pid_t pid)
{
    LIST_EACH (task, &supervisor->tasks)
        if (task->child.state == CHILD_RUNNING && task->child.pid == pid)
            return task;
    return NULL;
}

static void forget_leftover(struct supervisor *supervisor, pid_t pid)
{
    size_t kept = 0;
    LIST_EACH (leftover, &supervisor->leftovers)
        if (leftover->pid != pid)
            supervisor->leftovers.items[kept++] = *leftover;
    supervisor->leftovers.count = kept;
}

static void reap(struct supervisor *supervisor)
{
    for (pid_t pid; (pid = children_find_ended());) {
        struct task_process *task = find_task(supervisor, pid);
        forget_leftover(supervisor, pid);
        if (pid == supervisor->witness.child.pid)
            signal_witness_stop(&supervisor->witness);
        if (pid == supervisor->guard.child.pid)
            guard_stop(&supervisor->guard);
        child_wait(task ? &task->child : &(struct child){.pid = pid, .state = CHILD_RUNNING});
        if (task)
            finish_task(supervisor, task);
    }
}

// A task may end by detaching the next run, which waits for this one's devices.
static bool leads_another_run(pid_t pid)
{
    uint64_t number = getsid(pid) == pid ? run_number_of_process(pid) : 0;
    return number && number != run_number_of_process(getpid());
}

static void list_leftovers(struct supervisor *supervisor)
{
    supervisor->listed.count = 0;
    children_list(supervisor->arena, &supervisor->listed);
    LIST_EACH (pid, &supervisor->listed) {
        bool is_known = find_task(supervisor, *pid);
        LIST_EACH (leftover, &supervisor->leftovers)
            is_known |= leftover->pid == *pid;
        LIST_EACH (older, &supervisor->older_children)
            is_known |= *older == *pid;
        if (!is_known && !leads_another_run(*pid))
            LIST_ADD(supervisor->arena, &supervisor->leftovers,
                     (struct child){.pid = *pid, .state = CHILD_RUNNING});
    }
}

// With no task running, it cannot be told whose the others are, and all of them count.
static bool stop_leftovers_of(struct supervisor *supervisor, const struct task_process *task)
{
    double now = clock_seconds();
    bool any = false;
    LIST_EACH (leftover, &supervisor->leftovers)
        if (!supervisor->running || process_family_has(&task->family, leftover->pid)) {
            child_stop_at(leftover, now, task->kill_at - now);
            any = true;
        }
    return any;
}

// What an attached task leaves behind is the user's to end, as in a shell.
static void clear_stopped_tasks(struct supervisor *supervisor)
{
    LIST_EACH (task, &supervisor->tasks) {
        if (!task->kill_at || task->child.state == CHILD_RUNNING)
            continue;
        list_leftovers(supervisor);
        if (!supervisor->attached && stop_leftovers_of(supervisor, task))
            continue;
        relay_unread(supervisor, task);
        task->kill_at = 0;
        set_family(supervisor, task, (struct process_family){0});
        tell(supervisor, task->number, TASK_IS_GONE, 0);
    }
}

// The task that ends first on Ctrl-C must not cut off another that is saving its work.
void supervisor_stop(struct supervisor *supervisor, uint32_t number)
{
    struct task_process *task = task_numbered(supervisor, number);
    if (!task)
        tell(supervisor, number, TASK_IS_GONE, 0);
    if (!task || task->kill_at)
        return;
    double when =
        supervisor->asked_to_end_at ? supervisor->asked_to_end_at + STOP_GRACE_SECONDS : 0;
    task->kill_at = MAX(when, clock_seconds()) + STOP_GRACE_SECONDS;
    supervisor->has_new_stop = true;
    if (task->child.state != CHILD_RUNNING)
        return;
    enum process_condition condition = process_tree_condition(task->child.pid);
    child_stop_at(&task->child, when, STOP_GRACE_SECONDS);
    supervisor->cut_short = true;
    if (condition != PROCESS_USUAL)
        tell(supervisor, number, condition == PROCESS_STUCK ? TASK_IS_STUCK : TASK_IS_SUSPENDED, 0);
}

void supervisor_stop_all(struct supervisor *supervisor, bool at_once)
{
    supervisor->cut_short = true;
    if (at_once)
        supervisor->kill_leftovers_at = 0;
    LIST_EACH (task, &supervisor->tasks) {
        if (at_once)
            process_families_signal(&task->family, 1, SIGKILL);
        else
            supervisor_stop(supervisor, task->number);
    }
}

static const char *leftovers_notice(const struct supervisor *supervisor)
{
    LIST_EACH (leftover, &supervisor->leftovers) {
        const char *notice = multiplexer_server_notice(supervisor->arena, leftover->pid);
        if (notice)
            return notice;
    }
    return text_format(supervisor->arena,
                       "the devices stay held for process %d, which a task left running; Ctrl-C or "
                       "`dpengine cancel` stops it",
                       supervisor->leftovers.items[0].pid);
}

// They are waited for, unless the run was cut short. Then they share one grace period, so that
// killing a parent does not start another for its children.
static void handle_leftovers(struct supervisor *supervisor)
{
    supervisor->has_new_stop = false;
    clear_stopped_tasks(supervisor);
    if (supervisor->running)
        return;
    list_leftovers(supervisor);
    double now = clock_seconds();
    if (!supervisor->leftovers.count) {
        LIST_EACH (task, &supervisor->tasks)
            relay_unread(supervisor, task);
    } else if (supervisor->cut_short) {
        supervisor->notice_at = INFINITY;
        supervisor->kill_leftovers_at =
            MIN(supervisor->kill_leftovers_at, now + STOP_GRACE_SECONDS);
        LIST_EACH (leftover, &supervisor->leftovers)
            child_stop_at(leftover, now, supervisor->kill_leftovers_at - now);
    } else if (now >= supervisor->notice_at) {
        supervisor->notice_at = INFINITY;
        supervisor->listener.on_notice(supervisor->listener.context, leftovers_notice(supervisor));
    }
}

static void pass_on(struct supervisor *supervisor, int signal, bool tasks_have_it)
{
    if (signal_ends(signal))
        supervisor->asked_to_end_at = clock_seconds();
    supervisor->cut_short |= signal_ends(signal) && !supervisor->running;
    LIST_EACH (task, &supervisor->tasks)
        if (!tasks_have_it && !task->is_own)
            child_signal(&task->child, signal);
    handle_leftovers(supervisor);
}

// `scancel --full` signals both the leader and the agents' step. Tells whether this is the second
// of such a pair to arrive.
static bool is_second_copy(struct supervisor *supervisor, int signal, bool relayed)
{
    struct slurm_signal *first = &supervisor->unpaired[signal];
    double now = clock_seconds();
    bool is_second = first->at && first->relayed != relayed && now < first->at + PAIRING_SECONDS;
    *first = (struct slurm_signal){is_second ? 0 : now, relayed};
    return is_second;
}

void supervisor_signal(struct supervisor *supervisor, struct caught caught)
{
    if (caught.signal == SIGCHLD) {
        reap(supervisor);
        handle_leftovers(supervisor);
        return;
    }
    bool tasks_have_it = supervisor->attached && caught.from_keyboard;
    if (caught.from_parent) {
        tasks_have_it |= is_second_copy(supervisor, caught.signal, false);
        tasks_have_it |= signal_witness_got(&supervisor->witness, caught.signal);
    }
    pass_on(supervisor, caught.signal, tasks_have_it);
}

void supervisor_relay_signal(struct supervisor *supervisor, int signal, bool from_slurm)
{
    if (signal > 0 && signal < NSIG)
        pass_on(supervisor, signal, from_slurm && is_second_copy(supervisor, signal, true));
}

void supervisor_pause(struct supervisor *supervisor, bool paused)
{
    supervisor->paused = paused;
}

// Sends the signals that are due, and returns the milliseconds to sleep for.
static int advance_stops(struct supervisor *supervisor, double seconds)
{
    double now = clock_seconds(), next = now + seconds;
    LIST_EACH (task, &supervisor->tasks) {
        double due = child_advance_stop(&task->child);
        next = MIN(next, due);
    }
    LIST_EACH (leftover, &supervisor->leftovers) {
        double due = child_advance_stop(leftover);
        next = MIN(next, MIN(due, supervisor->running ? INFINITY : supervisor->notice_at));
    }
    return (int)ceil(MAX((next - now) * 1000, 0));
}

void supervisor_watch_too(struct supervisor *supervisor, const struct pollfd *files, size_t count)
{
    supervisor->also_watched = files;
    supervisor->also_watched_count = count;
}

bool supervisor_wait(struct supervisor *supervisor, int signals, int other, double seconds)
{
    if (supervisor->has_new_stop) {
        handle_leftovers(supervisor);
        seconds = 0;
    }
    supervisor->watched.count = 0;
    LIST_ADD(supervisor->arena, &supervisor->watched,
             (struct pollfd){.fd = other, .events = POLLIN});
    LIST_ADD(supervisor->arena, &supervisor->watched,
             (struct pollfd){.fd = signals, .events = POLLIN});
    LIST_EACH (task, &supervisor->tasks)
        for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
            LIST_ADD(supervisor->arena, &supervisor->watched,
                     (struct pollfd){
                         .fd = supervisor->paused && !task->is_own ? -1 : task->child.pipes[stream],
                         .events = POLLIN});
    for (size_t i = 0; i < supervisor->also_watched_count; i++)
        LIST_ADD(supervisor->arena, &supervisor->watched, supervisor->also_watched[i]);
    poll(supervisor->watched.items, supervisor->watched.count, advance_stops(supervisor, seconds));

    const struct pollfd *watched = supervisor->watched.items + 2;
    LIST_EACH (task, &supervisor->tasks)
        for (int stream = STDOUT_FILENO; stream <= STDERR_FILENO; stream++)
            if (watched++->revents)
                relay_once(supervisor, task, stream);
    if (supervisor->leftovers.count)
        handle_leftovers(supervisor);
    return supervisor->watched.items[0].revents;
}

bool supervisor_is_gone(const struct supervisor *supervisor)
{
    return !supervisor->running && !supervisor->leftovers.count && !supervisor->has_new_stop;
}
