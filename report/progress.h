// A bar for work that may take a while. It shows only on a terminal, and only once the work has
// lasted long enough to be noticed.
#pragma once

#include "report/terminal.h"

struct progress {
    struct terminal terminal;
    const char *label;
    uint64_t total;
    double (*clock)(void); // in seconds
    double due;            // when to draw next
    bool drawn;
};

// `file` is standard error. With a `total` of 0 only the label and the count are shown.
struct progress progress_start(FILE *file, const char *label, uint64_t total,
                               double (*clock)(void));
// Cheap enough to call for every item.
void progress_update(struct progress *progress, uint64_t done);
// Wipes the bar. Call it before printing anything else; a later update draws it again.
void progress_clear(struct progress *progress);
