// How long each of this machine's GPUs has been idle, with no daemon to watch them.
//
// Every survey, by any user, is a look, and leaves what it saw in a file beside the markers. Idle
// time is *seen* only as far back as looks and the driver's own records join up with no gap. It is
// *estimated* across a gap if nothing about the GPU has changed, and its energy counter has risen
// as it would have at idle power. Take a notebook that last worked at 9:00:
//
//     look at    the driver's samples    seen      estimated
//     10:00      14 s of no work         14 s      14 s
//     13:00      14 s of no work         14 s      3 h, if it drew its idle 60 W since 10:00
//     13:00:10   14 s of no work         24 s      3 h
#pragma once

#include "cuda/discover.h"

// In milliseconds. Both are NOT_MEASURED where it cannot be told whether the GPU works.
struct idle_time {
    int64_t seen, estimated; // the second is never less
};

struct gpu_look {
    int64_t at; // in milliseconds since 1970
    struct idle_time idle;
    bool has_processes;
    int64_t contents; // stands for its processes and the memory that is in use
    int64_t millijoules, milliwatts;
};

// `last` is the latest earlier look at the GPU, or NULL.
struct gpu_look gpu_look_next(const struct gpu_look *last, const struct gpu_state *state,
                              int64_t now);

// Looks at this machine, and records that for later looks if it can. By physical index.
struct idle_time *idle_times_update(struct arena *arena, const struct machine *machine,
                                    int64_t now);
// Keeps in `looks`, by physical index, those of a file's text that are the latest before `now`.
void idle_looks_parse(const char *text, const struct gpu_set *gpus, int64_t now,
                      struct gpu_look *looks);
