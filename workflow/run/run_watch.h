// Sleeping until a run may have ended.
#pragma once

#include "engine/run_row.h"
#include "os/process_handle.h"
#include "workflow/context.h"

// `struct run_watch watch = {context};`
struct run_watch {
    const struct context *context;
    bool ends_with_reader; // of standard output

    bool has_begun, reader_has_gone;
    int store_events;
    uint64_t number; // of the run whose leader `leader` is; 0 if there is none
    struct process_handle leader;
    double looked_at;
};

enum leader_state {
    LEADER_LIVES,
    LEADER_HAS_DIED, // and has left processes behind
    LEADER_UNSEEN,   // it has ended with all of them, or is out of sight
};

// Makes run_watch_sleep return when the leader of this live run ends.
enum leader_state run_watch_leader(struct run_watch *watch, const struct run_row *run);
// Returns within so many seconds, and tells whether the store is worth reading again. The first
// call returns at once, since the store may have changed before it began to watch.
bool run_watch_sleep(struct run_watch *watch, double seconds);
void run_watch_end(struct run_watch *watch);
