#include "workflow/sweep/slot.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

#include "config/sweep_file.h"
#include "engine/secrets.h"
#include "os/clock.h"
#include "os/process_copy.h"
#include "workflow/holds/own_lease.h"
#include "workflow/holds/run_identity.h"
#include "workflow/plan/attempts.h"
#include "workflow/run/monitor.h"
#include "workflow/run/run_log.h"
#include "workflow/sweep/line_command.h"
#include "workflow/sweep/line_log.h"
#include "workflow/sweep/records.h"

// A run's memory is not freed, and that for its output can be large.
enum { MOST_OUTPUT_BYTES = 1 << 20 };
// An end waits no longer for the next line's commit, even if the sweep is suspended.
enum { END_DELAY_MS = 100 };

struct own_slot {
    struct slot_setup setup;
    struct run_options options;
    int socket, signals;
    struct own_lease *ended_lease; // of the last line, until its end is recorded

    struct run_line line;
    const char *command;
    bool has_devices, may_start, takes_room;
};

bool slot_send(int socket, const struct slot_message *message, const char *command)
{
    struct iovec parts[] = {{(void *)message, sizeof *message},
                            {(void *)command, command ? strlen(command) : 0}};
    return sendmsg(socket, &(struct msghdr){.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)},
                   MSG_NOSIGNAL) > 0;
}

bool slot_receive(int socket, struct slot_message *message, char *command)
{
    struct iovec parts[] = {{message, sizeof *message}, {command, command ? MAX_SWEEP_COMMAND : 0}};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
    ssize_t length;
    // If the other side has left a message unread, that is reported before its own last ones.
    do
        length = recvmsg(socket, &header, 0);
    while (length < 0 && (errno == EINTR || errno == ECONNRESET));
    if (length < (ssize_t)sizeof *message)
        return false;
    if (command)
        command[length - sizeof *message] = '\0';
    return true;
}

static void tell_sweep(const struct own_slot *slot, enum slot_verb verb)
{
    slot_send(slot->socket, &(struct slot_message){verb, .takes_room = slot->takes_room}, NULL);
}

static void record_last_end(struct own_slot *slot)
{
    planner_record_last_end(slot->setup.planner);
    if (slot->ended_lease)
        own_lease_drop(slot->ended_lease);
    slot->ended_lease = NULL;
}

static _Noreturn void leave(struct own_slot *slot, const struct slot_message *last_message)
{
    record_last_end(slot);
    if (last_message)
        slot_send(slot->socket, last_message, NULL);
    planner_close(slot->setup.planner);
    process_copy_exit();
}

static bool on_queued(void *owner, struct error *error)
{
    (void)error;
    struct own_slot *slot = owner;
    slot->has_devices = false;
    record_last_end(slot);
    process_copy_on_parent_death(SIGTERM);
    process_copy_let_signals_through();
    tell_sweep(slot, SLOT_IS_QUEUED);
    return true;
}

static void on_reserved(void *owner)
{
    struct own_slot *slot = owner;
    if (!slot->has_devices)
        tell_sweep(slot, SLOT_HAS_DEVICES);
    slot->has_devices = true;
}

static bool plan_takes_room(const struct plan *plan)
{
    for (uint32_t j = 0; j < plan->request->jobs.count; j++) {
        const struct job *job = &plan->request->jobs.items[j];
        if (job->cpus || job->host_memory || plan->jobs[j].devices->physical != NO_GPU)
            return true;
    }
    return false;
}

// 0 unless the line has been asked to end.
static int ending_signal(const struct own_slot *slot)
{
    const char *identity = own_lease_current(slot->line.own_lease)->run_identity;
    for (struct caught caught; signals_next(slot->signals, &caught);) {
        if (signal_ends(caught.signal))
            return caught.signal;
        if (caught.signal == CANCEL_SIGNAL &&
            caught.value == console_cancel_value(run_identity_number(identity)))
            return SIGTERM;
    }
    return 0;
}

static _Noreturn void leave_unstarted(struct own_slot *slot, int signal)
{
    struct attempt_end end = {ATTEMPT_CANCELLED, 128 + signal,
                              .evidence = "it was stopped before its command started"};
    own_lease_empty(slot->ended_lease = slot->line.own_lease);
    planner_end_run_later(slot->setup.planner, &end);
    leave(slot, &(struct slot_message){SLOT_HAS_ENDED, .state = RUN_WAS_CANCELLED,
                                       .exit_status = end.exit_status, .is_last = true});
}

static void await_turn_to_start(struct own_slot *slot)
{
    while (!slot->may_start) {
        struct pollfd watched[] = {{slot->socket, POLLIN, 0}, {slot->signals, POLLIN, 0}};
        poll(watched, COUNT_OF(watched), -1);
        int signal = watched[1].revents ? ending_signal(slot) : 0;
        struct slot_message message = {0};
        if (signal || (watched[0].revents && !slot_receive(slot->socket, &message, NULL)))
            leave_unstarted(slot, signal ? signal : SIGTERM);
        slot->may_start = message.verb == SLOT_MAY_START;
    }
}

static bool on_placed(void *context, const struct placement *placement, const struct usage *others,
                      struct error *error)
{
    struct own_slot *slot = context;
    process_copy_hold_signals();
    process_copy_on_parent_death(0);
    slot->takes_room = plan_takes_room(&placement->plan);
    record_last_end(slot);
    on_reserved(slot);
    line_command_skip_shell(slot->setup.context->arena, slot->command, &placement->plan,
                            &slot->options.env, &slot->options.command);
    await_turn_to_start(slot);
    // That the lines go unchecked is said once.
    const struct run_listener *listener = &slot->setup.options->listener;
    if (slot->options.plan.no_check && !slot->line.is_first && !placement->plan.relaxed.count &&
        !placement->plan.notices.count)
        return true;
    return listener->on_placed(listener->context, placement, others, error);
}

static void on_started(void *owner)
{
    tell_sweep(owner, SLOT_HAS_STARTED);
}

// The store knows whether it was refused for having been cancelled.
static struct slot_message end_without_start(struct own_slot *slot, struct error *error)
{
    record_last_end(slot);
    if (slot->line.own_lease)
        own_lease_empty(slot->line.own_lease);
    struct sweep_line line = {.id = slot->line.id, .state = RUN_IS_WAITING};
    sweep_records_end(slot->setup.context, &line, 1,
                      (struct sweep_end){RUN_WAS_NOT_PLACED, RUN_FAILED, error->message});
    if (line.state != RUN_WAS_CANCELLED)
        line_log_error(error);
    return (struct slot_message){
        SLOT_HAS_ENDED, .state = line.state, .exit_status = line.exit_status, .is_last = true,
        .was_refused = line.state == RUN_WAS_NOT_PLACED && error->status != STATUS_SYSTEM};
}

static struct slot_message serve_line(struct own_slot *slot, const struct slot_message *order,
                                      const char *command)
{
    struct context *context = slot->setup.context;
    struct error error = {.arena = context->arena};
    slot->has_devices = slot->may_start = false;
    slot->command = command;
    slot->options.command = line_command(context->arena, command);
    slot->line = (struct run_line){.planner = slot->setup.planner,
                                   .own_lease = own_lease_new(context->arena, &error),
                                   .id = order->id,
                                   .text = secrets_withhold_in_text(context->arena, command),
                                   .is_first = order->is_first,
                                   .owner = slot,
                                   .on_queued = on_queued,
                                   .on_reserved = on_reserved,
                                   .on_started = on_started};
    line_log_begin(run_log_line_path(context->arena, slot->setup.log_path, order->number));
    process_copy_on_parent_death(SIGTERM);
    if (!planner_owes_end(slot->setup.planner))
        process_copy_let_signals_through();

    struct run_outcome outcome;
    bool has_run = slot->line.own_lease &&
                   run_one_line(context, &slot->options, &slot->line, &outcome, &error);
    process_copy_hold_signals();
    run_identity_adopt(slot->setup.identity); // or the line would seem to live on
    struct slot_message end =
        has_run ? (struct slot_message){SLOT_HAS_ENDED, .state = (enum run_state)outcome.outcome,
                                        .exit_status = outcome.status}
                : end_without_start(slot, &error);
    slot->ended_lease = slot->line.own_lease;
    end.is_last |= line_log_end() > MOST_OUTPUT_BYTES || clock_seconds() > slot->setup.last_line_at;
    return end;
}

static bool await_line(struct own_slot *slot, struct slot_message *order, char *command)
{
    do {
        if (!planner_owes_end(slot->setup.planner) ||
            poll(&(struct pollfd){.fd = slot->socket, .events = POLLIN}, 1, END_DELAY_MS) <= 0)
            record_last_end(slot);
        if (!slot_receive(slot->socket, order, command))
            return false;
        if (order->verb == SLOT_RECORD_END)
            record_last_end(slot);
    } while (order->verb != SLOT_TAKE_LINE);
    return true;
}

void slot_serve(const struct slot_setup *setup, int socket)
{
    struct arena *arena = setup->context->arena;
    struct own_slot slot = {*setup, *setup->options, socket,
                            .signals = signals_open(true, &(struct error){.arena = arena})};
    line_log_take_over(setup->context, &slot.options.listener, !setup->options->detachment);
    slot.options.listener.context = &slot;
    slot.options.listener.on_placed = on_placed;
    char *command = NEW_ARRAY(arena, char, MAX_SWEEP_COMMAND + 1);
    for (struct slot_message order; await_line(&slot, &order, command);) {
        struct slot_message end = serve_line(&slot, &order, command);
        if (end.is_last)
            leave(&slot, &end);
        slot_send(socket, &end, NULL);
    }
    leave(&slot, NULL);
}
