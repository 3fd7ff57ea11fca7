#include "workflow/check/remote.h"

#include <stdlib.h>
#include <string.h>

#include "workflow/agents/agents.h"
#include "workflow/slurm/allocation.h"

// For each of the cluster's hosts, whether it is another that the launcher can be asked for.
static bool *find_reachable(struct arena *arena, enum launcher_kind launcher_kind,
                            const struct cluster *cluster, struct error *error)
{
    bool *reachable = NEW_ARRAY(arena, bool, cluster->hosts.count);
    struct strings allocated = {0};
    if (launcher_kind != LAUNCHER_SRUN)
        memset(reachable, true, cluster->hosts.count);
    else if (!allocation_hosts(arena, &allocated, error))
        return NULL;
    LIST_EACH (name, &allocated)
        if (cluster_find_host(cluster, *name) != NO_HOST)
            reachable[cluster_find_host(cluster, *name)] = true;
    if (cluster->local_host != NO_HOST)
        reachable[cluster->local_host] = false;
    return reachable;
}

static void pass_over(struct arena *arena, const struct agent_host *host,
                      struct device_checks *results)
{
    const char *reason = text_format(arena, "it did not answer: %s", host->why_unreachable);
    LIST_ADD(arena, results, check_unusable_host(arena, host->name, "answer", reason));
}

static bool check_through_launcher(struct arena *arena, enum launcher_kind launcher_kind,
                                   const struct plan *plan, const struct remote_checks *checks,
                                   const struct check_options *options,
                                   struct device_checks *results, struct error *error)
{
    struct agent_host *hosts = NEW_ARRAY(arena, struct agent_host, checks->count);
    for (size_t i = 0; i < checks->count; i++)
        hosts[i].name = plan->cluster->hosts.items[checks->items[i].host].name;
    struct agents *agents = agents_open(arena, launcher_kind, hosts, checks->count, false, error);
    if (!agents)
        return false;
    for (uint32_t i = 0; i < checks->count; i++)
        agents_send(agents, message_of_text(i, VERB_CHECK, 0, checks->items[i].text));
    agents_gather(agents, check_deadline_ms(options->level) / 1000.0);
    agents_close(agents);

    struct remote_checks answering = {0};
    struct text answers = {.arena = arena};
    for (size_t i = 0; i < checks->count; i++) {
        if (hosts[i].why_unreachable) {
            pass_over(arena, &hosts[i], results);
            continue;
        }
        LIST_ADD(arena, &answering, checks->items[i]);
        text_add_format(&answers, "%s\n", hosts[i].reply.bytes);
    }
    return check_collect(arena, &answering, text_string(&answers), options, results, error);
}

bool remote_check_plan(struct arena *arena, enum launcher_kind launcher_kind,
                       const struct plan *plan, const struct check_options *options,
                       struct device_checks *results, struct error *error)
{
    const struct cluster *cluster = plan->cluster;
    if (!check_plan(arena, plan, options, results, error))
        return false;
    if (launcher_kind == LAUNCHER_NONE || (cluster->hosts.count == 1 && cluster->local_host == 0))
        return true;

    const bool *reachable = find_reachable(arena, launcher_kind, cluster, error);
    if (!reachable)
        return false;
    struct remote_checks all = remote_checks_of_plan(arena, plan, options), checks = {0};
    LIST_EACH (check, &all)
        if (reachable[check->host])
            LIST_ADD(arena, &checks, *check);
    return !checks.count ||
           check_through_launcher(arena, launcher_kind, plan, &checks, options, results, error);
}
