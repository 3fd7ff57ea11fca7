#include "workflow/run/stop.h"

#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/map.h"
#include "os/clock.h"
#include "os/process_handle.h"
#include "workflow/holds/lease_file.h"
#include "workflow/holds/liveness.h"
#include "workflow/run/console.h"
#include "workflow/run/supervisor.h"
#include "workflow/run/whereabouts.h"

enum {
    // A leader gives a task one grace period, and what that leaves behind another.
    LEADER_SECONDS = 2 * STOP_GRACE_SECONDS + 5,
    UNKILLABLE_SECONDS = 5,
    LONGEST_PAUSE_MS = 100,
};

struct stopping {
    struct stop_order *order;
    uint64_t number;
    bool is_over;
    double term_at; // when its processes were first signalled from here; 0 until they are

    // What the latest look at all processes has found.
    pid_t leader, other, foreign;
};

struct stopper {
    struct arena *arena;
    LIST(struct stopping) runs;
    struct map by_number, termed; // the second has the pids that have had SIGTERM
    double began;
};

static void send_signal(struct run_process process, int signal, int value)
{
    struct process_handle handle = process_handle_open(process.pid);
    if (run_number_of_process(process.pid) == process.number &&
        process_facts_of(process.pid).is_own) {
        process_handle_signal(handle, signal, value);
        process_handle_signal(handle, SIGCONT, 0); // a suspended process cannot act on it
    }
    process_handle_close(handle);
}

// A second SIGTERM would make many programs give up saving their work.
static void terminate(struct stopper *stopper, const struct stopping *run,
                      struct run_process process)
{
    if (clock_seconds() >= run->term_at + STOP_GRACE_SECONDS) {
        send_signal(process, SIGKILL, 0);
    } else if (map_find(&stopper->termed, &process.pid, sizeof process.pid) == MAP_ABSENT) {
        map_add(stopper->arena, &stopper->termed, COPY_ARRAY(stopper->arena, &process.pid, 1),
                sizeof process.pid, 0);
        // With a value, a waiting leader knows that it need not record its end.
        send_signal(process, SIGTERM, process.pid == run->leader);
    }
}

static struct stopping *run_of(const struct stopper *stopper, const struct run_process *process)
{
    uint32_t index = map_find(&stopper->by_number, &process->number, sizeof process->number);
    // A task may be cancelling its own run.
    return index == MAP_ABSENT || stopper->runs.items[index].is_over || process->pid == getpid()
               ? NULL
               : &stopper->runs.items[index];
}

static bool has_locked_lease(struct arena *scratch, const struct stopping *run)
{
    int file = lease_file_open(scratch, lease_file_name(scratch, run->order->identity));
    if (file < 0)
        return false;
    bool is_locked = lease_file_is_locked(file);
    close(file);
    return is_locked;
}

static const char *what_is_left(struct arena *arena, const struct stopping *run)
{
    if (run->foreign)
        return text_format(arena, "its process %d has become another user's", run->foreign);
    if (run->leader || run->other)
        return text_format(arena, "its process %d has outlived SIGKILL, as in a driver that hangs",
                           run->other ? run->other : run->leader);
    return "it has a process that cannot be found from here";
}

static void advance(struct stopper *stopper, struct arena *scratch, struct stopping *run)
{
    enum stop_kind kind = run->order->kind;
    double now = clock_seconds();
    if (run->leader && kind != STOP_WAITING)
        send_signal((struct run_process){run->leader, run->number}, CANCEL_SIGNAL,
                    console_cancel_value(run->number));
    bool has_process = run->other || run->foreign || (run->leader && kind != STOP_LINE);
    run->is_over = kind == STOP_SWEEP || !(has_process || has_locked_lease(scratch, run));
    if (run->is_over) {
        if (!run->leader && kind != STOP_SWEEP)
            lease_file_remove(scratch, lease_file_name(scratch, run->order->identity));
        return;
    }
    if (!run->term_at &&
        (kind == STOP_WAITING || !run->leader || now >= stopper->began + LEADER_SECONDS))
        run->term_at = now;
    if (run->term_at && now >= run->term_at + STOP_GRACE_SECONDS + UNKILLABLE_SECONDS) {
        run->order->failure = what_is_left(stopper->arena, run);
        run->is_over = true;
    }
}

// Tells whether any run is left.
static bool look_and_signal(struct stopper *stopper)
{
    struct arena scratch = {0};
    struct run_processes processes = run_processes_list(&scratch);
    LIST_EACH (run, &stopper->runs)
        run->leader = run->other = run->foreign = 0;
    LIST_EACH (process, &processes) {
        struct stopping *run = run_of(stopper, process);
        struct process_facts facts =
            run ? process_facts_of(process->pid) : (struct process_facts){0};
        if (facts.inner_pid)
            *(!facts.is_own                                       ? &run->foreign
              : facts.inner_pid == run_number_leader(run->number) ? &run->leader
                                                                  : &run->other) = process->pid;
    }
    bool any = false;
    LIST_EACH (run, &stopper->runs) {
        if (!run->is_over)
            advance(stopper, &scratch, run);
        any |= !run->is_over;
    }
    // The newest go first, since the end of a waiting run wakes the one behind it.
    for (size_t i = processes.count; i-- > 0;) {
        const struct stopping *run = run_of(stopper, &processes.items[i]);
        if (run && run->term_at)
            terminate(stopper, run, processes.items[i]);
    }
    arena_free(&scratch);
    return any;
}

// A look at all processes takes longer than most runs take to stop, and this saves all but the
// last.
static void let_leader_stop(uint64_t number)
{
    struct run_process leader = {run_number_leader(number), number};
    struct process_handle handle = process_handle_open(leader.pid);
    if (handle.file >= 0 && run_number_leader_lives(number)) {
        send_signal(leader, CANCEL_SIGNAL, console_cancel_value(number));
        poll(&(struct pollfd){handle.file, .events = POLLIN}, 1, LONGEST_PAUSE_MS);
    }
    process_handle_close(handle);
}

void runs_stop(struct arena *arena, struct stop_orders *orders)
{
    struct stopper stopper = {arena, .began = clock_seconds()};
    struct liveness_probe probe = {.arena = arena};
    struct run_origin here = run_origin_here(arena);
    LIST_EACH (order, orders) {
        uint64_t number = run_identity_number(order->identity);
        if (!run_is_in_sight(arena, &here, order->identity)) {
            if (run_liveness(&probe, order->identity, -1) != LIVENESS_OVER)
                order->failure = "its processes cannot be seen from here, as from a container";
            continue;
        }
        map_add(arena, &stopper.by_number, COPY_ARRAY(arena, &number, 1), sizeof number,
                (uint32_t)stopper.runs.count);
        LIST_ADD(arena, &stopper.runs, (struct stopping){order, .number = number});
    }
    if (stopper.runs.count == 1 && stopper.runs.items->order->kind == STOP_RUNNING)
        let_leader_stop(stopper.runs.items->number);
    for (int pause = 1; stopper.runs.count && look_and_signal(&stopper);
         pause = MIN(2 * pause, LONGEST_PAUSE_MS))
        poll(NULL, 0, pause);
}

const char *stop_orders_text(struct arena *arena, const struct stop_orders *orders)
{
    struct text text = {.arena = arena};
    LIST_EACH (order, orders)
        text_add_format(&text, "%u %s\n", order->kind, text_printable(arena, order->identity));
    return text_string(&text);
}

// Takes the next line of the form "NUMBER TEXT", and gives the text; NULL if there is none.
static const char *next_line(char **rest, unsigned long *number)
{
    for (char *line, *end; (line = strsep(rest, "\n"));) {
        *number = strtoul(line, &end, 10);
        if (end > line && *end == ' ')
            return end + 1;
    }
    return NULL;
}

const char *stop_orders_serve(struct arena *arena, const char *text)
{
    struct stop_orders orders = {0};
    char *rest = text_format(arena, "%s", text);
    unsigned long kind;
    for (const char *identity; (identity = next_line(&rest, &kind));)
        LIST_ADD(arena, &orders,
                 (struct stop_order){identity, .kind = (enum stop_kind)MIN(kind, STOP_SWEEP)});
    runs_stop(arena, &orders);
    struct text answer = {.arena = arena};
    for (size_t i = 0; i < orders.count; i++)
        if (orders.items[i].failure)
            text_add_format(&answer, "%zu %s\n", i, orders.items[i].failure);
    return text_string(&answer);
}

void stop_orders_take_answer(struct arena *arena, struct stop_orders *orders, const char *answer)
{
    char *rest = text_format(arena, "%s", answer);
    unsigned long index;
    for (const char *failure; (failure = next_line(&rest, &index));)
        if (index < orders->count)
            orders->items[index].failure = text_printable(arena, failure);
}
