// What a sweep says of itself.
#pragma once

#include "engine/sweep.h"
#include "report/terminal.h"

// "lr: 12 of 40 finished, 1 failed, 4 running (3m 20s)"
const char *report_sweep_progress(struct arena *arena, const char *name, struct sweep_counts counts,
                                  bool waits_for_room, int64_t seconds);
// "line 7 (run 18) failed with status 1"
const char *report_sweep_failure(struct arena *arena, const struct sweep_line *line);

struct sweep_summary {
    const char *name;
    const struct sweep_lines *lines;
    struct sweep_counts counts;
    int64_t seconds;
    const char *program;       // dpengine, as it was typed
    const char *store_option;  // " --db FILE", or empty
    const char *command_again; // for the lines that have not finished; NULL if there is none
};

void report_sweep_summary(const struct terminal *terminal, const struct sweep_summary *summary);
