#include "workflow/agents/launcher.h"

#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hostlist.h"
#include "base/units.h"
#include "engine/host_name.h"
#include "workflow/context.h"
#include "workflow/slurm/job.h"

enum { USUAL_TIMEOUT_SECONDS = 60, LONGEST_TIMEOUT_SECONDS = 86400 };

const char *launcher_name(enum launcher_kind launcher_kind)
{
    return launcher_kind == LAUNCHER_SRUN ? "srun" : "mpirun";
}

static bool is_in_path(struct arena *arena, const char *name)
{
    const char *path = getenv("PATH");
    char *rest = text_format(arena, "%s", path ? path : "/bin:/usr/bin");
    for (const char *folder; (folder = strsep(&rest, ":"));)
        if (access(text_format(arena, "%s/%s", *folder ? folder : ".", name), X_OK) == 0)
            return true;
    return false;
}

// Unless told otherwise, a step asks for GPUs in the job's own words. "One for each task" would
// leave an agent one, and "16 in all" is shared out anew, so those jobs' steps must ask for each
// host's.
static void group_by_gpus(struct arena *arena, const struct strings *hosts, int *groups)
{
    const char *id = getenv("SLURM_JOB_ID");
    struct timed_child scontrol = scontrol_show(arena, "job", id);
    struct slurm_job job;
    struct error ignored = {.arena = arena};
    timed_children_run(arena, &scontrol, 1);
    if (!slurm_job_parse(arena, text_string(&scontrol.output), id, &job, &ignored) ||
        job.gpus_by_host)
        return;

    struct map gpus = {0};
    LIST_EACH (share, &job.shares)
        LIST_EACH (host, &share->hosts)
            map_add(arena, &gpus, *host, strlen(*host), (uint32_t)share->gpus.count);
    for (size_t i = 0; i < hosts->count; i++) {
        uint32_t count = map_find(&gpus, hosts->items[i], strlen(hosts->items[i]));
        groups[i] = count == MAP_ABSENT ? GROUP_USUAL : (int)count;
    }
}

int *launcher_group_hosts(struct arena *arena, enum launcher_kind launcher_kind,
                          const struct strings *hosts)
{
    int *groups = NEW_ARRAY(arena, int, hosts->count);
    const char *this_host = this_host_name(arena);
    for (size_t i = 0; i < hosts->count; i++)
        groups[i] = launcher_kind == LAUNCHER_MPIRUN && host_names_match(this_host, hosts->items[i])
                        ? GROUP_DIRECT
                        : GROUP_USUAL;
    if (launcher_kind == LAUNCHER_SRUN)
        group_by_gpus(arena, hosts, groups);
    return groups;
}

// The step has all that the job has on each host, and shares it with the job's other steps.
static void prepare_srun(struct arena *arena, int group, const struct strings *hosts,
                         const char *program, struct child *launcher)
{
    // srun takes these as options. They would give an agent one task's part of its host, or change
    // what becomes of its streams.
    static const char *const meant_for_tasks[] = {
        "SLURM_CPUS_PER_TASK",
        "SRUN_CPUS_PER_TASK",
        "SLURM_CPUS_PER_GPU",
        "SLURM_TRES_PER_TASK",
        "SLURM_TRES_BIND",
        "SLURM_GPUS",
        "SLURM_GPUS_PER_TASK",
        "SLURM_GPUS_PER_SOCKET",
        "SLURM_GPU_BIND",
        "SLURM_NTASKS_PER_GPU",
        "SLURM_NTASKS_PER_TRES",
        "SLURM_NTASKS_PER_CORE",
        "SLURM_NTASKS_PER_SOCKET",
        "SLURM_DISTRIBUTION",
        "SLURM_HOSTFILE",
        "SLURM_EXACT",
        "SLURM_EXCLUSIVE",
        "SLURM_LABELIO",
        "SLURM_UNBUFFEREDIO",
        "SLURM_STDOUTMODE",
        "SLURM_STDERRMODE",
        "SRUN_OUTPUT",
        "SRUN_ERROR",
    };
    for (size_t i = 0; i < COUNT_OF(meant_for_tasks); i++)
        child_set_variable(arena, launcher, meant_for_tasks[i], NULL);
    CHILD_ADD_WORDS(arena, launcher, "srun", "--job-name=dpengine",
                    text_format(arena, "--nodes=%zu", hosts->count),
                    text_format(arena, "--ntasks=%zu", hosts->count), "--ntasks-per-node=1",
                    text_format(arena, "--nodelist=%s",
                                hostlist_fold_for_slurm(arena, hosts->items, hosts->count)),
                    "--overlap", "--whole", "--cpu-bind=none", "--mpi=none", "--input=all",
                    "--export=ALL", "--kill-on-bad-exit=1", "--wait=0", "--quiet");
    // In a job whose hosts differ, Slurm refuses a step of one host its --gres, and shares out
    // --gpus unevenly among several.
    const char *option = hosts->count == 1 ? "--gpus=" : "--gres=gpu:";
    if (group != GROUP_USUAL)
        CHILD_ADD_WORDS(arena, launcher,
                        group ? text_format(arena, "%s%d", option, group) : "--gres=none");
    CHILD_ADD_WORDS(arena, launcher, program, "agent");
}

// Each host is a program of its own, so that its agent is told its name whatever order mpirun
// takes them in. Open MPI 4 and 5 both read this.
static void prepare_mpirun(struct arena *arena, const struct strings *hosts, const char *program,
                           struct child *launcher)
{
    CHILD_ADD_WORDS(arena, launcher, "mpirun", "--stdin", "all", "--bind-to", "none",
                    "--oversubscribe");
    LIST_EACH (host, hosts) {
        if (host != hosts->items)
            CHILD_ADD_WORDS(arena, launcher, ":");
        CHILD_ADD_WORDS(arena, launcher, "-np", "1", "--host", *host, program, "agent", *host);
    }
}

bool launcher_prepare(struct arena *arena, enum launcher_kind launcher_kind, int group,
                      const struct strings *hosts, struct child *launcher, struct error *error)
{
    if (group != GROUP_DIRECT && !is_in_path(arena, launcher_name(launcher_kind))) {
        error_fail(error, STATUS_SYSTEM, "other hosts are reached through %s, which is not in PATH",
                   launcher_name(launcher_kind));
        return launcher_kind == LAUNCHER_SRUN
                   ? false
                   : error_help(error, "install Open MPI 4 or 5, or use `dpengine plan` and then "
                                       "`dpengine export`");
    }
    char program[PATH_MAX];
    if (!realpath(THIS_PROGRAM, program))
        return error_fail(error, STATUS_SYSTEM, "cannot find this program's own file: %s",
                          strerror(errno));

    *launcher = (struct child){0};
    // This machine's list means nothing on another.
    child_set_variable(arena, launcher, "CUDA_VISIBLE_DEVICES", NULL);
    const char *path = text_copy(arena, program, strlen(program));
    if (group == GROUP_DIRECT)
        CHILD_ADD_WORDS(arena, launcher, path, "agent", hosts->items[0]);
    else if (launcher_kind == LAUNCHER_SRUN)
        prepare_srun(arena, group, hosts, path, launcher);
    else
        prepare_mpirun(arena, hosts, path, launcher);
    return true;
}

struct child launcher_self_test(struct arena *arena)
{
    struct child launcher = {0};
    CHILD_ADD_WORDS(arena, &launcher, "mpirun", "-np", "1", "--host", "localhost", "true");
    return launcher;
}

bool launcher_timeout(int64_t *seconds, struct error *error)
{
    const char *text = getenv("DPENGINE_HOST_TIMEOUT");
    *seconds = USUAL_TIMEOUT_SECONDS;
    if (text && *text && !units_parse_duration(text, (struct place){0}, seconds, error))
        return error_note(error, "that is the value of DPENGINE_HOST_TIMEOUT");
    if (*seconds > 0 && *seconds <= LONGEST_TIMEOUT_SECONDS)
        return true;
    error_fail(error, STATUS_INPUT, "DPENGINE_HOST_TIMEOUT must be from 1s to 24h");
    return error_help(error, "unset it, for a minute");
}

enum launcher_kind launcher_choose(bool launching)
{
    const char *job = getenv("SLURM_JOB_ID");
    return job && *job ? LAUNCHER_SRUN : launching ? LAUNCHER_MPIRUN : LAUNCHER_NONE;
}
