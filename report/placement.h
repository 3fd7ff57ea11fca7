// A placement as a one-screen summary, JSON, CSV or a web page.
#pragma once

#include "report/cell.h"
#include "report/placement_view.h"

// JSON and CSV depend on `placement` alone, so a placement that is read back prints the same.
void report_placement(const struct terminal *terminal, enum form form,
                      const struct placement_view *view);

// What must not go unseen where the output has no room for it, as with CSV or a launch:
// relaxations, notices, devices that are slow or were replaced, and moves. Prints nothing if there
// are none.
void report_placement_caveats(const struct terminal *terminal, const struct placement *placement);

// The assignment of one rank in each replica of a job, or with NULL of every job. Not as HTML.
void report_rank(const struct terminal *terminal, enum form form, const struct placement *placement,
                 const char *job, uint32_t rank);
// A run alone. CSV is its row of the `runs` view. `db` is as in a placement_view.
void report_run(const struct terminal *terminal, enum form form, const struct run_row *run,
                int64_t now, const char *db);
