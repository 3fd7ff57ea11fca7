// `history --trace`: past placements as jobs for `simulate` to replay.
#pragma once

#include "engine/audit_rows.h"
#include "workflow/audit/query.h"

// The oldest comes first. A colocated job is left out, since it held no devices of its own.
bool trace_from_history(const struct context *context, const struct history_query *query,
                        struct trace_rows *jobs, struct error *error);
