// Recording placements, ending them, and loading them again.
#pragma once

#include "engine/placement.h"
#include "store/store.h"

// All that is needed to build a placement's request and cluster again. Equal texts are stored once.
struct origin {
    const char *request;    // YAML, with the values under `env` already removed
    const char *cluster;    // YAML; NULL if it is inside the request
    const char *machine;    // the planning machine; store_record takes it from the setup
    const char *visibility; // CUDA_VISIBLE_DEVICES there; NULL if it was not set
    const char *version;    // of the program; store_record fills it in
};

struct recording {
    struct origin origin;
    // A `plan`, or a `run` that takes one up: it replaces the standing placement of its name, and
    // stays held after its run. Otherwise it replaces nothing, and ends with its run.
    bool stands;
    const char *command;      // of a run, quoted as for a shell; else NULL
    const char *run_identity; // of a run, for `run_lives`; else NULL
};

// Records the placement's plan and checks, holds its devices in place of any reservation, and ends
// the placement that it replaces, which fails with STATUS_INPUT if that has live processes. Fills
// in `id`, `user`, `created_at`, `expires_at` and `replaced_id`. That the plan fits is the caller's
// to know.
bool store_record(struct store *store, struct placement *placement,
                  const struct recording *recording, struct error *error);

// Notes how a run ended, once its last process has gone, and ends its placement unless that stands.
// `first_failed_task` is "/job:J/replica:R/task:T", or NULL.
bool store_finish_run(struct store *store, int64_t id, int exit_status,
                      const char *first_failed_task, struct error *error);

// Ends a hold, and does nothing if it has ended already. `reason` is one word, such as "released";
// `detail` may be NULL. Who may do so is the caller's to know.
bool store_end(struct store *store, int64_t id, const char *reason, const char *detail,
               struct error *error);

// A row of the `placements` view. Times are in seconds; what is absent is 0 or NULL.
struct entry {
    int64_t id, replaced_id;
    const char *name, *user, *allocation;
    int64_t created_at, expires_at, ended_at;
    int64_t created_ms, ended_ms; // the same, to the millisecond
    const char *end_reason;
    uint64_t cost;
    uint32_t ranks, hosts;
    uint64_t gpu_shares; // the GPUs that it holds, in thousandths
    bool stands, running;
    const char *command, *first_failed_task;
    int exit_status;                // NO_EXIT_STATUS unless a run has finished
    int64_t request_id, cluster_id; // for store_read_text; equal where the texts are
    const char *machine, *visibility, *version;
};

#define NO_EXIT_STATUS (-1)

// `ref` is an id, or a name for this user's newest placement of that name. An unknown one fails
// with STATUS_INPUT.
bool store_find(struct store *store, const char *ref, struct entry *entry, struct error *error);
bool store_read_rank_map(struct store *store, int64_t id, struct rank_map *rank_map,
                         struct error *error);
// For reading many, each into an arena that is soon freed.
bool store_read_rank_map_into(struct store *store, struct arena *arena, int64_t id,
                              struct rank_map *rank_map, struct error *error);
bool store_read_text(struct store *store, int64_t id, const char **text, struct error *error);
bool store_read_origin(struct store *store, int64_t id, struct origin *origin, struct error *error);
// Fills in all of `placement`, given the request and cluster that were built from its origin. Of
// several checks of one device, the latest is given.
bool store_load(struct store *store, int64_t id, const struct request *request,
                const struct cluster *cluster, struct placement *placement, struct error *error);
