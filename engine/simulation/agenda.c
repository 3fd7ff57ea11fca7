#include "engine/simulation/agenda.h"

static bool is_before(struct event a, struct event b)
{
    return a.time < b.time || (a.time == b.time && a.job < b.job);
}

void agenda_add(struct arena *arena, struct agenda *agenda, struct event event)
{
    size_t at = agenda->count;
    LIST_ADD(arena, agenda, event);
    for (; at > 0 && is_before(event, agenda->items[(at - 1) / 2]); at = (at - 1) / 2)
        agenda->items[at] = agenda->items[(at - 1) / 2];
    agenda->items[at] = event;
}

int64_t agenda_next(const struct agenda *agenda)
{
    return agenda->count ? agenda->items[0].time : NEVER;
}

uint32_t agenda_take(struct agenda *agenda)
{
    struct event *events = agenda->items, last = events[--agenda->count];
    uint32_t job = events[0].job;
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < agenda->count; at = child) {
        child += child + 1 < agenda->count && is_before(events[child + 1], events[child]);
        if (!is_before(events[child], last))
            break;
        events[at] = events[child];
    }
    events[at] = last;
    return job;
}
