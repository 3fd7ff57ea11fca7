// Placing a run: at once, or when there is room and its turn has come.
#pragma once

#include "os/signals.h"
#include "workflow/plan/plan.h"

#define WAIT_FOR_EVER INT64_MAX

struct waiting {
    struct context *context;
    struct planner *planner;
    struct plan_run *planning;
    int64_t seconds;     // at most; 0 for a run that does not wait
    double until;        // on clock_seconds()
    bool is_quiet;       // it does not say that it waits
    bool records_signal; // one that ends the process while it waits is recorded as a cancel

    // May be NULL. It is called when the run has its place in the queue, before it first sleeps,
    // and never for a run that could not ever fit. If it fails, so does waiting_place.
    bool (*on_queued)(void *owner, struct error *error);
    void *owner;

    struct held_signals signals;
};

bool waiting_place(struct waiting *waiting, struct placement *placement, struct error *error);
