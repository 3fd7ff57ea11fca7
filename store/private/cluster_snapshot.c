// The order of fields is the store's format: add fields only at the end of a part.
#include "store/private/cluster_snapshot.h"

#include <string.h>

#include "base/hostlist.h"
#include "store/private/snapshot.h"

_Static_assert(LINK_SELF == 0 && LINK_PIX == 1 && LINK_PXB == 2 && LINK_PHB == 3 &&
                   LINK_NODE == 4 && LINK_SYS == 5 && LINK_NVLINK == 6,
               "stores hold these numbers");

// The host list is not in parts. It is a list of series, each with the first host's name, the
// number of its GPUs' UUIDs, those UUIDs, and the number of hosts that follow it. Those have no
// UUIDs, and count up in the last number of the name: n098.east, n099.east, n100.east.

struct host_series {
    char name[MAX_HOST_NAME + 2];
    size_t length; // 0 if the series cannot go on
};

static void series_start(struct host_series *series, const char *name)
{
    size_t length = strlen(name);
    series->length = length <= MAX_HOST_NAME ? length : 0;
    memcpy(series->name, name, series->length);
    series->name[series->length] = '\0';
}

// False if the name has no number, or no room for another digit.
static bool series_advance(struct host_series *series)
{
    char *end = series->name + series->length, *at = end;
    while (at > series->name && (at[-1] < '0' || at[-1] > '9'))
        at--;
    if (at == series->name || series->length > MAX_HOST_NAME)
        return false;
    while (at > series->name && at[-1] == '9')
        *--at = '0';
    if (at > series->name && at[-1] >= '0' && at[-1] < '9') {
        at[-1]++;
        return true;
    }
    memmove(at + 1, at, (size_t)(end - at) + 1);
    *at = '1';
    series->length++;
    return true;
}

// Up to the last GPU that has one.
static uint32_t count_uuids(const struct gpu_set *set)
{
    uint32_t count = set->count;
    while (count && !set->gpus[count - 1].uuid)
        count--;
    return count;
}

struct sql_value host_list_pack(struct arena *arena, const struct cluster *cluster)
{
    const struct host *hosts = cluster->hosts.items;
    struct text out = {.arena = arena};
    for (uint32_t first = 0, end; first < cluster->hosts.count; first = end) {
        const struct gpu_set *set = cluster_kind(cluster, first)->gpus;
        uint32_t uuids = count_uuids(set);
        bytes_put_text(&out, hosts[first].name);
        bytes_put_number(&out, uuids);
        for (uint32_t i = 0; i < uuids; i++)
            bytes_put_uuid(&out, set->gpus[i].uuid);

        struct host_series series;
        series_start(&series, hosts[first].name);
        for (end = first + 1; end < cluster->hosts.count; end++) {
            const struct gpu_set *next = cluster_kind(cluster, end)->gpus;
            if ((next == set ? uuids : count_uuids(next)) || !series_advance(&series) ||
                strcmp(series.name, hosts[end].name) != 0)
                break;
        }
        bytes_put_number(&out, end - first - 1);
    }
    return sql_blob(out.bytes, out.length);
}

struct host_list_reader {
    struct arena *arena;
    const char *machine;
    struct byte_reader in;
    struct host_series series;
    uint64_t left; // in the series
    // Of the host that was read last.
    const char *name, *uuids[MAX_GPUS];
    uint32_t uuid_count;
};

static bool host_list_next(struct host_list_reader *list)
{
    struct byte_reader *in = &list->in;
    list->uuid_count = 0;
    if (list->left) {
        list->left--;
        if (!series_advance(&list->series))
            return false;
        list->name = text_copy(list->arena, list->series.name, list->series.length);
        return true;
    }
    list->name = bytes_text(in);
    uint64_t count = bytes_number(in);
    // Exports put host names in scripts as they are.
    if (!list->name || !(hostlist_is_name(list->name) || text_equal(list->name, list->machine)) ||
        count > MAX_GPUS)
        return false;
    while (list->uuid_count < count) {
        char room[UUID_ROOM];
        const char *uuid = bytes_uuid(in, room);
        list->uuids[list->uuid_count++] =
            uuid == room ? text_copy(list->arena, room, UUID_ROOM - 1) : uuid;
    }
    list->left = bytes_number(in);
    series_start(&list->series, list->name);
    return !in->broken;
}

// An absent number is written as 0, and any other plus 1.
static uint32_t put_gpu(struct snapshot_writer *out, const struct gpu *gpu)
{
    size_t start = snapshot_begin(out);
    snapshot_put_text(out, gpu->model);
    snapshot_put_number(out, gpu->memory);
    snapshot_put_text(out, gpu->cpu_affinity);
    snapshot_put_text(out, gpu->nic);
    snapshot_put_number(out, (uint32_t)gpu->numa + 1);
    snapshot_put_number(out, (uint32_t)gpu->mig_parent + 1);
    snapshot_put_number(out, gpu->partitioned);
    snapshot_put_number(out, gpu->nvlink_speed);
    snapshot_put_number(out, gpu->pcie_speed);
    return snapshot_end(out, start);
}

static struct gpu take_gpu(struct snapshot_part *outer, uint32_t gpu_count)
{
    struct snapshot_part in = snapshot_part(outer);
    struct gpu gpu = {.model = snapshot_optional_text(&in)};
    gpu.memory = snapshot_number(&in);
    gpu.cpu_affinity = snapshot_optional_text(&in);
    gpu.nic = snapshot_optional_text(&in);
    gpu.numa = (int32_t)(snapshot_between(&in, 0, (uint32_t)INT32_MAX + 1) - 1);
    gpu.mig_parent = (int32_t)(snapshot_between(&in, 0, gpu_count) - 1);
    gpu.partitioned = snapshot_number(&in);
    gpu.nvlink_speed = snapshot_number(&in);
    gpu.pcie_speed = snapshot_number(&in);
    return gpu;
}

// Whether all but their UUIDs are the same bytes. It only saves time, so it may miss a pair.
static bool is_plainly_alike(const struct gpu *a, const struct gpu *b)
{
    const char *first = (const char *)a, *second = (const char *)b;
    size_t before = offsetof(struct gpu, uuid), after = before + sizeof a->uuid;
    return !memcmp(first, second, before) &&
           !memcmp(first + after, second + after, sizeof *a - after);
}

static void put_gpu_set(struct snapshot_writer *out, const struct gpu_set *set)
{
    size_t start = snapshot_begin(out);
    snapshot_put_number(out, set->count);
    for (uint32_t i = 0, last = 0; i < set->count; i++) {
        if (i && is_plainly_alike(&set->gpus[i - 1], &set->gpus[i]))
            snapshot_put_number(out, last);
        else
            last = put_gpu(out, &set->gpus[i]);
    }
    snapshot_put_bytes(out, set->links, (size_t)set->count * set->count);
    snapshot_put_bytes(out, set->island, set->count);
    snapshot_put_number(out, set->nvlink_all);
    snapshot_end(out, start);
}

static bool are_indices(const uint8_t *indices, uint32_t count, uint32_t gpu_count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!indices || indices[i] >= gpu_count)
            return false;
    return true;
}

static struct gpu_set *take_gpu_set(struct snapshot_part in)
{
    uint32_t count = snapshot_between(&in, 0, MAX_GPUS);
    struct gpu_set *set = gpu_set_new(in.reader->arena, count);
    for (uint32_t i = 0; i < count; i++)
        set->gpus[i] = take_gpu(&in, count);
    set->links = snapshot_bytes(&in, (size_t)count * count);
    const uint8_t *islands = snapshot_bytes(&in, count);
    snapshot_expect(&in, are_indices(islands, count, count));
    if (islands)
        memcpy(set->island, islands, count);
    set->nvlink_all = snapshot_number(&in);
    gpu_set_finish(set);
    return set;
}

static void put_kind(struct snapshot_writer *out, const struct host_kind *kind)
{
    size_t start = snapshot_begin(out);
    snapshot_put_number(out, kind->cpus + 1); // NO_LIMIT becomes 0
    snapshot_put_number(out, kind->memory + 1);
    put_gpu_set(out, kind->gpus);
    snapshot_put_number(out, kind->visible.count);
    snapshot_put_bytes(out, kind->visible.physical, kind->visible.count);
    snapshot_put_pairs(out, &kind->labels);
    snapshot_put_number(out, kind->nics.count);
    snapshot_put_number(out, kind->nics.speed);
    snapshot_end(out, start);
}

struct cluster_unpacker {
    struct cluster *cluster;
    struct host_list_reader hosts;
    const struct gpu_set **sets; // by the position of their part, without UUIDs
};

// With the UUIDs of the host that was read last.
static struct host_kind take_kind(struct cluster_unpacker *unpacker, struct snapshot_part *outer)
{
    struct snapshot_part in = snapshot_part(outer);
    struct host_kind kind = {.cpus = snapshot_number(&in) - 1};
    kind.memory = snapshot_number(&in) - 1;
    struct snapshot_part gpus = snapshot_part(&in);
    if (!unpacker->sets[gpus.position])
        unpacker->sets[gpus.position] = take_gpu_set(gpus);
    kind.gpus = unpacker->sets[gpus.position];
    kind.visible.count = snapshot_between(&in, 0, kind.gpus->count);
    kind.visible.physical = snapshot_bytes(&in, kind.visible.count);
    snapshot_expect(&in, are_indices(kind.visible.physical, kind.visible.count, kind.gpus->count));
    kind.labels = snapshot_pairs(&in);
    LIST_EACH (label, &kind.labels)
        snapshot_expect(&in, label->value != NULL);
    kind.nics.count = snapshot_between(&in, 0, MAX_GPUS);
    kind.nics.speed = snapshot_number(&in);

    const struct host_list_reader *host = &unpacker->hosts;
    snapshot_expect(&in, host->uuid_count <= kind.gpus->count);
    if (!host->uuid_count || in.reader->broken)
        return kind;
    struct gpu_set *set = COPY_ARRAY(host->arena, kind.gpus, 1);
    set->gpus = COPY_ARRAY(host->arena, set->gpus, set->count);
    for (uint32_t i = 0; i < host->uuid_count; i++)
        set->gpus[i].uuid = host->uuids[i];
    kind.gpus = set;
    return kind;
}

// The innermost level first.
static void put_domain(struct snapshot_writer *out, const struct cluster *cluster, uint32_t domain)
{
    size_t start = snapshot_begin(out);
    for (; domain != ROOT_DOMAIN; domain = cluster->domains.items[domain].parent)
        snapshot_put_text(out, cluster->domains.items[domain].name);
    snapshot_end(out, start);
}

static uint32_t take_domain(struct cluster *cluster, struct snapshot_part *outer)
{
    struct snapshot_part in = snapshot_part(outer);
    const char *path[MAX_LEVELS];
    for (size_t level = cluster->levels.count; level-- > 0;)
        path[level] = snapshot_text(&in);
    return cluster_add_domain(in.reader->arena, cluster, path);
}

// For each group of neighbours that are of one kind and in one domain: their count, the domain, and
// the kind's number. Kinds are numbered as they come into use, and a new number has the kind after
// it.
static void put_hosts(struct snapshot_writer *out, const struct cluster *cluster)
{
    size_t start = snapshot_begin(out);
    const struct host *hosts = cluster->hosts.items;
    uint32_t *numbers = NEW_ARRAY(out->open.arena, uint32_t, cluster->kinds.count), kind_count = 0;
    for (size_t first = 0, end; first < cluster->hosts.count; first = end) {
        struct host host = hosts[first];
        for (end = first + 1; end < cluster->hosts.count; end++)
            if (hosts[end].kind != host.kind || hosts[end].domain != host.domain)
                break;
        snapshot_put_number(out, end - first);
        put_domain(out, cluster, host.domain);
        bool is_new = !numbers[host.kind];
        if (is_new)
            numbers[host.kind] = ++kind_count;
        snapshot_put_number(out, numbers[host.kind]);
        if (is_new)
            put_kind(out, &cluster->kinds.items[host.kind]);
    }
    snapshot_end(out, start);
}

static bool take_hosts(struct cluster_unpacker *unpacker, struct snapshot_part in, uint32_t total)
{
    struct arena *arena = in.reader->arena;
    struct cluster *cluster = unpacker->cluster;
    cluster->hosts.items = NEW_ARRAY(arena, struct host, cluster->hosts.capacity = total);
    map_reserve(arena, &cluster->host_names, total);
    while (cluster->hosts.count < total) {
        uint32_t count = snapshot_between(&in, 1, total - (uint32_t)cluster->hosts.count);
        struct host host = {.domain = take_domain(cluster, &in)};
        host.kind = snapshot_between(&in, 1, (uint32_t)cluster->kinds.count + 1) - 1;
        for (; count; count--) {
            if (!host_list_next(&unpacker->hosts))
                return false;
            if (host.kind == cluster->kinds.count)
                cluster_add_kind(arena, cluster, take_kind(unpacker, &in));
            host.name = unpacker->hosts.name;
            if (in.reader->broken || !cluster_add_host(arena, cluster, host))
                return false;
        }
    }
    return !unpacker->hosts.left && !bytes_remain(&unpacker->hosts.in);
}

struct sql_value cluster_pack(struct arena *arena, const struct cluster *cluster, int64_t host_list)
{
    struct snapshot_writer out = snapshot_writer_new(arena);
    snapshot_put_number(&out, (uint64_t)host_list);
    snapshot_put_strings(&out, &cluster->levels);
    snapshot_put_number(&out, cluster->nvlink_depth);
    snapshot_put_number(&out, cluster->hosts.count);
    put_hosts(&out, cluster);
    snapshot_put_text(&out, cluster->name);
    snapshot_put_number(&out, cluster->rails);
    for (size_t level = 0; level < cluster->levels.count; level++) {
        uint32_t ratio = cluster->oversubscription[level];
        snapshot_put_number(&out, ratio == NOT_OVERSUBSCRIBED ? 0 : ratio);
    }
    snapshot_put_number(&out, cluster->launcher);
    snapshot_put_number(&out, cluster->is_example);
    return snapshot_finish(&out);
}

int64_t cluster_snapshot_host_list(struct sql_value snapshot)
{
    struct arena scratch = {0};
    struct snapshot_part in = snapshot_open(&scratch, snapshot);
    int64_t id = (int64_t)snapshot_number(&in);
    arena_free(&scratch);
    return id;
}

struct cluster *cluster_unpack(struct arena *arena, struct sql_value snapshot,
                               struct sql_value host_list, const char *machine)
{
    struct snapshot_part in = snapshot_open(arena, snapshot);
    struct cluster *cluster = cluster_new(arena);
    snapshot_number(&in); // the host list's id
    cluster->levels = snapshot_strings(&in);
    if (cluster->levels.count > MAX_LEVELS)
        return NULL;
    cluster->nvlink_depth = snapshot_between(&in, 0, (uint32_t)cluster->levels.count);
    uint32_t total = snapshot_between(&in, 1, MAX_HOSTS);
    struct cluster_unpacker unpacker = {
        .cluster = cluster,
        .hosts = {.arena = arena, .machine = machine, .in = bytes_open(host_list)},
        .sets = NEW_ARRAY(arena, const struct gpu_set *, in.reader->parts.count)};
    struct snapshot_part hosts = snapshot_part(&in);
    cluster->name = snapshot_optional_text(&in);
    cluster->rails = snapshot_number(&in);
    for (size_t level = 0; level < cluster->levels.count; level++) {
        uint32_t ratio = snapshot_between(&in, 0, UINT32_MAX);
        cluster->oversubscription[level] = ratio ? ratio : NOT_OVERSUBSCRIBED;
    }
    cluster->launcher = snapshot_between(&in, 0, CLUSTER_LAUNCHER_MPIRUN);
    cluster->is_example = snapshot_number(&in);
    return take_hosts(&unpacker, hosts, total) ? cluster : NULL;
}
