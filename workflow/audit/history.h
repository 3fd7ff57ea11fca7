// The lists of `history`. Each has the newest row first.
#pragma once

#include "engine/audit_rows.h"
#include "engine/run_row.h"
#include "workflow/audit/query.h"

// A table does without the placements' requests, which take time to read.
bool history_list_placements(const struct context *context, const struct history_query *query,
                             bool is_for_table, struct placement_rows *rows, struct error *error);
// `sweep` is a REF of any of a sweep's runs, or NULL for all runs.
bool history_list_runs(const struct context *context, const struct history_query *query,
                       const char *sweep, bool only_failures, struct run_rows *rows,
                       struct error *error);
bool history_list_events(const struct context *context, const struct history_query *query,
                         struct event_rows *rows, struct error *error);
// The findings of one test, or with NULL of all.
bool history_list_findings(const struct context *context, const struct history_query *query,
                           const char *test, struct finding_rows *rows, struct error *error);
