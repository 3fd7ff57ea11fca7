// The names and UUIDs that ranks' numbers stand for: the `host` table. A host's id is made
// from the id of its cluster's host list and its index there.
#pragma once

#include "store/private/sql.h"

enum { HOST_BITS = 20, HOST_MASK = (1 << HOST_BITS) - 1, HOSTS_AT_ONCE = 32 };

static inline int64_t host_id(int64_t host_list, uint32_t index)
{
    return (int64_t)((uint64_t)host_list << HOST_BITS | index);
}

// Lists each block of HOSTS_AT_ONCE that is used, unless it is listed already.
void hosts_write(struct store *store, int64_t host_list, const struct cluster *cluster,
                 const bool *block_is_used);

struct stored_host {
    const char *name;
    const char **uuids;
    uint32_t uuid_count;
};

// A query whose rows hosts_unpack reads.
#define SELECT_HOSTS "SELECT id, name, uuid_width, uuids FROM host"

struct stored_host hosts_unpack(struct store *store, struct arena *arena, sqlite3_stmt *query);
// A host of the cache's host list, read into `arena`. One that is not listed has no name.
const struct stored_host *hosts_read(struct store *store, struct arena *arena,
                                     struct host_cache *cache, uint32_t index);
struct device_ref hosts_device(const struct stored_host *host, int32_t physical);

// Finds where a GPU was last recorded, given its UUID or a start of it that fits no other, and
// otherwise leaves it as it is.
void hosts_locate(struct store *store, struct device_ref *gpu);
