#include "workflow/launch/fleet.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cuda/child.h"
#include "report/tasks.h"
#include "workflow/launch/launcher.h"
#include "workflow/launch/spawn.h"

enum { CALLED_AT_ONCE = 64, CLOSING_SECONDS = 5, LONGEST_EXCUSE = 300, READ_SIZE = 1 << 16 };

struct fleet {
    struct arena *arena;
    enum reach reach;
    struct fleet_host *hosts;
    size_t count;
    int64_t timeout;

    pid_t pid;             // the launcher's; 0 if there is none
    int to, from, chatter; // its three streams; -1 once closed
    struct text outbox;
    size_t sent;
    struct wire_reader reader;
};

static void close_stream(int *stream)
{
    if (*stream >= 0)
        close(*stream);
    *stream = -1;
}

void fleet_send(struct fleet *fleet, struct message message)
{
    if (fleet->to >= 0)
        wire_add(&fleet->outbox, &message, false);
}

static void write_some(struct fleet *fleet)
{
    ssize_t length =
        write(fleet->to, fleet->outbox.bytes + fleet->sent, fleet->outbox.length - fleet->sent);
    if (length >= 0)
        fleet->sent += length;
    else if (errno != EAGAIN && errno != EINTR)
        close_stream(&fleet->to);
    if (fleet->sent == fleet->outbox.length || fleet->to < 0)
        fleet->sent = fleet->outbox.length = 0;
}

// Agents write nothing to standard output, and what login scripts write there is dropped.
static void read_some(struct fleet *fleet, int *stream)
{
    char bytes[READ_SIZE];
    ssize_t length = read(*stream, bytes, sizeof bytes);
    if (length > 0 && stream == &fleet->from)
        wire_receive(&fleet->reader, bytes, length);
    else if (length == 0 || (length < 0 && errno != EAGAIN && errno != EINTR))
        close_stream(stream);
}

enum fleet_event fleet_next(struct fleet *fleet, int signals, double deadline,
                            struct message *message)
{
    for (;;) {
        while (wire_next(&fleet->reader, message))
            if (message->host < fleet->count || message->verb == VERB_NOISE)
                return FLEET_MESSAGE;
        if (fleet->from < 0)
            return FLEET_ENDED;
        double left = deadline - clock_seconds();
        if (left <= 0)
            return FLEET_TIMED_OUT;

        struct pollfd watched[] = {{fleet->outbox.length ? fleet->to : -1, POLLOUT, 0},
                                   {fleet->from, POLLIN, 0},
                                   {fleet->chatter, POLLIN, 0},
                                   {signals, POLLIN, 0}};
        poll(watched, COUNT_OF(watched), left == INFINITY ? -1 : (int)(left * 1000) + 1);
        if (watched[0].revents)
            write_some(fleet);
        if (watched[1].revents)
            read_some(fleet, &fleet->from);
        if (watched[2].revents)
            read_some(fleet, &fleet->chatter);
        if (watched[3].revents)
            return FLEET_SIGNAL;
    }
}

static bool launcher_ends_soon(struct fleet *fleet)
{
    struct message ignored;
    double deadline = clock_seconds() + CLOSING_SECONDS;
    enum fleet_event event;
    while ((event = fleet_next(fleet, -1, deadline, &ignored)) == FLEET_MESSAGE)
        continue;
    return event == FLEET_ENDED;
}

static void stop_launcher(struct fleet *fleet)
{
    if (!fleet->pid)
        return;
    if (fleet->from >= 0) {
        kill(-fleet->pid, SIGTERM);
        if (!launcher_ends_soon(fleet))
            kill(-fleet->pid, SIGKILL);
    }
    waitpid(fleet->pid, NULL, 0);
    fleet->pid = 0;
    close_stream(&fleet->to);
    close_stream(&fleet->from);
    close_stream(&fleet->chatter);
}

void fleet_close(struct fleet *fleet)
{
    fleet_send(fleet, message_of_text(WIRE_ALL_HOSTS, VERB_FINISH, 0, NULL));
    launcher_ends_soon(fleet);
    stop_launcher(fleet);
}

static void add_greeting(struct text *lines, uint32_t number, const char *name)
{
    struct message greeting = message_of_text(number, VERB_NAME, 0, name);
    wire_add(lines, &greeting, false);
}

static void add_version(struct text *lines)
{
    struct message version = message_of_text(WIRE_ALL_HOSTS, VERB_VERSION, 0, DPENGINE_VERSION);
    wire_add(lines, &version, false);
}

static bool start_launcher(struct fleet *fleet, bool lasting, struct error *error)
{
    struct strings names = {0};
    fleet->outbox.length = fleet->sent = 0;
    fleet->reader = (struct wire_reader){.input.arena = fleet->arena};
    add_version(&fleet->outbox);
    for (uint32_t i = 0; i < fleet->count; i++)
        if (!fleet->hosts[i].silence) {
            fleet->hosts[i].own_name = NULL;
            LIST_ADD(fleet->arena, &names, fleet->hosts[i].name);
            add_greeting(&fleet->outbox, i, fleet->hosts[i].name);
        }
    if (!names.count)
        return true;

    struct launcher launcher;
    if (!launcher_prepare(fleet->arena, fleet->reach, &names, &launcher, error))
        return false;
    // In a group of its own it is spared Ctrl-C, which reaches the tasks as a message.
    struct spawn spawn = {.command = launcher.command,
                          .variables = launcher.variables,
                          .streams = {STREAM_PIPE, STREAM_PIPE, STREAM_PIPE},
                          .own_group = true,
                          .tied = !lasting};
    if (!spawn_start(&spawn, error))
        return false;
    fleet->pid = spawn.pid;
    fleet->to = spawn.pipes[STDIN_FILENO];
    fleet->chatter = spawn.pipes[STDOUT_FILENO];
    fleet->from = spawn.pipes[STDERR_FILENO];
    return true;
}

// Collects a reply from each host that is not silent, and tells how many gave none.
static size_t await_replies(struct fleet *fleet, double seconds, enum fleet_event *event)
{
    size_t missing = 0;
    for (size_t i = 0; i < fleet->count; i++) {
        fleet->hosts[i].reply = (struct message){0};
        missing += !fleet->hosts[i].silence;
    }
    double deadline = clock_seconds() + seconds;
    struct message message;
    while (missing && (*event = fleet_next(fleet, -1, deadline, &message)) == FLEET_MESSAGE) {
        if (message.verb != VERB_HELLO && message.verb != VERB_ANSWER &&
            message.verb != VERB_REFUSAL)
            continue;
        struct fleet_host *host = &fleet->hosts[message.host];
        if (host->silence || host->reply.verb)
            continue;
        host->reply = message;
        host->reply.bytes = text_copy(fleet->arena, message.bytes, message.length);
        missing--;
    }
    return missing;
}

static void silence_the_missing(struct fleet *fleet, enum fleet_event event, double seconds)
{
    const char *why = event == FLEET_ENDED
                          ? text_format(fleet->arena, "%s ended first", launcher_name(fleet->reach))
                          : text_format(fleet->arena, "nothing came within %.0f s", seconds);
    for (size_t i = 0; i < fleet->count; i++)
        if (!fleet->hosts[i].silence && !fleet->hosts[i].reply.verb)
            fleet->hosts[i].silence = why;
}

void fleet_gather(struct fleet *fleet, double work_seconds)
{
    enum fleet_event event;
    double seconds = (double)fleet->timeout + work_seconds;
    if (await_replies(fleet, seconds, &event))
        silence_the_missing(fleet, event, seconds);
}

// Why a launcher that was given this one host got no word from it; NULL if it did.
static const char *excuse_of(struct fleet *fleet, const struct child *call)
{
    struct wire_reader reader = {.input.arena = fleet->arena};
    wire_receive(&reader, text_string(&call->errors), call->errors.length);
    struct text said = {.arena = fleet->arena};
    for (struct message message; wire_next(&reader, &message);) {
        if (message.verb != VERB_NOISE)
            return NULL;
        if (message.bytes[strspn(message.bytes, "- ")] && said.length < LONGEST_EXCUSE)
            text_add_format(&said, " %s", message.bytes + strspn(message.bytes, " "));
    }
    if (call->end == CHILD_TIMED_OUT || call->end == CHILD_STUCK)
        return text_format(fleet->arena, "nothing came within %jd s", (intmax_t)fleet->timeout);
    return text_format(fleet->arena, "%s said:%s", launcher_name(fleet->reach),
                       said.length ? said.bytes : " nothing");
}

static bool prepare_call(struct fleet *fleet, const char *name, struct child *call,
                         struct error *error)
{
    struct launcher launcher;
    if (!launcher_prepare(fleet->arena, fleet->reach, &(struct strings){&name, 1, 1}, &launcher,
                          error))
        return false;
    LIST_ADD(fleet->arena, &launcher.command, NULL);
    struct text input = {.arena = fleet->arena};
    struct message finish = message_of_text(WIRE_ALL_HOSTS, VERB_FINISH, 0, NULL);
    add_version(&input);
    add_greeting(&input, 0, name);
    wire_add(&input, &finish, false);
    *call = (struct child){.arguments = launcher.command.items,
                           .input = input.bytes,
                           .deadline_ms = (uint32_t)fleet->timeout * 1000,
                           .grace_ms = CLOSING_SECONDS * 1000};
    LIST_EACH (variable, &launcher.variables)
        LIST_ADD(fleet->arena, &call->environment, variable->key);
    return true;
}

// One dead host keeps a launcher from starting anything, so the hosts that gave no word are called
// one by one, to learn which are to blame.
static bool call_roll(struct fleet *fleet, struct error *error)
{
    struct fleet_host here = {.name = "localhost"};
    LIST(struct fleet_host *) doubted = {0};
    if (fleet->reach == REACH_MPIRUN)
        LIST_ADD(fleet->arena, &doubted, &here);
    for (size_t i = 0; i < fleet->count; i++)
        if (!fleet->hosts[i].silence && !fleet->hosts[i].reply.verb)
            LIST_ADD(fleet->arena, &doubted, &fleet->hosts[i]);

    struct child *calls = NEW_ARRAY(fleet->arena, struct child, CALLED_AT_ONCE);
    for (size_t first = 0; first < doubted.count; first += CALLED_AT_ONCE) {
        size_t count = MIN(CALLED_AT_ONCE, doubted.count - first);
        for (size_t i = 0; i < count; i++)
            if (!prepare_call(fleet, doubted.items[first + i]->name, &calls[i], error))
                return false;
        children_run(fleet->arena, calls, count);
        for (size_t i = 0; i < count; i++)
            doubted.items[first + i]->silence = excuse_of(fleet, &calls[i]);
        if (here.silence)
            return error_fail(error, STATUS_SYSTEM,
                              "mpirun starts nothing, even on this machine: %s", here.silence);
    }
    return true;
}

struct fleet *fleet_open(struct arena *arena, enum reach reach, struct fleet_host *hosts,
                         size_t count, bool lasting, struct error *error)
{
    struct fleet *fleet = NEW(arena, struct fleet);
    *fleet = (struct fleet){arena,    reach,      hosts,         count,
                            .to = -1, .from = -1, .chatter = -1, .outbox.arena = arena};
    for (size_t i = 0; i < count; i++)
        if (!host_name_is_plain(hosts[i].name))
            hosts[i].silence =
                text_format(arena, "%s cannot be given that name", launcher_name(reach));
    if (!launcher_timeout(&fleet->timeout, error) || !start_launcher(fleet, lasting, error))
        return NULL;

    enum fleet_event event;
    if (await_replies(fleet, (double)fleet->timeout, &event)) {
        stop_launcher(fleet);
        if (!call_roll(fleet, error) || !start_launcher(fleet, lasting, error))
            return NULL;
        fleet_gather(fleet, 0);
    }
    for (size_t i = 0; i < count; i++)
        if (hosts[i].reply.verb == VERB_REFUSAL)
            hosts[i].silence = hosts[i].reply.bytes;
        else if (hosts[i].reply.verb)
            hosts[i].own_name = hosts[i].reply.bytes;
    return fleet;
}

const char *fleet_silence_text(struct arena *arena, const struct fleet_host *host)
{
    return text_format(arena, "%s did not answer: %s", host->name, host->silence);
}
