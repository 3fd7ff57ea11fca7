// What is held now. Planning goes like this:
//
//     read:   store_find_standing, store_read_usage, store_read_mix; then solve, unlocked
//     write:  if store_changed, read those again and see whether the plan still fits
//             with nothing to check: store_record, and that is all
//             else store_reserve; then check, unlocked
//     write:  store_add_checks, store_drain, and solve and store_reserve again;
//             or store_record; or store_unreserve and store_add_event
//
// The placement that is being replaced stays held until store_record. A quick solve may as well run
// inside the writing transaction.
#pragma once

#include "store/demands.h"

struct held_gpu {
    const char *uuid;
    int32_t physical;
    struct gpu_amount amount;
};

struct held_host {
    const char *name;
    struct host_amount amount;
    struct held_gpu *gpus;
    uint32_t gpu_count;
};

struct hold {
    int64_t id; // of its placement; 0 for a reservation
    enum hold_state state;
    const char *run_identity; // of the run that is on it, or that it is reserved for; else NULL
    const char *name, *user, *allocation;
    int64_t since, expires_at;
    bool running;
    LIST(struct held_host) hosts;
};

struct holds {
    LIST_FIELDS(struct hold);
};

// All that is held now, in every allocation: the reservations, then the oldest first.
bool store_list_holds(struct store *store, struct holds *holds, struct error *error);

// This user's held `plan` of some name, in this allocation or outside any.
struct standing {
    int64_t id;   // 0 if there is none
    bool running; // it has live processes, so cannot be replaced
};

bool store_find_standing(struct store *store, const char *name, struct standing *standing,
                         struct error *error);

// Adds the holds, others' reservations and the drains to `usage`, leaving out placement `except`.
// Inside an allocation, other allocations' holds do not count.
bool store_read_usage(struct store *store, struct usage *usage, int64_t except,
                      struct error *error);
// Whether anyone else may have written, or a hold has changed state, since store_read_usage.
bool store_changed(const struct store *store);

// Keeps the plan's devices from others, in place of this store's earlier reservation. It lasts
// until store_record, store_unreserve, store_close or the death of this process, on any machine.
// `run_identity` is that of the run that it is for, or NULL.
bool store_reserve(struct store *store, const struct plan *plan, const char *run_identity,
                   struct error *error);
bool store_unreserve(struct store *store, struct error *error);

// Whether store_read_usage counts the devices of the run with this identity, or would but for a
// release by force. A failure gives false, and is reported by store_commit.
bool store_answers_for_run(struct store *store, const char *run_identity);
