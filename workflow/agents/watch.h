// The agents of a run, for as long as it lasts: which hosts still answer, and new agents for those
// that have lost theirs. Hosts have their numbers in the cluster.
#pragma once

#include "engine/cluster.h"
#include "engine/request.h"
#include "workflow/agents/agents.h"

enum host_state {
    HOST_ABSENT,   // it has no agent, though nothing is known to be wrong with it
    HOST_STARTING, // its agent has not answered yet
    HOST_UP,
    HOST_LEAVING, // its agent is stopping its tasks, and will exit
    HOST_LOST,    // for good
};

struct watched_host {
    enum host_state state;
    const char *why;   // it last stopped being up, as a sentence
    bool is_at_fault;  // it is lost, and the other hosts' answers show that the cause is its own
    bool is_signalled; // to end, by the launcher
    bool is_busy;      // the caller sets this while it awaits a reply that takes the agent a while

    // Private.
    bool is_in_doubt; // it is starting because its last agent vanished
    bool is_excused;  // it fell silent with most others, and connections recover at their own pace
    double heard_at, settled_at;
    const char *address;
};

struct watch_listener {
    void *context;
    // The listener may call watch_send.
    void (*on_message)(void *context, const struct message *message);
    // A host has left HOST_UP, HOST_LEAVING or HOST_STARTING for a worse state. Unless that is
    // HOST_LEAVING, nothing more will be heard of its tasks.
    void (*on_change)(void *context, uint32_t host, const struct watched_host *watched);
};

struct watch;

// Waits for agents on these hosts, and counts those that give no answer as lost. With restarts, a
// silent host is given up sooner, its tasks cannot outlive that, and few hosts share a launcher.
struct watch *watch_open(struct arena *arena, const struct cluster *cluster,
                         const struct host_numbers *hosts, const struct run_rules *rules,
                         struct watch_listener listener, struct error *error);
void watch_close(struct watch *watch);

struct watched_host *watch_host(struct watch *watch, uint32_t host);
// The name or address by which tasks reach the host.
const char *watch_address(struct watch *watch, uint32_t host);
// Whether it is known what became of the host, and no task of an earlier agent can be left on it.
bool watch_is_settled(const struct watch *watch, uint32_t host);
// Whether any host has an agent, or may get one.
bool watch_has_agents(const struct watch *watch);

// Starts agents on those of the hosts that are absent, without waiting.
void watch_start(struct watch *watch, const struct host_numbers *hosts);
// Counts the host as lost, by no fault that is known.
void watch_abandon(struct watch *watch, uint32_t host, const char *why);
// Never blocks.
void watch_send(struct watch *watch, struct message message);
// Writes what the launchers will take without waiting, and tells whether that was all.
bool watch_flush(struct watch *watch);
// watch_wait also returns for these, which the caller keeps and may change.
void watch_files_too(struct watch *watch, const struct pollfd *files, size_t count);
// From now on, an agent that vanishes is not replaced.
void watch_start_no_more(struct watch *watch);
// Has every agent exit after its processes, and starts no more.
void watch_finish(struct watch *watch);
// Tells the listener what has happened. It returns within so many seconds, and at once if `signals`
// is readable. `has_failure` says that some task is waiting for an answer about the silent hosts.
void watch_wait(struct watch *watch, int signals, double seconds, bool has_failure);
