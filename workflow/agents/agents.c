#include "workflow/agents/agents.h"

#include <math.h>
#include <string.h>

#include "os/clock.h"
#include "os/timed_child.h"
#include "workflow/agents/ssh.h"
#include "workflow/slurm/srun.h"

enum { PROBES_AT_ONCE = 64, LONGEST_QUOTE = 300 };

#define CLOSING_STEP_SECONDS 0.05

static struct agent_group *group_of(const struct agents *agents, size_t host)
{
    uint32_t group = agents->group_of_host[host];
    return group == NO_GROUP ? NULL : &agents->groups.items[group];
}

static void quote_line(struct text *said, const char *line)
{
    if (line[strspn(line, "- ")] && said->length < LONGEST_QUOTE)
        text_add_format(said, " %.*s", (int)strcspn(line + strspn(line, " "), "\r"),
                        line + strspn(line, " "));
}

// `waited` is 0 if the launcher has ended.
static const char *why_silent(const struct agents *agents, double waited, const struct text *said)
{
    const char *launcher = launcher_name(agents->launcher_kind);
    const char *quote =
        said->length ? text_format(agents->arena, "%s said:%s", launcher, said->bytes) : NULL;
    if (waited)
        return text_format(agents->arena, "nothing came within %.0f s%s%s", waited,
                           quote ? "; " : "", quote ? quote : "");
    return quote ? quote : text_format(agents->arena, "%s ended first", launcher);
}

const char *agents_why_silent(const struct agents *agents, const struct agent_group *group,
                              double seconds)
{
    if (group->failure)
        return group->failure;
    const char *why =
        why_silent(agents, channel_is_open(&group->channel) ? seconds : 0, &group->said);
    if (agents->launcher_kind != LAUNCHER_SSH || group->id == GROUP_DIRECT || group->has_answered)
        return why;
    return text_format(agents->arena, "%s; see whether `ssh %s true` works", why,
                       agents->hosts[group->hosts.items[0]].name);
}

void agents_send(struct agents *agents, struct message message)
{
    if (message.host == WIRE_ALL_HOSTS) {
        LIST_EACH (group, &agents->groups)
            channel_send(&group->channel, &message);
    } else if (group_of(agents, message.host)) {
        channel_send(&group_of(agents, message.host)->channel, &message);
    }
}

// Open MPI 5 reports harmless errors in iof_hnp.c and iof_hnp_receive.c as it passes on input.
static bool is_relevant(const struct agents *agents, size_t group, const struct message *message)
{
    if (message->verb != VERB_NOISE)
        return message->host < agents->count && agents->group_of_host[message->host] == group;
    const struct channel *channel = &agents->groups.items[group].channel;
    return !(channel_is_open(channel) && channel_is_dropped(channel)) &&
           !strstr(message->bytes, "in file iof_hnp");
}

// What a launcher says as it starts matters only if no agent answers. Tells whether to pass it on.
static bool take_note(const struct agents *agents, struct agent_group *group,
                      const struct message *message)
{
    if (message->verb == VERB_NOISE) {
        if (agents->launcher_kind == LAUNCHER_SSH && !group->has_answered) {
            group->said.length = 0; // a banner may come first, and ssh's reason comes last
            if (!group->failure)
                group->failure = ssh_known_failure(
                    agents->arena, agents->hosts[group->hosts.items[0]].name, message->bytes);
        }
        quote_line(&group->said, message->bytes);
    } else if (!group->has_answered) {
        group->has_answered = true;
        group->said.length = 0;
        group->failure = NULL;
    }
    return group->has_answered;
}

enum agents_event agents_next(struct agents *agents, int signals, double deadline,
                              struct message *message)
{
    size_t others = 1 + agents->also_watched_count,
           count = others + agents->groups.count * CHILD_STREAMS;
    while (agents->watched.count < count)
        LIST_ADD(agents->arena, &agents->watched, (struct pollfd){0});
    struct pollfd *watched = agents->watched.items;
    watched[0] = (struct pollfd){.fd = signals, .events = POLLIN};
    for (size_t i = 1; i < others; i++)
        watched[i] = agents->also_watched[i - 1];
    for (;;) {
        bool any_open = false;
        for (size_t i = 0; i < agents->groups.count; i++) {
            struct channel *channel = &agents->groups.items[i].channel;
            while (wire_next(&channel->reader, message)) {
                if (!is_relevant(agents, i, message))
                    continue;
                if (take_note(agents, &agents->groups.items[i], message))
                    return AGENTS_MESSAGE;
            }
            if (channel->failed) {
                channel->failed = false;
                return AGENTS_BROKEN;
            }
            any_open |= channel_is_open(channel);
            channel_watch(channel, &watched[others + i * CHILD_STREAMS]);
        }
        double left = deadline - clock_seconds();
        if (!any_open || left <= 0)
            return any_open ? AGENTS_TIMED_OUT : AGENTS_ENDED;

        poll(watched, count, left == INFINITY ? -1 : (int)(left * 1000) + 1);
        for (size_t i = 0; i < agents->groups.count; i++)
            channel_serve(&agents->groups.items[i].channel, &watched[others + i * CHILD_STREAMS]);
        for (size_t i = 0; i < others; i++)
            if (watched[i].revents)
                return AGENTS_SIGNAL;
    }
}

static void stop_channels(struct agents *agents)
{
    LIST_EACH (group, &agents->groups)
        channel_stop(&group->channel);
}

static bool any_will_end(const struct agents *agents)
{
    LIST_EACH (group, &agents->groups)
        if (channel_is_open(&group->channel) && !channel_is_dropped(&group->channel))
            return true;
    return false;
}

void agents_close(struct agents *agents)
{
    agents_send(agents, message_of_text(WIRE_ALL_HOSTS, VERB_FINISH, FINISH_AFTER_TASKS, NULL));
    struct message ignored;
    double deadline = clock_seconds() + CHANNEL_CLOSING_SECONDS;
    while (any_will_end(agents) && clock_seconds() < deadline)
        agents_next(agents, -1, clock_seconds() + CLOSING_STEP_SECONDS, &ignored);
    stop_channels(agents);
}

static bool start_group(struct agents *agents, struct agent_group *group, struct error *error)
{
    struct strings names = {0};
    LIST_EACH (host, &group->hosts)
        LIST_ADD(agents->arena, &names, agents->hosts[*host].name);
    struct child launcher;
    if (!launcher_prepare(agents->arena, agents->launcher_kind, group->id, &names,
                          agents->srun_options, &launcher, error) ||
        !channel_start(agents->arena, &group->channel, launcher, agents->outlives_leader, error))
        return false;
    LIST_EACH (host, &group->hosts)
        agents_send(agents,
                    message_of_text(*host, VERB_NAME, WIRE_VERSION, agents->hosts[*host].name));
    if (agents->launcher_kind == LAUNCHER_SSH)
        agents_send(agents, message_of_text(group->hosts.items[0], VERB_TIE, 0, NULL));
    return true;
}

// The newest group from `first` on that has this id, unless it is full; else a new one.
static uint32_t group_with_room(struct agents *agents, size_t first, int id, size_t size)
{
    for (size_t i = agents->groups.count; i-- > first;)
        if (agents->groups.items[i].id == id && agents->groups.items[i].hosts.count < size)
            return (uint32_t)i;
    LIST_ADD(agents->arena, &agents->groups, (struct agent_group){id, .said.arena = agents->arena});
    return (uint32_t)agents->groups.count - 1;
}

bool agents_start(struct agents *agents, const struct host_numbers *hosts, size_t launchers,
                  struct error *error)
{
    struct strings names = {0};
    LIST_EACH (host, hosts)
        LIST_ADD(agents->arena, &names, agents->hosts[*host].name);
    const int *ids = launcher_group_hosts(agents->arena, agents->launcher_kind, &names);
    size_t first = agents->groups.count, size = (hosts->count + launchers - 1) / launchers;
    if (agents->launcher_kind == LAUNCHER_SSH)
        size = 1;
    for (size_t i = 0; i < hosts->count; i++) {
        bool is_direct = agents->launcher_kind != LAUNCHER_SRUN &&
                         agents->hosts[hosts->items[i]].is_this_machine;
        uint32_t group = group_with_room(agents, first, is_direct ? GROUP_DIRECT : ids[i], size);
        agents->group_of_host[hosts->items[i]] = group;
        LIST_ADD(agents->arena, &agents->groups.items[group].hosts, hosts->items[i]);
    }
    for (size_t i = first; i < agents->groups.count; i++)
        if (!start_group(agents, &agents->groups.items[i], error))
            return false;
    return true;
}

static bool is_missing(const struct agents *agents, size_t host)
{
    return group_of(agents, host) && !agents->hosts[host].why_unreachable &&
           !agents->hosts[host].reply.verb;
}

static size_t count_awaited(struct agents *agents)
{
    size_t count = 0;
    for (size_t i = 0; i < agents->count; i++)
        count += is_missing(agents, i) && channel_is_open(&group_of(agents, i)->channel);
    return count;
}

// Collects a reply from each host that is not left out, for as long as one can still come.
static void await_replies(struct agents *agents, double seconds)
{
    for (size_t i = 0; i < agents->count; i++)
        agents->hosts[i].reply = (struct message){0};
    double deadline = clock_seconds() + seconds;
    for (size_t awaited = count_awaited(agents); awaited;) {
        struct message message;
        enum agents_event event = agents_next(agents, -1, deadline, &message);
        if (event >= AGENTS_ENDED)
            return;
        if (event == AGENTS_BROKEN) {
            awaited = count_awaited(agents);
        } else if ((message.verb == VERB_ANSWER || message.verb == VERB_REFUSAL) &&
                   is_missing(agents, message.host)) {
            message.bytes = text_copy(agents->arena, message.bytes, message.length);
            agents->hosts[message.host].reply = message;
            awaited--;
        }
    }
}

static void leave_out_missing(struct agents *agents, double seconds)
{
    for (size_t i = 0; i < agents->count; i++)
        if (is_missing(agents, i))
            agents->hosts[i].why_unreachable =
                agents_why_silent(agents, group_of(agents, i), seconds);
}

void agents_gather(struct agents *agents, double work_seconds)
{
    await_replies(agents, (double)agents->timeout + work_seconds);
    leave_out_missing(agents, (double)agents->timeout + work_seconds);
}

int64_t agents_start_seconds(const struct agents *agents)
{
    return MAX(agents->timeout,
               agents->srun_options ? srun_start_seconds(agents->srun_options) : 0);
}

// Why a launcher that was given this one host got no message from it; NULL if it did.
static const char *probe_failure(struct agents *agents, const struct timed_child *probe)
{
    struct wire_reader reader = {.input.arena = agents->arena};
    wire_receive(&reader, text_string(&probe->errors), probe->errors.length);
    struct text said = {.arena = agents->arena};
    for (struct message message; wire_next(&reader, &message);) {
        if (message.verb != VERB_NOISE)
            return NULL;
        quote_line(&said, message.bytes);
    }
    return why_silent(agents, timed_child_timed_out(probe) ? (double)agents->timeout : 0, &said);
}

static struct timed_child probe_of(const struct agents *agents, struct child launcher,
                                   const char *name)
{
    struct text input = {.arena = agents->arena};
    struct message greeting = message_of_text(0, VERB_NAME, WIRE_VERSION, name);
    struct message finish = message_of_text(WIRE_ALL_HOSTS, VERB_FINISH, 0, NULL);
    wire_add(&input, &greeting, false);
    wire_add(&input, &finish, false);
    launcher.input = input.bytes;
    return (struct timed_child){launcher, .deadline_ms = (uint32_t)agents->timeout * 1000,
                                .grace_ms = CHANNEL_CLOSING_SECONDS * 1000};
}

// Otherwise every host of the cluster would be blamed in turn.
static bool require_working_mpirun(struct agents *agents, struct error *error)
{
    struct timed_child self_test = probe_of(agents, launcher_self_test(agents->arena), "");
    timed_children_run(agents->arena, &self_test, 1);
    if (timed_child_succeeded(&self_test))
        return true;
    error_fail(error, STATUS_SYSTEM, "mpirun starts nothing, even on this machine");
    return error_note(error, "%s", probe_failure(agents, &self_test));
}

// One dead host keeps a launcher from starting anything, so the hosts that did not answer are
// probed one by one, to learn which are to blame.
static bool probe_missing_hosts(struct agents *agents, struct error *error)
{
    if (agents->launcher_kind == LAUNCHER_MPIRUN && !require_working_mpirun(agents, error))
        return false;
    struct timed_child *probes = NEW_ARRAY(agents->arena, struct timed_child, PROBES_AT_ONCE);
    struct agent_host *probed[PROBES_AT_ONCE];
    for (size_t next = 0, count = 0; next < agents->count; count = 0) {
        for (; next < agents->count && count < PROBES_AT_ONCE; next++) {
            struct agent_host *host = &agents->hosts[next];
            if (!is_missing(agents, next) || group_of(agents, next)->id == GROUP_DIRECT)
                continue;
            struct child launcher;
            if (!launcher_prepare(agents->arena, agents->launcher_kind, group_of(agents, next)->id,
                                  &(struct strings){&host->name, 1, 1}, NULL, &launcher, error))
                return false;
            probed[count] = host;
            probes[count++] = probe_of(agents, launcher, host->name);
        }
        timed_children_run(agents->arena, probes, count);
        for (size_t i = 0; i < count; i++)
            probed[i]->why_unreachable = probe_failure(agents, &probes[i]);
    }
    return true;
}

struct agents *agents_new(struct arena *arena, enum launcher_kind launcher_kind,
                          struct agent_host *hosts, size_t count, bool outlives_leader,
                          struct error *error)
{
    struct agents *agents = NEW(arena, struct agents);
    *agents = (struct agents){arena,
                              launcher_kind,
                              hosts,
                              count,
                              .outlives_leader = outlives_leader,
                              .group_of_host = NEW_ARRAY(arena, uint32_t, count)};
    for (size_t i = 0; i < count; i++)
        agents->group_of_host[i] = NO_GROUP;
    return launcher_timeout(&agents->timeout, error) ? agents : NULL;
}

static bool start_without_dead_hosts(struct agents *agents, const struct host_numbers *hosts,
                                     size_t launchers, struct error *error)
{
    stop_channels(agents);
    if (!probe_missing_hosts(agents, error))
        return false;
    agents->groups.count = 0;
    struct host_numbers alive = {0};
    LIST_EACH (host, hosts) {
        agents->group_of_host[*host] = NO_GROUP;
        if (!agents->hosts[*host].why_unreachable)
            LIST_ADD(agents->arena, &alive, *host);
    }
    if (!agents_start(agents, &alive, launchers, error))
        return false;
    await_replies(agents, (double)agents_start_seconds(agents));
    // These hosts answered their probes, which had no options.
    LIST_EACH (host, &alive)
        if (is_missing(agents, *host) && agents->srun_options) {
            error_fail(error, STATUS_SYSTEM, "srun starts nothing on %s with these options: %s",
                       agents->hosts[*host].name,
                       text_join(agents->arena, agents->srun_options, " "));
            return error_note(error, "%s",
                              agents_why_silent(agents, group_of(agents, *host),
                                                (double)agents_start_seconds(agents)));
        }
    leave_out_missing(agents, (double)agents->timeout);
    return true;
}

// With ssh, no host holds up another.
static void drop_missing(struct agents *agents)
{
    leave_out_missing(agents, (double)agents->timeout);
    LIST_EACH (group, &agents->groups)
        if (!group->has_answered)
            channel_drop(&group->channel);
}

void agent_host_take_answer(struct arena *arena, struct agent_host *host,
                            const struct message *answer)
{
    host->own_name = text_copy(arena, answer->bytes, answer->length);
    host->connection = host->own_name + MIN(strlen(host->own_name) + 1, answer->length);
}

bool agents_start_and_wait(struct agents *agents, const struct host_numbers *hosts,
                           size_t launchers, struct error *error)
{
    bool started = agents_start(agents, hosts, launchers, error), complete = true;
    if (started)
        await_replies(agents, (double)agents_start_seconds(agents));
    if (started && agents->launcher_kind == LAUNCHER_SSH)
        drop_missing(agents);
    LIST_EACH (host, hosts)
        complete &= !is_missing(agents, *host);
    if (!started || (!complete && !start_without_dead_hosts(agents, hosts, launchers, error))) {
        stop_channels(agents);
        return false;
    }
    LIST_EACH (number, hosts) {
        struct agent_host *host = &agents->hosts[*number];
        if (host->reply.verb == VERB_REFUSAL)
            host->why_unreachable = host->reply.bytes;
        else if (host->reply.verb)
            agent_host_take_answer(agents->arena, host, &host->reply);
    }
    return true;
}

struct agents *agents_open(struct arena *arena, enum launcher_kind launcher_kind,
                           struct agent_host *hosts, size_t count, bool outlives_leader,
                           struct error *error)
{
    struct host_numbers all = {0};
    for (uint32_t i = 0; i < count; i++)
        if (!hosts[i].why_unreachable)
            LIST_ADD(arena, &all, i);
    struct agents *agents = agents_new(arena, launcher_kind, hosts, count, outlives_leader, error);
    return agents && agents_start_and_wait(agents, &all, 1, error) ? agents : NULL;
}

const char *agents_unreachable_text(struct arena *arena, const struct agent_host *host)
{
    return text_format(arena, "%s did not answer: %s", host->name, host->why_unreachable);
}
