#include "engine/rules.h"

#include <string.h>

struct rule_merger {
    struct arena *arena;
    const struct request *request;
    struct host_sets *sets;
    struct merged_job *jobs;
    struct error *error;
};

// The tasks of one job that a rule, or the job's own constraint, applies to.
struct rule_target {
    uint32_t job;
    int32_t replica, task; // or NAME_ANY
    const struct constraint *constraint;
    struct host_set hosts;
    uint32_t rule_number; // from 1
};

// A task that the constraint applies to, and that its job, replica or task field contradicts.
static int32_t contradicted(int32_t matched, uint32_t count, int32_t named)
{
    if (matched != NAME_ANY)
        return matched;
    return named == 0 && count > 1;
}

static bool check_address(const struct rule_merger *merger, const struct rule_target *target)
{
    const struct job *job = &merger->request->jobs.items[target->job];
    struct device_name address = target->constraint->device;
    address.type.length = 0;
    address.id = NAME_ANY;
    struct name_merge own = {
        .name = {.job = {job->name, (uint32_t)strlen(job->name)},
                 .replica = contradicted(target->replica, job->replicas, address.replica),
                 .task = contradicted(target->task, job->tasks, address.task),
                 .id = NAME_ANY}};
    enum name_conflict conflict = name_merge_add(&own, &address, false);
    if (!conflict)
        return true;
    struct error *error = merger->error;
    const char *task = device_name_text(error->arena, &own.name);
    error_at(error, target->constraint->device_place, "%s: %s cannot be on %s",
             name_conflict_text(conflict), task,
             device_name_text(error->arena, &target->constraint->device));
    error_other(error, job->place, "that task belongs to this job");
    return error_help(
        error,
        "give only the type and id here, as in /device:GPU:0; a rule's `match` picks the tasks");
}

static bool merge_device(const struct rule_merger *merger, const struct job *job,
                         struct merged *merged, const struct constraint *constraint)
{
    struct error *error = merger->error;
    struct device_name device = DEVICE_NAME_ANY;
    device.type = constraint->device.type;
    device.id = constraint->device.id;
    if (device.id != NAME_ANY && job->devices_per_task > 1) {
        error_at(error, constraint->device_place, "one id cannot name the %u devices of a task",
                 job->devices_per_task);
        error_other(error, job->place, "this job has several devices per task");
        return error_help(error, "write * for the id, and choose among a host's GPUs with `gpus:`");
    }

    struct name_merge hard = merged->device;
    enum name_conflict conflict = name_merge_add(&hard, &device, false);
    const struct constraint *other = conflict == NAME_TYPES ? merged->typed_by : merged->pinned_by;
    if (conflict && !(merger->request->soft & SOFT_DEVICE)) {
        error_at(error, constraint->device_place,
                 "%s: %s and %s both apply to a task of job \"%s\"", name_conflict_text(conflict),
                 device_name_text(error->arena, &other->device),
                 device_name_text(error->arena, &constraint->device), job->name);
        error_other(error, other->device_place, "the other device is asked for here");
        return error_help(
            error, "remove one of them, or add `soft_placement: [device]` to let dpengine choose");
    }
    if (conflict && merged->conflict != NAME_TYPES) {
        merged->conflict = conflict;
        merged->conflicting[0] = other;
        merged->conflicting[1] = constraint;
    }
    name_merge_add(&merged->device, &device, true);
    if (device.type.length && !merged->typed_by)
        merged->typed_by = constraint;
    if (device.id != NAME_ANY && !merged->pinned_by)
        merged->pinned_by = constraint;
    return true;
}

static bool merge(const struct rule_merger *merger, const struct rule_target *target,
                  struct merged *merged)
{
    const struct job *job = &merger->request->jobs.items[target->job];
    if (!merge_device(merger, job, merged, target->constraint))
        return false;
    if (target->hosts.all)
        return true;
    merged->hosts = host_sets_intersect(merger->sets, merged->hosts, target->hosts);
    if (!merged->hosts.all && !merged->hosts.count) {
        error_at(merger->error, target->constraint->hosts_place,
                 "no host is in every `hosts` list that applies to a task of job \"%s\"",
                 job->name);
        error_other(merger->error, merged->confined_by->hosts_place, "this list applies to it too");
        return error_help(
            merger->error,
            "lists intersect: add a host that they share, or narrow the rule's `match`");
    }
    merged->confined_by = target->constraint;
    return true;
}

static bool apply_to_task(const struct rule_merger *merger, const struct rule_target *target,
                          uint32_t *outcome)
{
    struct merged_job *job = &merger->jobs[target->job];
    if (job->outcomes.items[*outcome].applied_rule != target->rule_number) {
        struct merged next = job->outcomes.items[*outcome];
        if (!merge(merger, target, &next))
            return false;
        job->outcomes.items[*outcome].applied_rule = target->rule_number;
        job->outcomes.items[*outcome].successor = (uint32_t)job->outcomes.count;
        LIST_ADD(merger->arena, &job->outcomes, next);
    }
    *outcome = job->outcomes.items[*outcome].successor;
    return true;
}

static bool apply(const struct rule_merger *merger, const struct rule_target *target)
{
    const struct job *job = &merger->request->jobs.items[target->job];
    struct merged_job *merged = &merger->jobs[target->job];
    if (!check_address(merger, target))
        return false;
    if (target->replica == NAME_ANY && target->task == NAME_ANY)
        return merge(merger, target, merged->outcomes.items);

    if (!merged->outcome_of_task)
        merged->outcome_of_task =
            NEW_ARRAY(merger->arena, uint32_t, (size_t)job->replicas * job->tasks);
    uint32_t replica_end =
        target->replica == NAME_ANY ? job->replicas : (uint32_t)target->replica + 1;
    uint32_t task_end = target->task == NAME_ANY ? job->tasks : (uint32_t)target->task + 1;
    for (uint32_t replica = (uint32_t)MAX(target->replica, 0); replica < replica_end; replica++)
        for (uint32_t task = (uint32_t)MAX(target->task, 0); task < task_end; task++)
            if (!apply_to_task(merger, target,
                               &merged->outcome_of_task[replica * job->tasks + task]))
                return false;
    return true;
}

static bool matches_nothing(const struct rule_merger *merger, const struct rule *rule,
                            uint32_t named)
{
    struct error *error = merger->error;
    const struct request *request = merger->request;
    error_at(error, rule->match_place, "%s matches no task",
             device_name_text(error->arena, &rule->match));
    if (named != MAP_ABSENT) {
        const struct job *job = &request->jobs.items[named];
        return error_help(error, "job \"%s\" has replicas 0 to %u and tasks 0 to %u", job->name,
                          job->replicas - 1, job->tasks - 1);
    }
    if (!rule->match.job.length)
        return error_help(error, "replicas and tasks are numbered from 0");
    struct strings names = {0};
    LIST_EACH (job, &request->jobs)
        LIST_ADD(merger->arena, &names, job->name);
    const char *closest =
        text_closest(text_copy(merger->arena, rule->match.job.start, rule->match.job.length),
                     names.items, names.count);
    return error_help(
        error, closest ? "did you mean /job:%s?" : "name a job of this request, such as /job:%s",
        closest ? closest : request->jobs.items->name);
}

static bool apply_rule(const struct rule_merger *merger, const struct map *job_names,
                       uint32_t index)
{
    const struct request *request = merger->request;
    const struct rule *rule = &request->rules.items[index];
    struct rule_target target = {0, rule->match.replica, rule->match.task, &rule->constraint,
                                 .rule_number = index + 1};
    if (!host_sets_named(merger->sets, &rule->constraint, &target.hosts, merger->error))
        return false;

    uint32_t named = MAP_ABSENT, end = (uint32_t)request->jobs.count;
    if (rule->match.job.length) {
        target.job = named = map_find(job_names, rule->match.job.start, rule->match.job.length);
        end = named + 1;
    }
    bool matched = false;
    for (; target.job < end; target.job++) {
        // If the rule matches any task of the job, it matches the one nearest to what it names.
        const struct job *job = &request->jobs.items[target.job];
        struct device_name nearest = {.job = {job->name, (uint32_t)strlen(job->name)},
                                      .replica =
                                          MIN(MAX(target.replica, 0), (int32_t)job->replicas - 1),
                                      .task = MIN(MAX(target.task, 0), (int32_t)job->tasks - 1),
                                      .id = NAME_ANY};
        if (!device_name_is_specification(&rule->match, &nearest))
            continue;
        if (!apply(merger, &target))
            return false;
        matched = true;
    }
    return matched || matches_nothing(merger, rule, named);
}

struct merged_job *rules_merge(struct arena *arena, const struct request *request,
                               struct host_sets *sets, struct error *error)
{
    struct rule_merger merger = {arena, request, sets,
                                 NEW_ARRAY(arena, struct merged_job, request->jobs.count), error};
    struct map job_names = {0};
    for (uint32_t j = 0; j < request->jobs.count; j++) {
        const struct job *job = &request->jobs.items[j];
        map_add(arena, &job_names, job->name, strlen(job->name), j);
        LIST_ADD(arena, &merger.jobs[j].outcomes,
                 (struct merged){.device.name = DEVICE_NAME_ANY, .hosts.all = true});
        struct rule_target own = {j, NAME_ANY, NAME_ANY, .constraint = &job->constraint};
        if (!host_sets_named(sets, &job->constraint, &own.hosts, error) || !apply(&merger, &own))
            return NULL;
    }
    // Rules for whole jobs go first, while each job still has one outcome.
    for (int whole_jobs = 1; whole_jobs >= 0; whole_jobs--) {
        for (uint32_t i = 0; i < request->rules.count; i++) {
            const struct device_name *match = &request->rules.items[i].match;
            if ((match->replica == NAME_ANY && match->task == NAME_ANY) == whole_jobs &&
                !apply_rule(&merger, &job_names, i))
                return NULL;
        }
    }
    return merger.jobs;
}
