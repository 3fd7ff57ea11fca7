// Seeing a run through its failures: check, record, decide, and start again.
#pragma once

#include "engine/attempt.h"
#include "workflow/run/launch.h"
#include "workflow/run/unusable.h"

struct recovery_options {
    struct planner *planner;
    struct unusable_hosts *unusable;
    const struct strings *command; // that the user gave
    void (*on_step)(void *owner);  // at least twice a second
    void *owner;
};

// Follows an open launch to its end, and closes it. The result is the end of the last attempt, with
// the run's exit status, and is not recorded yet.
struct attempt_end recovery_follow(struct launch *launch, struct recovery_options options);
