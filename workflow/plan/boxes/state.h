// What the files behind workflow/plan/boxes.h share.
#pragma once

#include "workflow/plan/boxes.h"

// What the planner has to do with one box.
struct box_use {
    bool knows_if_wanted, is_wanted; // the request could use it
    bool is_asked;                   // in this placing
    bool is_told_of;                 // the user knows that it is silent, or lacks GPUs
    // Digests, or 0 for none: of the queue entry that it was last sent, of the lease that it has
    // granted, and of its markers when they were last settled.
    uint64_t entry, lease, settled;
};

struct planner_boxes {
    struct pool *pool;
    struct box_use *uses;
    uint32_t last_box; // that the planner's last run had; NO_HOST if none
    bool is_waiting;   // the run has had a placing that found no room
    bool is_first;     // so it stands in the boxes' queues
    double refresh_at, retry_at, retry_seconds;
};

const struct box *boxes_box(const struct planner *planner, uint32_t host);
// Its report, if this placing may go by it; otherwise NULL.
const struct box_report *boxes_report(const struct planner *planner, uint32_t host);
bool boxes_is_wanted(struct planner *planner, uint32_t host);
// What the run would wait for there, as text; NULL for a command that does not yield to the queue.
const char *boxes_entry_text(struct planner *planner, uint32_t host, bool is_to_wait);
// `lease`, as the run's own.
const char *boxes_lease_text(struct planner *planner, struct lease lease);
void boxes_leave(struct planner *planner, uint32_t host);
// For each host, whether the plan has ranks or a spare there.
bool *boxes_of_plan(struct arena *arena, const struct plan *plan);
// As in "0-1,3".
const char *boxes_gpus_text(struct arena *arena, const struct lease *lease);
// Tells once of each box that is silent or lacks GPUs. If a plan was `found`, also of slow ones.
void boxes_tell_of_left_out(struct planner *planner, bool found);
// Brings the store and the boxes that have reported into step.
void boxes_settle(struct planner *planner);
// The plan that was replaced may have been on boxes that the new one has not asked.
void boxes_take_down_replaced(struct planner *planner);
// Tells whether the store now has more room.
bool boxes_abandon_silent_runs(struct planner *planner);
