#include "engine/solver/soften.h"

#include "engine/solver/concession.h"
#include "engine/solver/refusal/wording.h"

enum { MOST_REASONS = 8 };

struct softener {
    struct arena *arena, scratch;
    const struct solve_input *input;
    struct concessions concessions;
    struct plan *plan;
};

static bool shares_domain(const struct cluster *cluster, uint32_t scope, struct device first,
                          const struct device *devices, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (scope_domain(cluster, scope, devices[i]) != scope_domain(cluster, scope, first))
            return false;
    return true;
}

static bool groups_share_domains(const struct cluster *cluster, uint32_t scope,
                                 const struct device *devices, struct mesh_groups groups)
{
    for (uint32_t group = 0; group < groups.count; group++)
        for (uint32_t member = 1; member < groups.length; member++)
            if (!shares_domain(cluster, scope, devices[mesh_group_rank(&groups, group, 0)],
                               &devices[mesh_group_rank(&groups, group, member)], 1))
                return false;
    return true;
}

// Whether the plan would keep a `within` or `near` rule that named this scope.
static bool keeps(const struct plan *plan, const struct concession *rule, uint32_t scope)
{
    const struct job *jobs = plan->request->jobs.items, *job = &jobs[rule->job];
    bool kept = true;
    for (size_t j = 0; rule->kind == CONCEDE_REQUEST_WITHIN && j < plan->request->jobs.count; j++)
        kept &= shares_domain(plan->cluster, scope, plan->jobs[0].devices[0], plan->jobs[j].devices,
                              (size_t)jobs[j].replicas * jobs[j].ranks);
    for (size_t replica = 0; replica < job->replicas && kept; replica++) {
        const struct device *devices = plan->jobs[rule->job].devices + replica * job->ranks;
        if (rule->kind == CONCEDE_AXIS)
            kept = groups_share_domains(plan->cluster, scope, devices,
                                        mesh_groups(&job->meshes.items[rule->mesh], rule->axis));
        else
            kept = shares_domain(plan->cluster, scope, devices[0], devices, job->ranks);
        if (rule->kind == CONCEDE_NEAR)
            kept &= shares_domain(plan->cluster, scope, devices[0],
                                  plan->jobs[job->near].devices + replica * jobs[job->near].ranks,
                                  jobs[job->near].ranks);
    }
    return kept;
}

static uint32_t most_replicas_in_a_domain(const struct plan *plan, uint32_t index)
{
    const struct job *job = &plan->request->jobs.items[index];
    struct arena scratch = {0};
    struct tally tally = {0};
    uint32_t most = 0, scope = scope_of(plan->cluster, job->spread);
    for (uint32_t i = 0; i < job->replicas * job->ranks; i++) {
        uint32_t domain = scope_domain(plan->cluster, scope, plan->jobs[index].devices[i]);
        if (tally_add(&scratch, &tally,
                      (struct tally_key){.replica = i / job->ranks + 1, .where = domain}, 1) > 1)
            continue;
        uint32_t replicas = tally_add(&scratch, &tally, (struct tally_key){.where = domain}, 1);
        most = MAX(most, replicas);
    }
    arena_free(&scratch);
    return most;
}

// What the plan has in place of the rule; NULL if it keeps the rule after all.
static const char *outcome_of(struct softener *softener, const struct concession *rule)
{
    const struct plan *plan = softener->plan;
    uint32_t asked = scope_of(plan->cluster, concession_rule(plan->request, rule));
    if (rule->kind == CONCEDE_SPREAD) {
        uint32_t most = most_replicas_in_a_domain(plan, rule->job);
        return most > 1 ? text_format(softener->arena, "up to %u replicas in one %s", most,
                                      wording_domain(plan->cluster, asked))
                        : NULL;
    }
    if (keeps(plan, rule, asked))
        return NULL;
    uint32_t scope = SCOPE_HOST;
    while (scope != SCOPE_NONE && !keeps(plan, rule, scope))
        scope = scope == SCOPE_HOST ? (uint32_t)plan->cluster->levels.count : scope - 1;
    return scope == SCOPE_NONE ? "anywhere in the cluster"
                               : text_format(softener->arena, "within one %s",
                                             wording_domain(plan->cluster, scope));
}

static const char *reason_for(struct softener *softener, struct concession *rule)
{
    const struct cluster *cluster = softener->plan->cluster;
    if (rule->hopeless)
        return text_format(
            softener->arena, "it needs %u GPUs within one %s, and none has more than %u free",
            rule->needed,
            wording_domain(cluster,
                           scope_of(cluster, concession_rule(softener->plan->request, rule))),
            rule->most_free);
    if (softener->plan->relaxed.count >= MOST_REASONS)
        return "no plan was found that keeps it";
    struct arena scratch = {0};
    rule->given = false;
    const struct problem *problem =
        concessions_apply(&scratch, softener->input->problem, &softener->concessions);
    rule->given = true;
    struct attempt attempt = attempt_problem(NULL, softener->input, problem, false);
    const char *reason =
        attempt.counted ? wording_shortage(softener->arena, problem, &attempt.shortage)
        : attempt.outcome == OUTCOME_IMPOSSIBLE ? "no plan keeps it together with the other rules"
                                                : "no plan was found that keeps it";
    arena_free(&scratch);
    return reason;
}

// The tasks of a job that lost the same pin.
struct lost_pin {
    const struct concession *first;
    uint32_t tasks;
    int32_t got; // or ANY_GPU if that varies
};

static void list_lost_pins(struct softener *softener)
{
    const struct problem *problem = softener->input->problem;
    LIST(struct lost_pin) lost = {0};
    struct tally numbers = {0};
    for (size_t i = softener->concessions.count; i-- > 0;) {
        const struct concession *pin = &softener->concessions.items[i];
        const struct job *job = &problem->request->jobs.items[pin->job];
        if (pin->kind != CONCEDE_PIN || !pin->given)
            continue;
        int32_t asked =
            problem_class(problem, pin->job, pin->task / job->tasks, pin->task % job->tasks)
                ->pinned_id;
        int32_t got = softener->plan->jobs[pin->job].devices[pin->task].logical;
        struct tally_key key = {.job = pin->job, .where = (uint32_t)asked};
        if (got != asked && !tally_get(&numbers, key)) {
            LIST_ADD(&softener->scratch, &lost, (struct lost_pin){pin, 0, got});
            tally_add(&softener->scratch, &numbers, key, (int)lost.count);
        }
        if (got != asked && lost.items) {
            struct lost_pin *group = &lost.items[tally_get(&numbers, key) - 1];
            *group = (struct lost_pin){group->first, group->tasks + 1,
                                       group->got == got ? got : ANY_GPU};
        }
    }
    struct arena *arena = softener->arena;
    LIST_EACH (group, &lost) {
        const struct job *job = &problem->request->jobs.items[group->first->job];
        const char *why = group->first->hopeless ? "that GPU is absent or taken, for"
                                                 : "the other tasks and rules leave it no room for";
        LIST_ADD(
            arena, &softener->plan->relaxed,
            (struct relaxation){
                job->name, "device", concession_text(arena, problem, group->first),
                group->got == ANY_GPU ? "/device:GPU:*"
                                      : text_format(arena, "/device:GPU:%d", group->got),
                text_format(arena, "%s %s", why,
                            problem_describe_tasks(arena, job, group->first->task, group->tasks))});
    }
}

static void list_relaxations(struct softener *softener)
{
    list_lost_pins(softener);
    LIST_EACH (rule, &softener->concessions) {
        const char *got =
            rule->given && rule->kind != CONCEDE_PIN ? outcome_of(softener, rule) : NULL;
        if (!got)
            continue;
        struct relaxation relaxation = {
            softener->plan->request->jobs.items[rule->job].name,
            rule->kind == CONCEDE_SPREAD ? "spread" : "within",
            concession_text(softener->arena, softener->input->problem, rule), got,
            reason_for(softener, rule)};
        LIST_ADD(softener->arena, &softener->plan->relaxed, relaxation);
    }
}

static struct attempt attempt_eased(struct softener *softener, bool thorough)
{
    struct arena scratch = {0};
    struct attempt attempt = attempt_problem(
        softener->arena, softener->input,
        concessions_apply(&scratch, softener->input->problem, &softener->concessions), thorough);
    arena_free(&scratch);
    return attempt;
}

// Replicas that cannot all be apart are still spread as thinly as that costs nothing.
static void spread_thinly(struct softener *softener)
{
    uint32_t crowded = 0;
    LIST_EACH (rule, &softener->concessions)
        if (rule->kind == CONCEDE_SPREAD && rule->given)
            crowded = MAX(crowded, most_replicas_in_a_domain(softener->plan, rule->job));
    crowded++; // as many as now is worth a try too, since that fills the domains evenly
    for (uint32_t too_few = 1; too_few + 1 < crowded;) {
        uint32_t limit = softener->concessions.spread_limit = (too_few + crowded) / 2;
        struct attempt attempt = attempt_eased(softener, true);
        if (attempt.outcome == OUTCOME_PLACED && attempt.plan.cost <= softener->plan->cost) {
            *softener->plan = attempt.plan;
            crowded = limit;
        } else {
            too_few = limit;
        }
    }
    softener->concessions.spread_limit = 0;
}

bool soften_solve(struct arena *arena, const struct solve_input *input, struct plan *plan)
{
    struct softener softener = {.arena = arena, .input = input, .plan = plan};
    softener.concessions =
        concessions_list(&softener.scratch, input, input->problem->request->soft);
    struct attempt attempt = {.outcome = OUTCOME_IMPOSSIBLE};
    if (concessions_minimise(input, &softener.concessions)) {
        attempt = attempt_eased(&softener, true);
        if (attempt.outcome !=
            OUTCOME_PLACED) // the quick strategies, which found one, choose differently
            attempt = attempt_eased(&softener, false);
    }
    if (attempt.outcome == OUTCOME_PLACED) {
        *plan = attempt.plan;
        spread_thinly(&softener);
        list_relaxations(&softener);
    }
    arena_free(&softener.scratch);
    return attempt.outcome == OUTCOME_PLACED;
}
