// `history --usage`: how long each user has held GPUs.
#pragma once

#include "engine/audit_rows.h"
#include "workflow/audit/query.h"

// The user with the most hours comes first.
bool gpu_hours_by_user(const struct context *context, const struct history_query *query,
                       struct gpu_hours_rows *users, struct error *error);
