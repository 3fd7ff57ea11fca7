#include "workflow/agents/launcher.h"

#include <stdlib.h>

#include "base/units.h"
#include "engine/host_name.h"
#include "workflow/agents/programs.h"
#include "workflow/agents/ssh.h"
#include "workflow/context.h"
#include "workflow/slurm/srun.h"

enum { USUAL_TIMEOUT_SECONDS = 60, LONGEST_TIMEOUT_SECONDS = 86400 };
enum { USUAL_LOST_SECONDS = 6, HOSTS_PER_LOST_SECOND = 128 };

const char *launcher_name(enum launcher_kind launcher_kind)
{
    return launcher_kind == LAUNCHER_SRUN  ? "srun"
           : launcher_kind == LAUNCHER_SSH ? "ssh"
                                           : "mpirun";
}

int *launcher_group_hosts(struct arena *arena, enum launcher_kind launcher_kind,
                          const struct strings *hosts)
{
    int *groups = NEW_ARRAY(arena, int, hosts->count);
    const char *this_host = this_host_name(arena);
    for (size_t i = 0; i < hosts->count; i++)
        groups[i] = launcher_kind != LAUNCHER_SRUN && host_names_match(this_host, hosts->items[i])
                        ? GROUP_DIRECT
                        : GROUP_USUAL;
    if (launcher_kind == LAUNCHER_SRUN)
        srun_group_hosts(arena, hosts, groups);
    return groups;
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
                      const struct strings *hosts, const struct strings *srun_options,
                      struct child *launcher, struct error *error)
{
    *launcher = (struct child){0};
    // This machine's list means nothing on another.
    child_set_variable(arena, launcher, "CUDA_VISIBLE_DEVICES", NULL);
    if (group != GROUP_DIRECT && launcher_kind == LAUNCHER_SSH)
        return ssh_prepare(arena, hosts->items[0], (const char *[]){"agent", hosts->items[0], NULL},
                           launcher, error);
    if (group != GROUP_DIRECT && !program_is_in_path(arena, launcher_name(launcher_kind))) {
        error_fail(error, STATUS_SYSTEM, "other hosts are reached through %s, which is not in PATH",
                   launcher_name(launcher_kind));
        return launcher_kind == LAUNCHER_SRUN
                   ? false
                   : error_help(error, "install Open MPI 4 or 5, or write `launcher: ssh` in the "
                                       "cluster file");
    }
    const char *path = program_own_path(error);
    if (!path)
        return false;
    if (group == GROUP_DIRECT)
        CHILD_ADD_WORDS(arena, launcher, path, "agent", hosts->items[0]);
    else if (launcher_kind == LAUNCHER_MPIRUN)
        prepare_mpirun(arena, hosts, path, launcher);
    else
        srun_prepare(arena, group, hosts, path, srun_options, launcher);
    return true;
}

struct child launcher_self_test(struct arena *arena)
{
    struct child launcher = {0};
    CHILD_ADD_WORDS(arena, &launcher, "mpirun", "-np", "1", "--host", "localhost", "true");
    return launcher;
}

static bool read_time(const char *variable, int64_t usual, int64_t *seconds, struct error *error)
{
    const char *text = getenv(variable);
    *seconds = usual;
    if (text && *text && !units_parse_duration(text, (struct place){0}, seconds, error))
        return error_note(error, "that is the value of %s", variable);
    if (*seconds > 0 && *seconds <= LONGEST_TIMEOUT_SECONDS)
        return true;
    error_fail(error, STATUS_INPUT, "%s must be from 1s to 24h", variable);
    return error_help(error, "unset it, for %jd s", (intmax_t)usual);
}

bool launcher_timeout(int64_t *seconds, struct error *error)
{
    return read_time("DPENGINE_HOST_TIMEOUT", USUAL_TIMEOUT_SECONDS, seconds, error);
}

bool launcher_lost_after(size_t hosts, int64_t *seconds, struct error *error)
{
    int64_t usual = USUAL_LOST_SECONDS + (int64_t)hosts / HOSTS_PER_LOST_SECOND;
    return read_time("DPENGINE_LOST_AFTER", usual, seconds, error);
}

enum launcher_kind launcher_for(const struct cluster *cluster, bool launching)
{
    const char *job = getenv("SLURM_JOB_ID");
    if (cluster->is_example)
        return LAUNCHER_NONE;
    if (job && *job)
        return LAUNCHER_SRUN;
    if (cluster->launcher == CLUSTER_LAUNCHER_SSH)
        return LAUNCHER_SSH;
    if (!launching)
        return LAUNCHER_NONE;
    struct arena scratch = {0};
    bool has_mpirun = cluster->launcher || program_is_in_path(&scratch, "mpirun");
    arena_free(&scratch);
    return has_mpirun ? LAUNCHER_MPIRUN : LAUNCHER_SSH;
}

bool launcher_refuse_example(const struct cluster *cluster, struct error *error)
{
    if (!cluster->is_example)
        return true;
    error_fail(error, STATUS_INPUT, "this cluster is an example, so nothing can run on it");
    return error_help(error, "remove `cluster:` from the request to use this machine or the Slurm "
                             "allocation, or give --cluster FILE");
}
