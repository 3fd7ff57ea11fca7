#include "engine/simulation/event_queue.h"

static bool is_before(struct job_event a, struct job_event b)
{
    return a.time < b.time || (a.time == b.time && a.job < b.job);
}

void event_queue_add(struct arena *arena, struct event_queue *queue, struct job_event event)
{
    size_t at = queue->count;
    LIST_ADD(arena, queue, event);
    for (; at > 0 && is_before(event, queue->items[(at - 1) / 2]); at = (at - 1) / 2)
        queue->items[at] = queue->items[(at - 1) / 2];
    queue->items[at] = event;
}

int64_t event_queue_next(const struct event_queue *queue)
{
    return queue->count ? queue->items[0].time : NEVER;
}

uint32_t event_queue_take(struct event_queue *queue)
{
    struct job_event *events = queue->items, last = events[--queue->count];
    uint32_t job = events[0].job;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < queue->count; at = child) {
        child += child + 1 < queue->count && is_before(events[child + 1], events[child]);
        if (!is_before(events[child], last))
            break;
        events[at] = events[child];
    }
    events[at] = last;
    return job;
}
