// From a request to a checked and recorded placement.
#pragma once

#include "engine/placement.h"
#include "workflow/context.h"

struct own_lease;
struct store;

struct plan_options {
    const char *request_path;            // "-" is standard input
    const struct source *request_source; // instead of a path: YAML that was written in memory
    const char *cluster_path;            // overrides the request's `cluster:`
    bool dry_run, no_check, fresh;
};

// A run takes up the standing plan of its name if nothing runs on that. Otherwise it is a placement
// of its own, held while its processes live. All zeros is `plan`.
struct plan_attempt {
    struct own_lease *own_lease;
    const char *command; // for the record
    bool will_retry;     // a refusal for want of room is then neither explained nor recorded
};

struct planner;

// Reads the request and its cluster, and merges them. Bad input leaves the store untouched.
struct planner *planner_open(struct context *context, const struct plan_options *options,
                             struct error *error);
// Closes the store too. Placements from the planner are no longer valid.
void planner_close(struct planner *planner);

const struct request *planner_request(const struct planner *planner);
struct store *planner_store(const struct planner *planner);

// Solves, reserves, checks, routes around bad devices and records. On failure nothing new is held,
// and what it would have replaced still stands. It may be called again after STATUS_NO_PLAN.
bool planner_place(struct planner *planner, const struct plan_attempt *attempt,
                   struct placement *placement, struct error *error);
// What others held when the placement was made.
const struct usage *planner_usage(const struct planner *planner);
// Whether the request would fit if nothing were held or busy; if not, waiting is no use. GPUs that
// it has failed without draining them do not count, and the second gives their number.
bool planner_could_ever_fit(struct planner *planner);
size_t planner_count_undrained(const struct planner *planner);
// Ends the placement, since its user could not be told of it. Adds to `error`, which says why, what
// became of it.
void planner_withdraw(struct planner *planner, const struct placement *placement,
                      struct error *error);
