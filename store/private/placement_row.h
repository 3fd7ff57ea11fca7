// Reads rows of the `placement` table.
#pragma once

#include "store/private/sql.h"

// Queries of `placement p` whose rows placement_row_at reads.
// clang-format off
#define SELECT_PLACEMENT_COLUMNS(of_run, outcome) \
    "SELECT p.id, replaced, p.name, p.user, " JOB_ID_OF("p.allocation") ", created_at," \
    " p.expires_at, p.ended_at, end_reason, cost, ranks, hosts, gpu_shares, held_plan, " of_run \
    ", request, cluster, p.machine, visibility, version, p.run, p.machine_id, p.attempt, spares, " \
    outcome ", is_example FROM placement p LEFT JOIN hold h ON h.id = p.id"
#define SELECT_PLACEMENTS \
    SELECT_PLACEMENT_COLUMNS("identity NOT NULL, command, first_failed_task, a.exit_status", \
                             "a.outcome") \
    " LEFT JOIN run r ON r.id = p.run LEFT JOIN attempt a ON a.run = p.run AND number = p.attempt"
#define SELECT_PLACEMENTS_WITHOUT_RUNS SELECT_PLACEMENT_COLUMNS("0, NULL, NULL, NULL", "NULL")
// clang-format on

struct placement_row placement_row_at(struct store *store, sqlite3_stmt *query);
// The first in the line of replacements that leads to `id`, which may be that one. 0 for 0.
int64_t placement_first_id(struct store *store, int64_t id);
// False if there is no such placement.
bool placement_row_read(struct store *store, int64_t id, struct placement_row *row);
