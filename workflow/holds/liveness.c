// The first of these that applies decides:
//
//     its lease file is locked                                   alive
//     a process in sight carries its number                      alive
//     it has a lease file here, which its processes would lock   over
//     it began since this machine booted                         over, or unknown if we cannot see
//                                                                into its PID namespace
//     it began on this machine, before the last boot             over
//     Slurm has started its job again                            over
//     otherwise                                                  unknown
#include "workflow/holds/liveness.h"

#include <sys/sysinfo.h>
#include <unistd.h>

#include "os/clock.h"
#include "workflow/holds/lease_file.h"
#include "workflow/this_machine.h"

static bool has_process(struct liveness_probe *probe, const char *identity)
{
    uint64_t number = run_identity_number(identity);
    if (!probe->has_searched) {
        if (run_number_leader_lives(number)) // saves the search of /proc
            return true;
        probe->processes = run_numbers_of_processes(probe->arena);
        probe->has_searched = true;
    }
    return run_numbers_have(&probe->processes, number);
}

// Machines may share a name, and clones an id too. But a run of another boot that began while this
// machine was up cannot be this machine's.
static bool began_before_reboot(struct arena *arena, struct run_origin there,
                                struct run_origin here)
{
    const char *machine_id = this_machine_id(arena);
    struct sysinfo system;
    if (!text_equal(there.host, here.host) || sysinfo(&system) != 0)
        return false;
    return there.began <= clock_now_ms() / 1000 - system.uptime &&
           (!there.machine_id || text_equal(there.machine_id, machine_id));
}

enum liveness run_liveness(struct liveness_probe *probe, const char *identity, int lease_file)
{
    if (lease_file >= 0)
        return lease_file_is_locked(lease_file) || has_process(probe, identity) ? LIVENESS_ALIVE
                                                                                : LIVENESS_OVER;

    struct run_origin there = run_identity_origin(probe->arena, identity);
    if (!probe->here.boot)
        probe->here = run_origin_here(probe->arena);
    struct run_origin here = probe->here;
    if (!text_equal(there.boot, here.boot)) {
        // A job that Slurm starts again keeps its id, and perhaps not the host that led its run.
        bool requeued = text_equal(there.slurm_job, here.slurm_job) &&
                        !text_equal(there.slurm_restarts, here.slurm_restarts);
        return requeued || began_before_reboot(probe->arena, there, here) ? LIVENESS_OVER
                                                                          : LIVENESS_UNKNOWN;
    }

    lease_file = lease_file_open(probe->arena, lease_file_name(probe->arena, identity));
    if (lease_file >= 0) {
        enum liveness liveness = run_liveness(probe, identity, lease_file);
        close(lease_file);
        return liveness;
    }
    if (has_process(probe, identity))
        return LIVENESS_ALIVE;
    return run_origin_sees(&here, &there) ? LIVENESS_OVER : LIVENESS_UNKNOWN;
}
