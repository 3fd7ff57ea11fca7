#include "workflow/run/orders.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "report/peers.h"
#include "report/task_cpus.h"
#include "workflow/run/slurm_variables.h"

struct orders {
    struct arena *arena;
    struct environment *environment;
    const struct task_cpus *cpus;
    struct slurm_variables *slurm; // NULL where Slurm's are left as they are
    struct peers *peers;
    struct pairs given;
    struct task_order order;
    size_t common_count; // the variables at its start, which every task has
};

static void add(struct orders *orders, const char *name, const char *value)
{
    LIST_ADD(orders->arena, &orders->order.variables, (struct pair){name, value});
}

// The value is NULL if it is neither given nor set here.
static struct pair given_variable(struct arena *arena, const char *given)
{
    size_t length = strcspn(given, "=");
    const char *name = text_copy(arena, given, length);
    return (struct pair){name, given[length] ? given + length + 1 : getenv(name)};
}

bool orders_check_given(const struct strings *given, enum framework framework, struct error *error)
{
    static const char letters[] = "0123456789_ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
    LIST_EACH (one, given) {
        struct pair variable = given_variable(error->arena, *one);
        const char *name = variable.key;
        if (name[strspn(name, letters)] || !*name || strspn(name, "0123456789")) {
            error_fail(error, STATUS_INPUT, "--env does not begin with a variable's name");
            return error_help(error, "write it like --env HF_HOME=/data/models, or --env HF_TOKEN");
        }
        if (variable_is_ours(name, framework))
            return error_fail(error, STATUS_INPUT, "--env cannot set %s: the plan sets it", name);
        if (!variable.value) {
            error_fail(error, STATUS_INPUT, "--env %s has no value, and it is not set here", name);
            return error_help(error, "export %s first, or write --env %s=VALUE", name, name);
        }
    }
    return true;
}

// They are the user's settings, unless this process is itself a rank that MPI has started. Then
// they suit only the one task of `run --gpus`.
static void add_mpi_settings(struct orders *orders)
{
    if (!orders->environment->from_gpus_option &&
        (getenv("OMPI_COMM_WORLD_RANK") || getenv("PMI_RANK") || getenv("PMIX_RANK")))
        return;
    for (char **entry = environ; *entry; entry++)
        if (variable_is_of_mpi(*entry) && strchr(*entry, '='))
            add(orders, text_copy(orders->arena, *entry, strcspn(*entry, "=")),
                strchr(*entry, '=') + 1);
}

struct orders *orders_new(struct arena *arena, struct environment *environment)
{
    const struct tasks *tasks = environment->tasks;
    struct orders *orders = NEW(arena, struct orders);
    *orders = (struct orders){
        arena, environment, task_cpus_list(arena, tasks, slurm_default_cpus()),
        .slurm = slurm_variables_new(arena, environment), .peers = peers_new(arena, environment)};
    // Python would keep what it prints to a pipe until it exits, and lose it if it is stopped.
    const struct run_rules *rules = &tasks->request->run;
    bool is_piped =
        tasks->count > 1 || rules->restarts || rules->hang_after_seconds || rules->log_dir;
    if (is_piped && !getenv("PYTHONUNBUFFERED"))
        add(orders, "PYTHONUNBUFFERED", "1");
    add_mpi_settings(orders);
    if (orders->slurm)
        slurm_variables_add_of_job(arena, &orders->order.variables);
    LIST_EACH (given, &environment->given)
        LIST_ADD(arena, &orders->given, given_variable(arena, *given));
    orders->common_count = orders->order.variables.count;
    return orders;
}

static void add_cpu_variables(struct orders *orders, struct task_cpus cpus)
{
    const char *threads = getenv("OMP_NUM_THREADS");
    if (!threads && cpus.threads)
        threads = text_format(orders->arena, "%u", cpus.threads);
    if (threads)
        add(orders, "OMP_NUM_THREADS", threads);
    if (cpus.least)
        add(orders, ORDER_LEAST_CPUS, text_format(orders->arena, "%u", cpus.least));
}

// Where it is not known, an outer run's value must not stand.
static bool is_removed_if_unknown(enum variable variable)
{
    return variable == VARIABLE_DPENGINE_NIC || variable == VARIABLE_DPENGINE_CPUS ||
           variable == VARIABLE_DPENGINE_GPU_UUIDS;
}

// A later variable overrides an earlier one.
const struct task_order *orders_build(struct orders *orders, uint32_t number)
{
    const struct tasks *tasks = orders->environment->tasks;
    const struct task *task = &tasks->items[number];
    struct task_order *order = &orders->order;
    order->number = number;
    order->command = *task_command(tasks, task);
    order->variables.count = orders->common_count;
    add_cpu_variables(orders, orders->cpus[number]);
    LIST_EACH (pair, &task_job(tasks, task)->env)
        if (!variable_is_ours(pair->key, tasks->framework))
            add(orders, pair->key, pair->value ? pair->value : getenv(pair->key));
    LIST_EACH (given, &orders->given)
        add(orders, given->key, given->value);

    environment_build(orders->environment, task);
    for (enum variable variable = 0; variable < VARIABLE_COUNT; variable++)
        if (orders->environment->values[variable] || is_removed_if_unknown(variable))
            add(orders, variable_name(variable), orders->environment->values[variable]);
    add(orders, "DPENGINE_ATTEMPT", text_format(orders->arena, "%u", orders->environment->attempt));
    peers_add_variables(orders->peers, task, &order->variables);
    if (orders->slurm)
        slurm_variables_add_of_task(orders->slurm, task, &order->variables);
    return order;
}
