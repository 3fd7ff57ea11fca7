// The output of `cancel` and `wait`.
#pragma once

#include "engine/run_row.h"
#include "report/terminal.h"

void report_cancelled(struct arena *arena, const struct terminal *terminal,
                      const struct run_rows *cancelled, const struct run_rows *had_ended);
// A note for each run that has ended in any other way than with status 0.
void report_unfinished_runs(struct arena *arena, const struct terminal *terminal,
                            const struct run_rows *runs);
