// The output of `status`.
#pragma once

#include "engine/audit_rows.h"
#include "report/cell.h"

void report_status(struct arena *arena, const struct terminal *terminal, enum form form,
                   const struct status_listing *status, int64_t now);
