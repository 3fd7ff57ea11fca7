#include "workflow/run/agent.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "config/cluster_write.h"
#include "os/clock.h"
#include "workflow/agents/wire.h"
#include "workflow/check/check.h"
#include "workflow/holds/own_lease.h"
#include "workflow/run/agent_streams.h"
#include "workflow/run/carried.h"
#include "workflow/run/monitor.h"
#include "workflow/slurm/allocation.h"

// While tasks may be running, a check runs beside them, so that the agent goes on answering.
#define CHECK_TASK NO_TASK
#define ALIVE_SECONDS 0.5
#define PROBE_SECONDS 5.0

struct task_variable {
    const char *name;
    struct text value;
    bool is_changed, is_set; // changed but not set: the task must not inherit it
};

struct agent {
    struct arena *arena;
    const char *name;
    uint32_t number; // WIRE_ALL_HOSTS until the leader has given it one
    struct text outbox;
    bool finishing, is_dismissed;
    bool is_tied; // see VERB_TIE

    // See VERB_HEARTBEAT. `allowed_seconds` is 0 if tasks may go on without the leader.
    bool hears_heartbeats;
    double allowed_seconds, allowed_until, alive_at, probed_at;
    struct text check_answer;

    struct own_lease *own_lease;
    const struct machine *machine; // NULL unless it was needed
    struct supervisor *supervisor;
    int signals;
    const char *why_no_folder; // NULL if it is in the tasks' working folder
    struct agent_streams streams;
    struct text command;                  // of the next task
    LIST(struct task_variable) variables; // likewise
    uint32_t digest;                      // of the messages that made those two
};

// A pipe takes a write of PIPE_BUF bytes whole, and so of its frames. That the leader has gone is
// learned from the input.
static void send_message(void *context, enum verb verb, uint32_t number, const char *bytes,
                         size_t length)
{
    struct agent *agent = context;
    struct text *outbox = &agent->outbox;
    outbox->length = 0;
    wire_add(outbox, &(struct message){agent->number, verb, number, bytes, length}, true);
    for (size_t at = 0; at < outbox->length; at += PIPE_BUF)
        if (write(STDERR_FILENO, outbox->bytes + at, MIN(outbox->length - at, PIPE_BUF)) < 0)
            return;
}

static void send_text(struct agent *agent, enum verb verb, uint32_t number, const char *text)
{
    send_message(agent, verb, number, text, strlen(text));
}

static void on_output(void *context, uint32_t task, enum task_stream stream, const char *bytes,
                      size_t length)
{
    struct agent *agent = context;
    if (task != CHECK_TASK)
        send_message(agent, stream == TASK_OUTPUT ? VERB_OUTPUT : VERB_ERRORS, task, bytes, length);
    else if (stream == TASK_OUTPUT)
        text_add(&agent->check_answer, bytes, length);
}

static void on_event(void *context, uint32_t task, struct task_event event)
{
    struct agent *agent = context;
    if (task == 0 && (event.kind == TASK_EXITED || event.kind == TASK_WAS_STOPPED))
        agent_streams_end(&agent->streams);
    if (task != CHECK_TASK)
        send_message(agent, VERB_EVENT, task, (char[]){(char)event.kind, (char)event.status}, 2);
    else if (event.kind == TASK_EXITED)
        send_text(agent, VERB_ANSWER, 0, text_string(&agent->check_answer));
}

static void on_notice(void *agent, const char *notice)
{
    send_text(agent, VERB_NOTICE, 0, notice);
}

static void greet(struct agent *agent, const struct message *greeting)
{
    agent->number = greeting->host;
    struct utsname system = {0};
    uname(&system);
    const char *connection = getenv("SSH_CONNECTION");
    struct text answer = {.arena = agent->arena};
    text_add(&answer, system.nodename, strlen(system.nodename) + 1);
    text_add_string(&answer, connection ? connection : "");
    if (greeting->number == WIRE_VERSION)
        send_message(agent, VERB_ANSWER, 0, answer.bytes, answer.length);
    else
        send_text(agent, VERB_REFUSAL, 0, "it has another version of dpengine, " DPENGINE_VERSION);
}

static void describe(struct agent *agent)
{
    struct error error = {.arena = agent->arena};
    const struct cluster *cluster = allocation_describe_host(agent->arena, agent->name, &error);
    if (cluster)
        send_text(agent, VERB_ANSWER, 0, cluster_write(agent->arena, cluster));
    else
        send_text(agent, VERB_REFUSAL, 0, error.message);
}

static bool open_supervisor(struct agent *agent, struct error *error)
{
    if (agent->supervisor)
        return true;
    if ((agent->signals = signals_open(false, error)) < 0)
        return false;
    agent->supervisor =
        supervisor_new(agent->arena, agent->machine, false,
                       (struct task_listener){agent, on_output, on_event, on_notice});
    supervisor_watch_too(agent->supervisor, agent->streams.watched, AGENT_STREAMS_WATCHED);
    return true;
}

static void check(struct agent *agent, const char *spec)
{
    if (!agent->hears_heartbeats) {
        send_text(agent, VERB_ANSWER, 0, check_serve(agent->arena, spec));
        return;
    }
    struct error error = {.arena = agent->arena};
    const char *words[] = {THIS_PROGRAM, "worker", "host"};
    struct task_order order = {CHECK_TASK,
                               {.items = words, .count = COUNT_OF(words)},
                               .own_input = spec,
                               .stops_with_parent = true};
    agent->check_answer = (struct text){.arena = agent->arena};
    if (!open_supervisor(agent, &error) || !supervisor_start(agent->supervisor, &order, &error))
        send_text(agent, VERB_ANSWER, 0, "");
}

static void take_lease(struct agent *agent, const char *text, bool looks_again)
{
    struct error error = {.arena = agent->arena, .message = "the lease is garbled"};
    struct lease wanted;
    enum lease_answer answer = LEASE_FAILED;
    int32_t gpu = NO_GPU;
    if (agent->why_no_folder) {
        error.message = agent->why_no_folder;
    } else if (lease_parse(agent->arena, text, &wanted) && open_supervisor(agent, &error)) {
        if (!agent->own_lease)
            agent->own_lease = own_lease_for_agent(agent->arena, wanted.run_identity);
        answer = own_lease_take(agent->own_lease, &wanted, &gpu, &error);
    }
    if (answer == LEASE_GRANTED && (!agent->machine || looks_again)) {
        unsetenv("CUDA_VISIBLE_DEVICES"); // or discovery would start CUDA to interpret it
        agent->machine = task_setup_find_machine(agent->arena, &wanted);
        supervisor_set_machine(agent->supervisor, agent->machine);
    }
    if (answer == LEASE_GRANTED)
        send_text(agent, VERB_LEASED, 0, "");
    else
        send_text(agent, VERB_REFUSAL, answer,
                  text_format(agent->arena, "%d %s", gpu, error.message));
}

static struct task_variable *variable_named(struct agent *agent, const char *name, size_t length)
{
    LIST_EACH (task_variable, &agent->variables)
        if (strncmp(task_variable->name, name, length) == 0 && !task_variable->name[length])
            return task_variable;
    LIST_ADD(
        agent->arena, &agent->variables,
        (struct task_variable){text_copy(agent->arena, name, length), .value.arena = agent->arena});
    return &agent->variables.items[agent->variables.count - 1];
}

static void change_variable(struct agent *agent, const struct message *message)
{
    size_t name_length = strcspn(message->bytes, "=");
    struct task_variable *task_variable = variable_named(agent, message->bytes, name_length);
    task_variable->is_changed = message->verb == VERB_SET;
    task_variable->is_set = task_variable->is_changed && message->bytes[name_length];
    task_variable->value.length = MIN(message->number, task_variable->value.length);
    if (task_variable->is_set)
        text_add_string(&task_variable->value, message->bytes + name_length + 1);
}

static bool start_task(struct agent *agent, const struct message *order, struct error *error)
{
    if (agent->finishing)
        return error_fail(error, STATUS_SYSTEM, "its agent is ending");
    if (!open_supervisor(agent, error) ||
        (agent->allowed_seconds &&
         !supervisor_guard(agent->supervisor, agent->allowed_until, error)))
        return false;
    // Without its agent the leader gives a task up, and releases its devices.
    struct task_order task = {.number = order->number, .stops_with_parent = true};
    for (size_t at = 0; at < agent->command.length; at += strlen(agent->command.bytes + at) + 1)
        LIST_ADD(agent->arena, &task.command, agent->command.bytes + at);
    if (!task.command.count || strtoul(order->bytes, NULL, 10) != agent->digest)
        return error_fail(error, STATUS_SYSTEM, "the launcher lost part of a task's description");
    LIST_EACH (task_variable, &agent->variables)
        if (task_variable->is_changed)
            LIST_ADD(agent->arena, &task.variables,
                     (struct pair){task_variable->name, task_variable->is_set
                                                            ? text_string(&task_variable->value)
                                                            : NULL});
    bool has_started = agent_streams_open(&agent->streams, &task, error) &&
                       supervisor_start(agent->supervisor, &task, error);
    agent_streams_started(&task);
    return has_started;
}

static void allow_until(struct agent *agent, double until)
{
    agent->allowed_until = until;
    if (agent->supervisor && agent->allowed_seconds)
        supervisor_guard(agent->supervisor, until, &(struct error){.arena = agent->arena});
}

static bool is_cut_off(const struct agent *agent)
{
    return agent->allowed_seconds && clock_seconds() > agent->allowed_until;
}

static uint32_t wire_time(void)
{
    return (uint32_t)(uint64_t)(clock_seconds() * 1000);
}

// Anything from the leader will do, since a heartbeat may be queued behind much else. But what
// comes after a long silence may be old, so then only an answer to a new question counts.
static void hear_leader(struct agent *agent, bool is_heartbeat)
{
    double now = clock_seconds();
    if (!agent->hears_heartbeats || agent->is_dismissed || (!is_heartbeat && now < agent->alive_at))
        return;
    agent->alive_at =
        now + MIN(ALIVE_SECONDS, agent->allowed_seconds ? agent->allowed_seconds / 4 : 1);
    if (is_cut_off(agent)) {
        send_text(agent, VERB_CUT_OFF, wire_time(), "");
        return;
    }
    allow_until(agent, now + agent->allowed_seconds);
    send_text(agent, VERB_ALIVE, 0, "");
}

static void take_heartbeat(struct agent *agent, uint32_t milliseconds)
{
    agent->allowed_seconds = milliseconds / 1000.0;
    if (!agent->hears_heartbeats)
        agent->allowed_until = clock_seconds() + agent->allowed_seconds;
    agent->hears_heartbeats = true;
    hear_leader(agent, true);
}

static void finish(struct agent *agent, enum finish how)
{
    agent->finishing = true;
    agent->is_dismissed |= how == FINISH_KILL_TASKS;
    if (agent->supervisor && how != FINISH_AFTER_TASKS)
        supervisor_stop_all(agent->supervisor, how == FINISH_KILL_TASKS);
}

// srun and mpirun signal their agents when they die, so under them it is the leader that has, and
// its tasks go on. Under ssh it may be the connection. A leader that lives may replace the tasks.
static void lose_leader(struct agent *agent)
{
    if (is_cut_off(agent) || (agent->is_tied && agent->allowed_seconds))
        finish(agent, FINISH_KILL_TASKS);
    else if (agent->is_tied)
        finish(agent, FINISH_STOP_TASKS);
    else
        allow_until(agent, INFINITY);
    if (agent->supervisor)
        supervisor_pause(agent->supervisor, false);
    agent_streams_hang_up(&agent->streams);
}

// sshd notices that a connection is dead only when it has something to send.
static void probe_connection(struct agent *agent)
{
    if (!agent->is_tied || !agent->hears_heartbeats ||
        clock_seconds() < MAX(agent->alive_at, agent->probed_at) + PROBE_SECONDS)
        return;
    agent->probed_at = clock_seconds();
    send_text(agent, VERB_PROBE, 0, "");
}

// The leader is told first, so that it does not take the tasks' exits for their own failures.
static void take_signals(struct agent *agent)
{
    LIST(struct caught) all = {0};
    struct arena scratch = {0};
    for (struct caught caught; signals_next(agent->signals, &caught);) {
        LIST_ADD(&scratch, &all, caught);
        if (signal_ends(caught.signal) && !agent->finishing)
            send_text(agent, VERB_SIGNALLED, caught.from_parent, "");
        agent->finishing |= signal_ends(caught.signal);
    }
    LIST_EACH (caught, &all)
        supervisor_signal(agent->supervisor, *caught);
    arena_free(&scratch);
}

static void take_message(struct agent *agent, const struct message *message)
{
    struct error error = {.arena = agent->arena};
    if (message->verb == VERB_COMMAND || message->verb == VERB_SET || message->verb == VERB_UNSET)
        agent->digest = wire_digest(agent->digest, message);
    if (!agent_streams_hear(&agent->streams, message)) {
        on_notice(agent, "the launcher lost part of the task's input");
        send_text(agent, VERB_SIGNALLED, false, "");
        finish(agent, FINISH_STOP_TASKS);
    }
    switch (message->verb) {
    case VERB_TIE:
        agent->is_tied = true;
        break;
    case VERB_FOLDER:
        agent->why_no_folder =
            carried_folder_enter(message, agent->is_tied, &error) ? NULL : error.message;
        break;
    case VERB_DESCRIBE:
        describe(agent);
        break;
    case VERB_CHECK:
        check(agent, message->bytes);
        break;
    case VERB_LEASE:
        take_lease(agent, message->bytes, message->number);
        break;
    case VERB_COMMAND:
        agent->command.length = 0;
        text_add(&agent->command, message->bytes, message->length);
        break;
    case VERB_SET:
    case VERB_UNSET:
        change_variable(agent, message);
        break;
    case VERB_FORGET:
        agent->digest = 0;
        agent->command.length = agent->variables.count = 0;
        break;
    case VERB_START:
        if (!start_task(agent, message, &error)) {
            on_notice(agent, error.message);
            on_event(agent, message->number, (struct task_event){TASK_EXITED, RUN_FAILED});
        }
        break;
    case VERB_STOP:
        if (agent->supervisor)
            supervisor_stop(agent->supervisor, message->number);
        else
            on_event(agent, message->number, (struct task_event){TASK_IS_GONE, 0});
        break;
    case VERB_SIGNAL:
        if (agent->supervisor)
            supervisor_relay_signal(agent->supervisor, (int)message->number, message->length > 0);
        break;
    case VERB_PAUSE:
        if (agent->supervisor)
            supervisor_pause(agent->supervisor, message->number);
        break;
    case VERB_FINISH:
        finish(agent, message->number);
        break;
    case VERB_HEARTBEAT:
        take_heartbeat(agent, message->number);
        break;
    case VERB_CONTINUE:
        allow_until(agent, clock_seconds() - (wire_time() - message->number) / 1000.0 +
                               agent->allowed_seconds);
        break;
    default:
        break;
    }
}

// False once the leader has gone.
static bool listen_to_leader(struct agent *agent, struct wire_reader *reader)
{
    if (!wire_receive_from(reader, STDIN_FILENO))
        return false;
    for (struct message message; wire_next(reader, &message);)
        if (message.verb == VERB_NAME && text_equal(message.bytes, agent->name))
            greet(agent, &message);
        else if (agent->number != WIRE_ALL_HOSTS &&
                 (message.host == WIRE_ALL_HOSTS || message.host == agent->number))
            take_message(agent, &message);
        else if (message.verb == VERB_FINISH && message.host == WIRE_ALL_HOSTS)
            agent->finishing = true;
    hear_leader(agent, false);
    return true;
}

bool agent_serve(struct arena *arena, const char *host, struct error *error)
{
    struct agent agent = {.arena = arena,
                          .name = host ? host : getenv("SLURMD_NODENAME"),
                          .number = WIRE_ALL_HOSTS,
                          .outbox.arena = arena,
                          .command.arena = arena,
                          .streams = agent_streams_new(arena)};
    agent.streams.send = send_message;
    agent.streams.context = &agent;
    if (!agent.name)
        return error_fail(error, STATUS_INPUT,
                          "an agent is started by `dpengine run`, not by hand");
    struct wire_reader reader = {.input.arena = arena};
    bool has_leader = true;
    while ((has_leader && !agent.finishing) ||
           (agent.supervisor && !supervisor_is_gone(agent.supervisor))) {
        bool has_input = !agent.supervisor || supervisor_wait(agent.supervisor, agent.signals,
                                                              has_leader ? STDIN_FILENO : -1, 1);
        if (has_input && !(has_leader = listen_to_leader(&agent, &reader)))
            lose_leader(&agent);
        probe_connection(&agent);
        agent_streams_serve(&agent.streams);
        if (agent.own_lease)
            own_lease_renew(agent.own_lease);
        if (agent.supervisor)
            take_signals(&agent);
    }
    agent_streams_end(&agent.streams);
    if (agent.supervisor)
        supervisor_close(agent.supervisor);
    if (agent.own_lease)
        own_lease_drop(agent.own_lease);
    if (agent.hears_heartbeats)
        send_text(&agent, VERB_GONE, 0, "");
    return true;
}
