// A plan with what was recorded about it: all that reports and exports show.
#pragma once

#include "engine/attempt.h"
#include "engine/check.h"
#include "engine/rank_map.h"
#include "engine/results.h"
#include "engine/run_row.h"

// Times are seconds since 1970, and 0 where there is none.
struct placement {
    int64_t id; // 0 in a dry run
    const char *user;
    int64_t created_at, expires_at, ended_at;
    const char *end_reason;
    struct plan plan;
    struct plan_results results;
    // Devices that are not listed are unchecked. It also lists those that were tried and replaced.
    struct device_checks checks;
    bool reaches_other_hosts; // the command that made it could check them too; not stored
    int64_t replaced_id;      // 0 if it replaced none
    int64_t first_id;         // of the first in its line of replacements; 0 if it replaced none
    struct moves moves;       // from the placement that it replaced
    int64_t run_id;           // of the run that is or was on it; else 0
    uint32_t attempt;         // the number of that run's latest attempt on it
    struct attempts attempts; // all of that run's, once it has been loaded from the store
    struct run_row run;       // likewise; until then its id is 0
};
