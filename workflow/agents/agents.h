// An agent on each of some hosts.
#pragma once

#include "workflow/agents/channel.h"
#include "workflow/agents/launcher.h"

struct agent_host {
    const char *name;
    bool is_this_machine;        // whatever its name
    const char *own_name;        // what it calls itself; set once it has answered
    const char *connection;      // likewise: its SSH_CONNECTION, which may be empty
    const char *why_unreachable; // why it is left out; NULL while it answers
    // Its reply to the last agents_gather: VERB_ANSWER or VERB_REFUSAL.
    struct message reply;
};

#define NO_GROUP UINT32_MAX

struct host_numbers {
    LIST_FIELDS(uint32_t);
};

// The agents of one launcher.
struct agent_group {
    int id; // from launcher_group_hosts
    struct host_numbers hosts;
    struct channel channel;
    struct text said;    // by the launcher, since its first agent answered if one has
    const char *failure; // if ssh has named a cause that is known: that, and what to type
    bool has_answered;
};

struct agents {
    struct arena *arena;
    enum launcher_kind launcher_kind;
    struct agent_host *hosts;
    size_t count;
    int64_t timeout;
    bool outlives_leader;
    const struct strings *srun_options; // may be NULL
    uint32_t *group_of_host;            // the one whose messages count, or NO_GROUP
    LIST(struct agent_group) groups;
    const struct pollfd *also_watched; // by agents_next; the caller keeps them, and may change them
    size_t also_watched_count;
    LIST(struct pollfd) watched;
};

// Starts an agent on each host that answers in time, and leaves the others out. A host's
// number in messages is its position in `hosts`. Fails only if the launcher does not work at all.
// The launcher is stopped if this process dies, unless it `outlives_leader`.
struct agents *agents_open(struct arena *arena, enum launcher_kind launcher_kind,
                           struct agent_host *hosts, size_t count, bool outlives_leader,
                           struct error *error);
// Lets the agents finish, and stops the launcher if it is slow to end.
void agents_close(struct agents *agents);

// Never blocks: the message goes out during the calls below.
void agents_send(struct agents *agents, struct message message);
// Waits for one reply from each host that has answered so far, allowing `work_seconds` beyond the
// usual time. A host that gives none is left out from then on.
void agents_gather(struct agents *agents, double work_seconds);

enum agents_event {
    AGENTS_MESSAGE,
    AGENTS_SIGNAL, // `signals`, or one of `also_watched`, is ready
    AGENTS_BROKEN, // some agents have gone with a failure, and others may be left
    AGENTS_ENDED,
    AGENTS_TIMED_OUT, // clock_seconds() has passed `deadline`
};

// A message is valid until the next call.
enum agents_event agents_next(struct agents *agents, int signals, double deadline,
                              struct message *message);
// "gpu003 did not answer: ...", in the same words wherever it is reported.
const char *agents_unreachable_text(struct arena *arena, const struct agent_host *host);

// For the watch over a run's hosts, which starts agents as it goes.

// Notes what the host has said of itself in answer to its greeting.
void agent_host_take_answer(struct arena *arena, struct agent_host *host,
                            const struct message *answer);
// Starts no agent yet.
struct agents *agents_new(struct arena *arena, enum launcher_kind launcher_kind,
                          struct agent_host *hosts, size_t count, bool outlives_leader,
                          struct error *error);
// Starts and greets agents, without waiting. The hosts are divided among about so many launchers,
// or more if they are not alike.
bool agents_start(struct agents *agents, const struct host_numbers *hosts, size_t launchers,
                  struct error *error);
// The same, but waits for them as agents_open does.
bool agents_start_and_wait(struct agents *agents, const struct host_numbers *hosts,
                           size_t launchers, struct error *error);
// How long a new agent may take to answer.
int64_t agents_start_seconds(const struct agents *agents);
// Why nothing has come from a group's hosts in so many seconds, in the launcher's words too.
const char *agents_why_silent(const struct agents *agents, const struct agent_group *group,
                              double seconds);
