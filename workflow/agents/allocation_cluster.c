#include "workflow/agents/allocation_cluster.h"

#include <stdlib.h>

#include "base/hostlist.h"
#include "config/cluster.h"
#include "config/import/slurm.h"
#include "config/source.h"
#include "os/timed_child.h"
#include "workflow/agents/agents.h"
#include "workflow/slurm/allocation.h"
#include "workflow/slurm/job.h"

enum { DISCOVERY_SECONDS = 60 };

// The allocation as Slurm describes it, and as its hosts describe themselves.
struct allocation_reader {
    struct arena *arena;
    struct strings hosts;
    struct slurm_job job;
    const struct cluster *from_slurm;
    const struct host_kind **from_hosts; // for each host; NULL where it did not answer
};

enum { QUERY_JOB, QUERY_NODES, QUERY_TOPOLOGY, QUERIES };

static void ask_scontrol(struct allocation_reader *reader, const char *id,
                         struct timed_child *queries)
{
    const char *nodes =
        hostlist_fold_for_slurm(reader->arena, reader->hosts.items, reader->hosts.count);
    queries[QUERY_JOB] = scontrol_show(reader->arena, "job", id);
    queries[QUERY_NODES] = scontrol_show(reader->arena, "nodes", nodes);
    queries[QUERY_TOPOLOGY] = scontrol_show(reader->arena, "topology", NULL);
    timed_children_run(reader->arena, queries, QUERIES);
}

static bool read_answers(struct allocation_reader *reader, const char *id,
                         const struct timed_child *queries, struct error *error)
{
    struct arena *arena = reader->arena;
    struct sources sources = {0};
    for (int i = 0; i < QUERIES; i++) {
        bool lacks_topology =
            i == QUERY_TOPOLOGY && queries[i].child.state == CHILD_EXITED && queries[i].child.code;
        if (lacks_topology)
            continue;
        if (!timed_child_succeeded(&queries[i])) {
            error_fail(error, STATUS_SYSTEM, "cannot learn of Slurm job %s: scontrol %s", id,
                       timed_child_outcome(arena, &queries[i]));
            return error_help(error, "if this shell is not inside that job, unset SLURM_JOB_ID");
        }
        const struct source *source = source_from_bytes(
            arena, "<scontrol>", text_string(&queries[i].output), queries[i].output.length, error);
        if (!source ||
            (i == QUERY_JOB && !slurm_job_parse(arena, source->text, id, &reader->job, error)))
            return false;
        if (i != QUERY_JOB)
            LIST_ADD(arena, &sources, source);
    }
    if (!reader->job.running) {
        error_fail(error, STATUS_INPUT, "Slurm job %s is not running", id);
        return error_help(error, "if this shell has outlived it, unset SLURM_JOB_ID");
    }
    struct imported imported = {0};
    if (!slurm_import(arena, &sources, &(struct slurm_options){.only_hosts = reader->hosts},
                      &imported, error))
        return false;
    reader->from_slurm = imported.cluster;
    return true;
}

static const struct host_kind *kind_in_reply(struct arena *arena, struct agent_host *host)
{
    struct error error = {.arena = arena, .message = host->reply.bytes};
    const struct source *source =
        host->reply.verb == VERB_ANSWER
            ? source_from_bytes(arena, host->name, host->reply.bytes, host->reply.length, &error)
            : NULL;
    const struct cluster *cluster = source ? cluster_read(arena, source, NULL, &error) : NULL;
    if (!cluster)
        host->why_unreachable = error.message;
    return cluster ? cluster_kind(cluster, 0) : NULL;
}

static bool ask_hosts(struct allocation_reader *reader, struct allocation *allocation,
                      struct error *error)
{
    struct arena *arena = reader->arena;
    size_t count = reader->hosts.count;
    struct agent_host *hosts = NEW_ARRAY(arena, struct agent_host, count);
    for (size_t i = 0; i < count; i++)
        hosts[i].name = reader->hosts.items[i];
    struct agents *agents = agents_open(arena, LAUNCHER_SRUN, hosts, count, false, error);
    if (!agents)
        return false;
    agents_send(agents, message_of_text(WIRE_ALL_HOSTS, VERB_DESCRIBE, 0, NULL));
    agents_gather(agents, DISCOVERY_SECONDS);
    agents_close(agents);

    for (size_t i = 0; i < count; i++) {
        if (!hosts[i].why_unreachable)
            reader->from_hosts[i] = kind_in_reply(arena, &hosts[i]);
        if (hosts[i].why_unreachable) {
            LIST_ADD(arena, &allocation->unreachable_hosts, hosts[i].name);
            LIST_ADD(arena, &allocation->notices, agents_unreachable_text(arena, &hosts[i]));
        }
    }
    if (allocation->unreachable_hosts.count < count)
        return true;
    error_fail(error, STATUS_SYSTEM, "no host of the allocation answered");
    return error_note(error, "%s", allocation->notices.items[0]);
}

// What a host found for itself, within what Slurm gave the job. One that found no GPU where Slurm
// has some keeps Slurm's, and so fails its check instead of passing for a CPU host.
static struct host_kind kind_of_host(const struct allocation_reader *reader, uint32_t host,
                                     const struct slurm_host_amount *share)
{
    const struct host_kind *from_slurm = cluster_kind(reader->from_slurm, host);
    const struct host_kind *from_host = reader->from_hosts[host];
    bool found_gpus = from_host && from_host->gpus->count;
    struct host_kind kind = found_gpus ? *from_host : *from_slurm;
    if (found_gpus)
        LIST_EACH (label, &from_slurm->labels)
            LIST_ADD(reader->arena, &kind.labels, *label);
    if (!share)
        return kind;
    kind.cpus = share->cpus ? share->cpus : kind.cpus;
    kind.memory = share->memory ? share->memory : kind.memory;
    if (from_slurm->gpus->count && (!found_gpus || !share->gpus.count)) {
        kind.visible = (struct gpu_list){share->gpus.items, 0};
        while (kind.visible.count < share->gpus.count &&
               share->gpus.items[kind.visible.count] < kind.gpus->count)
            kind.visible.count++;
    }
    return kind;
}

static const char *fabric_of(const struct cluster *cluster, uint32_t host)
{
    LIST_EACH (label, &cluster_kind(cluster, host)->labels)
        if (text_equal(label->key, FABRIC_LABEL))
            return label->value;
    return NULL;
}

// The outermost level, if any, in each of whose domains the hosts share one NVLink fabric.
static uint32_t nvlink_depth_of(struct arena *arena, const struct cluster *cluster)
{
    for (uint32_t depth = 1; depth <= cluster->levels.count; depth++) {
        const char **fabrics = NEW_ARRAY(arena, const char *, cluster->domains.count);
        bool agreed = true;
        for (uint32_t host = 0; host < cluster->hosts.count && agreed; host++) {
            const char **known = &fabrics[cluster_domain_at(cluster, host, depth)];
            const char *fabric = fabric_of(cluster, host);
            agreed = fabric && (!*known || text_equal(*known, fabric));
            *known = fabric;
        }
        if (agreed)
            return depth;
    }
    return 0;
}

static struct cluster *cluster_of(const struct allocation_reader *reader)
{
    struct arena *arena = reader->arena;
    const struct cluster *from_slurm = reader->from_slurm;
    const struct slurm_host_amount **shares =
        NEW_ARRAY(arena, const struct slurm_host_amount *, from_slurm->hosts.count);
    LIST_EACH (share, &reader->job.shares)
        LIST_EACH (name, &share->hosts)
            if (cluster_find_host(from_slurm, *name) != NO_HOST)
                shares[cluster_find_host(from_slurm, *name)] = share;

    struct cluster *cluster = cluster_new(arena);
    cluster->levels = from_slurm->levels;
    for (uint32_t host = 0; host < from_slurm->hosts.count; host++) {
        const char *path[MAX_LEVELS];
        for (uint32_t level = 0; level < from_slurm->levels.count; level++)
            path[level] =
                from_slurm->domains.items[cluster_domain_at(from_slurm, host, level + 1)].name;
        uint32_t kind = cluster_add_kind(arena, cluster, kind_of_host(reader, host, shares[host]));
        cluster_add_host(arena, cluster,
                         (struct host){from_slurm->hosts.items[host].name, kind,
                                       cluster_add_domain(arena, cluster, path)});
    }
    cluster->nvlink_depth = nvlink_depth_of(arena, cluster);
    return cluster;
}

bool allocation_read(const struct context *context, struct allocation *allocation,
                     struct error *error)
{
    struct arena *arena = context->arena;
    struct allocation_reader reader = {.arena = arena};
    struct timed_child queries[QUERIES] = {0};
    *allocation = (struct allocation){0};
    if (!allocation_hosts(arena, &reader.hosts, error))
        return false;
    if (reader.hosts.count)
        ask_scontrol(&reader, context->allocation, queries);
    // A container inside a job has Slurm's variables, but seldom its commands.
    if (queries[QUERY_JOB].child.state == CHILD_NOT_STARTED) {
        if (reader.hosts.count > 1)
            LIST_ADD(arena, &allocation->notices,
                     "scontrol cannot be run here, so the cluster is this machine alone");
        return (allocation->cluster = allocation_describe_host(arena, context->host, error));
    }
    if (!read_answers(&reader, context->allocation, queries, error))
        return false;

    reader.from_hosts = NEW_ARRAY(arena, const struct host_kind *, reader.hosts.count);
    const char *only = reader.hosts.count == 1 ? reader.hosts.items[0] : NULL;
    bool is_here = only && text_equal(only, getenv("SLURMD_NODENAME"));
    const struct cluster *here = is_here ? allocation_describe_host(arena, only, error) : NULL;
    if (is_here ? !here : !ask_hosts(&reader, allocation, error))
        return false;
    if (here)
        reader.from_hosts[0] = cluster_kind(here, 0);
    allocation->cluster = cluster_of(&reader);
    allocation->cluster->local_host = here ? 0 : NO_HOST;
    allocation->ends_at = reader.job.ends_at;
    return true;
}
