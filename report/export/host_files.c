// --to slurm and --to mpi: a line for each task. They carry no environment; --to env goes with
// them.
#include "report/export/kinds.h"

#define TASK_COMMAND "sh -c '. ./env.sh && exec COMMAND'"

bool export_slurm(struct exporter *exporter, struct error *error)
{
    if (!exporter_require_plain_hosts(exporter, error))
        return false;
    for (const struct task *task = exporter->first;
         task < exporter->end && exporter_continue(exporter); task++) {
        exporter_put(exporter, task_host(&exporter->tasks, task));
        exporter_put(exporter, "\n");
    }
    exporter_notice(
        exporter,
        "with --to env saved as env.sh, inside the allocation: SLURM_HOSTFILE=FILE srun "
        "--distribution=arbitrary --ntasks=%td " TASK_COMMAND,
        exporter->end - exporter->first);
    exporter_notice(exporter, "leave out --gpus-per-task, which hides a task's NVLink peers");
    return true;
}

// A rankfile counts CPUs in hwloc's logical order, and a cluster file in the kernel's, so no task
// is bound here.
bool export_mpi(struct exporter *exporter, struct error *error)
{
    if (!exporter_require_plain_hosts(exporter, error))
        return false;
    for (const struct task *task = exporter->first;
         task < exporter->end && exporter_continue(exporter); task++) {
        exporter_put(exporter, "rank ");
        text_add_number(&exporter->out, task - exporter->first);
        exporter_put(exporter, "=");
        exporter_put(exporter, task_host(&exporter->tasks, task));
        exporter_put(exporter, " slot=*\n");
    }
    exporter_notice(exporter,
                    "with --to env saved as env.sh: mpirun -np %td --rankfile FILE " TASK_COMMAND,
                    exporter->end - exporter->first);
    return true;
}
