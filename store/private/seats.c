// A row for each rank would be slow to write and large. So a row has up to 256 ranks, each as a few
// decimal digits at a fixed width, which the `assignments` view can cut out in plain SQL:
//
//     host   its id less the row's `first_host`
//     gpu    the physical index plus 1, or 0 for the CPU
//     logical id, left out (at width 0) where all in the row equal the physical index
//
// With widths 1, 1 and 0, "01021112" is GPUs 0 and 1 of the first host, then those of the next.
#include "store/private/seats.h"

#include <string.h>

#include "store/filter.h"

enum { ROW_RANKS = 256, HOST_BITS = 20, HOSTS_AT_ONCE = 32, MOST_DIGITS = 7 + 3 + 3 };
#define HOST_MASK ((1 << HOST_BITS) - 1)

struct widths {
    int host, gpu, logical;
};

int64_t seats_find_site(struct store *store, const struct cluster *cluster, int64_t document)
{
    uint32_t local = cluster->local_host;
    struct value local_host = sql_text(local == NO_HOST ? "" : cluster->hosts.items[local].name);
    int64_t site = sql_first_integer(
        store, SQL_QUERY(store, "SELECT id FROM site WHERE document = ? AND local_host = ?",
                         sql_integer(document), local_host));
    if (site)
        return site;
    SQL_RUN(store, "INSERT INTO site VALUES(NULL, ?, ?)", sql_integer(document), local_host);
    return sqlite3_last_insert_rowid(store->db);
}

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

static void write_new_hosts(struct store *store, int64_t site, const struct cluster *cluster,
                            const bool *block_is_used)
{
    for (uint32_t first = 0; first < cluster->hosts.count; first += HOSTS_AT_ONCE) {
        int64_t id = site << HOST_BITS | first;
        if (!block_is_used[first / HOSTS_AT_ONCE] ||
            sql_first_integer(store,
                              SQL_QUERY(store, "SELECT 1 FROM host WHERE id = ?", sql_integer(id))))
            continue;
        for (uint32_t host = first; host < MIN(first + HOSTS_AT_ONCE, cluster->hosts.count); host++)
            write_host(store, id++, cluster->hosts.items[host].name,
                       cluster_kind(cluster, host)->gpus);
    }
}

static int width_of(uint32_t largest)
{
    int width = 0;
    for (; largest; largest /= 10)
        width++;
    return width;
}

static char *put_digits(char *next, uint32_t number, int width)
{
    for (int i = width - 1; i >= 0; i--, number /= 10)
        next[i] = (char)('0' + number % 10);
    return next + width;
}

static void write_row(struct store *store, int64_t placement, int64_t site, const struct job *job,
                      const struct device *all, uint32_t start)
{
    const struct device *devices = all + start;
    uint32_t count = MIN(job->replicas * job->ranks - start, ROW_RANKS);
    uint32_t first_host = NO_HOST, last_host = 0, last_gpu = 1, last_logical = 1;
    bool renumbered = false;
    for (const struct device *device = devices; device < devices + count; device++) {
        first_host = MIN(first_host, device->host);
        last_host = MAX(last_host, device->host);
        last_gpu = MAX(last_gpu, (uint32_t)(device->physical + 1));
        last_logical = MAX(last_logical, device->logical);
        renumbered |= device->logical != MAX(device->physical, 0);
    }
    struct widths widths = {width_of(last_host - first_host), width_of(last_gpu),
                            renumbered ? width_of(last_logical) : 0};
    char digits[ROW_RANKS * MOST_DIGITS], *next = digits;
    for (const struct device *device = devices; device < devices + count; device++) {
        next = put_digits(next, device->host - first_host, widths.host);
        next = put_digits(next, (uint32_t)(device->physical + 1), widths.gpu);
        next = put_digits(next, device->logical, widths.logical);
    }
    SQL_RUN(store, "INSERT INTO seats VALUES(NULL,?,?,?,?,?,?,?,?,?,?,?,?,?)",
            sql_integer(placement), sql_text(job->name), sql_integer(job->replicas),
            sql_integer(job->ranks), sql_integer(job->devices_per_task), sql_integer(start),
            sql_integer(count), sql_integer(site << HOST_BITS | first_host),
            sql_integer(site << HOST_BITS | last_host), sql_integer(widths.host),
            sql_integer(widths.gpu), sql_integer(widths.logical),
            sql_blob(digits, (size_t)(next - digits)));
}

void seats_write(struct store *store, int64_t placement, int64_t site, const struct plan *plan)
{
    bool *block_is_used =
        NEW_ARRAY(store->arena, bool, plan->cluster->hosts.count / HOSTS_AT_ONCE + 1);
    for (size_t j = 0; j < plan->request->jobs.count; j++) {
        const struct job *job = &plan->request->jobs.items[j];
        const struct device *devices = plan->jobs[j].devices;
        for (uint32_t i = 0; i < job->replicas * job->ranks; i++)
            block_is_used[devices[i].host / HOSTS_AT_ONCE] = true;
        for (uint32_t start = 0; start < job->replicas * job->ranks; start += ROW_RANKS)
            write_row(store, placement, site, job, devices, start);
    }
    write_new_hosts(store, site, plan->cluster, block_is_used);
}

// A row of `seats`, unpacked. Its devices' hosts are indices in its site.
struct row {
    const char *job; // valid until the next row
    uint32_t replicas, ranks, start, count;
    int64_t site;
    struct device devices[ROW_RANKS];
};

#define SELECT_ROWS                                                                 \
    "SELECT job, replicas, ranks, start, count, first_host, host_width, gpu_width," \
    " logical_width, digits FROM seats WHERE placement = ?1"

static uint32_t take_digits(const char **next, int width)
{
    uint32_t number = 0;
    for (; width > 0; width--)
        number = number * 10 + (uint32_t)(*(*next)++ - '0');
    return number;
}

static bool unpack_row(struct row *row, uint32_t first_host, struct widths widths,
                       struct value digits)
{
    uint64_t total = (uint64_t)row->replicas * row->ranks;
    if (total > MAX_RANKS || row->count > ROW_RANKS || (uint64_t)row->start + row->count > total ||
        digits.length != (size_t)row->count * (widths.host + widths.gpu + widths.logical))
        return false;
    const char *next = digits.bytes;
    for (uint32_t i = 0; i < row->count; i++) {
        uint32_t host = first_host + take_digits(&next, widths.host);
        uint32_t gpu = take_digits(&next, widths.gpu);
        uint32_t logical = widths.logical ? take_digits(&next, widths.logical) : MAX(gpu, 1) - 1;
        if (host > HOST_MASK || gpu > MAX_GPUS || logical >= MAX_GPUS)
            return false;
        row->devices[i] = (struct device){host, (int16_t)((int)gpu - 1), (uint16_t)logical};
    }
    return true;
}

static bool next_row(struct store *store, sqlite3_stmt *query, struct row *row)
{
    if (!sql_next(store, query))
        return false;
    row->job = sql_peek_text(store, query, 0);
    row->replicas = (uint32_t)sql_integer_at(query, 1);
    row->ranks = (uint32_t)sql_integer_at(query, 2);
    row->start = (uint32_t)sql_integer_at(query, 3);
    row->count = (uint32_t)sql_integer_at(query, 4);
    int64_t first_host = sql_integer_at(query, 5);
    row->site = first_host >> HOST_BITS;
    struct widths widths = {(uint8_t)sql_integer_at(query, 6), (uint8_t)sql_integer_at(query, 7),
                            (uint8_t)sql_integer_at(query, 8)};
    if (!row->job || first_host < 0 ||
        !unpack_row(row, first_host & HOST_MASK, widths, sql_peek_blob(store, query, 9)))
        sql_damaged(store, "a placement's ranks");
    return !store->failure;
}

void seats_read_plan(struct store *store, int64_t placement, struct plan *plan)
{
    const struct request *request = plan->request;
    sqlite3_stmt *query = SQL_QUERY(store, SELECT_ROWS, sql_integer(placement));
    size_t j = 0;
    uint32_t filled = 0;
    bool agrees = true;
    for (struct row row; agrees && j < request->jobs.count && next_row(store, query, &row);) {
        const struct job *job = &request->jobs.items[j];
        agrees = row.start == filled && row.replicas == job->replicas && row.ranks == job->ranks;
        for (uint32_t i = 0; agrees && i < row.count; i++) {
            struct device device = plan->jobs[j].devices[filled++] = row.devices[i];
            agrees =
                device.host < plan->cluster->hosts.count &&
                device.physical < (int32_t)cluster_kind(plan->cluster, device.host)->gpus->count;
        }
        if (filled == job->replicas * job->ranks) {
            filled = 0;
            j++;
        }
    }
    if (!agrees || j < request->jobs.count)
        sql_damaged(store, "a placement's ranks");
}

// A row of `host`, unpacked.
struct stored_host {
    const char *name;
    const char **uuids;
    uint32_t uuid_count;
};

#define SELECT_HOSTS "SELECT id, name, uuid_width, uuids FROM host"

static struct stored_host unpack_host(struct store *store, struct arena *arena, sqlite3_stmt *query)
{
    const char *name = sql_peek_text(store, query, 1);
    struct stored_host host = {.name = name ? text_copy(arena, name, strlen(name)) : ""};
    size_t width = (size_t)sql_integer_at(query, 2);
    if (!width)
        return host;
    struct value uuids = sql_peek_blob(store, query, 3);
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

static struct device_ref device_on(const struct stored_host *host, int32_t physical)
{
    bool has_uuid = (uint32_t)physical < host->uuid_count;
    return (struct device_ref){host->name, has_uuid ? host->uuids[physical] : NULL, physical};
}

static struct stored_host *read_host_block(struct store *store, struct arena *arena, int64_t first)
{
    struct stored_host *block = NEW_ARRAY(arena, struct stored_host, HOSTS_AT_ONCE);
    sqlite3_stmt *query = SQL_QUERY(store, SELECT_HOSTS " WHERE id BETWEEN ? AND ?",
                                    sql_integer(first), sql_integer(first + HOSTS_AT_ONCE - 1));
    while (sql_next(store, query))
        block[(uint64_t)sql_integer_at(query, 0) % HOSTS_AT_ONCE] =
            unpack_host(store, arena, query);
    return block;
}

void seats_read_roster(struct store *store, struct arena *arena, int64_t placement,
                       struct roster *roster)
{
    LIST(struct stored_host *) blocks = {0};
    *roster = (struct roster){0};
    sqlite3_stmt *query = SQL_QUERY(store, SELECT_ROWS, sql_integer(placement));
    uint32_t filled = 0, total = 0;
    for (struct row row; next_row(store, query, &row);) {
        if (filled == total) {
            filled = 0;
            total = row.replicas * row.ranks;
            LIST_ADD(arena, roster,
                     (struct roster_job){text_copy(arena, row.job, strlen(row.job)), row.replicas,
                                         row.ranks, NEW_ARRAY(arena, struct device_ref, total)});
        }
        for (uint32_t i = 0; i < row.count && filled < total; i++) {
            uint32_t index = row.devices[i].host, block = index / HOSTS_AT_ONCE;
            while (blocks.count <= block)
                LIST_ADD(arena, &blocks, NULL);
            if (!blocks.items[block])
                blocks.items[block] =
                    read_host_block(store, arena, row.site << HOST_BITS | block * HOSTS_AT_ONCE);
            const struct stored_host *host = &blocks.items[block][index % HOSTS_AT_ONCE];
            if (!host->name)
                sql_damaged(store, "a placement's host");
            roster->items[roster->count - 1].devices[filled++] =
                device_on(host, row.devices[i].physical);
        }
    }
    if (filled != total)
        sql_damaged(store, "a placement's ranks");
}

// The hosts of one site that have a wanted device. Of each, bit physical + 1 says which.
struct wanted_host {
    uint32_t index;
    uint8_t devices[MAX_GPUS / 8 + 1];
};

struct wanted_site {
    int64_t id;
    LIST(struct wanted_host) hosts; // ascending
};

struct seat_search {
    struct store *store;
    const struct device_filter *filter;
    LIST(struct wanted_site *) sites;
    struct map site_ids;
};

struct seat_search *seats_search(struct store *store, const struct device_filter *filter)
{
    struct seat_search *search = NEW(store->arena, struct seat_search);
    *search = (struct seat_search){.store = store, .filter = filter};
    return search;
}

static void want_host(struct seat_search *search, struct wanted_site *site, sqlite3_stmt *query)
{
    struct arena scratch = {0};
    struct stored_host host = unpack_host(search->store, &scratch, query);
    struct wanted_host wanted = {.index = sql_integer_at(query, 0) & HOST_MASK};
    bool any = false;
    for (int32_t physical = NO_GPU; physical < MAX_GPUS; physical++) {
        if (!device_filter_admits(search->filter, device_on(&host, physical)))
            continue;
        wanted.devices[(physical + 1) / 8] |= 1 << (physical + 1) % 8;
        any = true;
    }
    if (any)
        LIST_ADD(search->store->arena, &site->hosts, wanted);
    arena_free(&scratch);
}

static const struct wanted_site *wanted_in_site(struct seat_search *search, int64_t id)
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
    sqlite3_stmt *query = SQL_QUERY(
        store, SELECT_HOSTS " WHERE id BETWEEN ?1 << 20 AND (?1 + 1 << 20) - 1", sql_integer(id));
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

bool seats_match(struct seat_search *search, int64_t placement, int64_t site_id)
{
    const struct wanted_site *site = wanted_in_site(search, site_id);
    if (!site->hosts.count)
        return false;
    sqlite3_stmt *query = SQL_QUERY(
        search->store,
        SELECT_ROWS " AND last_host - (?2 << 20) >= ?3 AND first_host - (?2 << 20) <= ?4",
        sql_integer(placement), sql_integer(site_id), sql_integer(site->hosts.items[0].index),
        sql_integer(site->hosts.items[site->hosts.count - 1].index));
    for (struct row row; next_row(search->store, query, &row);)
        for (uint32_t i = 0; i < row.count; i++)
            if (is_wanted(site, row.devices[i]))
                return true;
    return false;
}

bool seats_locate(struct store *store, const char *uuid, struct device_ref *device)
{
    sqlite3_stmt *query = SQL_QUERY(store, SELECT_HOSTS " WHERE instr(uuids, ?) ORDER BY id DESC",
                                    sql_blob(uuid, strlen(uuid)));
    while (sql_next(store, query)) {
        struct stored_host host = unpack_host(store, store->arena, query);
        for (uint32_t i = 0; i < host.uuid_count; i++) {
            if (text_equal(host.uuids[i], uuid)) {
                *device = device_on(&host, (int32_t)i);
                return true;
            }
        }
    }
    return false;
}
