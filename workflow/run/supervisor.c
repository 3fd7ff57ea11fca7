#include "workflow/run/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda/network.h"
#include "cuda/sysfs.h"
#include "os/child.h"
#include "os/clock.h"
#include "os/spawn.h"
#include "report/environment.h"

enum { GRACE_SECONDS = 10, PATIENCE_SECONDS = 2, READ_SIZE = 1 << 16 };

struct member {
    uint32_t number;
    pid_t pid;    // 0 once it has ended
    int pipes[2]; // its output and its errors; -1 once closed
    bool stopping;
    double term_at, kill_at;
};

struct pids {
    LIST_FIELDS(pid_t);
};

struct supervisor {
    struct arena *arena;
    struct task_listener listener;
    bool attached;
    LIST(struct member) members;
    size_t running;
    LIST(struct pollfd) watched;

    // This process adopts its tasks' orphans, so once the tasks have ended, what is left of the run
    // is its children and theirs.
    struct pids strangers; // children from before the run, such as a shell's process substitution
    struct pids leftovers, warned;
    double asked_to_end_at; // by a signal that was passed on; 0 if never
    bool cut_short;
    double notice_at, kill_at;
};

static bool has_pid(const struct pids *pids, pid_t pid)
{
    LIST_EACH (each, pids)
        if (*each == pid)
            return true;
    return false;
}

static void list_children(struct supervisor *supervisor, struct pids *children)
{
    children->count = 0;
    siginfo_t unused;
    if (waitid(P_ALL, 0, &unused, WEXITED | WNOHANG | WNOWAIT) != 0)
        return;
    FILE *list = fopen("/proc/thread-self/children", "re");
    for (char word[16]; list && fscanf(list, "%15s", word) == 1;) {
        pid_t pid = (pid_t)strtol(word, NULL, 10);
        if (!has_pid(&supervisor->strangers, pid))
            LIST_ADD(supervisor->arena, children, pid);
    }
    if (list)
        fclose(list);
}

struct supervisor *supervisor_new(struct arena *arena, bool attached, struct task_listener listener)
{
    struct supervisor *supervisor = NEW(arena, struct supervisor);
    *supervisor = (struct supervisor){.arena = arena, .listener = listener, .attached = attached};
    supervisor->notice_at = supervisor->kill_at = INFINITY;
    list_children(supervisor, &supervisor->strangers);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    return supervisor;
}

static void close_pipe(int *end)
{
    if (*end >= 0)
        close(*end);
    *end = -1;
}

bool supervisor_start(struct supervisor *supervisor, const struct supervised_task *task,
                      struct error *error)
{
    struct spawn spawn = {
        .command = task->command, .own_group = !supervisor->attached, .tied = task->tied};
    LIST_EACH (variable, &task->variables) {
        struct pair own = *variable;
        if (text_equal(own.key, variable_name(VARIABLE_DPENGINE_CPUS)))
            spawn.cpus = own.value;
        // A cluster file does not know which ports have died since it was written.
        if (text_equal(own.key, variable_name(VARIABLE_DPENGINE_NIC)) && own.value)
            own.value = network_drop_dead(supervisor->arena, sysfs_hardware_root(), own.value);
        LIST_ADD(supervisor->arena, &spawn.variables, own);
    }
    if (!supervisor->attached) {
        spawn.streams[STDIN_FILENO] = task->takes_input ? STREAM_SHARED : STREAM_EMPTY;
        spawn.streams[STDOUT_FILENO] = spawn.streams[STDERR_FILENO] = STREAM_PIPE;
    }
    if (!spawn_start(&spawn, error))
        return false;
    LIST_ADD(supervisor->arena, &supervisor->members,
             (struct member){task->number,
                             spawn.pid,
                             {spawn.pipes[STDOUT_FILENO], spawn.pipes[STDERR_FILENO]},
                             .term_at = INFINITY,
                             .kill_at = INFINITY});
    supervisor->running++;
    return true;
}

static void signal_member(const struct supervisor *supervisor, const struct member *member,
                          int signal)
{
    if (member->pid)
        kill(supervisor->attached ? member->pid : -member->pid, signal);
}

// The task that ends first on Ctrl-C must not cut off another that is saving its work.
void supervisor_stop(struct supervisor *supervisor, uint32_t number)
{
    double due = supervisor->asked_to_end_at ? supervisor->asked_to_end_at + GRACE_SECONDS : 0;
    LIST_EACH (member, &supervisor->members)
        if (member->number == number && member->pid && !member->stopping) {
            member->stopping = true;
            member->term_at = MAX(clock_seconds(), due);
            member->kill_at = member->term_at + GRACE_SECONDS;
            supervisor->cut_short = true;
        }
}

// The number of bytes relayed.
static size_t relay_once(struct supervisor *supervisor, struct member *member, int which)
{
    char bytes[READ_SIZE];
    ssize_t length = read(member->pipes[which], bytes, sizeof bytes);
    if (length > 0)
        supervisor->listener.on_output(supervisor->listener.context, member->number,
                                       STDOUT_FILENO + which, bytes, length);
    else if (length == 0 || (errno != EAGAIN && errno != EINTR))
        close_pipe(&member->pipes[which]);
    return MAX(length, 0);
}

// Only what is there now, since something that the task left behind may write for ever.
static void relay_waiting(struct supervisor *supervisor, struct member *member)
{
    for (int which = 0; which < 2; which++) {
        int waiting = 0;
        if (member->pipes[which] >= 0)
            ioctl(member->pipes[which], FIONREAD, &waiting);
        for (size_t got = 1; waiting > 0 && got; waiting -= (int)got)
            got = relay_once(supervisor, member, which);
    }
}

static void member_ended(struct supervisor *supervisor, struct member *member, int wait_status)
{
    int status = WIFEXITED(wait_status) ? WEXITSTATUS(wait_status) : 128 + WTERMSIG(wait_status);
    if (status && !supervisor->attached)
        signal_member(supervisor, member, SIGTERM); // what is left of its group
    supervisor->cut_short |= status && (supervisor->asked_to_end_at || !supervisor->attached);
    member->pid = 0;
    member->term_at = member->kill_at = INFINITY;
    if (--supervisor->running == 0)
        supervisor->notice_at = clock_seconds() + PATIENCE_SECONDS;
    relay_waiting(supervisor, member);
    supervisor->listener.on_exit(supervisor->listener.context, member->number, status);
}

static void reap(struct supervisor *supervisor)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        LIST_EACH (member, &supervisor->members)
            if (member->pid == pid)
                member_ended(supervisor, member, status);
}

// They are waited for, unless the run was cut short: then they are stopped as a task would be.
static void tend_leftovers(struct supervisor *supervisor)
{
    if (supervisor->running)
        return;
    list_children(supervisor, &supervisor->leftovers);
    double now = clock_seconds();
    if (!supervisor->leftovers.count) {
        LIST_EACH (member, &supervisor->members)
            relay_waiting(supervisor, member);
    } else if (supervisor->cut_short) {
        supervisor->notice_at = INFINITY;
        supervisor->kill_at = MIN(supervisor->kill_at, now + GRACE_SECONDS);
        LIST_EACH (pid, &supervisor->leftovers)
            if (now >= supervisor->kill_at) {
                kill(*pid, SIGKILL);
            } else if (!has_pid(&supervisor->warned, *pid)) {
                kill(*pid, SIGTERM);
                LIST_ADD(supervisor->arena, &supervisor->warned, *pid);
            }
    } else if (now >= supervisor->notice_at) {
        supervisor->notice_at = INFINITY;
        supervisor->listener.on_notice(
            supervisor->listener.context,
            text_format(supervisor->arena,
                        "the devices stay held for process %d, which a task left running; Ctrl-C "
                        "stops it",
                        supervisor->leftovers.items[0]));
    }
}

void supervisor_signal(struct supervisor *supervisor, struct caught caught)
{
    if (caught.signal == SIGCHLD) {
        reap(supervisor);
    } else {
        if (signal_ends(caught.signal))
            supervisor->asked_to_end_at = clock_seconds();
        supervisor->cut_short |= signal_ends(caught.signal) && !supervisor->running;
        LIST_EACH (member, &supervisor->members)
            if (!supervisor->attached || !caught.from_keyboard)
                signal_member(supervisor, member, caught.signal);
    }
    tend_leftovers(supervisor);
}

// Signals the tasks whose time is up, and gives the milliseconds to sleep for.
static int keep_time(struct supervisor *supervisor)
{
    double now = clock_seconds(), next = now + 1;
    if (supervisor->kill_at > now)
        next = MIN(next, supervisor->kill_at);
    if (supervisor->leftovers.count)
        next = MIN(next, supervisor->notice_at);
    LIST_EACH (member, &supervisor->members) {
        if (member->term_at <= now) {
            signal_member(supervisor, member, SIGTERM);
            signal_member(supervisor, member, SIGCONT);
            member->term_at = INFINITY;
        } else if (member->kill_at <= now) {
            signal_member(supervisor, member, SIGKILL);
            member->kill_at = INFINITY;
        }
        next = MIN(next, MIN(member->term_at, member->kill_at));
    }
    return (int)MAX((next - now) * 1000 + 1, 0);
}

bool supervisor_wait(struct supervisor *supervisor, int signals, int other)
{
    supervisor->watched.count = 0;
    LIST_ADD(supervisor->arena, &supervisor->watched,
             (struct pollfd){.fd = other, .events = POLLIN});
    LIST_ADD(supervisor->arena, &supervisor->watched,
             (struct pollfd){.fd = signals, .events = POLLIN});
    LIST_EACH (member, &supervisor->members)
        for (int which = 0; which < 2; which++)
            LIST_ADD(supervisor->arena, &supervisor->watched,
                     (struct pollfd){.fd = member->pipes[which], .events = POLLIN});
    poll(supervisor->watched.items, supervisor->watched.count, keep_time(supervisor));

    const struct pollfd *watched = supervisor->watched.items + 2;
    LIST_EACH (member, &supervisor->members)
        for (int which = 0; which < 2; which++)
            if (watched++->revents)
                relay_once(supervisor, member, which);
    if (supervisor->leftovers.count)
        tend_leftovers(supervisor);
    return supervisor->watched.items[0].revents;
}

bool supervisor_is_gone(const struct supervisor *supervisor)
{
    return !supervisor->running && !supervisor->leftovers.count;
}
