#include "workflow/holds/queue_wake.h"

#include <poll.h>

#include "os/clock.h"
#include "workflow/holds/queue.h"

enum { ANSWER_SECONDS = 5, ANSWER_PAUSE_MS = 5 };

static void read_entries(struct arena *arena, struct queue_front *front)
{
    struct leases read = {0};
    queue_folder_read(arena, &front->listing, QUEUE_FRONT, &read);
    front->entries = queue_sorted(arena, &read);
    front->entries.latest = read.latest;
}

struct queue_front queue_front_read(struct arena *arena)
{
    struct queue_front front = {0};
    if (queue_folder_list(arena, &front.listing, &(struct error){.arena = arena}))
        read_entries(arena, &front);
    return front;
}

// Once woken, an entry keeps all that it names, and wakes the next itself if it cedes any of it.
void queue_front_wake(struct arena *arena, const struct queue_front *front, size_t first)
{
    struct map woken_lanes = {0};
    for (size_t i = 0; i < front->entries.count; i++) {
        struct lease *entry = &front->entries.items[i];
        const struct queue_pipe *pipe = entry->place.pipe;
        bool must_learn = entry->place.is_asleep && !entry->place.is_woken;
        if (map_find(&woken_lanes, &pipe->lane, sizeof pipe->lane) != MAP_ABSENT ||
            (!must_learn && (i < first || queue_shuts_out(arena, &front->entries, entry, NULL))))
            continue;
        queue_pipe_wake(arena, pipe);
        lease_note_waking(entry);
        map_add(arena, &woken_lanes, &pipe->lane, sizeof pipe->lane, 0);
    }
}

void queue_front_probe(struct arena *arena, const struct queue_front *front)
{
    LIST_EACH (entry, &front->entries)
        if (entry->place.is_overdue && !entry->place.is_woken && !entry->place.is_asleep &&
            lease_keeps_all(entry))
            LIST_EACH (pipe, &front->listing.pipes)
                if (pipe->lane == entry->place.pipe->lane)
                    queue_pipe_wake(arena, pipe);
}

void queue_wake(void)
{
    struct arena scratch = {0};
    struct queue_front front = queue_front_read(&scratch);
    queue_front_wake(&scratch, &front, 0);
    arena_free(&scratch);
}

static bool is_answer_due(void)
{
    struct arena scratch = {0};
    struct queue_front front = queue_front_read(&scratch);
    bool is_due = false;
    LIST_EACH (entry, &front.entries)
        is_due |= entry->place.may_cede_again;
    arena_free(&scratch);
    return is_due;
}

void queue_await_answers(void)
{
    double deadline = clock_seconds() + ANSWER_SECONDS;
    while (is_answer_due() && clock_seconds() < deadline)
        poll(NULL, 0, ANSWER_PAUSE_MS);
}

void queue_pass_turn(const struct lease *waited, const struct lease *started)
{
    struct arena scratch = {0};
    struct queue_front front = queue_front_read(&scratch);
    int64_t now = leases_next_time(&front.entries);
    bool has_moved = false;
    LIST_EACH (entry, &front.entries) {
        if (queue_start_moves_back(waited, started, entry)) {
            queue_lane_set_turn(&scratch, entry->place.pipe->lane, now);
            has_moved = true;
        }
    }
    if (has_moved)
        read_entries(&scratch, &front);
    queue_front_wake(&scratch, &front, 0);
    arena_free(&scratch);
}
