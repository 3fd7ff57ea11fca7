#include "cuda/discover.h"

#include <pwd.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cuda/driver.h"
#include "cuda/machine_message.h"
#include "cuda/message.h"
#include "cuda/sysfs.h"
#include "cuda/worker_child.h"

// Compositors and browsers compute a little. A simulator that both draws and trains takes more.
#define MOST_DESKTOP_MEMORY (1ULL << 30)

// These are as much of each name as the kernel keeps.
#define MPS_SERVER "nvidia-cuda-mps"
// They use CUDA to encode the screen, and may draw nothing themselves.
static const char *const remote_desktops[] = {"gnome-remote-de", "nxnode.bin", "nxcodec.bin",
                                              "rustdesk",        "sunshine",   "dcvagent"};

static void find_cpus_and_memory(struct arena *arena, struct host_kind *kind)
{
    cpu_set_t allowed[8];
    bool known = sched_getaffinity(0, sizeof allowed, allowed) == 0;
    long cpus = known ? CPU_COUNT_S(sizeof allowed, allowed) : sysconf(_SC_NPROCESSORS_ONLN);
    kind->cpus = 1000 * (uint64_t)cpus;
    kind->memory = sysfs_physical_memory();
    sysfs_apply_limits(arena, "", kind);
}

static void look_up_process(struct arena *arena, struct gpu_process *process)
{
    const char *name = sysfs_line(arena, text_format(arena, "/proc/%d/comm", process->pid));
    // A process may call itself anything, and the kernel may cut a character in two.
    process->name = name ? text_printable(arena, name) : NULL;
    struct stat status;
    if (stat(text_format(arena, "/proc/%d", process->pid), &status) == 0) {
        const struct passwd *user = getpwuid(status.st_uid);
        process->user = user ? text_format(arena, "%s", user->pw_name)
                             : text_format(arena, "%u", status.st_uid);
    }
}

static bool is_of_desktop(const struct gpu_process *process)
{
    bool draws = process->draws;
    for (size_t i = 0; i < COUNT_OF(remote_desktops); i++)
        draws |= text_equal(process->name, remote_desktops[i]);
    return draws && process->memory < MOST_DESKTOP_MEMORY;
}

struct machine *machine_of_worker(struct arena *arena, const json_t *answer)
{
    struct machine *machine = machine_from_message(arena, answer);
    if (!machine)
        return NULL;
    for (uint32_t i = 0; i < machine->kind.gpus->count; i++) {
        struct gpu_state *state = &machine->states[i];
        size_t kept = 0;
        LIST_EACH (process, &state->processes) {
            look_up_process(arena, process);
            if (!text_equal(process->name, MPS_SERVER) && !is_of_desktop(process))
                state->processes.items[kept++] = *process;
        }
        state->processes.count = kept;
    }
    find_cpus_and_memory(arena, &machine->kind);
    return machine;
}

struct discovery_reply {
    struct arena *arena;
    struct machine *machine;
    const char *step, *problem;
};

static void read_line(void *context, const char *line)
{
    struct discovery_reply *reply = context;
    json_t *message = json_loads(line, 0, NULL);
    if (json_object_get(message, "step"))
        reply->step = message_string(reply->arena, message, "step");
    else if (json_object_get(message, "error"))
        reply->problem = message_string(reply->arena, message, "error");
    else if (json_object_get(message, "gpus"))
        reply->machine = machine_of_worker(reply->arena, message);
    json_decref(message);
}

bool driver_is_broken(struct error *error, const char *problem)
{
    error_fail(error, STATUS_SYSTEM, DRIVER_IS_BROKEN "%s", problem);
    if (strstr(problem, FABRIC_MANAGER_IS_DOWN))
        return error_help(
            error, "see `systemctl status nvidia-fabricmanager`; its version must be the driver's");
    return error_help(error, "see what `nvidia-smi` says; after an update of the driver, reboot");
}

static const struct machine *ask_worker(struct arena *arena, bool is_survey, struct error *error)
{
    if (!driver_is_present())
        return machine_of_worker(arena, NULL);

    struct worker_timeouts timeouts;
    if (!worker_timeouts_read(&timeouts, error))
        return NULL;
    struct discovery_reply reply = {arena, .step = "starting"};
    struct timed_child worker = worker_child(arena, is_survey ? "survey" : "discover", timeouts);
    // The longer deadline is for starting CUDA.
    if (is_survey)
        worker.deadline_ms = timeouts.working_ms;
    worker.on_line = read_line;
    worker.context = &reply;
    timed_children_run(arena, &worker, 1);
    // Its answer stands even if the driver then keeps it from exiting.
    if (reply.machine)
        return reply.machine;

    driver_is_broken(error, reply.problem
                                ? reply.problem
                                : text_format(arena, "while %s, the worker %s", reply.step,
                                              timed_child_outcome(arena, &worker)));
    return NULL;
}

const struct machine *machine_discover(struct arena *arena, struct error *error)
{
    return ask_worker(arena, false, error);
}

const struct machine *machine_survey(struct arena *arena, struct error *error)
{
    return ask_worker(arena, true, error);
}

struct cluster *machine_cluster(struct arena *arena, const struct machine *machine,
                                const char *name)
{
    struct cluster *cluster = cluster_new(arena);
    uint32_t kind = cluster_add_kind(arena, cluster, machine->kind);
    cluster_add_host(arena, cluster, (struct host){name, kind, ROOT_DOMAIN});
    cluster->local_host = 0;
    return cluster;
}

bool gpu_process_may_be_of(const struct gpu_process *process, const char *user)
{
    return !process->user || text_equal(process->user, user);
}

const char *gpu_process_text(struct arena *arena, const struct gpu_process *process)
{
    struct text text = {.arena = arena};
    text_add_format(&text, "it is in use by process %d", process->pid);
    if (process->name)
        text_add_format(&text, " (%s)", process->name);
    if (process->user)
        text_add_format(&text, " of %s", process->user);
    return text_string(&text);
}
