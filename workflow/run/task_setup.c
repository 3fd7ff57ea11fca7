#include "workflow/run/task_setup.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda/network.h"
#include "cuda/sysfs.h"
#include "os/interfaces.h"
#include "report/environment.h"
#include "workflow/slurm/container.h"

bool variable_is_of_mpi(const char *entry)
{
    static const char *const prefixes[] = {"OMPI_", "PMIX_", "PMI_", "PRTE_"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(entry, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    return false;
}

const struct machine *task_setup_find_machine(struct arena *arena, const struct lease *lease)
{
    LIST_EACH (gpu, &lease->gpus)
        if (gpu->device.uuid)
            return machine_discover(arena, &(struct error){.arena = arena});
    return NULL;
}

// CUDA may or may not count a GPU that the driver has lost, so those after one have no sure index.
static int32_t cuda_index(const struct machine *machine, const char *uuid)
{
    const struct gpu_set *set = machine->kind.gpus;
    for (uint32_t i = 0; i < set->count && !machine->states[i].fault; i++)
        if (set->gpus[i].uuid && strcasecmp(set->gpus[i].uuid, uuid) == 0)
            return gpu_has_cuda_index(set, i) ? (int32_t)i : NO_GPU;
    return NO_GPU;
}

// The plan's indices may come from a file, or from outside this process's control group, where the
// same GPUs have other numbers. A UUID never means another GPU, so it is what is left in doubt.
static const char *visible_here(struct arena *arena, const struct machine *machine,
                                const char *planned, const char *uuids)
{
    if (!uuids || (machine && !machine->driver))
        return planned;
    struct text indices = {.arena = arena};
    char *rest = text_format(arena, "%s", uuids);
    for (const char *uuid; (uuid = strsep(&rest, ","));) {
        int32_t index = machine ? cuda_index(machine, uuid) : NO_GPU;
        if (index == NO_GPU)
            return uuids;
        text_add_format(&indices, "%s%d", indices.length ? "," : "", index);
    }
    return text_string(&indices);
}

static const char *value_in(const struct task_order *order, const char *name)
{
    const char *value = NULL;
    LIST_EACH (variable, &order->variables)
        if (text_equal(variable->key, name))
            value = variable->value;
    return value;
}

// The clients of an MPS daemon count only the GPUs that it was started with, which nobody can ask.
static bool meets_mps_daemon(struct arena *arena, const struct task_order *order)
{
    const char *name = "CUDA_MPS_PIPE_DIRECTORY", *folder = value_in(order, name);
    folder = folder ? folder : getenv(name);
    return access(text_format(arena, "%s/control", folder ? folder : "/tmp/nvidia-mps"), F_OK) == 0;
}

// Gloo listens where the host's own name leads, which Debian and Ubuntu make a loopback address.
static void choose_gloo_interface(struct arena *arena, const struct task_order *order,
                                  struct child *child)
{
    const char *name = "GLOO_SOCKET_IFNAME";
    const char *master = value_in(order, variable_name(VARIABLE_MASTER_ADDR));
    if (master && address_is_for_others(master) && !value_in(order, name) && !getenv(name))
        child_set_variable(arena, child, name, interface_towards(arena, master));
}

void task_setup(struct arena *arena, const struct machine *machine, const struct task_order *order,
                struct child *child)
{
    if (!order->own_input)
        container_restore_library_path(arena, child);
    for (char **entry = environ; *entry; entry++)
        if (variable_is_of_mpi(*entry))
            child_set_variable(arena, child, text_copy(arena, *entry, strcspn(*entry, "=")), NULL);
    if (machine && meets_mps_daemon(arena, order))
        machine = NULL; // so the task gets UUIDs
    LIST_EACH (variable, &order->variables) {
        const char *name = variable->key, *value = variable->value;
        if (text_equal(name, variable_name(VARIABLE_CUDA_VISIBLE_DEVICES)))
            value = visible_here(arena, machine, value,
                                 value_in(order, variable_name(VARIABLE_DPENGINE_GPU_UUIDS)));
        // A cluster file does not know which ports have died since it was written.
        if (text_equal(name, variable_name(VARIABLE_DPENGINE_NIC)) && value)
            value = network_drop_dead(arena, sysfs_hardware_root(), value);
        if (!text_equal(name, ORDER_LEAST_CPUS) && !text_equal(name, ORDER_LIMITS))
            child_set_variable(arena, child, name, value);
    }
    choose_gloo_interface(arena, order, child);
    const char *least_cpus = value_in(order, ORDER_LEAST_CPUS);
    child->cpus = value_in(order, variable_name(VARIABLE_DPENGINE_CPUS));
    child->least_cpus = least_cpus ? (uint32_t)strtoul(least_cpus, NULL, 10) : 0;
    child->limits = value_in(order, ORDER_LIMITS);
    memcpy(child->given, order->streams, sizeof child->given);
    child->terminal = order->terminal;
    child->errors_to_output = order->errors_to_output;
}
