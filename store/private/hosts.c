#include "store/private/hosts.h"

#include <string.h>

static void write_host(struct store *store, int64_t id, const char *name, const struct gpu_set *set)
{
    size_t width = 0;
    for (uint32_t i = 0; i < set->count; i++)
        if (set->gpus[i].uuid)
            width = MAX(width, strlen(set->gpus[i].uuid));
    struct arena scratch = {0};
    struct text uuids = {.arena = &scratch};
    for (uint32_t i = 0; width && i < set->count; i++)
        text_add_format(&uuids, "%-*s", (int)width, set->gpus[i].uuid ? set->gpus[i].uuid : "");
    SQL_RUN(store, "INSERT INTO host VALUES(?,?,?,?)", sql_integer(id), sql_text(name),
            sql_optional((int64_t)width), width ? sql_blob(uuids.bytes, uuids.length) : sql_null());
    arena_free(&scratch);
}

void hosts_write(struct store *store, int64_t host_list, const struct cluster *cluster,
                 const bool *block_is_used)
{
    for (uint32_t first = 0; first < cluster->hosts.count; first += HOSTS_AT_ONCE) {
        int64_t id = host_id(host_list, first);
        if (!block_is_used[first / HOSTS_AT_ONCE] ||
            sql_first_integer(store,
                              SQL_QUERY(store, "SELECT 1 FROM host WHERE id = ?", sql_integer(id))))
            continue;
        for (uint32_t host = first; host < MIN(first + HOSTS_AT_ONCE, cluster->hosts.count); host++)
            write_host(store, id++, cluster->hosts.items[host].name,
                       cluster_kind(cluster, host)->gpus);
    }
}

struct stored_host hosts_unpack(struct store *store, struct arena *arena, sqlite3_stmt *query)
{
    const char *name = sql_peek_text(store, query, 1);
    struct stored_host host = {.name = name ? text_copy(arena, name, strlen(name)) : ""};
    size_t width = (size_t)sql_integer_at(query, 2);
    if (!width)
        return host;
    struct sql_value uuids = sql_peek_blob(store, query, 3);
    host.uuid_count = (uint32_t)MIN(uuids.length / width, MAX_GPUS);
    host.uuids = NEW_ARRAY(arena, const char *, host.uuid_count);
    for (uint32_t i = 0; i < host.uuid_count; i++) {
        const char *uuid = (const char *)uuids.bytes + i * width;
        size_t length = width;
        while (length && uuid[length - 1] == ' ')
            length--;
        host.uuids[i] = length ? text_copy(arena, uuid, length) : NULL;
    }
    return host;
}

struct device_ref hosts_device(const struct stored_host *host, int32_t physical)
{
    bool has_uuid = (uint32_t)physical < host->uuid_count;
    return (struct device_ref){host->name, has_uuid ? host->uuids[physical] : NULL, physical};
}

static struct stored_host *read_block(struct store *store, struct arena *arena, int64_t first)
{
    struct stored_host *block = NEW_ARRAY(arena, struct stored_host, HOSTS_AT_ONCE);
    sqlite3_stmt *query = SQL_QUERY(store, SELECT_HOSTS " WHERE id BETWEEN ? AND ?",
                                    sql_integer(first), sql_integer(first + HOSTS_AT_ONCE - 1));
    while (sql_next(store, query))
        block[(uint64_t)sql_integer_at(query, 0) % HOSTS_AT_ONCE] =
            hosts_unpack(store, arena, query);
    return block;
}

const struct stored_host *hosts_read(struct store *store, struct arena *arena,
                                     struct host_cache *cache, uint32_t index)
{
    uint32_t block = index / HOSTS_AT_ONCE;
    while (cache->blocks.count <= block)
        LIST_ADD(arena, &cache->blocks, NULL);
    if (!cache->blocks.items[block])
        cache->blocks.items[block] =
            read_block(store, arena, host_id(cache->host_list, block * HOSTS_AT_ONCE));
    return &cache->blocks.items[block][index % HOSTS_AT_ONCE];
}

void hosts_locate(struct store *store, struct device_ref *gpu)
{
    size_t length = strlen(gpu->uuid);
    struct device_ref found = {0};
    bool ambiguous = false;
    sqlite3_stmt *query = SQL_QUERY(store, SELECT_HOSTS " WHERE instr(uuids, ?) ORDER BY id DESC",
                                    sql_blob(gpu->uuid, length));
    while (sql_next(store, query)) {
        struct stored_host host = hosts_unpack(store, store->arena, query);
        for (uint32_t i = 0; i < host.uuid_count; i++) {
            struct device_ref device = hosts_device(&host, (int32_t)i);
            if (!device.uuid || strncmp(device.uuid, gpu->uuid, length) != 0)
                continue;
            if (!device.uuid[length]) {
                *gpu = device;
                return;
            }
            found = found.uuid ? found : device;
            ambiguous |= !text_equal(found.uuid, device.uuid);
        }
    }
    if (found.uuid && !ambiguous)
        *gpu = found;
}
