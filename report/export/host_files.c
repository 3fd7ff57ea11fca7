// --to slurm and --to mpi: a line for each task. They carry no environment; --to env goes with
// them.
#include "report/export/kinds.h"

#define TASK_COMMAND "sh -c '. ./env.sh && exec COMMAND'"

bool export_slurm(struct exporter *exporter, struct error *error)
{
    (void)error;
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

// A rankfile must bind each rank to CPUs, by hwloc's logical numbers, which a cluster file does not
// have. So each rank is bound to every socket, in the one spelling that Open MPI 4 and 5 both read.
// The script of --to env then narrows the binding.
bool export_mpi(struct exporter *exporter, struct error *error)
{
    (void)error;
    for (const struct task *task = exporter->first;
         task < exporter->end && exporter_continue(exporter); task++) {
        exporter_put(exporter, "rank ");
        text_add_number(&exporter->out, task - exporter->first);
        exporter_put(exporter, "=");
        exporter_put(exporter, task_host(&exporter->tasks, task));
        exporter_put(exporter, " slot=S*\n");
    }
    exporter_notice(
        exporter,
        "with --to env saved as env.sh, and Open MPI 4: mpirun -np %td -rf FILE " TASK_COMMAND,
        exporter->end - exporter->first);
    exporter_notice(exporter,
                    "Open MPI 5 takes, for -rf, --map-by rankfile:file=FILE:oversubscribe "
                    "--hostfile HOSTS, with --to slurm saved as HOSTS");
    return true;
}
