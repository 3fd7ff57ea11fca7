// Reading the queue from the folder of leases, with few files opened however long it is.
//
// A lane's first entry keeps from the others all that they could use, so only that one is read. If
// it does not keep it all, as when it is stuck, the next one of another shape is read too. Those
// that are read are the queue's front.
#pragma once

#include "workflow/holds/queue_pipe.h"

struct folder_listing {
    struct queue_pipes pipes; // by lane, and in each the oldest first
    struct strings others;    // the names of the lease files that have no pipe
};

// Also removes the turns of lanes that have emptied.
bool queue_folder_list(struct arena *arena, struct folder_listing *listing, struct error *error);

enum queue_extent { QUEUE_FRONT, QUEUE_WHOLE };

// Adds the entries to `leases`, with any that has become a lease since the listing. Only
// QUEUE_WHOLE gives those that are suspended.
void queue_folder_read(struct arena *arena, const struct folder_listing *listing,
                       enum queue_extent extent, struct leases *leases);
// A descriptor as from queue_pipe_open. If the run is dead and this user's, its files are removed.
int queue_folder_open_pipe(struct arena *arena, const struct queue_pipe *pipe);
