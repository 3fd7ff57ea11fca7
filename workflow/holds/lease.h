// What one run has of one machine, whichever store the run uses. While the run waits for room, its
// lease is a queue entry: it holds nothing, and says what the run waits for.
#pragma once

#include "engine/plan.h"

struct leased_gpu {
    struct device_ref device;
    struct device_ref parent; // of a MIG instance; otherwise its index is NO_GPU
    struct gpu_amount amount;
    uint64_t memory; // all that the GPU has; 0 where unknown
    bool is_ceded;   // of a queue entry: a hold with no end leaves the run too little of it
};

// What only a queue entry says. queue.h has the rules.
struct queue_place {
    // Orders the users: when the run came to this machine's queue, or if that is later, when its
    // user last got what it waits for. On the clock of `since`.
    int64_t turn;
    uint64_t shape;        // the same for runs that could start on the same devices; 0 for no other
    bool spans;            // it needs several machines, and stands in the queue of each
    bool has_held_plan;    // whose devices it may take up out of turn
    bool is_stuck;         // it needs what is drained, faulty or held with no end
    bool is_asleep;        // it was not at the front when it last looked, so it does not poll
    int64_t wanted_shares; // of GPUs, in all
    int64_t pid, pid_namespace;

    // Known once it has been read.
    const struct queue_pipe *pipe; // NULL for an entry that has none, or is another machine's
    size_t behind;                 // entries of its lane that were not read
    bool is_woken, is_overdue, is_suspended;
    bool may_cede_again; // it keeps all that it names only because it is woken
};

struct lease {
    const char *run_identity;
    const char *user, *name;
    // The store's absolute path, the run's id in it, and its command with no secrets. Each is NULL
    // or 0 where unknown.
    const char *store;
    int64_t id;
    const char *command;
    int64_t since; // when the run first looked for room, in nanoseconds since 1970
    bool waiting;  // it is a queue entry, and `gpus` are those that the run could use
    LIST(struct leased_gpu) gpus;
    LIST(uint16_t) ports;
    const char *queue; // names the run's store while it queues for more than this machine's GPUs
    struct queue_place place;
    // Set where this is no run's lease, but stands for a held plan or a drain.
    const struct marker *marker;
};

struct leases {
    LIST_FIELDS(struct lease);
    int64_t latest; // the greatest `since` or `turn` of any run, read or not
};

// With no amount.
struct leased_gpu leased_gpu_of(const struct cluster *cluster, struct device gpu);
// One for each of the cluster's hosts, with only `gpus` filled in.
struct lease *leases_of_plan(struct arena *arena, const struct plan *plan);

// Whether it is a queue entry that keeps all that it names from later runs.
bool lease_keeps_all(const struct lease *entry);
// What a woken run has ceded may be what has just come free, so it keeps it all until it has tried.
void lease_note_waking(struct lease *entry);
// Later than every run that is here already, even if the clock was set back.
int64_t leases_next_time(const struct leases *leases);

// Takes its GPUs by the same rule as a hold's. They are this machine's, whatever the lease calls
// it. It must not be a queue entry.
void lease_add_to_usage(const struct lease *lease, struct usage *usage, int64_t holder);
// As in `ada's run "train"`.
const char *lease_subject(struct arena *arena, const struct lease *lease);
// A cluster of one host, with all that the lease says of it. The lease must have a GPU.
struct cluster *lease_cluster(struct arena *arena, const struct lease *lease);

// One line of JSON. It leaves out `user`, which is the owner of the lease's file.
const char *lease_text(struct arena *arena, const struct lease *lease);
bool lease_parse(struct arena *arena, const char *text, struct lease *lease);
