// The output of `history --usage`.
#pragma once

#include "engine/audit_rows.h"
#include "report/cell.h"

void report_gpu_hours(struct arena *arena, const struct terminal *terminal, enum form form,
                      const struct gpu_hours_rows *users);
