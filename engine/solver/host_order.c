#include "engine/solver/host_order.h"

#include "base/sort.h"
#include "engine/packing/prices.h"

static bool names_hosts(const struct problem *problem)
{
    for (size_t j = 0; j < problem->request->jobs.count; j++)
        LIST_EACH (class, &problem->jobs[j].classes)
            if (!class->hosts.all)
                return true;
    return false;
}

void host_order_restore(const struct problem *problem, const struct usage *usage, struct plan *plan)
{
    const struct cluster *cluster = plan->cluster;
    const struct job *jobs = plan->request->jobs.items;
    if ((plan->request->jobs.count == 1 && jobs->replicas == 1) || names_hosts(problem))
        return;
    struct arena scratch = {0};
    uint32_t *group_of =
        NEW_ARRAY(&scratch, uint32_t, cluster->hosts.count); // from 1, for hosts that may trade
    LIST(uint32_t) met = {0};
    struct map groups = {0};
    for (size_t j = 0; j < plan->request->jobs.count; j++) {
        for (size_t i = 0; i < (size_t)jobs[j].replicas * jobs[j].ranks; i++) {
            uint32_t host = plan->jobs[j].devices[i].host;
            if (group_of[host] || !host_is_untouched(usage, host))
                continue;
            uint32_t key[] = {cluster->hosts.items[host].kind, cluster->hosts.items[host].domain};
            group_of[host] = map_add(&scratch, &groups, COPY_ARRAY(&scratch, key, 2), sizeof key,
                                     (uint32_t)groups.count + 1);
            LIST_ADD(&scratch, &met, host);
        }
    }
    uint32_t *in_order = COPY_ARRAY(&scratch, met.items, met.count),
             *traded = NEW_ARRAY(&scratch, uint32_t, cluster->hosts.count);
    sort_items(in_order, met.count, NULL);
    sort_items(in_order, met.count, group_of);
    sort_items(met.items, met.count, group_of);
    for (size_t i = 0; i < met.count; i++)
        traded[met.items[i]] = in_order[i];
    for (size_t j = 0; j < plan->request->jobs.count; j++) {
        for (size_t i = 0; i < (size_t)jobs[j].replicas * jobs[j].ranks; i++) {
            uint32_t *host = &plan->jobs[j].devices[i].host;
            *host = group_of[*host] ? traded[*host] : *host;
        }
    }
    arena_free(&scratch);
}
