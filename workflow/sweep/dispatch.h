// Handing a sweep's lines to its slots, in order, until all have ended.
#pragma once

#include "workflow/holds/own_lease.h"
#include "workflow/sweep/display.h"
#include "workflow/sweep/slot.h"

struct dispatch {
    struct slot_setup setup;
    struct sweep_lines *lines;   // accepted already
    struct arena *lines_arena;   // a slot frees its copy, so that it starts tasks quickly
    struct own_lease *own_lease; // shows that the waiting lines live
    struct run_console console;  // an open one
    struct sweep_display display;
    struct sweep_counts counts; // set by dispatch_lines
};

// Returns when every line has ended, and every end is recorded.
void dispatch_lines(struct dispatch *dispatch);
