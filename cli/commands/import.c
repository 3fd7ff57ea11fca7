#include <stdint.h>
#include <stdio.h>

#include "cli/command.h"
#include "report/error.h"
#include "workflow/import.h"

static const struct option_spec options[] = {
    {.name = "hosts",
     .argument = "LIST",
     .help = "the hosts that look like this one; for slurm and kubernetes, the hosts to keep"},
    {.name = "into",
     .argument = "FILE",
     .help = "print this cluster file, filled in from the import"},
    {.name = "levels",
     .argument = "LIST",
     .help = "outermost first: for kubernetes the node labels that are levels, each LABEL or "
             "NAME=LABEL; for slurm, names for the levels"},
    {.name = "labels", .argument = "LIST", .help = "the Kubernetes node labels to keep as labels"},
    {.name = "topology", .argument = "NAME", .help = "the one to read of those in topology.yaml"},
    {0},
};

static bool run(struct invocation *invocation, struct error *error)
{
    const struct strings *operands = &invocation->operands;
    struct import_order order = {
        .kind = operands->items[0],
        .paths = {.items = operands->items + 1, .count = operands->count - 1},
        .hosts = invocation_option(invocation, "hosts"),
        .into = invocation_option(invocation, "into"),
        .levels = invocation_option(invocation, "levels"),
        .labels = invocation_option(invocation, "labels"),
        .topology = invocation_option(invocation, "topology"),
    };
    struct strings notices = {0};
    const char *text = import_cluster(invocation->arena, &order, &notices, error);
    if (!text)
        return false;
    fputs(text, stdout);
    if (!output_flush(error))
        return false;
    struct terminal errors = terminal_open(stderr);
    LIST_EACH (notice, &notices)
        report_notice(&errors, "%s", *notice);
    return true;
}

const struct command import_command = {
    .name = "import",
    .summary = "print a cluster file from this machine, or from another system's description",
    .operands = "KIND [FILE...]",
    .first_operand_choices = IMPORT_KINDS,
    .description =
        "Prints a cluster file that `plan` accepts as it is. KIND is local (this machine); "
        "nvidia-smi (the output of topo -m, -L and --query-gpu as CSV); hwloc (lstopo's XML, one "
        "file a host); slurm (slurm.conf, gres.conf, topology.conf, topology.yaml, or the output "
        "of scontrol, which is asked if no file is given); or kubernetes (kubectl get nodes as "
        "JSON or YAML).\n\n"
        "Hosts that are down, drained or unschedulable are left out, and so is whatever the "
        "source does not say. Notices on standard error list both. No file is changed, not even "
        "that of --into.",
    .examples = "dpengine import slurm > cluster.yaml  # ask scontrol\n"
                "nvidia-smi topo -m | dpengine import nvidia-smi - --into cluster.yaml "
                "--hosts 'gpu[001-128]'  # add those hosts' links\n"
                "kubectl get nodes -o json | dpengine import kubernetes - --levels "
                "topology.kubernetes.io/zone  # zones become a level\n",
    .options = options,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
