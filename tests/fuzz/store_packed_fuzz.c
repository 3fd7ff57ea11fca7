// The packed values in a store, which damage or another user may have changed.
#include "config/cluster.h"
#include "store/private/caveats.h"
#include "store/private/held_devices.h"
#include "tests/fuzz/fuzz.h"

static const char cluster_text[] =
    "hosts: [{names: 'a,B', gpus: {count: 2, memory: 1GiB}}, {names: c, gpus: {count: 0}},"
    " {names: d, gpus: {count: 3, uuids: [GPU-x, GPU-y, MIG-1], mig_parent: [null, null, 1]}}]";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct arena lasting;
    static const struct cluster *cluster;
    if (!cluster) {
        static const struct source source = {"cluster", cluster_text, sizeof cluster_text - 1};
        cluster = cluster_read(&lasting, &source, NULL, &(struct error){.arena = &lasting});
    }
    FUZZ_CHECK(cluster);

    struct arena arena = {0};
    struct usage *usage = usage_new(&arena, cluster);
    struct byte_reader in = bytes_of(sql_blob(data, size));
    held_devices_add_to_usage(&in, usage,
                              &(struct host_finder){.arena = &arena, .cluster = cluster}, 1);
    FUZZ_CHECK(in.broken || in.next == in.end);
    for (uint32_t host = 0; host < cluster->hosts.count; host++)
        for (uint32_t gpu = 0; gpu < cluster_kind(cluster, host)->gpus->count; gpu++)
            FUZZ_CHECK(usage_gpu(usage, host, gpu).share <= WHOLE_GPU);

    caveats_unpack(&arena, sql_blob(data, size), &(struct plan){0});
    arena_free(&arena);
    return 0;
}
