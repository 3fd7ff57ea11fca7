// What only a task's own host can settle: how CUDA counts its GPUs, which of its cards work, and
// what the task must not inherit there.
#pragma once

#include "cuda/discover.h"
#include "os/child.h"
#include "workflow/holds/lease.h"

// These variables of an order are for the host, and the task does not get them.
#define ORDER_LEAST_CPUS "DPENGINE_LEAST_CPUS" // see task_cpus.least
#define ORDER_LIMITS "DPENGINE_LIMITS"         // see limits_text

// What a task is started from, on any host.
struct task_order {
    uint32_t number;
    struct strings command;
    struct pairs variables; // changes to the host's own; a NULL value removes one
    // For dpengine's own programs. A task that has this input gets no signals, and is never paused.
    const char *own_input;
    bool takes_input;
    bool stops_with_parent; // it gets SIGTERM if its supervisor dies
    // These are as in a struct child, whose `given` is `streams`.
    int streams[CHILD_STREAMS], terminal;
    bool errors_to_output;
};

// Whether an entry of the environment belongs to MPI or its launchers. Frameworks take their ranks
// from these where they find any, so a task has only those that its order gives it.
bool variable_is_of_mpi(const char *entry);

// This machine, if the lease has a GPU that is known by UUID and the driver answers; else NULL.
const struct machine *task_setup_find_machine(struct arena *arena, const struct lease *lease);
// Sets the child's variables, CPUs, limits and given streams. `machine` may be NULL.
void task_setup(struct arena *arena, const struct machine *machine, const struct task_order *order,
                struct child *child);
