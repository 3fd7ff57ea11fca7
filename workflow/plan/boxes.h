// The planner's dealings with the other boxes of a pool.
//
// A box counts as wholly taken until it has reported. So the first solve is for this machine alone,
// and if no other box could do better, that is the plan and nothing logs in. Otherwise the boxes are
// asked, and the planner solves again as their reports come:
//
//     solve      lab1 (this machine) is full; lab2 and lab3 have not been asked
//     survey     lab2 reports GPUs 2 and 3 free; lab3 is not waited for long
//     lease      lab2 refuses GPU 2, which a run from lab3 has taken meanwhile
//     lease      lab2 grants GPU 3, and the plan still fits its report from after that
//
// The proxy keeps that lease until the run's agent has one, or the plan's marker is written. No box
// is waited for while this machine's leases or the store are locked, except to write a marker.
#pragma once

#include "workflow/plan/planner.h"
#include "workflow/pool/box_markers.h"

// What the planner has to do with one box.
struct box_use {
    bool knows_if_wanted, is_wanted; // the request could use it
    bool is_asked;                   // in this placing
    bool is_told_of;                 // the user knows that it is silent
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

// All of these do nothing unless the cluster is a pool.

bool boxes_open(struct planner *planner, struct error *error);
// Ends every login.
void boxes_close(struct planner *planner);
// At the start of a placing.
void boxes_begin(struct planner *planner);
// Takes the outcome of a solve, and goes on until a plan has its leases or none can be found. It
// ends any transaction.
bool boxes_choose(struct planner *planner, bool found, struct error *error);
// Between attempts, before a run moves: asks the boxes that it is on.
void boxes_ask_those_in_use(struct planner *planner);
// Whether every box has granted what `placing.plan` needs of it.
bool boxes_have_granted(struct planner *planner);
// Writes the markers of a held plan on its boxes. Call it last in a writing transaction.
bool boxes_publish(struct planner *planner, const struct plan *held, struct error *error);
// After `placing.plan` has been recorded.
void boxes_after_record(struct planner *planner);
// After a placing has found no room for a run that will wait: keeps its places in the boxes' queues.
void boxes_wait(struct planner *planner);

// Makes this machine's entry stand in line only with its user's like runs.
void boxes_name_queue(struct planner *planner, struct lease *entry);
void boxes_cede_if_stuck(struct planner *planner, uint32_t host, struct lease *entry);
// Last in planner_read_occupancy: adds to the usages what the boxes have reported.
void boxes_add_to_usage(struct planner *planner);
// Whether the user runs something on `gpus` in another box.
bool boxes_have_own_process(struct planner *planner, const struct usage *gpus);
// Notes who has what on each box.
void boxes_explain(struct planner *planner, struct error *error);

// What the files behind this header share.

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
void boxes_tell_of_silent(struct planner *planner);
// Brings the store and the boxes that have reported into step.
void boxes_settle(struct planner *planner);
// The plan that was replaced may have been on boxes that the new one has not asked.
void boxes_take_down_replaced(struct planner *planner);
