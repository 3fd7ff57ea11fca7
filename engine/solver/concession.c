#include "engine/solver/concession.h"

#include <stdlib.h>

static bool pin_is_hopeless(const struct solve_input *input, const struct job *job,
                            const struct task_class *class)
{
    const struct problem *problem = input->problem;
    for (uint32_t i = 0; i < host_set_size(&class->hosts, problem->cluster); i++) {
        uint32_t host = host_set_at(&class->hosts, i);
        struct gpu_list usable = problem->usable[problem->cluster->hosts.items[host].kind];
        struct gpu_amount amount = {job->share ? job->share : WHOLE_GPU, job->memory};
        if ((uint32_t) class->pinned_id < usable.count &&
            usage_gpu_fits(input->usage,
                           (struct device){host, usable.physical[class->pinned_id], 0}, amount))
            return false;
    }
    return true;
}

// The last tasks are the first to lose their pins.
static void list_pins(struct arena *arena, const struct solve_input *input, uint32_t index,
                      struct concessions *concessions)
{
    const struct job *job = &input->problem->request->jobs.items[index];
    const struct problem_job *own = &input->problem->jobs[index];
    bool *hopeless = NEW_ARRAY(arena, bool, own->classes.count);
    for (size_t i = 0; i < own->classes.count; i++)
        hopeless[i] = own->classes.items[i].pinned_id != ANY_GPU &&
                      pin_is_hopeless(input, job, &own->classes.items[i]);
    for (uint32_t task = job->replicas * job->tasks; task-- > 0;) {
        uint32_t class = own->class_of_task ? own->class_of_task[task] : 0;
        if (own->classes.items[class].pinned_id != ANY_GPU)
            LIST_ADD(arena, concessions,
                     (struct concession){CONCEDE_PIN, index, task, .hopeless = hopeless[class]});
    }
}

struct weighed_axis {
    uint64_t traffic;
    size_t order;
    struct concession concession;
};

static int lighter_first(const void *first, const void *second)
{
    const struct weighed_axis *a = first, *b = second;
    return a->traffic != b->traffic ? (a->traffic < b->traffic ? -1 : 1)
           : a->order < b->order    ? -1
                                    : 1;
}

static void list_axes(struct arena *arena, const struct request *request,
                      struct concessions *concessions)
{
    LIST(struct weighed_axis) axes = {0};
    for (uint32_t j = 0; j < request->jobs.count; j++) {
        for (uint32_t m = 0; m < request->jobs.items[j].meshes.count; m++) {
            const struct mesh *mesh = &request->jobs.items[j].meshes.items[m];
            for (uint32_t a = 0; a < mesh->axis_count; a++)
                if (mesh->axes[a].within.name)
                    LIST_ADD(arena, &axes,
                             (struct weighed_axis){mesh->axes[a].traffic,
                                                   axes.count,
                                                   {CONCEDE_AXIS, j, .mesh = m, .axis = a}});
        }
    }
    if (axes.count)
        qsort(axes.items, axes.count, sizeof *axes.items, lighter_first);
    LIST_EACH (axis, &axes)
        LIST_ADD(arena, concessions, axis->concession);
}

static void list_job_rules(struct arena *arena, const struct request *request,
                           enum concession_kind kind, struct concessions *concessions)
{
    for (uint32_t j = kind == CONCEDE_REQUEST_WITHIN ? 1 : (uint32_t)request->jobs.count;
         j-- > 0;) {
        struct concession concession = {.kind = kind, .job = j};
        if (concession_rule(request, &concession).name)
            LIST_ADD(arena, concessions, concession);
    }
}

// Spares a search for each of many rules that plainly cannot be kept.
static void mark_oversized(const struct solve_input *input, struct concessions *concessions)
{
    struct arena scratch = {0};
    const struct problem *problem = input->problem;
    struct state *state = state_new(&scratch, problem, input->usage, NULL);
    uint64_t most_free[SCOPE_NVLINK + 1] = {0}; // each counts from 1
    LIST_EACH (rule, concessions) {
        const struct job *job = &problem->request->jobs.items[rule->job];
        if ((rule->kind != CONCEDE_AXIS && rule->kind != CONCEDE_JOB_WITHIN) ||
            state->crews.items[state->crews.crew_of_job[rule->job]].any_cpu)
            continue;
        uint32_t scope = scope_of(problem->cluster, concession_rule(problem->request, rule));
        if (!most_free[scope])
            most_free[scope] =
                1 + shortage_recount(state, &(struct shortage){SHORT_OF_ROOM, .scope = scope});
        rule->needed = rule->kind == CONCEDE_AXIS
                           ? job->meshes.items[rule->mesh].axes[rule->axis].size
                           : job->ranks;
        rule->most_free = (uint32_t)most_free[scope] - 1;
        rule->hopeless = rule->needed > rule->most_free;
    }
    arena_free(&scratch);
}

struct concessions concessions_list(struct arena *arena, const struct solve_input *input,
                                    unsigned soft)
{
    const struct request *request = input->problem->request;
    struct concessions concessions = {0};
    for (uint32_t j = (uint32_t)request->jobs.count; soft & SOFT_DEVICE && j-- > 0;)
        list_pins(arena, input, j, &concessions);
    if (soft & SOFT_SPREAD)
        list_job_rules(arena, request, CONCEDE_SPREAD, &concessions);
    if (soft & SOFT_WITHIN) {
        list_job_rules(arena, request, CONCEDE_NEAR, &concessions);
        list_axes(arena, request, &concessions);
        list_job_rules(arena, request, CONCEDE_JOB_WITHIN, &concessions);
        list_job_rules(arena, request, CONCEDE_REQUEST_WITHIN, &concessions);
        mark_oversized(input, &concessions);
    }
    return concessions;
}

static struct domain_rule *rule_in(struct request *request, const struct concession *concession)
{
    struct job *job = &request->jobs.items[concession->job];
    switch (concession->kind) {
    case CONCEDE_SPREAD:
        return &job->spread;
    case CONCEDE_NEAR:
        return &job->near_within;
    case CONCEDE_AXIS:
        return &job->meshes.items[concession->mesh].axes[concession->axis].within;
    case CONCEDE_JOB_WITHIN:
        return &job->within;
    default:
        return &request->within;
    }
}

struct domain_rule concession_rule(const struct request *request,
                                   const struct concession *concession)
{
    struct request view = *request;
    return *rule_in(&view, concession);
}

// Doubles the job's classes: class i has no pin as class i + the original count.
static void allow_unpinning(struct arena *arena, struct problem_job *own, const struct job *job)
{
    struct problem_job original = *own;
    size_t tasks = (size_t)job->replicas * job->tasks;
    own->classes.items = NULL;
    own->classes.count = own->classes.capacity = 0;
    LIST_EACH (class, &original.classes)
        LIST_ADD(arena, &own->classes, *class);
    LIST_EACH (class, &original.classes)
        LIST_ADD(arena, &own->classes, (struct task_class){class->on_cpu, ANY_GPU, class->hosts});
    own->class_of_task = original.class_of_task ? COPY_ARRAY(arena, original.class_of_task, tasks)
                                                : NEW_ARRAY(arena, uint32_t, tasks);
}

const struct problem *concessions_apply(struct arena *arena, const struct problem *problem,
                                        const struct concessions *concessions)
{
    struct problem *eased = COPY_ARRAY(arena, problem, 1);
    struct request *request = request_copy(arena, problem->request);
    eased->request = request;
    eased->jobs = COPY_ARRAY(arena, problem->jobs, request->jobs.count);
    LIST_EACH (concession, concessions) {
        struct problem_job *own = &eased->jobs[concession->job];
        size_t classes = problem->jobs[concession->job].classes.count;
        if (!concession->given)
            continue;
        if (concession->kind == CONCEDE_PIN && own->classes.count == classes)
            allow_unpinning(arena, own, &request->jobs.items[concession->job]);
        if (concession->kind == CONCEDE_PIN)
            own->class_of_task[concession->task] += (uint32_t)classes;
        else if (concession->kind == CONCEDE_SPREAD && concessions->spread_limit)
            own->spread_limit = concessions->spread_limit;
        else
            rule_in(request, concession)->name = NULL;
    }
    for (size_t j = 0; j < request->jobs.count; j++)
        if (eased->jobs[j].classes.count != problem->jobs[j].classes.count)
            problem_job_tidy(arena, &eased->jobs[j], &request->jobs.items[j]);
    return eased;
}

struct minimiser {
    const struct solve_input *input;
    struct concessions *concessions;
    uint64_t allowance;
};

static bool fits(struct minimiser *minimiser)
{
    struct arena scratch = {0};

    bool fitted =
        attempt_fits(minimiser->input,
                     concessions_apply(&scratch, minimiser->input->problem, minimiser->concessions),
                     &minimiser->allowance);
    arena_free(&scratch);
    return fitted;
}

static bool give(struct concessions *concessions, size_t first, size_t end, bool given)
{
    bool changed = false;
    for (size_t i = first; i < end; i++) {
        changed |= !concessions->items[i].hopeless;
        concessions->items[i].given = given || concessions->items[i].hopeless;
    }
    return changed;
}

// Takes back as many of a run as still fit, the later half first.
static void take_back(struct minimiser *minimiser, size_t first, size_t end)
{
    if (!minimiser->allowance || !give(minimiser->concessions, first, end, false) ||
        fits(minimiser))
        return;
    give(minimiser->concessions, first, end, true);
    if (end - first > 1) {
        take_back(minimiser, (first + end) / 2, end);
        take_back(minimiser, first, (first + end) / 2);
    }
}

bool concessions_minimise(const struct solve_input *input, struct concessions *concessions)
{
    struct minimiser minimiser = {input, concessions, attempt_allowance(input->problem)};
    give(concessions, 0, concessions->count, true);
    if (!concessions->count || !fits(&minimiser))
        return false;
    take_back(&minimiser, 0, concessions->count);
    return true;
}

const char *concession_text(struct arena *arena, const struct problem *problem,
                            const struct concession *concession)
{
    const struct job *jobs = problem->request->jobs.items, *job = &jobs[concession->job];
    if (concession->kind == CONCEDE_PIN)
        return text_format(arena, "/device:GPU:%d",
                           problem_class(problem, concession->job, concession->task / job->tasks,
                                         concession->task % job->tasks)
                               ->pinned_id);
    const char *domain = concession_rule(problem->request, concession).name;
    if (concession->kind == CONCEDE_NEAR)
        return text_format(arena, "near: {job: %s, within: %s}", jobs[job->near].name, domain);
    if (concession->kind == CONCEDE_AXIS)
        return text_format(arena, "within: {%s: %s}",
                           job->meshes.items[concession->mesh].axes[concession->axis].name, domain);
    return text_format(arena, "%s: %s", concession->kind == CONCEDE_SPREAD ? "spread" : "within",
                       domain);
}
