// The planner's dealings with the other boxes of a pool.
//
// A box counts as wholly taken until it has reported. So the first solve is for this machine alone,
// and if no other box could do better, that is the plan and nothing logs in. Otherwise the boxes
// are asked, and the planner solves again as their reports come:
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
// After a placing has found no room for a run that will wait: keeps its places in the boxes'
// queues.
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
