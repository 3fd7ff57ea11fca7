// The lists of `history`. Each is given the newest row first, and prints the oldest first.
#pragma once

#include "engine/audit_rows.h"
#include "engine/run_row.h"
#include "report/rows.h"

// The rows to read for one screen: one more than is shown, to tell whether there are others.
enum { HISTORY_SCREEN_LIMIT = ROWS_SCREEN + 1 };

struct history_format {
    enum form form;
    bool one_screen; // show only the newest ROWS_SCREEN, and say so if there are more
    int64_t now;
};

void report_placement_history(struct arena *arena, const struct terminal *terminal,
                              struct history_format format,
                              const struct placement_rows *placements);
void report_run_history(struct arena *arena, const struct terminal *terminal,
                        struct history_format format, const struct run_rows *runs,
                        bool are_failures);
void report_event_history(struct arena *arena, const struct terminal *terminal,
                          struct history_format format, const struct event_rows *events);
void report_finding_history(struct arena *arena, const struct terminal *terminal,
                            struct history_format format, const struct finding_rows *findings);
