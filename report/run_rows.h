// Runs as rows of the `runs` view, and the cells that lists of runs and of placements share.
#pragma once

#include "engine/run_row.h"
#include "report/rows.h"

// In a table, a command gives way only after the columns that can be done without. Those of a
// sweep differ at their ends.
#define COMMAND_COLUMN .name = "command", .least_width = 26, .keeps_end = true

extern const struct column run_columns[];

// Whether a table has to be brief to leave room for commands.
bool run_table_is_narrow(const struct terminal *terminal, enum form form);
// Adds a row to a list with those columns.
void run_add_row(struct rows *rows, const struct run_row *run, int64_t now, bool brief);
// The keys `command`, `exit_status` and `run`, which are null if `run->id` is 0.
void run_put_json(struct json_writer *json, const struct run_row *run);

// "failed, exit 3", or in brief "exit 3".
const char *run_state_text(struct arena *arena, enum run_state state, int exit_status, bool brief);
enum style run_state_style(enum run_state state);
// In brief, it has neither year nor seconds.
struct output_cell run_time_cell(struct arena *arena, int64_t seconds, bool brief);
