// The leader sends heartbeats, and agents answer. With the usual limit of 6 s:
//
//     0 s   the last heartbeat gets through
//     4 s   the host's guard suspends its tasks, which continue if the leader is heard again
//     6 s   the leader counts the host as lost, and may start those tasks elsewhere
//
// So two attempts never write at once, although a host that is cut off can be told nothing.
//
// Silence is held against a host only if the path to others works. When most hosts are silent, the
// leader's own network is the likelier cause. When all of one launcher's are, it may be the
// launcher, or one dead host that holds it up; so each is asked again, by more launchers.
#include "workflow/agents/watch.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "os/clock.h"
#include "workflow/agents/ssh.h"

// Neither srun nor mpirun reliably outlives one of its hosts, so a lost host takes with it the
// tasks of those that share its launcher.
enum { MOST_LAUNCHERS = 32, BEATS_PER_LIMIT = 6, BEATS_BEFORE_SUSPENSION = 4 };

#define REVIEW_SECONDS 0.1
// How long a launcher that has died may take to end its agents.
#define SETTLING_SECONDS 2.0

struct watch {
    struct arena *arena;
    struct watch_listener listener;
    struct watched_host *hosts;
    struct host_numbers known; // those that have ever had an agent
    int64_t limit;
    bool restarts, is_finishing, starts_no_more;
    struct stopwatch time;
    double review_at;

    // A second thread sends the heartbeats while this one solves, or waits for the store.
    pthread_t thread;
    bool has_thread;
    pthread_mutex_t lock; // for all below; the listener is called with it held
    struct arena agents_arena;
    struct agents *agents;
    double beat_at;
};

static double beat_seconds(const struct watch *watch)
{
    return (double)watch->limit / BEATS_PER_LIMIT;
}

static void beat_if_due(struct watch *watch)
{
    if (clock_seconds() < watch->beat_at)
        return;
    watch->beat_at = clock_seconds() + beat_seconds(watch);
    double allowed = watch->restarts ? BEATS_BEFORE_SUSPENSION * beat_seconds(watch) : 0;
    agents_send(watch->agents,
                message_of_text(WIRE_ALL_HOSTS, VERB_HEARTBEAT, (uint32_t)(allowed * 1000), NULL));
}

bool watch_flush(struct watch *watch)
{
    pthread_mutex_lock(&watch->lock);
    bool is_all = true;
    LIST_EACH (group, &watch->agents->groups) {
        channel_flush(&group->channel);
        is_all &= !channel_is_open(&group->channel) || !group->channel.outbox.length;
    }
    pthread_mutex_unlock(&watch->lock);
    return is_all;
}

static void *keep_beating(void *context)
{
    struct watch *watch = context;
    for (;;) {
        usleep((useconds_t)(MIN(beat_seconds(watch), 1) * 1e6 / 4));
        pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, NULL);
        if (pthread_mutex_trylock(&watch->lock) == 0) {
            beat_if_due(watch);
            watch_flush(watch);
            pthread_mutex_unlock(&watch->lock);
        }
        pthread_setcancelstate(PTHREAD_CANCEL_ENABLE, NULL);
    }
    return NULL;
}

static void start_thread(struct watch *watch)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    watch->has_thread = pthread_create(&watch->thread, NULL, keep_beating, watch) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void watch_send(struct watch *watch, struct message message)
{
    pthread_mutex_lock(&watch->lock);
    agents_send(watch->agents, message);
    pthread_mutex_unlock(&watch->lock);
}

static const char *name_of(const struct watch *watch, uint32_t host)
{
    return watch->agents->hosts[host].name;
}

static struct agent_group *launcher_of(const struct watch *watch, uint32_t host)
{
    return &watch->agents->groups.items[watch->agents->group_of_host[host]];
}

static bool has_agent(const struct watched_host *host)
{
    return host->state != HOST_ABSENT && host->state != HOST_LOST;
}

static void change(struct watch *watch, uint32_t number, enum host_state state, const char *why)
{
    struct watched_host *host = &watch->hosts[number];
    host->state = state;
    host->is_busy = false;
    host->why = why ? why : host->why;
    if (!has_agent(host))
        watch->agents->group_of_host[number] = NO_GROUP;
    watch->listener.on_change(watch->listener.context, number, host);
}

static struct host_numbers hosts_with_agents(struct watch *watch, struct arena *arena, size_t group)
{
    struct host_numbers hosts = {0};
    LIST_EACH (host, &watch->agents->groups.items[group].hosts)
        if (watch->agents->group_of_host[*host] == group)
            LIST_ADD(arena, &hosts, *host);
    return hosts;
}

// One of the launcher's agents is lost to it, so the others leave too while they still can.
static void retire(struct watch *watch, size_t group, uint32_t lost)
{
    const char *why =
        text_format(watch->arena, "other tasks were stopped with the %s of %s",
                    launcher_name(watch->agents->launcher_kind), name_of(watch, lost));
    struct agent_group *launcher = &watch->agents->groups.items[group];
    struct host_numbers rest = hosts_with_agents(watch, watch->arena, group);
    if (!rest.count)
        channel_drop(&launcher->channel);
    LIST_EACH (host, &rest)
        if (watch->hosts[*host].state == HOST_UP) {
            agents_send(watch->agents,
                        message_of_text(*host, VERB_FINISH, FINISH_STOP_TASKS, NULL));
            change(watch, *host, HOST_LEAVING, why);
        }
}

static void give_up_on(struct watch *watch, uint32_t host, const char *why)
{
    size_t group = watch->agents->group_of_host[host];
    agents_send(watch->agents, message_of_text(host, VERB_FINISH, FINISH_KILL_TASKS, NULL));
    change(watch, host, HOST_LOST, why);
    if (group != NO_GROUP)
        retire(watch, group, host);
}

static void lose(struct watch *watch, uint32_t host, const char *cause, bool is_at_fault)
{
    watch->hosts[host].is_at_fault = is_at_fault;
    give_up_on(watch, host,
               text_format(watch->arena, "%s did not answer: %s", name_of(watch, host), cause));
}

void watch_abandon(struct watch *watch, uint32_t host, const char *why)
{
    pthread_mutex_lock(&watch->lock);
    if (watch->hosts[host].state != HOST_LOST)
        give_up_on(watch, host, why);
    pthread_mutex_unlock(&watch->lock);
}

static void start(struct watch *watch, const struct host_numbers *hosts, bool is_in_doubt)
{
    LIST_EACH (number, hosts) {
        struct watched_host *host = &watch->hosts[*number];
        if (!host->heard_at)
            LIST_ADD(watch->arena, &watch->known, *number);
        host->state = HOST_STARTING;
        host->is_in_doubt = is_in_doubt;
        host->is_signalled = false;
        host->heard_at = watch->time.seconds;
    }
    struct error error = {.arena = watch->arena};
    if (hosts->count && !agents_start(watch->agents, hosts, MOST_LAUNCHERS, &error))
        LIST_EACH (host, hosts)
            lose(watch, *host, error.message, false);
}

void watch_start(struct watch *watch, const struct host_numbers *hosts)
{
    struct host_numbers absent = {0};
    LIST_EACH (host, hosts)
        if (watch->hosts[*host].state == HOST_ABSENT)
            LIST_ADD(watch->arena, &absent, *host);
    pthread_mutex_lock(&watch->lock);
    start(watch, &absent, false);
    pthread_mutex_unlock(&watch->lock);
}

// Gives up on a launcher, and finds out with new ones which of its hosts are still there.
static void ask_again(struct watch *watch, size_t group)
{
    struct agent_group *launcher = &watch->agents->groups.items[group];
    struct host_numbers hosts = hosts_with_agents(watch, watch->arena, group);
    bool is_ssh = watch->agents->launcher_kind == LAUNCHER_SSH;
    const char *why =
        is_ssh ? text_format(watch->arena, "the connection to %s was lost",
                             name_of(watch, launcher->hosts.items[0]))
               : text_format(watch->arena, "%s %s", launcher_name(watch->agents->launcher_kind),
                             channel_is_open(&launcher->channel) ? "stopped answering" : "ended");
    // The other end of a connection may not know that it is lost, and then only its guard acts.
    double settling = is_ssh && watch->restarts ? (double)watch->limit : SETTLING_SECONDS;
    channel_send(&launcher->channel,
                 &(struct message){WIRE_ALL_HOSTS, VERB_FINISH, FINISH_KILL_TASKS, "", 0});
    channel_drop(&launcher->channel);
    LIST_EACH (host, &hosts) {
        watch->hosts[*host].settled_at = watch->time.seconds + settling;
        change(watch, *host, HOST_ABSENT, why);
    }
    if (!watch->starts_no_more)
        start(watch, &hosts, true);
}

// srun does so when one of them has died, which its host need not have.
static bool is_stopping_agents(const struct watch *watch, size_t group)
{
    LIST_EACH (host, &watch->agents->groups.items[group].hosts)
        if (watch->hosts[*host].is_signalled)
            return true;
    return false;
}

static void ask_alone(struct watch *watch, uint32_t host)
{
    size_t group = watch->agents->group_of_host[host];
    const char *why = text_format(watch->arena, "the agent on %s ended", name_of(watch, host));
    agents_send(watch->agents, message_of_text(host, VERB_FINISH, FINISH_KILL_TASKS, NULL));
    change(watch, host, HOST_ABSENT, why);
    retire(watch, group, host);
    if (!watch->starts_no_more)
        start(watch, &(struct host_numbers){&host, 1, 1}, true);
}

static double silence_of(const struct watch *watch, uint32_t host)
{
    return watch->time.seconds - watch->hosts[host].heard_at;
}

static bool is_quiet(const struct watch *watch, uint32_t host)
{
    return silence_of(watch, host) > (double)watch->limit / 2;
}

static bool are_most_quiet(const struct watch *watch)
{
    size_t all = 0, quiet = 0;
    LIST_EACH (number, &watch->known) {
        const struct watched_host *host = &watch->hosts[*number];
        bool is_unexplained = host->state == HOST_LOST && !host->is_at_fault;
        all += host->state != HOST_LOST || is_unexplained;
        quiet += is_unexplained || (has_agent(host) && is_quiet(watch, *number));
    }
    return quiet > 1 && 2 * quiet > all;
}

static void review_group(struct watch *watch, struct arena *scratch, size_t group, bool has_failure,
                         bool most_are_quiet)
{
    struct host_numbers hosts = hosts_with_agents(watch, scratch, group);
    const struct channel *channel = &watch->agents->groups.items[group].channel;
    bool is_open = channel_is_open(channel) || wire_has_more(&channel->reader);
    bool all_are_quiet = true, any_answered = false, is_shared = hosts.count > 1;
    LIST_EACH (host, &hosts) {
        all_are_quiet &= is_quiet(watch, *host);
        any_answered |= watch->hosts[*host].state != HOST_STARTING;
    }
    if (!is_open && (is_shared || any_answered)) {
        ask_again(watch, group);
        return;
    }
    LIST_EACH (number, &hosts) {
        struct watched_host *host = &watch->hosts[*number];
        host->is_excused =
            is_quiet(watch, *number) && (host->is_excused || (most_are_quiet && !is_shared));
        // With the user's options, srun may have an image to fetch.
        bool is_new =
            host->state == HOST_STARTING && (!host->is_in_doubt || watch->agents->srun_options);
        bool is_urgent = has_failure || (watch->restarts && !most_are_quiet);
        if (host->is_busy || is_new || host->is_excused)
            is_urgent = false;
        int64_t patient = is_new ? agents_start_seconds(watch->agents) : watch->agents->timeout;
        int64_t limit = is_urgent || !is_open ? watch->limit : MAX(patient, watch->limit);
        if (!has_agent(host) || silence_of(watch, *number) < (double)limit)
            continue;
        if (is_shared && all_are_quiet) {
            ask_again(watch, group);
            return;
        }
        if (host->state == HOST_UP && is_stopping_agents(watch, group))
            ask_alone(watch, *number);
        else
            lose(watch, *number,
                 agents_why_silent(watch->agents, launcher_of(watch, *number), (double)limit),
                 !most_are_quiet);
    }
}

static void review(struct watch *watch, bool has_failure)
{
    struct arena scratch = {0};
    bool most_are_quiet = are_most_quiet(watch);
    for (size_t group = 0; group < watch->agents->groups.count; group++)
        review_group(watch, &scratch, group, has_failure, most_are_quiet);
    arena_free(&scratch);
    watch->review_at = watch->time.seconds + REVIEW_SECONDS;
}

static void take_greeting(struct watch *watch, const struct message *message)
{
    if (message->verb == VERB_REFUSAL) {
        lose(watch, message->host, message->bytes, false);
        return;
    }
    agent_host_take_answer(watch->arena, &watch->agents->hosts[message->host], message);
    watch->hosts[message->host].state = HOST_UP;
    watch->beat_at = 0; // it learns how long its tasks may run before it gets any
    beat_if_due(watch);
    if (watch->is_finishing)
        watch_send(watch, message_of_text(message->host, VERB_FINISH, FINISH_AFTER_TASKS, NULL));
}

static void take_farewell(struct watch *watch, uint32_t number)
{
    size_t group = watch->agents->group_of_host[number];
    bool was_signalled = watch->hosts[number].is_signalled;
    change(watch, number, HOST_ABSENT, NULL);
    // A launcher that signals one agent is signalling all, and they choose how long they take.
    if (!watch->is_finishing && !was_signalled)
        retire(watch, group, number);
}

static void take_message(struct watch *watch, const struct message *message)
{
    struct watched_host *host = message->verb == VERB_NOISE ? NULL : &watch->hosts[message->host];
    // It shows only that one direction works.
    if (message->verb == VERB_PROBE)
        return;
    if (host)
        host->heard_at = watch->time.seconds;
    if (host && host->state == HOST_STARTING) {
        if (message->verb == VERB_ANSWER || message->verb == VERB_REFUSAL)
            take_greeting(watch, message);
    } else if (message->verb == VERB_CUT_OFF) {
        watch_send(watch, message_of_text(message->host, VERB_CONTINUE, message->number, NULL));
    } else if (host && message->verb == VERB_SIGNALLED) {
        host->is_signalled = message->number;
        change(watch, message->host, HOST_LEAVING,
               text_format(watch->arena, "the agent on %s was signalled to end",
                           name_of(watch, message->host)));
    } else if (message->verb == VERB_GONE) {
        take_farewell(watch, message->host);
    } else if (message->verb != VERB_ALIVE) {
        watch->listener.on_message(watch->listener.context, message);
    }
}

void watch_wait(struct watch *watch, int signals, double seconds, bool has_failure)
{
    pthread_mutex_lock(&watch->lock);
    beat_if_due(watch);
    struct message message;
    double deadline = MIN(clock_seconds() + seconds, watch->beat_at);
    enum agents_event event = agents_next(watch->agents, signals, deadline, &message);
    if (event == AGENTS_ENDED)
        poll(&(struct pollfd){.fd = signals, .events = POLLIN}, 1, (int)(REVIEW_SECONDS * 1000));
    stopwatch_read(&watch->time, true);
    if (event == AGENTS_MESSAGE)
        take_message(watch, &message);
    if (event == AGENTS_BROKEN || watch->time.seconds >= watch->review_at)
        review(watch, has_failure);
    pthread_mutex_unlock(&watch->lock);
}

struct watch *watch_open(struct arena *arena, const struct cluster *cluster,
                         const struct host_numbers *hosts, const struct run_rules *rules,
                         struct watch_listener listener, struct error *error)
{
    size_t count = cluster->hosts.count;
    bool restarts = rules->restarts;
    struct watch *watch = NEW(arena, struct watch);
    *watch = (struct watch){arena,
                            listener,
                            NEW_ARRAY(arena, struct watched_host, count),
                            .restarts = restarts,
                            .time.seconds = 1,
                            .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP};
    struct agent_host *all = NEW_ARRAY(arena, struct agent_host, count);
    for (size_t i = 0; i < count; i++)
        all[i] = (struct agent_host){cluster->hosts.items[i].name,
                                     .is_this_machine = i == cluster->local_host};
    watch->agents =
        agents_new(&watch->agents_arena, launcher_for(cluster, true), all, count, true, error);
    if (watch->agents && watch->agents->launcher_kind == LAUNCHER_SRUN && rules->srun_options.count)
        watch->agents->srun_options = &rules->srun_options;
    if (!watch->agents || !launcher_lost_after(hosts->count, &watch->limit, error) ||
        !agents_start_and_wait(watch->agents, hosts, restarts ? MOST_LAUNCHERS : 1, error)) {
        arena_free(&watch->agents_arena);
        return NULL;
    }
    LIST_EACH (host, hosts) {
        LIST_ADD(arena, &watch->known, *host);
        watch->hosts[*host] = (struct watched_host){HOST_UP, .heard_at = watch->time.seconds};
        if (all[*host].why_unreachable) {
            watch->hosts[*host].is_at_fault = true;
            change(watch, *host, HOST_LOST, agents_unreachable_text(arena, &all[*host]));
        }
    }
    beat_if_due(watch);
    if (restarts)
        start_thread(watch);
    return watch;
}

void watch_files_too(struct watch *watch, const struct pollfd *files, size_t count)
{
    watch->agents->also_watched = files;
    watch->agents->also_watched_count = count;
}

void watch_start_no_more(struct watch *watch)
{
    watch->starts_no_more = true;
}

void watch_finish(struct watch *watch)
{
    watch->is_finishing = watch->starts_no_more = true;
    watch_send(watch, message_of_text(WIRE_ALL_HOSTS, VERB_FINISH, FINISH_AFTER_TASKS, NULL));
}

void watch_close(struct watch *watch)
{
    if (watch->has_thread) {
        pthread_cancel(watch->thread);
        pthread_join(watch->thread, NULL);
    }
    agents_close(watch->agents);
    arena_free(&watch->agents_arena);
}

struct watched_host *watch_host(struct watch *watch, uint32_t host)
{
    return &watch->hosts[host];
}

// Slurm's name for a node need not be one that the network knows, and ssh's may be an alias.
static const char *find_address(const struct watch *watch, uint32_t number)
{
    const struct agents *agents = watch->agents;
    const struct agent_host *host = &agents->hosts[number];
    if (!host->own_name || agents->launcher_kind == LAUNCHER_MPIRUN)
        return host->name;
    if (agents->launcher_kind == LAUNCHER_SRUN)
        return host->own_name;
    LIST_EACH (other, &watch->known) {
        const char *connection = agents->hosts[*other].connection;
        // This machine's agent has the connection of the user's own login.
        bool tells = connection && !agents->hosts[*other].is_this_machine &&
                     (host->is_this_machine || *other == number);
        const char *address =
            tells ? ssh_address(watch->arena, connection, host->is_this_machine) : NULL;
        if (address)
            return address;
    }
    return host->own_name;
}

const char *watch_address(struct watch *watch, uint32_t host)
{
    struct watched_host *watched = &watch->hosts[host];
    const char *address = watched->address ? watched->address : find_address(watch, host);
    watched->address = watch->agents->hosts[host].own_name ? address : NULL;
    return address;
}

bool watch_is_settled(const struct watch *watch, uint32_t number)
{
    const struct watched_host *host = &watch->hosts[number];
    return (!has_agent(host) || (host->state == HOST_UP && !is_quiet(watch, number))) &&
           watch->time.seconds >= host->settled_at;
}

bool watch_has_agents(const struct watch *watch)
{
    LIST_EACH (host, &watch->known)
        if (has_agent(&watch->hosts[*host]))
            return true;
    return false;
}
