// A placement's spares and its run's attempts, as data and in words.
#pragma once

#include "engine/placement.h"
#include "report/json.h"

// The keys `spares`, `run_id`, `command`, `exit_status`, `run` and `attempts`.
void attempts_put_json(struct arena *arena, struct json_writer *json,
                       const struct placement *placement);

// The latest attempt on the placement, if that has ended; else NULL.
const struct attempt *attempts_last_ended(const struct placement *placement);
// "finished", "failed, exit 1", "lost a host, exit 125".
const char *attempt_end_text(struct arena *arena, enum attempt_outcome outcome, int exit_status);
// Why it ended, with how its run did in place of "finished".
const char *placement_end_text(struct arena *arena, const struct placement *placement);

// "failed" if any of its devices has, "passed" if all have, and otherwise "unchecked".
enum verdict *spares_verdicts(struct arena *arena, const struct placement *placement);
