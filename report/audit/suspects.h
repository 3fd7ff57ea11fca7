// The output of `history --common`.
#pragma once

#include "engine/audit_rows.h"
#include "report/cell.h"

void report_suspects(struct arena *arena, const struct terminal *terminal, enum form form,
                     const struct suspect_rows *suspects);
