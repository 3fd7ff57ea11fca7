#include "workflow/run/shell_hold.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/environment.h"
#include "workflow/holds/lease_file.h"
#include "workflow/holds/marker.h"
#include "workflow/load.h"
#include "workflow/pool/default_cluster.h"
#include "workflow/run/task_setup.h"

// "HELD;ORDER;VISIBLE": what the line made CUDA_VISIBLE_DEVICES, and the two variables before it.
// The last part is missing if that variable was not set.
#define RECORD "DPENGINE_SHELL_HOLD"
#define VISIBLE "CUDA_VISIBLE_DEVICES"
#define ORDER "CUDA_DEVICE_ORDER"
// Some libraries take an empty list for no list.
#define NO_GPUS "-1"

// The placement whose GPUs the shell's variables named when this process began; 0 if there is none.
static int64_t shells_placement;

static void set_or_unset(const char *name, const char *value)
{
    if (value)
        setenv(name, value, true);
    else
        unsetenv(name);
}

void shell_hold_restore_visibility(struct arena *arena)
{
    const char *record = getenv(RECORD);
    if (!record)
        return;
    char *visible = text_format(arena, "%s", record);
    const char *held = strsep(&visible, ";"), *order = strsep(&visible, ";");
    const char *id = getenv(variable_name(VARIABLE_DPENGINE_PLACEMENT));
    if (order && text_equal(held, getenv(VISIBLE))) {
        shells_placement = id ? strtoll(id, NULL, 10) : 0;
        set_or_unset(VISIBLE, visible);
        set_or_unset(ORDER, *order ? order : NULL);
    }
    // A run's task must not take its own GPUs for the shell's, nor this process pass for a task.
    unsetenv(RECORD);
    unsetenv(variable_name(VARIABLE_DPENGINE_PLACEMENT));
}

static struct pair record_of(struct arena *arena, const char *held)
{
    const char *order = getenv(ORDER), *visible = getenv(VISIBLE);
    return (struct pair){RECORD, text_format(arena, "%s;%s%s%s", held, order ? order : "",
                                             visible ? ";" : "", visible ? visible : "")};
}

// Boxes may share a store, and a hold on one must not replace that on another.
static const char *default_name(const struct context *context, const char *host)
{
    host = host && !text_equal(host, "localhost") ? host : context->host;
    size_t length =
        strspn(host, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_");
    return text_format(context->arena, "hold-%.*s", (int)length, host);
}

// Shells that open together would each choose a GPU, and only the last would keep its hold. So a
// user's commands take turns. The lock lasts as long as the process.
static void await_turn(const struct context *context)
{
    const char *name = text_format(context->arena, "dpengine.shells.%u", (unsigned)geteuid());
    int file = open(lease_file_path(context->arena, name),
                    O_WRONLY | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    struct stat status;
    // Anyone may have put something else under its name.
    if (file < 0 || fstat(file, &status) != 0 || status.st_uid != geteuid() ||
        flock(file, LOCK_EX | LOCK_NB) == 0)
        return;
    context_notice(context, "waiting for your other `dpengine plan --gpus` to finish");
    flock(file, LOCK_EX);
}

bool shell_hold_prepare(const struct context *context, struct gpus_request typed,
                        struct plan_options *plan, struct error *error)
{
    struct arena *arena = context->arena;
    typed.name = typed.name ? typed.name : default_name(context, typed.host);
    // The default cluster may keep some of this machine's GPUs from everyone.
    struct cluster *cluster = NULL;
    if (!typed.host && !plan->cluster_path &&
        !cluster_file_read(context, NULL, &cluster, NULL, error))
        return false;
    if (cluster) {
        cluster_find_this_machine(context, cluster);
        plan->no_default_cluster = cluster->local_host == NO_HOST;
        typed.host = plan->no_default_cluster ? NULL : "localhost";
    }
    if (!plan->dry_run)
        await_turn(context);
    // A notebook may have outlived its hold, and cannot move to another GPU.
    struct placement last;
    if (placement_open(context, typed.name, &last, &(struct error){.arena = arena}) &&
        last.ended_at)
        plan->lapsed_id = last.id;
    return (plan->request_source = gpus_request_yaml(arena, &typed, error));
}

struct pairs shell_hold_variables(struct arena *arena, const struct placement *placement,
                                  const struct machine *machine)
{
    // One task always has ports enough.
    struct tasks tasks;
    tasks_list(arena, placement, placement->plan.request->framework, &(struct strings){0}, &tasks,
               &(struct error){.arena = arena});
    struct environment environment = {.arena = arena, .tasks = &tasks, .from_gpus_option = true};
    environment_build(&environment, tasks.items);
    // Not a port, since the shell may start many programs.
    static const enum variable wanted[] = {VARIABLE_CUDA_VISIBLE_DEVICES,
                                           VARIABLE_CUDA_DEVICE_ORDER, VARIABLE_DPENGINE_PLACEMENT,
                                           VARIABLE_DPENGINE_GPU_UUIDS};
    struct task_order order = {.own_input = ""};
    for (size_t i = 0; i < COUNT_OF(wanted); i++)
        LIST_ADD(arena, &order.variables,
                 (struct pair){variable_name(wanted[i]), environment.values[wanted[i]]});
    struct child shell = {0};
    task_setup(arena, machine, &order, &shell);

    struct pairs variables = {0};
    const char *held = "";
    LIST_EACH (variable, &shell.variables) {
        if (text_equal(variable->key, VISIBLE))
            held = variable->value;
        if (text_equal(variable->key, VISIBLE) || text_equal(variable->key, ORDER) ||
            text_equal(variable->key, variable_name(VARIABLE_DPENGINE_PLACEMENT)))
            LIST_ADD(arena, &variables, *variable);
    }
    if (tasks.items->host == tasks.cluster->local_host)
        LIST_ADD(arena, &variables, record_of(arena, held));
    return variables;
}

// It asks the markers, since the store may be what has failed.
static bool shells_hold_stands(struct arena *arena, const char *store_path)
{
    struct markers markers;
    if (!shells_placement || !markers_read(arena, &markers, &(struct error){.arena = arena}))
        return false;
    LIST_EACH (marker, &markers)
        if (marker->kind == MARKER_HOLD && marker->id == shells_placement && marker_binds(marker) &&
            !lease_is_of_another_store(&(struct lease){.store = marker->store}, store_path))
            return true;
    return false;
}

struct pairs shell_hold_variables_of_failure(struct arena *arena, const char *store_path)
{
    struct pairs variables = {0};
    shell_hold_restore_visibility(arena);
    if (store_path && shells_hold_stands(arena, store_path))
        return variables;
    LIST_ADD(arena, &variables, (struct pair){VISIBLE, NO_GPUS});
    LIST_ADD(arena, &variables, record_of(arena, NO_GPUS));
    return variables;
}
