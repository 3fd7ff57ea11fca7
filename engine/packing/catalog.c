#include "engine/packing/catalog.h"

#include <string.h>

struct sorter {
    struct arena *arena;
    struct catalog *catalog;
    struct map types, builds;
    struct text key;
};

// The index that the key has in the map, or else `next`, which it is given.
static uint32_t intern(struct sorter *sorter, struct map *map, size_t next)
{
    const struct text *key = &sorter->key;
    uint32_t found = map_find(map, key->bytes, key->length);
    if (found != MAP_ABSENT)
        return found;
    const char *kept = text_copy(sorter->arena, key->bytes, key->length);
    return map_add(sorter->arena, map, kept, key->length, (uint32_t)next);
}

static void add_to_key(struct sorter *sorter, const void *bytes, size_t length)
{
    if (length)
        text_add(&sorter->key, bytes, length);
}

static uint32_t type_of(struct sorter *sorter, const struct gpu *gpu)
{
    sorter->key.length = 0;
    add_to_key(sorter, &gpu->memory, sizeof gpu->memory);
    add_to_key(sorter, gpu->model, gpu->model ? strlen(gpu->model) : 0);
    uint32_t type = intern(sorter, &sorter->types, sorter->catalog->types.count);
    if (type == sorter->catalog->types.count)
        LIST_ADD(sorter->arena, &sorter->catalog->types, gpu);
    return type;
}

static void survey_links(struct build *build)
{
    const struct gpu_set *set = build->gpus;
    bool counted[MAX_GPUS] = {0};
    build->plain = true;
    build->apart = set->links ? 0 : DISTANCE_IN_HOST;
    for (uint32_t i = 0; i < build->visible.count; i++) {
        uint32_t a = build->visible.physical[i];
        build->islands += !counted[set->island[a]];
        counted[set->island[a]] = true;
        for (uint32_t j = 0; set->links && j < i; j++) {
            uint32_t b = build->visible.physical[j], distance = gpu_set_distance(set, a, b);
            bool linked = set->island[a] == set->island[b];
            if (!linked && !build->apart)
                build->apart = distance;
            build->plain &= distance == (linked ? DISTANCE_NVLINK : build->apart);
        }
    }
}

static void add_build(struct sorter *sorter, uint32_t kind_index, const uint32_t *types)
{
    struct catalog *catalog = sorter->catalog;
    const struct host_kind *kind = &catalog->cluster->kinds.items[kind_index];
    struct build build = {kind_index, kind->gpus, kind->visible,
                          .type = NEW_ARRAY(sorter->arena, uint8_t, kind->gpus->count)};
    for (uint32_t i = 0; i < kind->visible.count; i++) {
        uint32_t physical = kind->visible.physical[i];
        build.type[physical] = (uint8_t)MIN(types[physical], TYPE_BITS - 1);
        build.types |= UINT64_C(1) << build.type[physical];
    }
    survey_links(&build);
    bool one_type = !(build.types & (build.types - 1)) && build.types >> (TYPE_BITS - 1) == 0;
    build.uniform =
        one_type && build.plain && (build.islands == 1 || build.islands == kind->visible.count);
    LIST_ADD(sorter->arena, &catalog->builds, build);
}

static void measure(uint64_t limit, uint64_t largest, double *size, double *per_size,
                    double *per_largest)
{
    *size = limit == NO_LIMIT ? 0x1p200 : (double)limit;
    *per_size = limit == NO_LIMIT || !limit ? 1 : 1 / *size;
    *per_largest = limit == NO_LIMIT || !limit ? 0 : 1 / (double)largest;
}

static void measure_builds(struct catalog *catalog)
{
    const struct host_kind *kinds = catalog->cluster->kinds.items;
    struct host_amount largest = {0};
    LIST_EACH (build, &catalog->builds) {
        const struct host_kind *kind = &kinds[build->kind];
        largest.cpus = MAX(largest.cpus, kind->cpus == NO_LIMIT ? 0 : kind->cpus);
        largest.memory = MAX(largest.memory, kind->memory == NO_LIMIT ? 0 : kind->memory);
    }
    LIST_EACH (build, &catalog->builds) {
        const struct host_kind *kind = &kinds[build->kind];
        measure(kind->cpus, largest.cpus, &build->size.cpus, &build->per_size.cpus,
                &build->per_largest.cpus);
        measure(kind->memory, largest.memory, &build->size.memory, &build->per_size.memory,
                &build->per_largest.memory);
    }
}

static uint32_t build_of(struct sorter *sorter, uint32_t kind_index)
{
    const struct host_kind *kind = &sorter->catalog->cluster->kinds.items[kind_index];
    const struct gpu_set *set = kind->gpus;
    uint32_t types[MAX_GPUS];
    for (uint32_t i = 0; i < set->count; i++)
        types[i] = type_of(sorter, &set->gpus[i]);

    uint64_t sizes[] = {kind->cpus, kind->memory, set->count, kind->visible.count};
    sorter->key.length = 0;
    add_to_key(sorter, sizes, sizeof sizes);
    add_to_key(sorter, kind->visible.physical, kind->visible.count);
    add_to_key(sorter, types, set->count * sizeof *types);
    add_to_key(sorter, set->island, set->count);
    add_to_key(sorter, set->links, set->links ? set->count * set->count : 0);
    uint32_t build = intern(sorter, &sorter->builds, sorter->catalog->builds.count);
    if (build == sorter->catalog->builds.count)
        add_build(sorter, kind_index, types);
    return build;
}

static void add_host(struct arena *arena, const struct cluster *cluster, struct build *build,
                     uint32_t host)
{
    const struct host *hosts = cluster->hosts.items;
    size_t count = build->hosts.count;
    if (!count || hosts[build->hosts.items[count - 1]].domain != hosts[host].domain)
        LIST_ADD(arena, &build->run_ends, 0);
    LIST_ADD(arena, &build->hosts, host);
    build->run_ends.items[build->run_ends.count - 1] = (uint32_t)count + 1;
}

struct catalog catalog_new(struct arena *arena, const struct cluster *cluster)
{
    struct catalog catalog = {cluster,
                              .build_of_kind = NEW_ARRAY(arena, uint32_t, cluster->kinds.count)};
    struct sorter sorter = {arena, &catalog, .key.arena = arena};
    memset(catalog.build_of_kind, 0xff, cluster->kinds.count * sizeof *catalog.build_of_kind);
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        uint32_t kind = cluster->hosts.items[host].kind;
        if (catalog.build_of_kind[kind] == UINT32_MAX)
            catalog.build_of_kind[kind] = build_of(&sorter, kind);
        add_host(arena, cluster, &catalog.builds.items[catalog.build_of_kind[kind]], host);
    }
    measure_builds(&catalog);
    return catalog;
}

uint64_t catalog_types(const struct catalog *catalog, const struct strings *models, uint64_t memory)
{
    uint64_t types = 0;
    bool all = true;
    for (size_t t = 0; t < catalog->types.count && (models->count || memory); t++) {
        const struct gpu *gpu = catalog->types.items[t];
        bool named = !models->count;
        for (size_t m = 0; m < models->count && !named; m++)
            named = gpu_model_matches(models->items[m], gpu->model);
        if (named && gpu->memory >= memory)
            types |= UINT64_C(1) << MIN(t, TYPE_BITS - 1);
        else
            all = false;
    }
    return all ? ALL_TYPES : types;
}
