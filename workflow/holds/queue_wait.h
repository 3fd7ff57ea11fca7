// Sleeping in the queue until there may be room.
//
//     behind others of its lane    sleeps until one of the two before it goes
//     at the front, but shut out   sleeps until one of those that shut it out goes
//     at the front                 tries when it is woken, and every few seconds, since nothing
//                                  tells of an expiry, a kill or a process that left a GPU
#pragma once

#include "workflow/holds/lease_watch.h"
#include "workflow/holds/own_lease.h"

enum { MOST_PIPES_WATCHED = 16 };

// All zeros has not begun, and may be ended.
struct queue_wait {
    struct own_lease *own;
    int events, timer;
    int watched[MOST_PIPES_WATCHED]; // the pipes of the runs whose going matters
    size_t watched_count;
    struct lease_watch holders;
    unsigned generation; // of the pipe that it last looked with
    double pause, setback_pause;
    bool is_trying, was_woken, kept_all;
};

// The lease must be a queue entry, as it must be whenever the last two functions are called.
bool queue_wait_begin(struct queue_wait *wait, struct own_lease *own, struct error *error);
void queue_wait_end(struct queue_wait *wait);

// What to poll for reading. Ask for it again after each try that has found no room.
int queue_wait_descriptor(struct queue_wait *wait);
// Once that is readable: whether the run should try.
bool queue_wait_is_turn(struct queue_wait *wait);
