#include "workflow/slurm/allocation.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hostlist.h"
#include "cuda/discover.h"
#include "engine/visibility.h"
#include "os/timed_child.h"

enum { SQUEUE_MS = 5000 };

bool allocation_hosts(struct arena *arena, struct strings *hosts, struct error *error)
{
    const char *list = getenv("SLURM_JOB_NODELIST");
    *hosts = (struct strings){0};
    if (!list || !*list || hostlist_expand(arena, list, (struct place){0}, hosts, error))
        return true;
    return error_note(error, "that is the value of SLURM_JOB_NODELIST");
}

struct cluster *allocation_describe_host(struct arena *arena, const char *name, struct error *error)
{
    // Slurm numbers GPUs in this order, whatever the job's environment says.
    setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID", 1);
    const struct machine *machine = machine_discover(arena, error);
    if (!machine)
        return NULL;
    struct host_kind kind = machine->kind;
    if (machine->fabric)
        LIST_ADD(arena, &kind.labels, (struct pair){FABRIC_LABEL, machine->fabric});
    struct cluster *cluster = cluster_new(arena);
    cluster_add_host(arena, cluster,
                     (struct host){name, cluster_add_kind(arena, cluster, kind), ROOT_DOMAIN});
    cluster->local_host = 0;
    const char *visible = kind.gpus->count ? getenv("CUDA_VISIBLE_DEVICES") : NULL;
    return visibility_narrow_local(arena, cluster, visible, &machine->cuda_order, error) ? cluster
                                                                                         : NULL;
}

// squeue fails on a single job that Slurm has forgotten, as it does when the controller is down.
// Given a list, even of one job twice, it just leaves such jobs out.
void allocations_ended(struct arena *arena, const char *const *ids, size_t count, bool *ended)
{
    if (!count)
        return;
    struct text jobs = {.arena = arena};
    text_add_string(&jobs, "--jobs=");
    for (size_t i = 0; i < count; i++)
        text_add_format(&jobs, "%s,", ids[i]);
    text_add_string(&jobs, ids[0]);
    struct timed_child squeue = {.deadline_ms = SQUEUE_MS};
    CHILD_ADD_WORDS(arena, &squeue.child, "squeue", "--noheader", "--all", "--format=%A",
                    jobs.bytes);
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, "SQUEUE_", strlen("SQUEUE_")) == 0)
            child_set_variable(arena, &squeue.child, text_copy(arena, *entry, strcspn(*entry, "=")),
                               NULL);
    timed_children_run(arena, &squeue, 1);
    if (!timed_child_succeeded(&squeue))
        return;
    const char *listed = text_format(arena, "\n%s", text_string(&squeue.output));
    for (size_t i = 0; i < count; i++)
        ended[i] = !strstr(listed, text_format(arena, "\n%s\n", ids[i]));
}
