// Whose turn it is, among runs that wait for room.
//
// Ada waits for four GPUs while three are held. Her queue entry names all four, so Bo, who comes
// later, is not given the free one. A run that needs anything else that can run out, such as CPUs
// or other hosts, also names its store, and later runs of that store with such needs may not try
// until it has left the queue.
//
// When a run starts, its user's later runs that could have used its GPUs go to the back:
//
//     Ada queues a1 a2 a3, and then Bo b1 b2      a1 a2 a3 b1 b2
//     a1 starts                                   b1 b2 a2 a3
//     b1 starts                                   a2 a3 b2
//
// Only the start of its own user's earlier run ever moves a run back, so none can starve.
#pragma once

#include "engine/problem.h"
#include "engine/rank_map.h"
#include "workflow/holds/lease.h"

// What a run would wait for.
struct lease queue_entry_of(struct arena *arena, const struct problem *problem,
                            const char *store_path);
// Cedes the shared GPUs of which `endless` leaves too little for any of the problem's ranks.
void queue_entry_cede(struct arena *arena, struct lease *entry, const struct problem *problem,
                      const struct usage *endless);

// The entries among `leases`, in the order of their turns as they stand.
struct leases queue_sorted(struct arena *arena, const struct leases *leases);
// The order in which sorted entries will start, if they all want the same GPUs. Those that are
// stuck or suspended come last.
struct leases queue_alternate(struct arena *arena, const struct leases *sorted);
// Whether the start of `started`, which waited as `waited`, sends `entry` to the back.
bool queue_start_moves_back(const struct lease *waited, const struct lease *started,
                            const struct lease *entry);

// Whether the entries before one of `sorted` keep from it all that it could use. `keepers` may
// be NULL. It gets some of them, which keep as much as they all do.
bool queue_shuts_out(struct arena *arena, const struct leases *sorted, const struct lease *entry,
                     struct leases *keepers);

struct queue_position {
    size_t runs_ahead;         // that will start before this one, on what it could use
    const struct lease *first; // of those
    bool must_wait;            // whatever is free
};

// Blocks in `usage` the GPUs that `entry` must leave to runs whose turn comes first. With no
// `since`, it is a new arrival. A run keeps the devices in `kept`, which may be NULL, and with any
// of those it need not wait its turn.
struct queue_position queue_yield(const struct lease *entry, const struct rank_map *kept,
                                  const struct leases *leases, struct usage *usage);
