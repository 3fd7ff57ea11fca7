// Waking the runs that could start. Whoever frees something does this, so that those who wait need
// watch neither the folder nor the store. Nothing here can fail: the front of the queue also polls.
#pragma once

#include "workflow/holds/queue_folder.h"

// Call it once others can see what was freed.
void queue_wake(void);
// For a run that will not wait: gives the woken runs that had ceded GPUs a moment to try. Otherwise
// it would be refused what they are about to cede again.
void queue_await_answers(void);

// The front of the queue, in the order of turns.
struct queue_front {
    struct folder_listing listing;
    struct leases entries;
};

struct queue_front queue_front_read(struct arena *arena);
// Wakes those that are not shut out, from `first` on, and any that must learn that it is at the
// front.
void queue_front_wake(struct arena *arena, const struct queue_front *front, size_t first);
// Wakes the whole lane of any entry that has stopped polling. Those that do not answer are passed
// over in the end, and this way a lane that is frozen takes no longer than one run.
void queue_front_probe(struct arena *arena, const struct queue_front *front);

// For a run that waited as `waited` and has the lease `started`: moves its user's other runs back,
// and wakes those whose turn that makes it.
void queue_pass_turn(const struct lease *waited, const struct lease *started);
