// --to deepspeed: a script with the hostfile inside it, since a hostfile alone cannot say which of
// a host's GPUs to use.
#include "report/export/kinds.h"

static bool require_expressible(struct exporter *exporter, struct error *error)
{
    const struct tasks *tasks = &exporter->tasks;
    for (const struct task *task = exporter->first; task < exporter->end; task++) {
        const struct gpu *gpu = task_gpu(tasks, task, 0);
        if (!gpu || task_job(tasks, task)->devices_per_task > 1)
            error_fail(error, STATUS_INPUT,
                       "DeepSpeed starts one process for each GPU, but %s has %s",
                       task_name(error->arena, tasks, task), gpu ? "several" : "none");
        else if (gpu->mig_parent != NO_GPU)
            error_fail(error, STATUS_INPUT,
                       "DeepSpeed cannot read UUIDs, and a MIG instance has no other name");
        else if (task->local_rank > 0 && task->devices->physical < task[-1].devices->physical)
            error_fail(error, STATUS_INPUT,
                       "DeepSpeed would sort the GPUs of \"%s\", where rank %u has GPU %d and rank "
                       "%u has GPU %d",
                       task_host(tasks, task), task[-1].index, task[-1].devices->physical,
                       task->index, task->devices->physical);
        else
            continue;
        return exporter_suggest_run(exporter, error);
    }
    return true;
}

static uint32_t slots_of(const struct task *group)
{
    return group[group->local_size - 1].devices->physical + 1;
}

// Empty if every host's GPUs are its first ones.
static struct text include_list(struct exporter *exporter)
{
    struct text list = {.arena = exporter->arena};
    bool needed = false;
    for (const struct task *group = exporter->first; group < exporter->end;
         group += group->local_size) {
        text_add_string(&list, list.length ? "@" : "");
        text_add_string(&list, task_host(&exporter->tasks, group));
        for (uint32_t i = 0; i < group->local_size && slots_of(group) > group->local_size; i++) {
            text_add_string(&list, i ? "," : ":");
            text_add_number(&list, group[i].devices->physical);
            needed = true;
        }
    }
    return needed ? list : (struct text){0};
}

// DeepSpeed passes to other hosts only the variables that it finds in this file.
static void put_variables(struct exporter *exporter)
{
    const struct job *job = task_job(&exporter->tasks, exporter->first);
    struct strings names = variables_of_user(exporter->arena, job, exporter->tasks.framework);
    exporter_put_user_variables(exporter, job);
    exporter_put(exporter, "export");
    for (enum variable own = VARIABLE_DPENGINE_PLACEMENT; own <= VARIABLE_DPENGINE_REPLICA; own++) {
        exporter_put_assignment(exporter, own);
        LIST_ADD(exporter->arena, &names, variable_name(own));
    }
    exporter_put_assignment(exporter, VARIABLE_CUDA_DEVICE_ORDER);
    LIST_ADD(exporter->arena, &names, variable_name(VARIABLE_CUDA_DEVICE_ORDER));
    exporter_put(exporter,
                 "\n{\n"
                 "grep -hs = \"$HOME/.deepspeed_env\" \"${DS_ENV_FILE:-.deepspeed_env}\"\n");
    LIST_EACH (name, &names)
        text_add_format(&exporter->out, "printf '%%s\\n' \"%s=$%s\"\n", *name, *name);
    exporter_put(exporter, "} >\"$dpengine_tmp/env\"\n");
}

bool export_deepspeed(struct exporter *exporter, struct error *error)
{
    if (!exporter_require_one_world(exporter, error) || !require_expressible(exporter, error))
        return false;
    struct text include = include_list(exporter);
    if (include.length + sizeof "--include=" > LONGEST_VARIABLE) {
        error_fail(error, STATUS_INPUT, "DeepSpeed's --include would be too long for one argument");
        return exporter_suggest_run(exporter, error);
    }

    text_add_format(&exporter->out,
                    "#!/bin/sh\n"
                    "# Placement %jd. Run this once, on %s, followed by the program and its\n"
                    "# arguments, as deepspeed takes them.\n"
                    ": \"${1?name the program to run}\"\n"
                    "dpengine_tmp=$(mktemp -d) || exit\n"
                    "trap 'rm -rf \"$dpengine_tmp\"' EXIT\n"
                    "cat >\"$dpengine_tmp/hostfile\" <<'END OF HOSTS'\n",
                    (intmax_t)exporter->tasks.placement->id,
                    task_host(&exporter->tasks, exporter->first));
    for (const struct task *group = exporter->first;
         group < exporter->end && exporter_continue(exporter); group += group->local_size)
        text_add_format(&exporter->out, "%s slots=%u\n", task_host(&exporter->tasks, group),
                        slots_of(group));
    exporter_put(exporter, "END OF HOSTS\n");

    environment_build(&exporter->environment, exporter->first);
    put_variables(exporter);
    const char *const *values = exporter->environment.values;
    text_add_format(
        &exporter->out,
        "DS_ENV_FILE=$dpengine_tmp/env deepspeed --hostfile=\"$dpengine_tmp/hostfile\"%s%s "
        "--master_addr=%s --master_port=%s \"$@\"\n",
        include.length ? " --include=" : "", text_string(&include), values[VARIABLE_MASTER_ADDR],
        values[VARIABLE_MASTER_PORT]);
    return true;
}
