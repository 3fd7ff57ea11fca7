// From a request to a checked and recorded placement.
#pragma once

#include "engine/placement.h"
#include "workflow/context.h"

// What lies outside the store and this process. Any of the functions may be NULL.
struct surroundings {
    void *state;
    // The cluster of a request that names none. Leaving `*cluster` NULL means this machine.
    bool (*find_cluster)(void *state, struct cluster **cluster, struct error *error);
    // Adds what others have taken that the store does not know of. Called before each solve, with
    // the store's holds already in `usage`.
    bool (*add_usage)(void *state, struct usage *usage, struct error *error);
    // Claims the plan's devices in place of any claimed before, just before it is recorded. If
    // someone else was quicker, it sets `*won` to false, and the request is solved again.
    bool (*claim)(void *state, const struct plan *plan, bool *won, struct error *error);
    // Checks the plan's devices that `checks` does not list yet, on every host that it can reach,
    // this one included, and appends the results. If NULL, only this machine's are checked. A
    // VERDICT_BUSY for a host's CPU (NO_GPU) passes over that whole host.
    bool (*check)(void *state, const struct plan *plan, struct device_checks *checks,
                  struct error *error);
};

struct plan_options {
    const char *request_path;            // "-" is standard input
    const struct source *request_source; // instead of a path: YAML that was written in memory
    const char *cluster_path;            // overrides the request's `cluster:`
    bool dry_run, no_check, fresh;
    // The placement is a run's: it takes up the standing plan of its name if nothing runs on that,
    // and otherwise is a placement of its own, held while this process lives.
    bool for_run;
    struct surroundings surroundings;
};

struct planner;

// Reads the request and its cluster, and merges them. It does not touch the store.
struct planner *planner_open(struct context *context, const struct plan_options *options,
                             struct error *error);
// Closes the store too. Placements from the planner are no longer valid.
void planner_close(struct planner *planner);

const struct request *planner_request(const struct planner *planner);
const struct cluster *planner_cluster(const struct planner *planner);
// NULL until planner_place has opened it.
struct store *planner_store(const struct planner *planner);

// Solves, reserves, checks, routes around bad devices and records. On failure nothing new is held,
// and what it would have replaced still stands. It may be called again after STATUS_NO_PLAN: while
// `will_retry` is set, a refusal is neither explained nor recorded.
bool planner_place(struct planner *planner, bool will_retry, struct placement *placement,
                   struct error *error);
// Whether the placement that was just made continues a standing plan, and so outlives its run.
bool planner_took_up(const struct planner *planner);
// Whether the request would fit if nothing were held or busy; if not, waiting is no use.
bool planner_could_ever_fit(struct planner *planner);
// Ends the placement that was just made, since its user could not be told of it. Adds to `error`,
// which says why, what became of it.
void planner_withdraw(struct planner *planner, const struct placement *placement,
                      struct error *error);
