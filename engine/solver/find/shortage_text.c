#include "engine/solver/find/shortage_text.h"

#include "base/units.h"

const char *domain_text(const struct cluster *cluster, uint32_t scope)
{
    return scope == SCOPE_NVLINK ? "NVLink domain" : scope_name(cluster, scope);
}

const char *shortage_amount_text(struct arena *arena, const struct shortage *shortage,
                                 uint64_t amount)
{
    if (shortage->kind == SHORT_OF_MEMORY)
        return units_size(arena, amount);
    bool in_thousandths = shortage->kind == SHORT_OF_SHARES || shortage->kind == SHORT_OF_CPUS;
    if (in_thousandths && amount % 1000)
        return units_thousandths(arena, amount);
    return units_count(arena, in_thousandths ? amount / 1000 : amount);
}

static bool names_scope(const struct cluster *cluster, struct domain_rule rule, uint32_t scope)
{
    uint32_t named = scope_of(cluster, rule);
    return scope && (named == scope || (named == SCOPE_NVLINK && scope == cluster->nvlink_depth));
}

struct domain_rule shortage_rule(const struct problem *problem, const struct shortage *shortage)
{
    const struct job *job = &problem->request->jobs.items[shortage->job];
    if (shortage->kind == SHORT_OF_DOMAINS)
        return job->spread;
    if (shortage->kind == SHORT_OF_OPEN_GPUS || shortage->kind == SHORT_OF_PAIRS)
        return job->near_within;
    if (shortage->kind >= SHORT_OF_SHARES && shortage->kind != SHORT_OF_BLOCKS)
        return problem->request->within;
    struct domain_rule rule = names_scope(problem->cluster, job->within, shortage->scope)
                                  ? job->within
                                  : (struct domain_rule){0};
    LIST_EACH (mesh, &job->meshes)
        for (uint32_t a = 0; a < mesh->axis_count && !rule.name; a++)
            rule = names_scope(problem->cluster, mesh->axes[a].within, shortage->scope)
                       ? mesh->axes[a].within
                       : rule;
    return rule;
}

static const char *domain_of(const struct problem *problem, const struct shortage *shortage)
{
    struct domain_rule rule = shortage_rule(problem, shortage);
    return domain_text(problem->cluster, names_scope(problem->cluster, rule, shortage->scope)
                                             ? scope_of(problem->cluster, rule)
                                             : shortage->scope);
}

uint64_t job_gpu_memory(const struct problem *problem, uint32_t job)
{
    struct arena scratch = {0};
    struct plan plan = plan_new(&scratch, problem->request, problem->cluster);
    uint64_t memory = plan_gpu_amount(&plan, job, 0, &GPU_UNKNOWN).memory;
    arena_free(&scratch);
    return memory;
}

// What narrows the devices that count, in brackets; "" if nothing does.
static const char *conditions(struct arena *arena, const struct problem *problem,
                              const struct shortage *shortage)
{
    const struct job *job = &problem->request->jobs.items[shortage->job];
    const struct task_class *class =
        problem_class(problem, shortage->job, shortage->replica, shortage->rank);
    bool of_class =
        shortage->kind == SHORT_OF_SPECIAL || !problem->jobs[shortage->job].class_of_task;
    struct strings parts = {0};
    if (of_class && class->pinned_id != ANY_GPU)
        LIST_ADD(arena, &parts, text_format(arena, "pinned to GPU:%d", class->pinned_id));
    if (job->models.count && !class->on_cpu)
        LIST_ADD(arena, &parts,
                 text_format(arena, "model %s", text_join(arena, &job->models, " or ")));
    uint64_t memory = class->on_cpu ? 0 : job_gpu_memory(problem, shortage->job);
    if (memory)
        LIST_ADD(arena, &parts,
                 text_format(arena, "%s each%s", units_size(arena, memory),
                             memory > job->memory + job->shard_memory
                                 ? " with the jobs colocated on it"
                                 : ""));
    if (job->share && job->share < WHOLE_GPU && !class->on_cpu)
        LIST_ADD(arena, &parts,
                 text_format(arena, "a share of %s", units_thousandths(arena, job->share)));
    if (job->cpus)
        LIST_ADD(arena, &parts,
                 text_format(arena, "%s CPUs a task", units_thousandths(arena, job->cpus)));
    if (job->host_memory)
        LIST_ADD(
            arena, &parts,
            text_format(arena, "%s of host memory a task", units_size(arena, job->host_memory)));
    if (job->max_tasks_per_host)
        LIST_ADD(arena, &parts,
                 text_format(arena, "at most %u task%s a host", job->max_tasks_per_host,
                             text_plural(job->max_tasks_per_host)));
    if (of_class && !class->hosts.all)
        LIST_ADD(arena, &parts,
                 class->hosts.count == 1
                     ? text_format(arena, "on %s",
                                   problem->cluster->hosts.items[class->hosts.hosts[0]].name)
                     : text_format(arena, "on its %s allowed hosts",
                                   units_count(arena, class->hosts.count)));
    return parts.count ? text_format(arena, " (%s)", text_join(arena, &parts, ", ")) : "";
}

static const char *wanted_by_job(struct arena *arena, const struct problem *problem,
                                 const struct shortage *shortage)
{
    const char *domain = domain_of(problem, shortage), *plural = text_plural(shortage->needed);
    const struct job *job = &problem->request->jobs.items[shortage->job];
    const char *device =
        problem_class(problem, shortage->job, shortage->replica, shortage->rank)->on_cpu
            ? "CPU rank"
            : "GPU";
    if (shortage->kind == SHORT_OF_DOMAINS)
        return text_format(arena, "%s%s with room, to spread its replicas over", domain, plural);
    uint32_t size = shortage->size ? shortage->size : job->devices_per_task;
    if (size == 1)
        return text_format(arena, "%s%s", device, plural);
    return text_format(arena, "group%s of %s %ss within one %s", plural, units_count(arena, size),
                       device, shortage->kind == SHORT_OF_SPECIAL ? "host" : domain);
}

const char *shortage_text(struct arena *arena, const struct problem *problem,
                          const struct shortage *shortage)
{
    const struct job *job = &problem->request->jobs.items[shortage->job];
    const char *needed = shortage_amount_text(arena, shortage, shortage->needed),
               *free = shortage_amount_text(arena, shortage, shortage->free);
    const char *domain = domain_of(problem, shortage);
    if (shortage->kind == SHORT_OF_OPEN_GPUS)
        return text_format(arena,
                           "job \"%s\" and what it is near need %s GPUs within one %s, and the "
                           "most that one has free is %s",
                           job->name, needed, domain, free);
    if (shortage->kind == SHORT_OF_PAIRS)
        return text_format(
            arena,
            "job \"%s\" and what it is near need %s groups of %u GPUs within one %s, %s %s free",
            job->name, needed, shortage->size, domain, free, shortage->free == 1 ? "is" : "are");
    if (shortage->kind == SHORT_OF_BLOCKS)
        return text_format(
            arena,
            "the jobs' groups take the room of %s groups of %u GPUs within one %s, %s %s free",
            needed, shortage->size, domain, free, shortage->free == 1 ? "is" : "are");
    if (shortage->kind >= SHORT_OF_SHARES) {
        const char *what = shortage->kind == SHORT_OF_SHARES ? "GPUs"
                           : shortage->kind == SHORT_OF_CPUS ? "CPUs"
                                                             : "of host memory";
        if (shortage->scope)
            return text_format(
                arena,
                "the request needs %s %s within one %s, and the most that one has free is %s",
                needed, what, domain, free);
        return text_format(arena, "the request needs %s %s, %s %s free", needed, what, free,
                           text_equal(free, "1") ? "is" : "are");
    }
    uint32_t tasks = shortage->kind == SHORT_OF_SPECIAL ? (uint32_t)shortage->needed
                                                        : job->replicas * job->tasks;
    const char *who = problem_describe_tasks(
        arena, job, shortage->replica * job->tasks + shortage->rank / job->devices_per_task, tasks);
    return text_format(arena, "%s need%s %s %s%s, %s %s free", who,
                       tasks == 1 || shortage->kind != SHORT_OF_SPECIAL ? "s" : "", needed,
                       wanted_by_job(arena, problem, shortage),
                       conditions(arena, problem, shortage), shortage->free ? free : "none",
                       shortage->free > 1 ? "are" : "is");
}
