// Recording placements, ending them, and loading them again.
#pragma once

#include "engine/placement.h"
#include "store/store.h"

struct recording {
    struct placement_inputs inputs;
    // A `plan`, or a `run` that takes one up: it replaces the held plan of its name, and
    // stays held after its run. Otherwise it replaces nothing, and ends with its run.
    bool is_held_plan;
    const char *command;      // of a run, quoted as for a shell; else NULL
    const char *run_identity; // of a run, which gets an attempt on the placement; else NULL
    int64_t run_id;           // 0 for a run that is not in the store yet
    // The placement that the run is on, which this one replaces; or 0. Its attempt must have been
    // ended, unless it has started no task and so is kept.
    int64_t moves_from;
    bool keeps_attempt;
};

// Records the placement's plan, results and checks, holds its devices in place of any reservation,
// and ends the placement that it replaces, which fails with STATUS_INPUT if that has live
// processes. Fills in `id`, `user`, `created_at`, `expires_at`, `replaced_id`, `run_id` and
// `attempt`. That the plan
// fits is the caller's to know.
bool store_record(struct store *store, struct placement *placement,
                  const struct recording *recording, struct error *error);

// Ends a hold, and does nothing if it has ended already. `reason` is one word, such as "released";
// `detail` may be NULL. Who may do so is the caller's to know.
bool store_end(struct store *store, int64_t id, const char *reason, const char *detail,
               struct error *error);

// `ref` is an id, or a name for this user's newest placement of that name. An unknown one fails
// with STATUS_INPUT.
bool store_find(struct store *store, const char *ref, struct placement_row *row,
                struct error *error);
bool store_read_rank_map(struct store *store, int64_t id, struct rank_map *rank_map,
                         struct error *error);
// For reading many, each into an arena that is soon freed. Unless `hosts` is NULL, the names of
// hosts are in it, and last until it is next used.
bool store_read_rank_map_into(struct store *store, struct arena *arena, struct host_cache *hosts,
                              int64_t id, struct rank_map *rank_map, struct error *error);
bool store_read_spare_hosts(struct store *store, int64_t id, struct strings *hosts,
                            struct error *error);
bool store_read_text(struct store *store, int64_t id, const char **text, struct error *error);
// The request as it was resolved for planning, with no value under `env`, in `arena`.
bool store_read_request(struct store *store, struct arena *arena, const struct placement_row *row,
                        const struct request **request, struct error *error);
// Fills in all of `placement`. Of several checks of one device, the latest is given. The cluster
// has no local host.
bool store_load(struct store *store, const struct placement_row *row, struct placement *placement,
                struct error *error);
