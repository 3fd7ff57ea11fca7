// The lease of the run that this process belongs to. A run changes it in one step with reading the
// others:
//
//     own_lease_lock, then choose devices, then own_lease_hold, own_lease_queue or own_lease_drop
//
// The lock only saves work. What keeps two runs apart is that each writes its lease first and then
// reads the others again, so at least one of them sees that it was overtaken, and chooses again.
// Readers pass over most files that have a pipe, so a lease counts as written only once its run's
// pipe is removed, which is always before that second reading.
//
// Each change wakes the waiting runs that it may let start.
#pragma once

#include "workflow/holds/queue_pipe.h"

struct own_lease;

// This process begins a new run. No file is made yet.
struct own_lease *own_lease_new(struct arena *arena, struct error *error);
// This process joins a run that is led from elsewhere.
struct own_lease *own_lease_for_agent(struct arena *arena, const char *run_identity);
const struct lease *own_lease_current(const struct own_lease *own);
// What other users are told of the run, from the next change of its lease on. A 0 or a NULL changes
// nothing.
void own_lease_describe(struct own_lease *own, int64_t id, const char *command);
void own_lease_name_store(struct own_lease *own, const char *path);

// Makes a lease with nothing in it, whose lock shows that this process lives.
bool own_lease_show(struct own_lease *own, const char *name, struct error *error);
// For a forked child: closes the lease's file, and leaves it to the parent.
void own_lease_forget(struct own_lease *own);

// Reads every lease, this one included, and keeps other processes from changing theirs.
bool own_lease_lock(struct own_lease *own, struct arena *arena, struct leases *leases,
                    struct error *error);

// These four end that lock. The first takes the plan's GPUs on this machine, in place of any
// before; the second leaves a queue entry, for an agent with the entry's `since` if it has one; the
// third gives up the lease; the fourth changes nothing.
bool own_lease_hold(struct own_lease *own, const struct plan *plan, struct error *error);
bool own_lease_queue(struct own_lease *own, const struct lease *entry, struct error *error);
void own_lease_drop(struct own_lease *own);
void own_lease_unlock(struct own_lease *own);

struct own_pipe {
    int descriptor; // -1 unless the lease is a queue entry
    struct queue_pipe named;
    unsigned generation; // counts the pipes that the run has had
};

const struct own_pipe *own_lease_pipe(const struct own_lease *own);
void own_lease_set_asleep(struct own_lease *own, bool is_asleep);

// Whether another process took GPUs between own_lease_lock and the latest own_lease_hold.
bool own_lease_was_overtaken(const struct own_lease *own);

// Gives up the GPUs and ports of a run whose tasks have ended, at once, since recording that may
// have to wait for a reader of the store. The lease still shows that the run lives.
void own_lease_empty(struct own_lease *own);

// A lease shows neither CPUs nor other hosts, so a run that has a plan keeps its place in its
// store's queue until it calls this, inside the transaction that reserves or records the plan.
bool own_lease_leave_queue(struct own_lease *own, struct error *error);

// These values travel between agents and their leader.
enum lease_answer { LEASE_GRANTED, LEASE_PORT_TAKEN, LEASE_GPU_TAKEN, LEASE_FAILED };

// Makes `wanted` the lease, unless it collides with another run's or a port is in use. Only
// LEASE_GRANTED leaves `error` alone, and LEASE_GPU_TAKEN sets `*physical`.
enum lease_answer own_lease_take(struct own_lease *own, const struct lease *wanted,
                                 int32_t *physical, struct error *error);

// Updates the file's time, and writes the file again if a cleaner has removed it. A run whose tasks
// have started calls this every second.
void own_lease_renew(struct own_lease *own);
