#include <stdint.h>
#include <stdio.h>

#include "cli/command.h"
#include "workflow/import.h"

static struct {
    struct import_arguments order;
} options;

static const struct option_spec option_table[] = {
    {"hosts", OPTION_TEXT(options.order.hosts, "LIST"),
     .help = "apply the description to these hosts; for a whole cluster or network, keep only "
             "these hosts"},
    {"into", OPTION_TEXT(options.order.into, "FILE"),
     .help = "add the import to this cluster file, and print the result"},
    {"levels", OPTION_TEXT(options.order.levels, "LIST"),
     .help = "name the network's levels, outermost first: for kubernetes, node labels, each as "
             "LABEL or NAME=LABEL; otherwise any names"},
    {"labels", OPTION_TEXT(options.order.labels, "LIST"),
     .help = "keep these Kubernetes node labels as host labels"},
    {"tolerate", OPTION_TEXT(options.order.tolerate, "LIST"),
     .help = "keep Kubernetes nodes that have taints with these keys"},
    {"gpu-resource", OPTION_TEXT(options.order.gpu_resource, "LIST"),
     .help = "count these Kubernetes resources as whole GPUs"},
    {"topology", OPTION_TEXT(options.order.topology, "NAME"),
     .help = "read this topology from Slurm's topology.yaml"},
    {0},
};

static bool run(struct invocation *invocation, struct error *error)
{
    const struct strings *operands = &invocation->operands;
    options.order.kind = operands->items[0];
    options.order.paths = (struct strings){operands->items + 1, .count = operands->count - 1};
    struct strings notices = {0};
    const char *text = import_cluster(invocation->arena, &options.order, &notices, error);
    if (!text)
        return false;
    fputs(text, stdout);
    if (!output_flush(error))
        return false;
    print_notices(&notices);
    return true;
}

const struct command import_command = {
    .name = "import",
    .summary =
        "print a cluster file from this machine, other hosts, or another system's description",
    .operands = "KIND [FILE...]",
    .first_operand_choices = IMPORT_KINDS,
    .description =
        "Prints a cluster file that `plan` accepts as it is. KIND says what to read: local "
        "(this machine); ssh (the hosts that follow, or those in a hostfile such as ./hosts, asked "
        "through your own ssh); nvidia-smi (the output of topo -m, -L and --query-gpu as CSV); "
        "hwloc "
        "(lstopo's XML, one file for each host); slurm (slurm.conf, gres.conf, topology.conf, "
        "topology.yaml or the output of scontrol; with no file, it runs scontrol); "
        "kubernetes (the output of kubectl get nodes,pods -A, as JSON or YAML); infiniband (the "
        "output of ibnetdiscover, with or without -p); or aws (the pages of aws ec2 "
        "describe-instance-topology, and any file that pairs instance ids with host names).\n\n"
        "Hosts that are down, drained or unschedulable are left out, and so are details that "
        "the source does not give. Notices on standard error say what was left out. No file "
        "is changed, not even the one that --into names.",
    .examples = "dpengine import ssh 'lab[1-3]' > cluster.yaml  # make a pool of three boxes\n"
                "dpengine import slurm > cluster.yaml  # read the cluster from scontrol\n"
                "nvidia-smi topo -m | dpengine import nvidia-smi - --into cluster.yaml "
                "--hosts 'gpu[001-128]'  # add the GPUs' links to those hosts\n"
                "ibnetdiscover | dpengine import infiniband - --into cluster.yaml  # add levels, "
                "rails and speeds, and report damage\n"
                "kubectl get nodes,pods -A -o json | dpengine import kubernetes - --levels "
                "topology.kubernetes.io/zone  # make zones a network level\n",
    .options = option_table,
    .least_operands = 1,
    .most_operands = SIZE_MAX,
    .run = run,
};
