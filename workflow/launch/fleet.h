// An agent on each of some hosts.
#pragma once

#include "workflow/launch/remote.h"
#include "workflow/launch/wire.h"

struct fleet_host {
    const char *name;
    const char *own_name; // what it calls itself; set once it has answered
    const char *silence;  // why it is left out; NULL while it answers
    // Its reply to the last fleet_gather: VERB_ANSWER or VERB_REFUSAL.
    struct message reply;
};

struct fleet;

// Starts an agent on each host that answers in time, and sets `silence` for the others. A host's
// number in messages is its position in `hosts`. Fails only if the launcher does not work at all.
// Unless `lasting`, the launcher is stopped if this process dies.
struct fleet *fleet_open(struct arena *arena, enum reach reach, struct fleet_host *hosts,
                         size_t count, bool lasting, struct error *error);
// Lets the agents finish, and stops the launcher if it is slow to end.
void fleet_close(struct fleet *fleet);

// Never blocks: the message goes out during the calls below.
void fleet_send(struct fleet *fleet, struct message message);
// Waits for one reply from each host that is not silent, allowing `work_seconds` beyond the usual
// time. A host that gives none becomes silent.
void fleet_gather(struct fleet *fleet, double work_seconds);

enum fleet_event {
    FLEET_MESSAGE,
    FLEET_SIGNAL, // the descriptor `signals` is readable
    FLEET_BROKEN, // some agents have gone with a failure, and others may be left
    FLEET_ENDED,
    FLEET_TIMED_OUT, // clock_seconds() has passed `deadline`
};

// A message is valid until the next call.
enum fleet_event fleet_next(struct fleet *fleet, int signals, double deadline,
                            struct message *message);
// "gpu003 did not answer: ...", in the same words wherever it is reported.
const char *fleet_silence_text(struct arena *arena, const struct fleet_host *host);
