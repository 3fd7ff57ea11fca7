// An agent on each of some hosts.
#pragma once

#include "workflow/agents/launcher.h"
#include "workflow/agents/wire.h"

struct agent_host {
    const char *name;
    const char *own_name;        // what it calls itself; set once it has answered
    const char *why_unreachable; // why it is left out; NULL while it answers
    // Its reply to the last agents_gather: VERB_ANSWER or VERB_REFUSAL.
    struct message reply;
};

struct agents;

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
    AGENTS_SIGNAL, // the descriptor `signals` is readable
    AGENTS_BROKEN, // some agents have gone with a failure, and others may be left
    AGENTS_ENDED,
    AGENTS_TIMED_OUT, // clock_seconds() has passed `deadline`
};

// A message is valid until the next call.
enum agents_event agents_next(struct agents *agents, int signals, double deadline,
                              struct message *message);
// "gpu003 did not answer: ...", in the same words wherever it is reported.
const char *agents_unreachable_text(struct arena *arena, const struct agent_host *host);
