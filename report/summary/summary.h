// A placement on one screen, whatever its size.
#pragma once

#include "engine/grade.h"
#include "report/placement_view.h"
#include "report/terminal.h"

void summary_print(struct arena *arena, const struct terminal *terminal,
                   const struct placement_view *view);
void summary_print_caveats(struct arena *arena, const struct terminal *terminal,
                           const struct placement_view *view);
void summary_print_grade(struct arena *arena, const struct terminal *terminal,
                         const struct grade *grade);
// "placement 7, held until released".
const char *summary_state(struct arena *arena, const struct placement_view *view);
// Each host once, in the order of its first rank, as a host list.
const char *summary_hosts_in_rank_order(struct arena *arena, const struct plan *plan);
// A run with nothing of its placement, which it may not have. `db` is as in a placement_view.
void summary_print_run(struct arena *arena, const struct terminal *terminal,
                       const struct run_row *run, int64_t now, const char *db);
