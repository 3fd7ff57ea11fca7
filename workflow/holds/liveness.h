// Whether any process of a run still lives, with no daemon to ask.
#pragma once

#include "workflow/holds/run_identity.h"

enum liveness {
    LIVENESS_ALIVE,
    LIVENESS_OVER,
    LIVENESS_UNKNOWN, // it ran on another machine or in another container, so it keeps its devices
};

// Lets many questions share one search of /proc. `struct liveness_probe probe = {.arena = arena};`
struct liveness_probe {
    struct arena *arena;
    struct run_origin here; // all NULL until it is needed
    bool has_searched;
    struct run_numbers processes;
};

// `lease_file` is an open lease file of the run, or -1 to look for that of its leading process.
enum liveness run_liveness(struct liveness_probe *probe, const char *identity, int lease_file);
