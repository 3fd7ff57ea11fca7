// What is held now. Planning goes like this:
//
//     read:   store_find_held_plan, store_read_usage, store_read_demands; then solve, unlocked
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
#include "store/held_plans.h"

struct host_gpus {
    const char *name;
    const uint32_t *physical;
    uint32_t count; // 0 where only its CPU is used
};

struct hold {
    int64_t id;     // of its placement; 0 for a reservation
    int64_t run_id; // of the run that is on it, if any
    enum hold_state state;
    const char *name, *user, *allocation;
    int64_t since, expires_at;
    const char *cluster_name;
    bool is_example;     // its cluster is
    bool is_elsewhere;   // it was planned on another machine of this one's name
    uint64_t gpu_shares; // in thousandths
    LIST(struct host_gpus) hosts;
    struct strings spares; // the names of those among them
};

struct holds {
    LIST_FIELDS(struct hold);
};

// All that is held now, in every allocation: the reservations, then the oldest first.
bool store_list_holds(struct store *store, struct holds *holds, struct error *error);

// Adds the holds, others' reservations and the drains to `usage`, leaving out placement `except`.
// Inside an allocation, other allocations' holds do not count.
bool store_read_usage(struct store *store, struct usage *usage, int64_t except,
                      struct error *error);
// Some of what store_read_usage counts.
struct hold_selection {
    int64_t except;
    const char *user;  // only that user's holds
    bool only_endless; // only the held plans that have no `hold:` time
};

// Adds those holds to `usage`, and no drain.
bool store_read_holds(struct store *store, struct usage *usage, struct hold_selection selection,
                      struct error *error);
// Whether anyone else may have written, or a hold has changed state, since store_read_usage.
bool store_changed(const struct store *store);

// Keeps the plan's devices from others, in place of this store's earlier reservation. It lasts
// until store_record, store_unreserve, store_close or the death of this process, on any machine.
// `run_identity` is that of the run that it is for, or NULL.
bool store_reserve(struct store *store, const struct plan *plan, const char *run_identity,
                   struct error *error);
bool store_unreserve(struct store *store, struct error *error);

// Whether store_read_usage counts the devices of the run with this identity, which it does not
// after a release by force. A failure gives false, and is reported by store_commit.
bool store_answers_for_run(struct store *store, const char *run_identity);
