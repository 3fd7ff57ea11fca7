// A run from its acceptance to its end: a row of the `runs` view. Times are seconds since 1970, and
// what is absent is 0 or NULL.
#pragma once

#include "engine/attempt.h"

// A run ends as its last attempt did, so the first states are the values of enum attempt_outcome.
enum run_state {
    RUN_HAS_FINISHED = ATTEMPT_FINISHED,
    RUN_HAS_FAILED = ATTEMPT_FAILED,
    RUN_HAS_HUNG = ATTEMPT_HUNG,
    RUN_LOST_A_HOST = ATTEMPT_HOST_LOST,
    RUN_WAS_CANCELLED = ATTEMPT_CANCELLED,
    RUN_TIMED_OUT = ATTEMPT_TIMED_OUT,
    RUN_WAS_NOT_PLACED, // it gave up waiting, or could never fit
    RUN_WAS_ABANDONED,  // its dpengine process died before it could record the end
    RUN_IS_WAITING,
    RUN_IS_RUNNING,
};

struct run_row {
    int64_t id;
    const char *name, *user, *allocation;
    const char *host;     // where its dpengine process is
    const char *identity; // NULL once it has ended
    const char *command;  // quoted as for a shell, without its secrets
    const char *log_path;
    int64_t sweep; // the id of its sweep's first run
    uint32_t line; // in its sweep's file, from 1
    int64_t accepted_at, started_at, ended_at;
    enum run_state state;
    int exit_status;          // NO_EXIT_STATUS where there is none
    const char *reason;       // why it ended while it waited
    const char *cancelled_by; // who has asked it to end, which it may not have done yet
    int64_t placement_id;     // the one that it is on, or was on last
};

// That of a run which `cancel` has ended, and which has none of its own: as if by SIGTERM.
#define CANCELLED_EXIT_STATUS 143

struct run_rows {
    LIST_FIELDS(struct run_row);
};

static inline bool run_is_live(const struct run_row *run)
{
    return run->state == RUN_IS_WAITING || run->state == RUN_IS_RUNNING;
}

// A run that was cancelled ended as someone wanted it to, so it is no failure.
static inline bool run_is_failure(const struct run_row *run)
{
    return !run_is_live(run) && run->state != RUN_HAS_FINISHED && run->state != RUN_WAS_CANCELLED;
}

// "waiting", "not_placed" and so on, as the `runs` view has them.
const char *run_state_name(enum run_state state);
// A name that this version does not know counts as "failed".
enum run_state run_state_named(const char *name);
// For people: "not placed".
const char *run_state_words(enum run_state state);
