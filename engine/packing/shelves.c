#include "engine/packing/shelves.h"

void shelf_fill(struct shelf *shelf, const struct shelves *shelves, uint32_t host)
{
    const struct build *build = catalog_build(shelves->catalog, host);
    shelf->stock = stock_of(shelves->outlook, build, shelves->usage, host, shelf->holes);
    shelf->worth = stock_worth(&shelf->stock, shelves->outlook);
    shelf->stranded = stock_stranded(&shelf->stock, shelves->outlook);
    shelf->spare = spare_of(build, shelf->stock.taken);
    shelf->largest_share = 0;
    for (uint32_t i = 0; i < build->visible.count; i++) {
        struct gpu_use use = usage_gpu(shelves->usage, host, build->visible.physical[i]);
        if (!use.block && use.share < WHOLE_GPU)
            shelf->largest_share = MAX(shelf->largest_share, WHOLE_GPU - use.share);
    }
}

void shelves_update(struct shelves *shelves, uint32_t host)
{
    const struct cluster *cluster = shelves->usage->cluster;
    const struct build *build = catalog_build(shelves->catalog, host);
    struct shelf *shelf = shelves->of_host[host];
    int64_t freed = -(int64_t)(shelf ? shelf->stock.free : build->visible.count * WHOLE);
    if (!shelf) {
        size_t words = (sizeof *shelf + build->gpus->count) / sizeof(uint64_t) + 1;
        shelf = shelves->of_host[host] = arena_alloc(shelves->arena, words, sizeof(uint64_t));
    }
    shelf_fill(shelf, shelves, host);
    freed += shelf->stock.free;

    int touched = !shelf->stock.untouched - shelves_touched(shelves, host);
    shelves->untouched_of_build[build - shelves->catalog->builds.items] -= touched;
    for (uint32_t d = cluster->hosts.items[host].domain; d != ROOT_DOMAIN;
         d = cluster->domains.items[d].parent) {
        shelves->domains[d].free += freed;
        shelves->domains[d].touched += touched;
    }
    uint64_t bit = UINT64_C(1) << host % 64;
    uint32_t grades = shelf->stock.untouched ? 0 : grade_of(shelf->largest_share) + 1;
    for (uint32_t grade = 0; grade < GRADES; grade++) {
        uint64_t *word = &shelves->graded[grade][host / 64];
        *word = grade < grades ? *word | bit : *word & ~bit;
    }
}

void shelves_reprice(struct shelves *shelves)
{
    for (uint32_t host = 0; host < shelves->usage->cluster->hosts.count; host++)
        if (shelves_touched(shelves, host))
            shelf_fill(shelves->of_host[host], shelves, host);
}

struct shelves *shelves_new(struct arena *arena, const struct usage *usage,
                            const struct catalog *catalog, const struct outlook *outlook)
{
    const struct cluster *cluster = usage->cluster;
    struct shelves *shelves = NEW(arena, struct shelves);
    *shelves =
        (struct shelves){arena,
                         usage,
                         catalog,
                         outlook,
                         .of_host = NEW_ARRAY(arena, struct shelf *, cluster->hosts.count),
                         .domains = NEW_ARRAY(arena, struct domain_stock, cluster->domains.count),
                         .untouched_of_build = NEW_ARRAY(arena, uint32_t, catalog->builds.count)};
    for (uint32_t grade = 0; grade < GRADES; grade++)
        shelves->graded[grade] = NEW_ARRAY(arena, uint64_t, cluster->hosts.count / 64 + 1);

    for (uint32_t b = 0; b < catalog->builds.count; b++) {
        const struct build *build = &catalog->builds.items[b];
        shelves->untouched_of_build[b] = (uint32_t)build->hosts.count;
        LIST_EACH (host, &build->hosts) {
            struct domain_stock *domain = &shelves->domains[cluster->hosts.items[*host].domain];
            domain->free += build->visible.count * WHOLE;
            domain->hosts++;
        }
    }
    for (size_t d = cluster->domains.count - 1; d > ROOT_DOMAIN; d--) {
        struct domain_stock *parent = &shelves->domains[cluster->domains.items[d].parent];
        parent->free += shelves->domains[d].free;
        parent->hosts += shelves->domains[d].hosts;
    }
    for (uint32_t host = 0; host < cluster->hosts.count; host++)
        if (!host_is_untouched(usage, host))
            shelves_update(shelves, host);
    return shelves;
}
