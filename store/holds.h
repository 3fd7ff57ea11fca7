// What is held now. Planning goes like this:
//
//     read:   store_find_standing, store_read_usage, store_read_mix; then solve, unlocked
//     write:  if store_changed, read those again and see whether the plan still fits
//             with nothing to check: store_record, and that is all
//             else store_reserve; then check, unlocked
//     write:  store_add_checks, store_drain, and solve and store_reserve again;
//             or store_record; or store_unreserve and store_add_event
//
// The placement that is being replaced stands until store_record. A quick solve may as well run
// inside the writing transaction.
#pragma once

#include "engine/packing/packer.h"
#include "store/store.h"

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
// Whether anyone else may have written, or a hold has lapsed, since store_read_usage.
bool store_changed(const struct store *store);

// Keeps the plan's devices from others, in place of this store's earlier reservation. It lasts
// until store_record, store_unreserve, store_close or the death of this process, on any machine.
// `run_identity` is that of the run that it is for, or NULL.
bool store_reserve(struct store *store, const struct plan *plan, const char *run_identity,
                   struct error *error);
bool store_unreserve(struct store *store, struct error *error);

// Whether store_read_usage counts the devices of the run with this token, or would but for a
// release by force. A failure gives false, and is reported by store_commit.
bool store_answers_for_run(struct store *store, const char *run_identity);

// A size of task that has been placed, and how often. Replacements are not counted again.
struct seen_demand {
    struct demand demand;
    uint32_t jobs;
};

struct demand_mix {
    LIST_FIELDS(struct seen_demand);
};

// The 512 sizes seen most recently, in an order that depends on the sizes alone.
bool store_read_mix(struct store *store, struct demand_mix *mix, struct error *error);
