// From a request to a checked and recorded placement.
#pragma once

#include "engine/placement.h"
#include "workflow/context.h"

struct check_options;
struct machine;
struct own_lease;

struct plan_options {
    const char *request_path;            // "-" is standard input
    const struct source *request_source; // instead of a path: YAML that was written in memory
    const char *cluster_path;            // overrides the request's `cluster:`
    bool dry_run, no_check, fresh;
    bool is_for_run;         // and not for `plan`
    bool no_default_cluster; // with no cluster named, it plans on this machine alone
    // A placement that has ended. If it replaces none, a plan keeps to that one's GPUs, even where
    // the user's processes are still on them.
    int64_t lapsed_id;
    // What is set here overrides the request's key. So does a 0 that the flags mark as given.
    struct run_rules run;
    bool has_restarts, has_spares;
};

struct device_list {
    LIST_FIELDS(struct device);
};

// The run that a placement is for; all zeros for `plan`. A run takes up the held plan of its name
// if nothing runs on that. Otherwise it is a placement of its own, held while its processes live.
struct plan_run {
    struct own_lease *own_lease;
    int64_t id;                   // that of its first placement; 0 until it has one
    const char *command;          // for the record
    const char *log_path;         // for the record; NULL if it has no log
    struct strings given_command; // after --, with its secrets
    struct strings given_env;     // NAME or NAME=VALUE, from each --env
    struct device_list avoided;   // GPUs, or with NO_GPU hosts, that it is not to use
    struct device_list unfit;     // hosts not worth waiting for, such as one that lacks its folder
    // It waits for room. A refusal then puts it in the queue, and is neither explained nor
    // recorded.
    bool will_retry;
    bool is_quiet; // it does not say which box of a pool it goes to

    // All may be NULL. The first takes the place of remote_check_plan, outside any transaction.
    // The second is called after each drain has been recorded.
    bool (*check)(void *context, struct arena *arena, const struct plan *plan,
                  const struct check_options *options, struct device_checks *results,
                  struct error *error);
    void (*on_drain)(void *context, const struct device_check *check);
    void *context;
    // Its devices are kept from others, and are about to be checked.
    void (*on_reserved)(void *owner);
    void *owner;
};

struct planner;

// Reads the request and its cluster, and merges them. Bad input leaves the store untouched.
struct planner *planner_open(struct context *context, const struct plan_options *options,
                             struct error *error);
// Closes the store too. Placements from the planner are no longer valid.
void planner_close(struct planner *planner);

const struct request *planner_request(const struct planner *planner);
// NULL unless the cluster has this machine, with GPUs.
const struct machine *planner_machine(const struct planner *planner);
// For a planner that is about to be copied: discovers this machine's GPUs again, unless the copy
// can go by what is known. Returns the clock_seconds() until which it can.
double planner_look_at_machine(struct planner *planner);

// Solves, reserves, checks, routes around bad devices and records. On failure nothing new is held,
// and what it would have replaced is still held. It may be called again after STATUS_NO_PLAN,
// and for another run once the last has ended.
// `run` is kept, and workflow/plan/attempts.h reads it again.
bool planner_place(struct planner *planner, const struct plan_run *run, struct placement *placement,
                   struct error *error);
// On a pool, a run calls this once its tasks have been started, or could not be.
void planner_end_logins(struct planner *planner);
// While a run waits on a pool: what to poll for reading, or -1; and once that is readable, whether
// to look for room.
int planner_boxes_descriptor(struct planner *planner);
bool planner_boxes_have_news(struct planner *planner);
// What others held when the placement was made.
const struct usage *planner_usage(const struct planner *planner);
// How many earlier runs were waiting for what this one could use, when it last tried.
size_t planner_runs_ahead(const struct planner *planner);
// Whether the request would fit if nothing were held or busy. If not, waiting is no use.
bool planner_could_ever_fit(struct planner *planner);
// How many GPUs have failed a check for their host's fault. They are not drained, but this planner
// does not use them again.
size_t planner_count_undrained(const struct planner *planner);

// Ends the placement, since its user could not be told of it. Adds to `error`, which says why, what
// became of it.
void planner_withdraw(struct planner *planner, const struct placement *placement,
                      struct error *error);
