// What `show` says of a run, whether it has a placement or not.
#pragma once

#include "engine/run_row.h"
#include "report/summary/screen.h"

// Its command, how it stands or ended, and where its log is. `now` may be 0.
void screen_print_run(const struct screen *screen, const struct run_row *run, int64_t now);
