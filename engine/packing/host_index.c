#include "engine/packing/host_index.h"

void host_entry_fill(struct host_entry *entry, const struct host_index *index, uint32_t host)
{
    const struct host_config *config = catalog_config(index->catalog, host);
    entry->host_free = host_free_of(index->prices, config, index->usage, host, entry->free_shares);
    entry->worth = host_free_worth(&entry->host_free, index->prices);
    entry->stranded = host_free_stranded(&entry->host_free, index->prices);
    entry->spare = resources_left(config, entry->host_free.taken);
    entry->largest_share = 0;
    for (uint32_t i = 0; i < config->visible.count; i++) {
        struct gpu_use use = usage_gpu(index->usage, host, config->visible.physical[i]);
        if (!use.block && use.share < WHOLE_GPU)
            entry->largest_share = MAX(entry->largest_share, WHOLE_GPU - use.share);
    }
}

void host_index_update(struct host_index *index, uint32_t host)
{
    const struct cluster *cluster = index->usage->cluster;
    const struct host_config *config = catalog_config(index->catalog, host);
    struct host_entry *entry = index->of_host[host];
    int64_t freed = -(int64_t)(entry ? entry->host_free.free : config->visible.count * WHOLE);
    if (!entry) {
        size_t words = (sizeof *entry + config->gpus->count) / sizeof(uint64_t) + 1;
        entry = index->of_host[host] = arena_alloc(index->arena, words, sizeof(uint64_t));
    }
    host_entry_fill(entry, index, host);
    freed += entry->host_free.free;

    int touched = !entry->host_free.untouched - host_index_touched(index, host);
    index->untouched_of_config[config - index->catalog->configs.items] -= touched;
    for (uint32_t d = cluster->hosts.items[host].domain; d != ROOT_DOMAIN;
         d = cluster->domains.items[d].parent) {
        index->domains[d].free += freed;
        index->domains[d].touched += touched;
    }
    uint64_t bit = UINT64_C(1) << host % 64;
    uint32_t buckets = entry->host_free.untouched ? 0 : bucket_of(entry->largest_share) + 1;
    for (uint32_t bucket = 0; bucket < BUCKETS; bucket++) {
        uint64_t *word = &index->buckets[bucket][host / 64];
        *word = bucket < buckets ? *word | bit : *word & ~bit;
    }
}

struct untouched_memo *host_index_memos(struct host_index *index, uint32_t size)
{
    struct untouched_memo **memos = &index->memos[size % MAX_MEMOS];
    if (!*memos)
        *memos = NEW_ARRAY(index->arena, struct untouched_memo, index->catalog->configs.count);
    return *memos;
}

void host_index_reprice(struct host_index *index)
{
    index->pricing++;
    for (uint32_t host = 0; host < index->usage->cluster->hosts.count; host++)
        if (host_index_touched(index, host))
            host_entry_fill(index->of_host[host], index, host);
}

struct host_index *host_index_new(struct arena *arena, const struct usage *usage,
                                  const struct catalog *catalog, const struct prices *prices)
{
    const struct cluster *cluster = usage->cluster;
    struct host_index *index = NEW(arena, struct host_index);
    *index = (struct host_index){
        arena,
        usage,
        catalog,
        prices,
        .of_host = NEW_ARRAY(arena, struct host_entry *, cluster->hosts.count),
        .domains = NEW_ARRAY(arena, struct domain_free, cluster->domains.count),
        .untouched_of_config = NEW_ARRAY(arena, uint32_t, catalog->configs.count)};
    for (uint32_t bucket = 0; bucket < BUCKETS; bucket++)
        index->buckets[bucket] = NEW_ARRAY(arena, uint64_t, cluster->hosts.count / 64 + 1);

    for (uint32_t b = 0; b < catalog->configs.count; b++) {
        const struct host_config *config = &catalog->configs.items[b];
        index->untouched_of_config[b] = (uint32_t)config->hosts.count;
        LIST_EACH (host, &config->hosts) {
            struct domain_free *domain = &index->domains[cluster->hosts.items[*host].domain];
            domain->free += config->visible.count * WHOLE;
            domain->hosts++;
        }
    }
    for (size_t d = cluster->domains.count - 1; d > ROOT_DOMAIN; d--) {
        struct domain_free *parent = &index->domains[cluster->domains.items[d].parent];
        parent->free += index->domains[d].free;
        parent->hosts += index->domains[d].hosts;
    }
    for (uint32_t host = 0; host < cluster->hosts.count; host++)
        if (!host_is_untouched(usage, host))
            host_index_update(index, host);
    return index;
}
