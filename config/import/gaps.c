#include "config/import/gaps.h"

enum import_gap {
    GAP_NVLINK = 1,
    GAP_MODEL = 2,
    GAP_MEMORY = 4,
    GAP_MIG_MEMORY = 8,
    GAP_GPUS = 16
};

static unsigned gaps_of(const struct host_kind *kind)
{
    const struct gpu_set *set = kind->gpus;
    unsigned gaps = 0;
    for (uint32_t i = 0; i < kind->visible.count; i++) {
        const struct gpu *gpu = &set->gpus[kind->visible.physical[i]];
        bool is_whole = gpu->mig_parent == NO_GPU;
        gaps |= gpu->model ? 0 : GAP_MODEL;
        gaps |= gpu->memory ? 0 : is_whole ? GAP_MEMORY : GAP_MIG_MEMORY;
        gaps |= is_whole && i > 0 && !set->links && !import_has_nvlink(set) ? GAP_NVLINK : 0;
    }
    return gaps;
}

// "a", "a and b", "a, b and c".
static const char *listed(struct arena *arena, struct strings parts, const char *conjunction)
{
    const char *last = parts.items[--parts.count];
    return parts.count
               ? text_format(arena, "%s %s %s", text_join(arena, &parts, ", "), conjunction, last)
               : last;
}

static void report_unstated(struct arena *arena, struct imported *imported, unsigned gaps,
                            const char *hosts)
{
    static const struct {
        enum import_gap gap;
        const char *name;
    } names[] = {{GAP_GPUS, "the GPUs"},
                 {GAP_NVLINK, "NVLink"},
                 {GAP_MODEL, "GPU models"},
                 {GAP_MEMORY, "GPU memory"},
                 {GAP_MIG_MEMORY, "MIG instances' memory"}};
    struct strings missing = {0}, outputs = {0};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (gaps & names[i].gap)
            LIST_ADD(arena, &missing, names[i].name);
    if (gaps & (GAP_NVLINK | GAP_GPUS))
        LIST_ADD(arena, &outputs, "`nvidia-smi topo -m`");
    if (gaps & (GAP_MODEL | GAP_MEMORY | GAP_GPUS))
        LIST_ADD(arena, &outputs, "`nvidia-smi --query-gpu=name,memory.total --format=csv`");
    const char *command =
        gaps & GAP_MIG_MEMORY
            ? "on each host run `dpengine import local --into CLUSTER`"
            : text_format(arena,
                          "save %s on one host of each kind and run `dpengine import "
                          "nvidia-smi FILE... --into CLUSTER --hosts LIST`",
                          listed(arena, outputs, "and"));
    import_notice(arena, imported,
                  "the source does not give %s for %s; add that under \"gpus\", or %s",
                  listed(arena, missing, "or"), hosts, command);
}

void import_report_gaps(struct arena *arena, struct imported *imported)
{
    const struct cluster *cluster = imported->cluster;
    if (imported->withheld.count)
        import_notice(arena, imported, "down, drained or unschedulable, and so left out: %s",
                      import_names(arena, &imported->withheld));
    unsigned *kind_gaps = NEW_ARRAY(arena, unsigned, cluster->kinds.count), all = 0, shared = ~0u;
    for (size_t i = 0; i < cluster->kinds.count; i++)
        kind_gaps[i] = imported->gpus_unstated ? GAP_GPUS : gaps_of(&cluster->kinds.items[i]);
    struct map pcie_only = import_name_set(arena, &imported->pcie_only);
    struct strings hosts = {0};
    for (uint32_t i = 0; i < cluster->hosts.count; i++) {
        const struct host *host = &cluster->hosts.items[i];
        unsigned gaps = kind_gaps[host->kind];
        if (cluster_kind(cluster, i)->gpus->count > 1 && import_set_has(&pcie_only, host->name))
            gaps |= GAP_NVLINK;
        if (gaps)
            LIST_ADD(arena, &hosts, host->name);
        all |= gaps;
        shared &= gaps ? gaps : shared;
    }
    if (all)
        report_unstated(arena, imported, all,
                        text_format(arena, "%s%s", shared == all ? "" : "some of ",
                                    import_names(arena, &hosts)));
}
