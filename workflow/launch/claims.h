// The GPUs and ports that runs have claimed on this machine, whichever store they use, and the
// queue of runs that wait for room.
//
// Each run keeps one small file, dpengine-TOKEN, directly in /dev/shm (or DPENGINE_CLAIMS_DIR). The
// folder is sticky and nobody's own, so no user can remove or replace another's file, and a lock on
// the folder itself makes "read every claim, choose, write mine" one step. A file counts only while
// its run lives (life.h).
#pragma once

#include "engine/problem.h"
#include "engine/roster.h"

struct store;

struct claimed_gpu {
    struct device_ref device;
    struct gpu_claim claim;
};

struct claim {
    const char *mark; // as the run's store has it
    const char *user, *name;
    int64_t since; // nanoseconds since 1970
    bool waiting;  // it holds nothing yet, and `gpus` are those that it could use
    LIST(struct claimed_gpu) gpus;
    LIST(uint16_t) ports;
    uint64_t queue; // while waiting for more than this machine's GPUs: names the store; else 0
};

struct claims {
    LIST_FIELDS(struct claim);
};

// Those of live runs, oldest first. What is not a well-formed claim is passed over.
bool claims_read(struct arena *arena, struct claims *claims, struct error *error);

// A `run` on its way to a placement. `plan` has none.
struct claimant;

// The planning loop brackets each solve with these, inside the store's transaction.
//
// claims_begin adds to `usage` what runs of other stores hold. With a claimant it also blocks what
// earlier runs wait for, the devices of `previous` aside, and keeps other runs from claiming until
// claims_end; it fails with STATUS_NO_PLAN if it is not this run's turn.
bool claims_begin(struct arena *arena, struct claimant *claimant, struct store *store,
                  const struct problem *problem, const struct roster *previous, struct usage *usage,
                  struct error *error);
// Claims this machine's GPUs of `plan` in place of any claimed before; NULL if none was found.
bool claims_end(struct claimant *claimant, const struct plan *plan, struct error *error);

const char *claimant_mark(const struct claimant *claimant);
