#include "workflow/pool/missing_gpus.h"

#include <strings.h>

#include "base/hostlist.h"

static bool box_has(const struct machine *machine, const struct gpu *gpu, uint32_t physical)
{
    const struct gpu_set *set = machine->kind.gpus;
    for (uint32_t i = 0; gpu->uuid && i < set->count; i++)
        if (set->gpus[i].uuid && !strcasecmp(set->gpus[i].uuid, gpu->uuid))
            return true;
    return !gpu->uuid && physical < set->count;
}

struct gpu_list missing_gpus_find(struct arena *arena, const struct cluster *cluster, uint32_t host,
                                  const struct machine *machine)
{
    const struct gpu_set *described = cluster_kind(cluster, host)->gpus;
    uint8_t *physical = NEW_ARRAY(arena, uint8_t, described->count);
    struct gpu_list missing = {physical, 0};
    for (uint32_t i = 0; i < described->count; i++)
        if (!box_has(machine, &described->gpus[i], i))
            physical[missing.count++] = (uint8_t)i;
    return missing;
}

const char *missing_gpus_text(struct arena *arena, const struct cluster *cluster, uint32_t host,
                              const struct machine *machine)
{
    struct gpu_list missing = missing_gpus_find(arena, cluster, host, machine);
    uint32_t physical[MAX_GPUS];
    for (size_t i = 0; i < missing.count; i++)
        physical[i] = missing.physical[i];
    return missing.count ? text_format(arena,
                                       "%s no longer has the cluster file's GPU%s %s; `dpengine "
                                       "import ssh` writes the file afresh",
                                       cluster->hosts.items[host].name, text_plural(missing.count),
                                       hostlist_fold_numbers(arena, physical, missing.count))
                         : NULL;
}
