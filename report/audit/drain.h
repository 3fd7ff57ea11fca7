// The output of `drain` and `resume`.
#pragma once

#include "engine/audit_rows.h"
#include "report/terminal.h"

void report_drained(struct arena *arena, const struct terminal *terminal,
                    const struct drain_rows *drains);
void report_resumed(struct arena *arena, const struct terminal *terminal,
                    const struct drain_rows *drains);
