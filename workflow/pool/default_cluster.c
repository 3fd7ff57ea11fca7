#include "workflow/pool/default_cluster.h"

#include <math.h>

#include "config/cluster.h"
#include "config/source.h"
#include "engine/held.h"
#include "workflow/pool/pool.h"

static bool say_why_it_is_used(const struct context *context, struct error *error)
{
    if (context->cluster_is_the_sites)
        return error_note(error, "%s is the site's cluster, for commands that name none",
                          context->cluster_path);
    error_note(error,
               CLUSTER_VARIABLE " names that file as the cluster of commands that name none");
    return error->help ? false : error_help(error, "correct " CLUSTER_VARIABLE ", or unset it");
}

bool cluster_file_read(const struct context *context, const char *path, struct cluster **cluster,
                       const char **text, struct error *error)
{
    const char *chosen = path ? path : context->cluster_path;
    *cluster = NULL;
    if (!chosen)
        return true;
    if (!path && text_equal(chosen, "-"))
        return error_fail(error, STATUS_INPUT,
                          CLUSTER_VARIABLE " is \"-\", but has to name a file");
    const struct source *source = source_read(context->arena, chosen, error);
    if (!source || !(*cluster = cluster_read(context->arena, source, context->host, error)))
        return !path && say_why_it_is_used(context, error);
    if (!path && (*cluster)->launcher == CLUSTER_LAUNCHER_UNSAID)
        (*cluster)->launcher = CLUSTER_LAUNCHER_SSH;
    if (text)
        *text = source->text;
    return true;
}

static bool is_this_machine(const struct context *context, const struct machine *machine,
                            const struct survey *survey)
{
    if (context->machine_id && survey->machine_id)
        return text_equal(context->machine_id, survey->machine_id);
    const struct gpu_set *own = machine->kind.gpus, *other = survey->machine->kind.gpus;
    return other->count && own->gpus[0].uuid && text_equal(own->gpus[0].uuid, other->gpus[0].uuid);
}

// Among the hosts that the file gives GPUs without UUIDs.
static uint32_t ask_who_they_are(const struct context *context, const struct cluster *cluster,
                                 const struct machine *machine)
{
    struct pool *pool = pool_open(context, cluster, &(struct error){.arena = context->arena});
    if (!pool)
        return NO_HOST;
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        const struct gpu_set *set = cluster_kind(cluster, host)->gpus;
        if (set->count && !set->gpus[0].uuid)
            pool_ask(pool, host, PROXY_SURVEY, NULL);
    }
    uint32_t found = NO_HOST;
    while (found == NO_HOST && pool_await_any(pool, INFINITY))
        for (uint32_t host = 0; host < cluster->hosts.count; host++) {
            const struct survey *survey = pool_boxes(pool)->items[host].survey;
            found = survey && is_this_machine(context, machine, survey) ? host : found;
        }
    pool_close(pool);
    return found;
}

const struct machine *cluster_find_this_machine(const struct context *context,
                                                struct cluster *cluster)
{
    struct arena *arena = context->arena;
    if (cluster->local_host != NO_HOST || !cluster_is_pool(cluster))
        return NULL;
    // A machine whose driver does not work can still send its runs to the others.
    const struct machine *machine = machine_survey(arena, &(struct error){.arena = arena});
    const struct gpu_set *set = machine ? machine->kind.gpus : NULL;
    struct held_gpu gpus[MAX_GPUS];
    struct held_host own = {context->host, .gpus = gpus};
    for (; set && own.gpu_count < set->count; own.gpu_count++)
        gpus[own.gpu_count] = (struct held_gpu){.uuid = set->gpus[own.gpu_count].uuid};
    own.in_other_cluster = true; // its name has been tried
    cluster->local_host = held_host_place(&own, cluster);
    if (cluster->local_host == NO_HOST && own.gpu_count)
        cluster->local_host = ask_who_they_are(context, cluster, machine);
    return machine;
}

const struct cluster *default_pool_read(const struct context *context)
{
    struct cluster *cluster;
    struct error warning = {.arena = context->arena};
    if (!cluster_file_read(context, NULL, &cluster, NULL, &warning)) {
        error_note(&warning, "the other boxes of the pool are left out");
        context->on_warning(&warning);
    }
    if (!cluster || !cluster_is_pool(cluster))
        return NULL;
    cluster_find_this_machine(context, cluster);
    return cluster;
}
