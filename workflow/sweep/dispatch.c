// Two rules keep the lines in order. Only one line at a time looks for devices, so the sweep has
// one place in the queue. And a line starts only after those before it, although their checks run
// side by side.
#include "workflow/sweep/dispatch.h"

#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include "workflow/run/monitor.h"
#include "workflow/sweep/records.h"
#include "workflow/sweep/slot_table.h"

enum { MOST_FAULTS_IN_A_ROW = 3 };

struct dispatcher {
    struct dispatch *dispatch;
    struct context *context;
    struct sweep_display *display;
    struct slot_table slots;
    struct sweep_line *next, *end; // the lines that no slot has had
    size_t most_at_once;
    uint32_t faults_in_a_row; // lines that dpengine itself could not start
    bool is_behind;           // the reader of the output is
    bool lacks_processes;     // so no new slot is tried until a line has ended
};

static void count_end(struct sweep_counts *counts, const struct sweep_line *line)
{
    if (line->state == RUN_HAS_FINISHED)
        counts->finished++;
    else if (sweep_line_has_failed(line))
        counts->failed++;
    else if (line->state != RUN_IS_WAITING && line->state != RUN_IS_RUNNING)
        ++*(line->has_started ? &counts->stopped : &counts->not_started);
}

static void count_again(struct dispatch *dispatch)
{
    dispatch->counts = (struct sweep_counts){.all = dispatch->lines->count};
    LIST_EACH (line, dispatch->lines)
        count_end(&dispatch->counts, line);
}

static void start_no_more(struct dispatcher *dispatcher, struct sweep_end end)
{
    if (dispatcher->next == dispatcher->end)
        return;
    sweep_records_end(dispatcher->context, dispatcher->next, dispatcher->end - dispatcher->next,
                      end);
    dispatcher->next = dispatcher->end;
    count_again(dispatcher->dispatch);
}

static void give_up(struct dispatcher *dispatcher, const char *reason)
{
    if (dispatcher->next < dispatcher->end)
        display_notice(dispatcher->display, "no more lines are started, since %s", reason);
    start_no_more(dispatcher, (struct sweep_end){RUN_WAS_NOT_PLACED, RUN_FAILED, reason});
}

// A slot whose line still looks for devices has nothing to clear up.
static void drop_cancelled_lines(struct dispatcher *dispatcher)
{
    struct sweep_line *first = dispatcher->next;
    LIST_EACH (slot, &dispatcher->slots)
        if (slot_has_line(slot) && slot->stage != STAGE_RUNNING)
            first = MIN(first, slot->line);
    sweep_records_find_cancelled(dispatcher->context, first, dispatcher->end - first);
    LIST_EACH (slot, &dispatcher->slots)
        if (slot_has_line(slot) && slot->line->state == RUN_WAS_CANCELLED) {
            slot->line->state = RUN_IS_WAITING; // it is counted when its slot has ended
            child_signal(&slot->child, SIGTERM);
        }
    count_again(dispatcher->dispatch);
}

// What slots say

static void end_line(struct dispatcher *dispatcher, struct slot_process *slot,
                     const struct slot_message *message)
{
    struct sweep_line *line = slot->line;
    slot_table_flush(&dispatcher->slots, slot);
    line->state = message->state;
    line->exit_status = message->exit_status;
    count_end(&dispatcher->dispatch->counts, line);
    slot_table_set_stage(&dispatcher->slots, slot, message->is_last ? STAGE_LEAVING : STAGE_IDLE);
    slot->may_owe_end = true;
    dispatcher->lacks_processes = false;
    if (sweep_line_has_failed(line))
        display_failure(dispatcher->display, line);
    if (line->has_started)
        return;
    // `cancel` on another machine cannot signal this process.
    if (line->state == RUN_WAS_CANCELLED)
        drop_cancelled_lines(dispatcher);
    else if (message->was_refused || ++dispatcher->faults_in_a_row == MOST_FAULTS_IN_A_ROW)
        give_up(dispatcher,
                text_format(dispatcher->context->arena, "line %u could not start", line->number));
}

static void close_slot(struct dispatcher *dispatcher, struct slot_process *slot)
{
    child_wait(&slot->child);
    if (slot_has_line(slot)) {
        bool was_stopped = !slot->line->has_started && slot->child.state == CHILD_SIGNALLED &&
                           signal_ends(slot->child.code);
        sweep_records_end(dispatcher->context, slot->line, 1,
                          (struct sweep_end){was_stopped ? RUN_WAS_CANCELLED : RUN_WAS_ABANDONED,
                                             child_shell_status(&slot->child),
                                             "a signal ended it while it waited"});
        end_line(dispatcher, slot,
                 &(struct slot_message){.state = slot->line->state,
                                        .exit_status = slot->line->exit_status});
    }
    slot_table_remove(&dispatcher->slots, slot);
}

static void hear(struct dispatcher *dispatcher, struct slot_process *slot)
{
    struct slot_message message;
    if (!slot_receive(slot->socket, &message, NULL)) {
        close_slot(dispatcher, slot);
    } else if (message.verb == SLOT_HAS_ENDED) {
        end_line(dispatcher, slot, &message);
    } else if (message.verb == SLOT_HAS_STARTED) {
        slot_table_set_stage(&dispatcher->slots, slot, STAGE_RUNNING);
        slot->line->state = RUN_IS_RUNNING;
        slot->line->has_started = true;
        dispatcher->faults_in_a_row = 0;
        if (message.takes_room && !dispatcher->dispatch->setup.options->most_at_once)
            dispatcher->most_at_once = MAX_LINES_AT_ONCE;
    } else {
        slot_table_set_stage(&dispatcher->slots, slot,
                             message.verb == SLOT_IS_QUEUED ? STAGE_QUEUED : STAGE_HAS_DEVICES);
    }
}

// What slots are told

static _Noreturn void become_slot(const struct dispatcher *dispatcher, int socket)
{
    struct dispatch *dispatch = dispatcher->dispatch;
    close(dispatch->console.signals);
    own_lease_forget(dispatch->own_lease);
    arena_free(dispatch->lines_arena);
    slot_serve(&dispatch->setup, socket);
}

static struct slot_process *new_slot(struct dispatcher *dispatcher, struct error *error)
{
    own_lease_renew(dispatcher->dispatch->own_lease);
    struct slot_setup *setup = &dispatcher->dispatch->setup;
    setup->last_line_at = planner_look_at_machine(setup->planner);
    struct slot_process *slot = slot_table_add(&dispatcher->slots, error);
    if (slot && !slot->child.pid)
        become_slot(dispatcher, slot->socket);
    return slot;
}

static void hand_out_line(struct dispatcher *dispatcher)
{
    while (dispatcher->next < dispatcher->end && dispatcher->next->state != RUN_IS_WAITING)
        dispatcher->next++;
    if (dispatcher->next == dispatcher->end || dispatcher->is_behind ||
        dispatcher->lacks_processes || dispatcher->slots.in_stage[STAGE_LOOKING] ||
        dispatcher->slots.in_stage[STAGE_QUEUED] ||
        slot_table_count_from(&dispatcher->slots, STAGE_LOOKING) >= dispatcher->most_at_once)
        return;
    struct error error = {.arena = dispatcher->context->arena};
    struct slot_process *slot = slot_table_find_idle(&dispatcher->slots);
    if (!slot && !(slot = new_slot(dispatcher, &error))) {
        if (!(dispatcher->lacks_processes =
                  slot_table_count_from(&dispatcher->slots, STAGE_LOOKING)))
            give_up(dispatcher, text_format(error.arena, "dpengine %s", error.message));
        return;
    }
    struct sweep_line *line = slot->line = dispatcher->next++;
    slot->may_start = slot->may_owe_end = false;
    slot_table_set_stage(&dispatcher->slots, slot, STAGE_LOOKING);
    slot_send(slot->socket,
              &(struct slot_message){SLOT_TAKE_LINE, line->id, line->number,
                                     .is_first = line == dispatcher->dispatch->lines->items},
              line->command);
}

// A line that has lost its devices to a failed check must not keep later ones from using theirs.
static void let_first_line_start(struct dispatcher *dispatcher)
{
    struct slot_process *first = NULL;
    LIST_EACH (slot, &dispatcher->slots)
        if ((slot->stage == STAGE_LOOKING || slot->stage == STAGE_HAS_DEVICES) &&
            (!first || slot->line < first->line))
            first = slot;
    if (!first || first->may_start || dispatcher->dispatch->console.asked_to_end)
        return;
    first->may_start = true;
    slot_send(first->socket, &(struct slot_message){.verb = SLOT_MAY_START}, NULL);
}

// Until its end is recorded, a line keeps its devices in the store.
static void settle_idle_slots(struct dispatcher *dispatcher)
{
    LIST_EACH (slot, &dispatcher->slots) {
        if (slot->stage != STAGE_IDLE)
            continue;
        if (dispatcher->next == dispatcher->end) {
            shutdown(slot->socket, SHUT_WR);
            slot_table_set_stage(&dispatcher->slots, slot, STAGE_LEAVING);
        } else if (slot->may_owe_end && dispatcher->slots.in_stage[STAGE_QUEUED]) {
            slot_send(slot->socket, &(struct slot_message){.verb = SLOT_RECORD_END}, NULL);
            slot->may_owe_end = false;
        }
    }
}

// Signals

static void stop(struct dispatcher *dispatcher, int signal, const char *reason)
{
    struct run_console *console = &dispatcher->dispatch->console;
    size_t running = dispatcher->slots.in_stage[STAGE_RUNNING];
    slot_table_signal_from(&dispatcher->slots, STAGE_LOOKING, signal);
    if (running && !console->asked_to_end)
        display_notice(dispatcher->display, "stopping %zu line%s", running, text_plural(running));
    else if (running && signal == SIGINT)
        display_notice(dispatcher->display, "`dpengine cancel %s` kills lines that will not stop",
                       dispatcher->display->name);
    console->asked_to_end = true;
    console->interrupted |= signal == SIGINT;
    start_no_more(dispatcher, (struct sweep_end){RUN_WAS_CANCELLED, 128 + signal, reason});
}

static void serve_console(struct dispatcher *dispatcher)
{
    struct run_console *console = &dispatcher->dispatch->console;
    for (struct caught caught; signals_next(console->signals, &caught);) {
        if (signal_ends(caught.signal)) {
            stop(dispatcher, caught.signal, "a signal asked its sweep to end");
        } else if (caught.signal == CANCEL_SIGNAL) {
            drop_cancelled_lines(dispatcher);
        } else if (caught.signal == SIGTSTP || caught.signal == SIGCONT) {
            slot_table_signal_from(&dispatcher->slots, STAGE_LOOKING, caught.signal);
            if (caught.signal == SIGTSTP)
                raise(SIGSTOP);
        } else if (caught.signal != SIGCHLD) {
            slot_table_signal_from(&dispatcher->slots, STAGE_RUNNING, caught.signal);
        }
    }
    struct reader_state reader = console_reader_state(console);
    dispatcher->is_behind = reader.is_behind && !console->asked_to_end;
    if (reader.has_gone && !console->asked_to_end)
        stop(dispatcher, SIGTERM, "nothing was reading its sweep's output");
}

// Lines that hold nothing would otherwise all start at once.
static size_t count_cpus(void)
{
    cpu_set_t allowed[8];
    return sched_getaffinity(0, sizeof allowed, allowed) == 0 ? CPU_COUNT_S(sizeof allowed, allowed)
                                                              : 1;
}

void dispatch_lines(struct dispatch *dispatch)
{
    uint32_t most = dispatch->setup.options->most_at_once;
    struct dispatcher dispatcher = {
        dispatch,
        dispatch->setup.context,
        &dispatch->display,
        {.arena = dispatch->setup.context->arena, .display = &dispatch->display},
        .next = dispatch->lines->items,
        .end = dispatch->lines->items + dispatch->lines->count,
        .most_at_once = most ? most : count_cpus()};
    struct slot_table *slots = &dispatcher.slots;
    count_again(dispatch);
    for (;;) {
        serve_console(&dispatcher);
        hand_out_line(&dispatcher);
        let_first_line_start(&dispatcher);
        settle_idle_slots(&dispatcher);
        dispatch->counts.running = slots->in_stage[STAGE_RUNNING];
        if (dispatcher.next == dispatcher.end && slots->in_stage[STAGE_GONE] == slots->count)
            break;
        bool lacks_room = slots->in_stage[STAGE_QUEUED] && !slots->in_stage[STAGE_HAS_DEVICES];
        double until = display_progress(&dispatch->display, dispatch->counts, lacks_room);
        slot_table_await(slots, !dispatcher.is_behind, dispatch->console.signals, until);
        LIST_EACH (slot, slots)
            if (slot->has_message)
                hear(&dispatcher, slot);
    }
    display_wipe(&dispatch->display);
}
