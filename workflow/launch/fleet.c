#include "workflow/launch/fleet.h"

#include <math.h>
#include <string.h>

#include "cuda/child.h"
#include "workflow/context.h"
#include "workflow/launch/channel.h"

enum { CALLED_AT_ONCE = 64, LONGEST_EXCUSE = 300 };

// `mpirun --stdin all` gives nothing to a process on its own host, so that agent is started
// directly.
enum { THROUGH_LAUNCHER, DIRECT, CHANNELS };

struct fleet {
    struct arena *arena;
    enum reach reach;
    struct fleet_host *hosts;
    size_t count;
    size_t direct_host; // `count` if there is none
    int64_t timeout;
    struct channel channels[CHANNELS];
};

static struct channel *channel_of(struct fleet *fleet, size_t host)
{
    return &fleet->channels[host == fleet->direct_host ? DIRECT : THROUGH_LAUNCHER];
}

void fleet_send(struct fleet *fleet, struct message message)
{
    for (struct channel *channel = fleet->channels; channel < fleet->channels + CHANNELS; channel++)
        if (message.host == WIRE_ALL_HOSTS || channel == channel_of(fleet, message.host))
            channel_send(channel, &message);
}

// Open MPI 5 says this, harmlessly, of everything that it passes to the agents.
static bool is_worth_hearing(const struct fleet *fleet, const struct message *message)
{
    return message->verb == VERB_NOISE ? !strstr(message->bytes, "in file iof_hnp.c")
                                       : message->host < fleet->count;
}

enum fleet_event fleet_next(struct fleet *fleet, int signals, double deadline,
                            struct message *message)
{
    for (;;) {
        struct pollfd watched[CHANNELS * CHANNEL_STREAMS + 1] = {{.fd = signals, .events = POLLIN}};
        for (int i = 0; i < CHANNELS; i++) {
            struct channel *channel = &fleet->channels[i];
            while (wire_next(&channel->reader, message))
                if (is_worth_hearing(fleet, message))
                    return FLEET_MESSAGE;
            if (channel->failed) {
                channel->failed = false;
                return FLEET_BROKEN;
            }
            channel_watch(channel, &watched[1 + i * CHANNEL_STREAMS]);
        }
        if (!fleet->channels[THROUGH_LAUNCHER].pid && !fleet->channels[DIRECT].pid)
            return FLEET_ENDED;
        double left = deadline - clock_seconds();
        if (left <= 0)
            return FLEET_TIMED_OUT;

        poll(watched, COUNT_OF(watched), left == INFINITY ? -1 : (int)(left * 1000) + 1);
        for (int i = 0; i < CHANNELS; i++)
            channel_serve(&fleet->channels[i], &watched[1 + i * CHANNEL_STREAMS]);
        if (watched[0].revents)
            return FLEET_SIGNAL;
    }
}

static void stop_channels(struct fleet *fleet)
{
    for (int i = 0; i < CHANNELS; i++) {
        channel_stop(&fleet->channels[i]);
        fleet->channels[i] = (struct channel){0};
    }
}

void fleet_close(struct fleet *fleet)
{
    fleet_send(fleet, message_of_text(WIRE_ALL_HOSTS, VERB_FINISH, 0, NULL));
    struct message ignored;
    double deadline = clock_seconds() + CHANNEL_CLOSING_SECONDS;
    while (fleet_next(fleet, -1, deadline, &ignored) < FLEET_ENDED)
        continue;
    stop_channels(fleet);
}

static bool start_channel(struct fleet *fleet, struct channel *channel, bool lasting,
                          struct error *error)
{
    struct strings names = {0};
    for (size_t i = 0; i < fleet->count; i++)
        if (!fleet->hosts[i].silence && channel_of(fleet, i) == channel)
            LIST_ADD(fleet->arena, &names, fleet->hosts[i].name);
    enum reach reach = channel == &fleet->channels[DIRECT] ? REACH_NONE : fleet->reach;
    struct launcher launcher;
    return !names.count || (launcher_prepare(fleet->arena, reach, &names, &launcher, error) &&
                            channel_start(fleet->arena, channel, &launcher, lasting, error));
}

static bool start_agents(struct fleet *fleet, bool lasting, struct error *error)
{
    for (int i = 0; i < CHANNELS; i++)
        if (!start_channel(fleet, &fleet->channels[i], lasting, error)) {
            stop_channels(fleet);
            return false;
        }
    for (uint32_t i = 0; i < fleet->count; i++)
        fleet_send(fleet, message_of_text(i, VERB_NAME, WIRE_VERSION, fleet->hosts[i].name));
    return true;
}

static bool is_missing(const struct fleet_host *host)
{
    return !host->silence && !host->reply.verb;
}

static size_t count_awaited(struct fleet *fleet)
{
    size_t count = 0;
    for (size_t i = 0; i < fleet->count; i++)
        count += is_missing(&fleet->hosts[i]) && channel_of(fleet, i)->pid;
    return count;
}

// Collects a reply from each host that is not silent, for as long as one can still come.
static void await_replies(struct fleet *fleet, double seconds)
{
    for (size_t i = 0; i < fleet->count; i++)
        fleet->hosts[i].reply = (struct message){0};
    double deadline = clock_seconds() + seconds;
    for (size_t awaited = count_awaited(fleet); awaited;) {
        struct message message;
        enum fleet_event event = fleet_next(fleet, -1, deadline, &message);
        if (event >= FLEET_ENDED)
            return;
        if (event == FLEET_BROKEN) {
            awaited = count_awaited(fleet);
        } else if ((message.verb == VERB_ANSWER || message.verb == VERB_REFUSAL) &&
                   is_missing(&fleet->hosts[message.host])) {
            message.bytes = text_copy(fleet->arena, message.bytes, message.length);
            fleet->hosts[message.host].reply = message;
            awaited--;
        }
    }
}

void fleet_gather(struct fleet *fleet, double work_seconds)
{
    double seconds = (double)fleet->timeout + work_seconds;
    await_replies(fleet, seconds);
    for (size_t i = 0; i < fleet->count; i++)
        if (is_missing(&fleet->hosts[i]))
            fleet->hosts[i].silence =
                channel_of(fleet, i)->pid
                    ? text_format(fleet->arena, "nothing came within %.0f s", seconds)
                    : text_format(fleet->arena, "%s ended first", launcher_name(fleet->reach));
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

static struct child call_of(const struct fleet *fleet, struct launcher launcher, const char *name)
{
    LIST_ADD(fleet->arena, &launcher.command, NULL);
    struct text input = {.arena = fleet->arena};
    struct message greeting = message_of_text(0, VERB_NAME, WIRE_VERSION, name);
    struct message finish = message_of_text(WIRE_ALL_HOSTS, VERB_FINISH, 0, NULL);
    wire_add(&input, &greeting, false);
    wire_add(&input, &finish, false);
    struct child call = {.arguments = launcher.command.items,
                         .input = input.bytes,
                         .deadline_ms = (uint32_t)fleet->timeout * 1000,
                         .grace_ms = CHANNEL_CLOSING_SECONDS * 1000};
    LIST_EACH (variable, &launcher.variables)
        LIST_ADD(fleet->arena, &call.environment, variable->key);
    return call;
}

// Otherwise every host of the cluster would be blamed in turn.
static bool require_working_mpirun(struct fleet *fleet, struct error *error)
{
    struct child trial = call_of(fleet, launcher_trial(fleet->arena), "");
    children_run(fleet->arena, &trial, 1);
    if (child_succeeded(&trial))
        return true;
    error_fail(error, STATUS_SYSTEM, "mpirun starts nothing, even on this machine");
    return error_note(error, "%s", excuse_of(fleet, &trial));
}

// One dead host keeps a launcher from starting anything, so the hosts that gave no word are called
// one by one, to learn which are to blame.
static bool call_roll(struct fleet *fleet, struct error *error)
{
    if (fleet->reach == REACH_MPIRUN && !require_working_mpirun(fleet, error))
        return false;
    struct child *calls = NEW_ARRAY(fleet->arena, struct child, CALLED_AT_ONCE);
    struct fleet_host *called[CALLED_AT_ONCE];
    for (size_t next = 0, count = 0; next < fleet->count; count = 0) {
        for (; next < fleet->count && count < CALLED_AT_ONCE; next++) {
            struct fleet_host *host = &fleet->hosts[next];
            if (!is_missing(host) || next == fleet->direct_host)
                continue;
            struct launcher launcher;
            if (!launcher_prepare(fleet->arena, fleet->reach, &(struct strings){&host->name, 1, 1},
                                  &launcher, error))
                return false;
            called[count] = host;
            calls[count++] = call_of(fleet, launcher, host->name);
        }
        children_run(fleet->arena, calls, count);
        for (size_t i = 0; i < count; i++)
            called[i]->silence = excuse_of(fleet, &calls[i]);
    }
    return true;
}

static bool is_this_host(const char *short_name, const char *name)
{
    size_t length = strlen(short_name);
    return strncasecmp(name, short_name, length) == 0 && (!name[length] || name[length] == '.');
}

struct fleet *fleet_open(struct arena *arena, enum reach reach, struct fleet_host *hosts,
                         size_t count, bool lasting, struct error *error)
{
    struct fleet *fleet = NEW(arena, struct fleet);
    *fleet = (struct fleet){arena, reach, hosts, count, .direct_host = count};
    const char *this_host = this_host_name(arena);
    for (size_t i = 0; i < count; i++)
        if (reach == REACH_MPIRUN && is_this_host(this_host, hosts[i].name))
            fleet->direct_host = i;
    if (!launcher_timeout(&fleet->timeout, error) || !start_agents(fleet, lasting, error))
        return NULL;

    await_replies(fleet, (double)fleet->timeout);
    bool complete = true;
    for (size_t i = 0; i < count; i++)
        complete &= !is_missing(&hosts[i]);
    if (!complete) {
        stop_channels(fleet);
        if (!call_roll(fleet, error) || !start_agents(fleet, lasting, error))
            return NULL;
        fleet_gather(fleet, 0);
    }
    for (size_t i = 0; i < count; i++)
        if (hosts[i].reply.verb == VERB_REFUSAL)
            hosts[i].silence = hosts[i].reply.bytes;
        else
            hosts[i].own_name = hosts[i].reply.bytes;
    return fleet;
}

const char *fleet_silence_text(struct arena *arena, const struct fleet_host *host)
{
    return text_format(arena, "%s did not answer: %s", host->name, host->silence);
}
