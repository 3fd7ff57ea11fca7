#include "report/export/export.h"

#include <string.h>

#include "report/export/kinds.h"

static bool find_job(const struct exporter *exporter, uint32_t *found, struct error *error)
{
    const struct request *request = exporter->tasks.request;
    struct strings names = {0};
    for (*found = 0; *found < request->jobs.count; ++*found) {
        const char *name = request->jobs.items[*found].name;
        if (text_equal(name, exporter->options->job) ||
            (!exporter->options->job && request->jobs.count == 1))
            return true;
        if (names.count < 10)
            LIST_ADD(exporter->arena, &names, name);
    }
    if (exporter->options->job)
        error_fail(error, STATUS_INPUT, "the placement has no job \"%s\"", exporter->options->job);
    else
        error_fail(error, STATUS_INPUT, "--replica and --task need --job, since there are several");
    return error_help(error, "its jobs include %s", text_join(exporter->arena, &names, ", "));
}

static bool choose_tasks(struct exporter *exporter, struct error *error)
{
    const struct export_options *options = exporter->options;
    exporter->first = exporter->tasks.items;
    exporter->end = exporter->first + exporter->tasks.count;
    if (!options->job && options->replica == EXPORT_ALL && options->task == EXPORT_ALL)
        return true;

    uint32_t index;
    if (!find_job(exporter, &index, error))
        return false;
    const struct job *job = &exporter->tasks.request->jobs.items[index];
    bool all_replicas = options->replica == EXPORT_ALL, all_tasks = options->task == EXPORT_ALL;
    if (!all_replicas && options->replica >= job->replicas)
        return error_fail(error, STATUS_INPUT, "job %s has replicas 0 to %u, so no replica %u",
                          job->name, job->replicas - 1, options->replica);
    if (!all_tasks && options->task >= job->tasks)
        return error_fail(error, STATUS_INPUT, "job %s has tasks 0 to %u, so no task %u", job->name,
                          job->tasks - 1, options->task);
    if (!all_tasks && all_replicas && job->replicas > 1)
        return error_fail(error, STATUS_INPUT, "--task needs --replica, since job %s has several",
                          job->name);
    exporter->first = tasks_world(&exporter->tasks, index, all_replicas ? 0 : options->replica) +
                      (all_tasks ? 0 : options->task);
    exporter->end =
        exporter->first + (all_tasks ? job->tasks * (all_replicas ? job->replicas : 1) : 1);
    return true;
}

static void note_user_variables(struct exporter *exporter, const char *source)
{
    struct map seen = {0};
    struct strings all = {0};
    for (uint32_t job = exporter->first->job; job <= exporter->end[-1].job; job++) {
        struct strings names = variables_of_user(
            exporter->arena, &exporter->tasks.request->jobs.items[job], exporter->tasks.framework);
        LIST_EACH (name, &names)
            if (map_add(exporter->arena, &seen, *name, strlen(*name), all.count) == all.count)
                LIST_ADD(exporter->arena, &all, *name);
    }
    if (all.count)
        exporter_notice(exporter, "values under `env` are never stored: set %s %s",
                        text_join(exporter->arena, &all, ", "), source);
}

static const struct export_kind {
    const char *name;
    bool (*write)(struct exporter *exporter, struct error *error);
    bool has_framework; // else it is the request's
    enum framework framework;
    const char *variable_source; // where the user sets the variables under `env`
} KINDS[] = {
    {"env", export_env, .variable_source = "in each task's environment"},
    {"tf-config", export_tf_config, true, FRAMEWORK_TENSORFLOW, "in each task's environment"},
    {"torchrun", export_torchrun, true, FRAMEWORK_PYTORCH, "before running the script"},
    {"deepspeed", export_deepspeed, true, FRAMEWORK_PYTORCH, "before running the script"},
    {"slurm", export_slurm, .variable_source = "before calling srun"},
    {"mpi", export_mpi, .variable_source = "and pass each to mpirun with -x"},
    {"kubernetes", export_kubernetes, .variable_source = "in the Secret that the manifests name"},
};

bool export_write(struct arena *arena, FILE *file, const struct placement *placement,
                  const struct export_options *options, struct strings *notices,
                  struct error *error)
{
    const struct export_kind *kind = KINDS;
    while (!text_equal(kind->name, options->kind))
        kind++;
    struct exporter exporter = {
        .arena = arena, .options = options, .file = file, .out.arena = arena, .notices = notices};
    exporter.environment = (struct environment){.arena = arena, .tasks = &exporter.tasks};
    enum framework framework =
        kind->has_framework ? kind->framework : placement->plan.request->framework;

    if (!tasks_list(arena, placement, framework, &options->command, &exporter.tasks, error) ||
        !choose_tasks(&exporter, error))
        return false;
    note_user_variables(&exporter, kind->variable_source);
    bool ok = kind->write(&exporter, error);
    if (ok)
        exporter_flush(&exporter);
    arena_free(&exporter.scratch);
    return ok;
}
