#include "workflow/launch/fleet.h"

#include <math.h>
#include <string.h>

#include "cuda/child.h"
#include "workflow/launch/channel.h"

enum { CALLED_AT_ONCE = 64, LONGEST_EXCUSE = 300 };

struct route {
    int group;
    struct channel channel;
};

struct fleet {
    struct arena *arena;
    enum reach reach;
    struct fleet_host *hosts;
    size_t count;
    int64_t timeout;
    const int *groups;         // of each host
    LIST(struct route) routes; // for each group
    struct pollfd *watched;    // a descriptor of the caller's, and then each route's streams
};

static struct channel *channel_of(const struct fleet *fleet, size_t host)
{
    LIST_EACH (route, &fleet->routes)
        if (route->group == fleet->groups[host])
            return &route->channel;
    return NULL;
}

void fleet_send(struct fleet *fleet, struct message message)
{
    LIST_EACH (route, &fleet->routes)
        if (message.host == WIRE_ALL_HOSTS || route->group == fleet->groups[message.host])
            channel_send(&route->channel, &message);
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
    struct pollfd *watched = fleet->watched;
    watched[0] = (struct pollfd){.fd = signals, .events = POLLIN};
    for (;;) {
        bool any_open = false;
        for (size_t i = 0; i < fleet->routes.count; i++) {
            struct channel *channel = &fleet->routes.items[i].channel;
            while (wire_next(&channel->reader, message))
                if (is_worth_hearing(fleet, message))
                    return FLEET_MESSAGE;
            if (channel->failed) {
                channel->failed = false;
                return FLEET_BROKEN;
            }
            any_open |= channel->pid != 0;
            channel_watch(channel, &watched[1 + i * CHANNEL_STREAMS]);
        }
        double left = deadline - clock_seconds();
        if (!any_open || left <= 0)
            return any_open ? FLEET_TIMED_OUT : FLEET_ENDED;

        poll(watched, 1 + fleet->routes.count * CHANNEL_STREAMS,
             left == INFINITY ? -1 : (int)(left * 1000) + 1);
        for (size_t i = 0; i < fleet->routes.count; i++)
            channel_serve(&fleet->routes.items[i].channel, &watched[1 + i * CHANNEL_STREAMS]);
        if (watched[0].revents)
            return FLEET_SIGNAL;
    }
}

static void stop_channels(struct fleet *fleet)
{
    LIST_EACH (route, &fleet->routes) {
        channel_stop(&route->channel);
        route->channel = (struct channel){0};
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

static bool start_route(struct fleet *fleet, struct route *route, bool lasting, struct error *error)
{
    struct strings names = {0};
    for (size_t i = 0; i < fleet->count; i++)
        if (!fleet->hosts[i].silence && fleet->groups[i] == route->group)
            LIST_ADD(fleet->arena, &names, fleet->hosts[i].name);
    struct launcher launcher;
    return !names.count ||
           (launcher_prepare(fleet->arena, fleet->reach, route->group, &names, &launcher, error) &&
            channel_start(fleet->arena, &route->channel, &launcher, lasting, error));
}

static bool start_agents(struct fleet *fleet, bool lasting, struct error *error)
{
    LIST_EACH (route, &fleet->routes)
        if (!start_route(fleet, route, lasting, error)) {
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
            if (!is_missing(host) || fleet->groups[next] == GROUP_DIRECT)
                continue;
            struct launcher launcher;
            if (!launcher_prepare(fleet->arena, fleet->reach, fleet->groups[next],
                                  &(struct strings){&host->name, 1, 1}, &launcher, error))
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

static void plan_routes(struct fleet *fleet)
{
    struct strings names = {0};
    for (size_t i = 0; i < fleet->count; i++)
        LIST_ADD(fleet->arena, &names, fleet->hosts[i].name);
    fleet->groups = launcher_group_hosts(fleet->arena, fleet->reach, &names);
    for (size_t i = 0; i < fleet->count; i++)
        if (!channel_of(fleet, i))
            LIST_ADD(fleet->arena, &fleet->routes, (struct route){.group = fleet->groups[i]});
    fleet->watched =
        NEW_ARRAY(fleet->arena, struct pollfd, 1 + fleet->routes.count * CHANNEL_STREAMS);
}

struct fleet *fleet_open(struct arena *arena, enum reach reach, struct fleet_host *hosts,
                         size_t count, bool lasting, struct error *error)
{
    struct fleet *fleet = NEW(arena, struct fleet);
    *fleet = (struct fleet){.arena = arena, .reach = reach, .hosts = hosts, .count = count};
    plan_routes(fleet);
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
