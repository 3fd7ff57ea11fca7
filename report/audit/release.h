// The output of `release`.
#pragma once

#include "engine/audit_rows.h"
#include "report/terminal.h"

void report_released(struct arena *arena, const struct terminal *terminal,
                     const struct release_rows *placements);
