#pragma once

#include "store/placements.h"
#include "store/private/sql.h"

// A query of `placement p` whose rows entry_at reads. Its last column is the site.
#define SELECT_ENTRIES                                                                         \
    "SELECT p.id, replaced, p.name, p.user, p.allocation, created_at, p.expires_at, ended_at," \
    " end_reason, cost, ranks, hosts, gpu_shares, stands, run_token NOT NULL, command,"        \
    " first_failed_task, exit_status, request, cluster, machine, visibility, version, site"    \
    " FROM placement p LEFT JOIN hold h ON h.id = p.id"
enum { ENTRY_HOST_LIST = 23 };

struct entry entry_at(struct store *store, sqlite3_stmt *query);
