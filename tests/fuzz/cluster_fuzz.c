#include "config/cluster.h"
#include "config/source.h"
#include "engine/score/distance.h"
#include "tests/fuzz/fuzz.h"

static void check_kind(const struct host_kind *kind)
{
    const struct gpu_set *set = kind->gpus;
    for (uint32_t i = 0; i < kind->visible.count; i++)
        FUZZ_CHECK(kind->visible.physical[i] < set->count &&
                   !set->gpus[kind->visible.physical[i]].partitioned);
    for (uint32_t a = 0; a < set->count; a++) {
        FUZZ_CHECK(set->island[a] <= a && set->island[set->island[a]] == set->island[a]);
        for (uint32_t b = 0; b < a; b++)
            FUZZ_CHECK(gpu_set_distance(set, a, b) == gpu_set_distance(set, b, a) &&
                       gpu_set_distance(set, a, b) <= DISTANCE_IN_HOST);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    const struct source *source = source_from_bytes(&arena, "fuzz", data, size, &error);
    const struct cluster *cluster = source ? cluster_read(&arena, source, "box", &error) : NULL;
    if (cluster) {
        LIST_EACH (kind, &cluster->kinds)
            check_kind(kind);
        LIST_EACH (host, &cluster->hosts)
            FUZZ_CHECK(cluster->domains.items[host->domain].depth == cluster->levels.count);
        FUZZ_CHECK(cluster->local_host == cluster_find_host(cluster, "box"));
    } else {
        fuzz_check_refusal(&error);
    }
    arena_free(&arena);
    return 0;
}
