// Which device each rank had: the `rank_row` table.
#pragma once

#include "engine/rank_map.h"
#include "store/private/hosts.h"

enum { ROW_RANKS = 256 };

// Lists the hosts too.
void rank_rows_write(struct store *store, int64_t placement, int64_t host_list,
                     const struct plan *plan);

// Its hosts' names are in `kept`, or in `arena` if that is NULL.
void rank_rows_read_rank_map(struct store *store, struct arena *arena, struct host_cache *kept,
                             int64_t placement, struct rank_map *rank_map);
// Fills in the devices of a plan of the placement's own request and cluster.
void rank_rows_read_plan(struct store *store, int64_t placement, struct plan *plan);

// A row, unpacked. Its devices' hosts are indices in its host list.
struct rank_row {
    const char *job; // valid until the next row
    uint32_t replicas, ranks, start, count;
    int64_t host_list;
    struct device devices[ROW_RANKS];
};

// A placement's rows, leaving out most of those that have no host in a range of ids.
sqlite3_stmt *rank_rows_near(struct store *store, int64_t placement, int64_t first_host,
                             int64_t last_host);
bool rank_rows_next(struct store *store, sqlite3_stmt *query, struct rank_row *row);
