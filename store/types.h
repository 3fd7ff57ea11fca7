// The plain data that both the store's callers and store/private/ use.
#pragma once

#include "engine/audit_rows.h"

// What a placement was planned from. The texts are for people: `show --request` and the views give
// them back. Equal texts are stored once.
struct placement_inputs {
    const char *request;    // YAML, without its secrets
    const char *cluster;    // YAML; NULL if it is inside the request
    const char *machine;    // the planning machine; store_record takes it from the setup
    const char *visibility; // CUDA_VISIBLE_DEVICES there; NULL if it was not set
    // The bytes of `request` that are a cluster, which are stored once for all requests that have
    // them.
    size_t inline_cluster_at, inline_cluster_size;
    const struct request *resolved_request; // what `request` reads as
};

// Whose store it is, and what the store cannot find out for itself.
struct store_setup {
    const char *path;
    bool for_everyone; // in the folder that an administrator made for this machine's users
    bool personal;     // in the user's own folders, so private whatever their permissions
    bool has_pool;     // the user may have typed commands on other boxes, with stores of their own
    const char *user, *machine;
    const char *machine_id; // tells this machine from others of its name; NULL where unknown
    // The Slurm job that this process is in, or NULL. Its first word is the job's id, which is all
    // that the store gives out; the rest tells it from other clusters' jobs.
    const char *allocation;
    int64_t allocation_ends_at; // the latest that it can end, in seconds; 0 where unknown
    int64_t (*clock)(void);     // milliseconds since 1970
    bool clock_is_trusted;      // otherwise a hold expires only when the file system's clock agrees

    // Whether any process of a recorded run may still live; true where that cannot be told from
    // this machine. If NULL, every run lives. `*memo` starts as NULL, and it and `arena` last for
    // one transaction, so that its questions can share their work.
    bool (*run_lives)(struct arena *arena, void **memo, const char *run_identity);
    // When such a run last showed this machine a sign of life, in milliseconds; 0 where unknown.
    // May be NULL.
    int64_t (*run_last_seen)(const char *run_identity);
    // Sets `ended[i]` for each Slurm job that is known to have ended. It is called with no lock
    // held. May be NULL.
    void (*find_ended_allocations)(const struct strings *ids, bool *ended);
    // Reads the texts of placement `id`, which is all that format 1 kept of its request and
    // cluster. With a NULL `cluster`, only the request is wanted. On failure it sets neither.
    bool (*parse_inputs)(struct arena *arena, int64_t id, const struct placement_inputs *inputs,
                         const struct request **request, const struct cluster **cluster,
                         struct error *error);
    // Told once when another program has kept the file locked for some seconds. May be NULL.
    void (*on_notice)(const char *notice);
};

// What a store knows of a placement or a drain that may be another store's.
enum record_state { RECORD_UNKNOWN, RECORD_STANDS, RECORD_ENDED };

enum hold_state {
    HOLD_RESERVED, // its plan is being checked
    HOLD_IDLE,     // recorded, and nothing runs on it
    HOLD_RUNNING,
};

// The hosts of one host list that have been read, so that the next placement on it need not read
// them again. `struct host_cache cache = {0};`, and free its arena afterwards.
struct host_cache {
    struct arena arena;
    int64_t host_list;
    LIST(struct stored_host *) blocks;
};
