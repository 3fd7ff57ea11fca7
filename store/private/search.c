#include "store/private/search.h"

#include <string.h>

#include "store/private/seats.h"

// The hosts of one site that have a wanted device. Of each, bit physical + 1 says which.
struct wanted_host {
    uint32_t index;
    uint8_t devices[MAX_GPUS / 8 + 1];
};

struct wanted_site {
    int64_t id;
    LIST(struct wanted_host) hosts; // ascending
};

struct search {
    struct store *store;
    const struct device_filter *filter;
    LIST(struct wanted_site *) sites;
    struct map site_ids;
};

struct search *search_new(struct store *store, const struct device_filter *filter)
{
    struct search *search = NEW(store->arena, struct search);
    *search = (struct search){.store = store, .filter = filter};
    return search;
}

static void want_host(struct search *search, struct wanted_site *site, sqlite3_stmt *query)
{
    struct arena scratch = {0};
    struct stored_host host = hosts_unpack(search->store, &scratch, query);
    struct wanted_host wanted = {.index = sql_integer_at(query, 0) & HOST_MASK};
    bool any = false;
    for (int32_t physical = NO_GPU; physical < MAX_GPUS; physical++) {
        if (!device_filter_admits(search->filter, hosts_device(&host, physical)))
            continue;
        wanted.devices[(physical + 1) / 8] |= 1 << (physical + 1) % 8;
        any = true;
    }
    if (any)
        LIST_ADD(search->store->arena, &site->hosts, wanted);
    arena_free(&scratch);
}

static const struct wanted_site *wanted_in_site(struct search *search, int64_t id)
{
    struct store *store = search->store;
    uint32_t known = map_find(&search->site_ids, &id, sizeof id);
    if (known != MAP_ABSENT)
        return search->sites.items[known];
    struct wanted_site *site = NEW(store->arena, struct wanted_site);
    site->id = id;
    map_add(store->arena, &search->site_ids, &site->id, sizeof id, (uint32_t)search->sites.count);
    LIST_ADD(store->arena, &search->sites, site);

    const char *uuid = search->filter->gpu.uuid;
    sqlite3_stmt *query =
        SQL_QUERY(store, SELECT_HOSTS " WHERE id BETWEEN ? AND ?", sql_integer(host_id(id, 0)),
                  sql_integer(host_id(id, HOST_MASK)));
    while (sql_next(store, query)) {
        const char *name = sql_peek_text(store, query, 1);
        struct value uuids = uuid ? sql_peek_blob(store, query, 3) : sql_null();
        if ((uuid && memmem(uuids.bytes, uuids.length, uuid, strlen(uuid))) ||
            (name && device_filter_admits_host(search->filter, name)))
            want_host(search, site, query);
    }
    return site;
}

static bool is_wanted(const struct wanted_site *site, struct device device)
{
    const struct wanted_host *hosts = site->hosts.items;
    size_t low = 0, high = site->hosts.count - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (hosts[middle].index < device.host)
            low = middle + 1;
        else
            high = middle;
    }
    int bit = device.physical + 1;
    return hosts[low].index == device.host && hosts[low].devices[bit / 8] >> bit % 8 & 1;
}

bool search_matches(struct search *search, int64_t placement, int64_t site_id)
{
    const struct wanted_site *site = wanted_in_site(search, site_id);
    if (!site->hosts.count)
        return false;
    sqlite3_stmt *query =
        seats_near(search->store, placement, host_id(site_id, site->hosts.items[0].index),
                   host_id(site_id, site->hosts.items[site->hosts.count - 1].index));
    for (struct seats_row row; seats_next(search->store, query, &row);)
        for (uint32_t i = 0; i < row.count; i++)
            if (is_wanted(site, row.devices[i]))
                return true;
    return false;
}
