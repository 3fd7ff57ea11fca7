// --to kubernetes: a pod for each group of tasks, and a headless Service that gives the pods names.
// A group shares one container, since GPUs in different containers cannot use NVLink.
// The manifests are templates, since libyaml's emitter takes four times as long over a pod as this
// whole file does. Any text that YAML could misread goes through yaml_add_quoted.
#include <ctype.h>
#include <string.h>

#include "base/yaml_writer.h"
#include "report/escape.h"
#include "report/export/kinds.h"

enum { LONGEST_PREFIX = 20 };

struct manifests {
    struct exporter *exporter;
    const char *service; // also begins every other name
    struct text script;  // reused for each pod
};

// A DNS label made of the placement's name and id: "My_Job" and 7 give "my-job-7".
static const char *service_name(struct arena *arena, const struct placement *placement)
{
    struct text name = {.arena = arena};
    for (const char *at = placement->plan.request->name; *at && name.length < LONGEST_PREFIX;
         at++) {
        char letter = (char)tolower((unsigned char)*at);
        if (islower((unsigned char)letter) || (isdigit((unsigned char)letter) && name.length))
            text_add(&name, &letter, 1);
        else if (name.length && name.bytes[name.length - 1] != '-')
            text_add_string(&name, "-");
    }
    bool ends_word = name.length && name.bytes[name.length - 1] == '-';
    return text_format(arena, "%s%s%jd", name.length ? name.bytes : "placement",
                       ends_word ? "" : "-", (intmax_t)placement->id);
}

static void add_pod_name(const struct manifests *manifests, const struct task *task,
                         struct text *text)
{
    text_add_string(text, manifests->service);
    text_add_string(text, "-");
    text_add_number(text, task->group_first);
}

static void add_address(const void *context, const struct task *task, struct text *text)
{
    const struct manifests *manifests = context;
    add_pod_name(manifests, task, text);
    text_add_string(text, ".");
    text_add_string(text, manifests->service);
}

// In a command, Kubernetes expands $(NAME) and reads $$ as $.
static void put_argument(struct manifests *manifests, const char *text)
{
    struct text doubled = {.arena = &manifests->exporter->scratch};
    for (const char *dollar; (dollar = strchr(text, '$')); text = dollar + 1) {
        text_add(&doubled, text, dollar + 1 - text);
        if (dollar[1] == '(' || dollar[1] == '$')
            text_add_string(&doubled, "$");
    }
    text_add_string(&doubled, text);
    exporter_put(manifests->exporter, "    - ");
    yaml_add_quoted(&manifests->exporter->out, text_string(&doubled));
    exporter_put(manifests->exporter, "\n");
}

static bool varies_in_group(enum variable variable)
{
    return variable == VARIABLE_RANK || variable == VARIABLE_LOCAL_RANK ||
           variable == VARIABLE_CUDA_VISIBLE_DEVICES || variable == VARIABLE_TF_CONFIG;
}

// A script that starts each task with its own variables, and exits as soon as one fails.
static const char *group_script(struct manifests *manifests, const struct task *group)
{
    struct exporter *exporter = manifests->exporter;
    struct text *script = &manifests->script;
    script->length = 0;
    text_add_string(script, "trap 'exit 1' USR1\n"
                            "trap 'trap \"\" TERM; kill 0; wait; exit 143' TERM\n");
    for (const struct task *task = group; task; task = task_next_in_group(&exporter->tasks, task)) {
        environment_build(&exporter->environment, task);
        text_add_string(script, "{");
        for (enum variable variable = 0; variable < VARIABLE_COUNT; variable++) {
            const char *value = exporter->environment.values[variable];
            if (value && varies_in_group(variable)) {
                text_add_string(script, " ");
                text_add_string(script, variable_name(variable));
                text_add_string(script, "=");
                text_add_string(script, escape_shell(&exporter->scratch, value));
            }
        }
        text_add_string(script, " \"$@\" || kill -USR1 $$; } &\n");
    }
    text_add_string(script, "wait\n");
    return text_string(script);
}

static void put_command(struct manifests *manifests, const struct task *group)
{
    struct exporter *exporter = manifests->exporter;
    exporter_put(exporter, "    command:\n");
    if (group->local_size > 1) {
        exporter_put(exporter, "    - sh\n    - -c\n");
        put_argument(manifests, group_script(manifests, group));
        exporter_put(exporter, "    - sh\n");
    }
    const struct strings *command = task_command(&exporter->tasks, group);
    if (!command->count)
        exporter_put(exporter, "    - COMMAND\n");
    LIST_EACH (word, command)
        put_argument(manifests, *word);
}

static void put_variables(struct manifests *manifests, const struct task *group)
{
    struct exporter *exporter = manifests->exporter;
    environment_build(&exporter->environment, group);
    exporter_put(exporter, "    env:\n");
    for (enum variable variable = 0; variable < VARIABLE_COUNT; variable++) {
        const char *value = exporter->environment.values[variable];
        if (!value || (group->local_size > 1 && varies_in_group(variable)))
            continue;
        exporter_put(exporter, "    - {name: ");
        exporter_put(exporter, variable_name(variable));
        exporter_put(exporter, ", value: ");
        yaml_add_quoted(&exporter->out, value);
        exporter_put(exporter, "}\n");
    }
    struct strings names = variables_of_user(&exporter->scratch, task_job(&exporter->tasks, group),
                                             exporter->tasks.framework);
    LIST_EACH (name, &names)
        text_add_format(
            &exporter->out,
            "    - {name: \"%s\", valueFrom: {secretKeyRef: {name: %s-env-%u, key: \"%s\"}}}\n",
            *name, manifests->service, group->job, *name);
}

static void put_resources(struct exporter *exporter, const struct task *group)
{
    const struct job *job = task_job(&exporter->tasks, group);
    uint64_t gpus = 0;
    for (const struct task *task = group; task; task = task_next_in_group(&exporter->tasks, task))
        gpus += task_gpu(&exporter->tasks, task, 0) ? job->devices_per_task : 0;
    exporter_put(exporter, "    resources:\n      limits: {");
    if (gpus) {
        exporter_put(exporter, "nvidia.com/gpu: ");
        text_add_number(&exporter->out, gpus);
    }
    exporter_put(exporter, "}\n");
    if (job->cpus || job->host_memory)
        text_add_format(&exporter->out, "      requests: {cpu: %jum, memory: \"%ju\"}\n",
                        (uintmax_t)job->cpus * group->local_size,
                        (uintmax_t)job->host_memory * group->local_size);
}

static void put_metadata(struct manifests *manifests, const struct task *group)
{
    struct exporter *exporter = manifests->exporter;
    struct text *out = &exporter->out;
    exporter_put(exporter, "---\napiVersion: v1\nkind: Pod\nmetadata:\n  name: ");
    add_pod_name(manifests, group, out);
    exporter_put(exporter, "\n  labels: {dpengine/placement: ");
    exporter_put(exporter, manifests->service);
    exporter_put(exporter, "}\n  annotations: {dpengine/tasks: \"");
    task_add_name(out, &exporter->tasks, group);
    for (const struct task *task = group; (task = task_next_in_group(&exporter->tasks, task));) {
        exporter_put(exporter, ",");
        text_add_number(out, task->index);
    }
    exporter_put(exporter, "\"}\n");
}

static void put_pod(struct manifests *manifests, const struct task *group)
{
    struct exporter *exporter = manifests->exporter;
    put_metadata(manifests, group);
    exporter_put(exporter, "spec:\n  hostname: ");
    add_pod_name(manifests, group, &exporter->out);
    exporter_put(exporter, "\n  subdomain: ");
    exporter_put(exporter, manifests->service);
    exporter_put(exporter, "\n  restartPolicy: Never\n"
                           "  affinity:\n"
                           "    nodeAffinity:\n"
                           "      requiredDuringSchedulingIgnoredDuringExecution:\n"
                           "        nodeSelectorTerms:\n"
                           "        - matchFields: [{key: metadata.name, operator: In, values: [");
    yaml_add_quoted(&exporter->out, task_host(&exporter->tasks, group));
    exporter_put(exporter, "]}]\n");
    if (task_gpu(&exporter->tasks, group, 0))
        exporter_put(exporter, "  tolerations: [{key: nvidia.com/gpu, operator: Exists}]\n");
    // A container's own /dev/shm is 64 MiB, too small for NCCL and for data loaders.
    exporter_put(exporter, "  volumes: [{name: shm, emptyDir: {medium: Memory}}]\n"
                           "  containers:\n"
                           "  - name: tasks\n"
                           "    volumeMounts: [{name: shm, mountPath: /dev/shm}]\n"
                           "    image: ");
    yaml_add_quoted(&exporter->out, exporter->options->image ? exporter->options->image : "IMAGE");
    exporter_put(exporter, "\n");
    put_command(manifests, group);
    put_variables(manifests, group);
    put_resources(exporter, group);
}

static bool require_expressible(const struct exporter *exporter, struct error *error)
{
    const struct tasks *tasks = &exporter->tasks;
    if (exporter->options->task != EXPORT_ALL) {
        error_fail(error, STATUS_INPUT, "a pod has all of a replica's tasks on its node");
        return error_help(error, "leave out --task");
    }
    for (const struct task *task = exporter->first; task < exporter->end; task++) {
        const struct job *job = task_job(tasks, task);
        const struct gpu *gpu = task_gpu(tasks, task, 0);
        if (gpu && (job->colocate_with != NO_JOB || (job->share && job->share < WHOLE_GPU)))
            error_fail(error, STATUS_INPUT,
                       "Kubernetes gives a whole GPU to one container, but job %s shares its GPUs",
                       job->name);
        else if (gpu && gpu->mig_parent != NO_GPU)
            error_fail(error, STATUS_INPUT,
                       "job %s has MIG instances, whose resource names only the cluster knows",
                       job->name);
        else
            continue;
        return exporter_suggest_run(exporter, error);
    }
    return true;
}

#define CANNOT_PIN                                                                                 \
    "Kubernetes pins each pod to its node, but cannot pin a GPU: its device plugin chooses which " \
    "of the node's GPUs a pod gets, and their order"

static void put_preface(struct manifests *manifests)
{
    struct exporter *exporter = manifests->exporter;
    exporter_notice(exporter, CANNOT_PIN);
    if (!exporter->options->image)
        exporter_notice(exporter, "replace IMAGE in the manifests, or pass --image");
    text_add_format(&exporter->out, "# Placement %jd.\n# " CANNOT_PIN ".\n",
                    (intmax_t)exporter->tasks.placement->id);
    bool lacks_command = false;
    for (uint32_t index = exporter->first->job; index <= exporter->end[-1].job; index++) {
        const struct job *job = &exporter->tasks.request->jobs.items[index];
        struct strings names = variables_of_user(exporter->arena, job, exporter->tasks.framework);
        lacks_command |= !exporter->tasks.commands[index]->count;
        if (job->service)
            text_add_format(&exporter->out,
                            "# Nothing stops job %s when the others have finished.\n", job->name);
        if (!names.count)
            continue;
        text_add_format(&exporter->out, "# Job %s needs: kubectl create secret generic %s-env-%u",
                        job->name, manifests->service, index);
        LIST_EACH (name, &names)
            text_add_format(&exporter->out, " --from-literal=%s=...", *name);
        exporter_put(exporter, "\n");
    }
    if (lacks_command)
        exporter_notice(exporter, "replace COMMAND in the manifests, or give one after --");
    text_add_format(&exporter->out,
                    "apiVersion: v1\nkind: Service\nmetadata:\n  name: %s\n"
                    "spec:\n  clusterIP: None\n  publishNotReadyAddresses: true\n"
                    "  selector: {dpengine/placement: %s}\n",
                    manifests->service, manifests->service);
}

bool export_kubernetes(struct exporter *exporter, struct error *error)
{
    struct manifests *manifests = NEW(exporter->arena, struct manifests);
    *manifests =
        (struct manifests){.exporter = exporter,
                           .service = service_name(exporter->arena, exporter->tasks.placement),
                           .script.arena = exporter->arena};
    exporter->environment.in_container = true;
    exporter->environment.add_address = add_address;
    exporter->environment.context = manifests;
    if (!require_expressible(exporter, error) || !exporter_require_commands(exporter, error) ||
        !environment_fits(&exporter->environment, error))
        return false;
    put_preface(manifests);
    for (const struct task *task = exporter->first;
         task < exporter->end && exporter_continue(exporter); task++)
        if (task->local_rank == 0)
            put_pod(manifests, task);
    return true;
}
