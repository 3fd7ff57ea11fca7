#include "workflow/plan/inputs.h"

#include <stdlib.h>

#include "config/cluster.h"
#include "config/cluster_write.h"
#include "config/request.h"
#include "config/source.h"
#include "engine/visibility.h"
#include "workflow/agents/allocation_cluster.h"
#include "workflow/plan/local_host.h"
#include "workflow/pool/default_cluster.h"
#include "workflow/pool/pool.h"

// A cluster, and where it came from.
struct found_cluster {
    struct cluster *cluster;
    const char *text; // of its file; NULL if it is inside the request
    bool unwritten;   // no text describes it as it now is
};

static bool narrow_to_visible(struct arena *arena, struct found_cluster *found,
                              const struct inputs *inputs, const struct gpu_list *cuda_order,
                              struct error *error)
{
    const char *variable = inputs->for_store.visibility;
    found->unwritten |= variable && found->cluster->local_host != NO_HOST;
    return visibility_narrow_local(arena, found->cluster, variable, cuda_order, error);
}

static bool discover(const struct context *context, struct found_cluster *found,
                     struct inputs *inputs, struct error *error)
{
    struct arena *arena = context->arena;
    const struct machine *machine = machine_discover(arena, error);
    if (!machine)
        return false;
    *found =
        (struct found_cluster){machine_cluster(arena, machine, context->host), .unwritten = true};
    inputs->machine = machine->kind.gpus->count ? machine : NULL;
    return narrow_to_visible(arena, found, inputs, &machine->cuda_order, error);
}

static bool discover_if_local(struct arena *arena, const struct cluster *cluster,
                              struct inputs *inputs, struct error *error)
{
    if (cluster->local_host == NO_HOST || !cluster_kind(cluster, cluster->local_host)->gpus->count)
        return true;
    return inputs->machine || (inputs->machine = machine_discover(arena, error));
}

static bool needs_labels(const struct request *request)
{
    bool needs = false;
    LIST_EACH (job, &request->jobs)
        needs |= job->labels.count > 0;
    return needs;
}

static bool identify_local_gpus(struct arena *arena, struct found_cluster *found,
                                struct inputs *inputs, struct error *error)
{
    if (!discover_if_local(arena, found->cluster, inputs, error))
        return false;
    if (inputs->machine)
        found->unwritten |= local_host_add_uuids(arena, found->cluster, inputs->machine);
    return narrow_to_visible(arena, found, inputs, NULL, error);
}

// Narrows the cluster that has been found, if there is one.
static bool read_allocation(struct context *context, const struct plan_options *options,
                            struct found_cluster *found, struct inputs *inputs, struct error *error)
{
    struct allocation_options asked = {found->cluster, needs_labels(inputs->request),
                                       .is_single_task = options->request_source};
    struct allocation allocation = {0};
    if (!allocation_read(context, &asked, &allocation, error))
        return false;
    LIST_EACH (notice, &allocation.notices)
        context_notice(context, "%s", *notice);
    if (allocation.ends_at)
        context->allocation_ends_at = allocation.ends_at;
    inputs->unreachable_hosts = allocation.unreachable_hosts;
    if (!allocation.cluster && !options->dry_run) {
        error_fail(error, STATUS_INPUT, "the cluster has none of the hosts of Slurm job %s",
                   context->allocation);
        return error_help(error, "name the hosts as Slurm does, or leave the cluster out; to plan "
                                 "for other hosts, add --dry-run or unset SLURM_JOB_ID");
    }
    if (allocation.cluster)
        *found = (struct found_cluster){allocation.cluster, .unwritten = true};
    return !allocation.cluster || allocation.is_unasked
               ? identify_local_gpus(context->arena, found, inputs, error)
               : discover_if_local(context->arena, found->cluster, inputs, error);
}

static bool read_description(const struct context *context, const char *path,
                             const struct request_file *file, struct found_cluster *found,
                             struct error *error)
{
    struct arena *arena = context->arena;
    if (!path && file->inline_cluster) {
        found->cluster = cluster_read_node(arena, file->inline_cluster, context->host, error);
        return found->cluster;
    }
    if (cluster_file_read(context, path ? path : file->cluster_path, &found->cluster, &found->text,
                          error))
        return true;
    if (path || !file->cluster_path || error->place.source)
        return false;
    error->place = file->cluster_place;
    return error_note(error, "a relative path starts from the request's own folder");
}

// The other boxes of a pool can still take the request.
static bool leave_out_if_driver_fails(const struct context *context, const struct cluster *cluster,
                                      struct inputs *inputs)
{
    struct error warning = {.arena = context->arena};
    if (!cluster_has_other_boxes(cluster) ||
        discover_if_local(context->arena, cluster, inputs, &warning))
        return false;
    const char *name = cluster->hosts.items[cluster->local_host].name;
    error_note(&warning, "so this box, %s, is left out", name);
    context->on_warning(&warning);
    LIST_ADD(context->arena, &inputs->unreachable_hosts, name);
    return true;
}

static bool find_cluster(struct context *context, const struct plan_options *options,
                         const struct request_file *file, struct found_cluster *found,
                         struct inputs *inputs, struct error *error)
{
    bool is_named = options->cluster_path || file->cluster_path || file->inline_cluster;
    if ((is_named || !options->no_default_cluster) &&
        !read_description(context, options->cluster_path, file, found, error))
        return false;
    if (context->allocation)
        return read_allocation(context, options, found, inputs, error);
    if (!found->cluster)
        return discover(context, found, inputs, error);
    // The default cluster is a pool, though its file may not say so.
    found->unwritten = !is_named;
    const struct machine *machine = cluster_find_this_machine(context, found->cluster);
    inputs->machine = found->cluster->local_host != NO_HOST ? machine : NULL;
    return leave_out_if_driver_fails(context, found->cluster, inputs) ||
           identify_local_gpus(context->arena, found, inputs, error);
}

bool inputs_read(struct context *context, const struct plan_options *options, struct inputs *inputs,
                 struct error *error)
{
    struct arena *arena = context->arena;
    if (text_equal(options->request_path, "-") && text_equal(options->cluster_path, "-")) {
        error_fail(error, STATUS_INPUT,
                   "the request and the cluster cannot both be standard input");
        return error_help(error, "put the cluster inside the request, under `cluster:`");
    }
    const struct source *source = options->request_source
                                      ? options->request_source
                                      : source_read(arena, options->request_path, error);
    const struct request_file *file = source ? request_read(arena, source, error) : NULL;
    if (!file)
        return false;

    *inputs =
        (struct inputs){&file->request, .for_store.visibility = getenv("CUDA_VISIBLE_DEVICES")};
    struct found_cluster found = {0};
    if (!find_cluster(context, options, file, &found, inputs, error))
        return false;
    inputs->cluster = found.cluster;
    if (options->dry_run)
        return true;
    struct stored_request stored;
    if (!request_for_store(arena, file, &stored, error))
        return false;
    struct placement_inputs *kept = &inputs->for_store;
    kept->request = stored.text;
    kept->resolved_request = stored.request;
    kept->inline_cluster_at = stored.cluster_at;
    kept->inline_cluster_size = stored.cluster_size;
    kept->cluster = found.unwritten ? cluster_write(arena, found.cluster) : found.text;
    return true;
}
