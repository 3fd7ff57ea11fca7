// Jobs in the order of a time that each has, and then of their indices. All zeros is empty.
#pragma once

#include "engine/simulation/trace.h"

struct job_event {
    int64_t time;
    uint32_t job;
};

struct event_queue {
    LIST_FIELDS(struct job_event); // a binary heap
};

void event_queue_add(struct arena *arena, struct event_queue *queue, struct job_event event);
// The time of the first event; NEVER if there is none.
int64_t event_queue_next(const struct event_queue *queue);
// Removes the first event, which must exist, and returns its job.
uint32_t event_queue_take(struct event_queue *queue);
