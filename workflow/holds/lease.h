// A run's own claim on this machine, and its place in the queue of runs that wait for room.
#pragma once

#include "engine/problem.h"
#include "engine/rank_map.h"
#include "workflow/context.h"
#include "workflow/holds/lease_file.h"

struct store;

// A `run` on its way to a placement. `plan` has none.
struct own_lease;

// This process joins a new run. With `will_wait`, finding no room puts it in the queue.
struct own_lease *own_lease_new(const struct context *context, bool will_wait, struct error *error);
// This process joins a run that is led from elsewhere.
struct own_lease *own_lease_for_agent(struct arena *arena, const char *mark);
// Keeps the claim's file young, and writes it again if a cleaner has removed it. A run whose tasks
// have started calls this every second.
void own_lease_renew(struct own_lease *own_lease);
// Gives up the claim.
void own_lease_close(struct own_lease *own_lease);

const char *own_lease_mark(const struct own_lease *own_lease);
// How many earlier runs were waiting for what this one could use, when it last tried.
size_t own_lease_runs_ahead(const struct own_lease *own_lease);
// Keeps later solves off a GPU, or with NO_GPU off a host, until own_lease_forgive.
void own_lease_avoid(struct own_lease *own_lease, struct device device);
void own_lease_forgive(struct own_lease *own_lease);

// The planning loop brackets each solve with these, inside the store's transaction.
//
// leases_begin adds to `usage` what runs of other stores hold. With a claimant it also blocks what
// earlier runs wait for, the devices of `previous` aside, and keeps other runs from claiming until
// leases_end; it fails with STATUS_NO_PLAN if it is not this run's turn.
bool leases_begin(struct arena *arena, struct own_lease *own_lease, struct store *store,
                  const struct problem *problem, const struct rank_map *previous,
                  struct usage *usage, struct error *error);
// Claims this machine's GPUs of `plan` in place of any claimed before; NULL if none was found.
bool leases_end(struct own_lease *own_lease, const struct plan *plan, struct error *error);
// A claim shows neither CPUs nor other hosts, so a run that has a plan keeps its place in the queue
// until it calls this, inside the transaction that reserves or records the plan.
bool own_lease_leave_queue(struct own_lease *own_lease, struct error *error);

// What the plan takes of the GPUs of each of the cluster's hosts; only `gpus` is filled in.
struct lease *leases_of_plan(struct arena *arena, const struct plan *plan);
// The run's claim as it stands.
const struct lease *own_lease_claim(const struct own_lease *own_lease);

enum lease_answer { LEASE_GRANTED, LEASE_PORT_TAKEN, LEASE_GPU_TAKEN, LEASE_FAILED };

// Makes `wanted` the run's claim, unless it collides with another run's or a port is in use. Only
// LEASE_GRANTED leaves `error` alone, and LEASE_GPU_TAKEN sets `*physical`.
enum lease_answer own_lease_take(struct own_lease *own_lease, const struct lease *wanted,
                                 int32_t *physical, struct error *error);
