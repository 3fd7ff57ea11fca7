// Whether any process of a run still lives, with no daemon to ask.
//
// A run has a random token, and its processes inherit two things. One is a lock on the run's claim
// file (claims.h), which is quick to test and is seen from any container that shares the folder.
// The other outlives closed descriptors, setsid() and `env -i`: the token is their soft
// RLIMIT_LOCKS, a limit that Linux does not enforce and that every user can read in /proc.
#pragma once

#include "base/error.h"

enum life {
    LIFE_ALIVE,
    LIFE_OVER,
    LIFE_UNKNOWN, // it ran where this process cannot see, so it must be taken to be alive
};

// `mark` is the one line of text that the store keeps for a run. It names the machine, its boot,
// the PID namespace and the token.
enum life run_life(struct arena *arena, const char *mark);

// A new mark, which this process and all that it starts carry from now on.
const char *run_mark_new(struct arena *arena, struct error *error);
