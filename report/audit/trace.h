// The output of `history --trace`: CSV that `simulate` reads, with a line for each replica.
#pragma once

#include "engine/audit_rows.h"
#include "report/terminal.h"

void report_trace(struct arena *arena, const struct terminal *terminal,
                  const struct trace_rows *jobs);
