// Solving, with an eye on what the solver does not know: recent faults, and room for spares. Each
// is had by solving again with some hosts blocked, and keeping that plan if it loses nothing.
#include <stdlib.h>

#include "engine/packing/packer.h"
#include "engine/packing/prices.h"
#include "engine/score/score.h"
#include "engine/solver/spares.h"
#include "workflow/plan/planner.h"

static bool solve_ranks(struct planner *planner, struct solve_input input, struct plan *plan,
                        struct error *error)
{
    input.problem = input.problem ? input.problem : planner->problem;
    input.packer = packer_new(&planner->arena, input.usage);
    LIST_EACH (seen, &planner->placing.demands)
        packer_learn(input.packer, &seen->demand, seen->jobs);
    const char *debug = getenv("DPENGINE_DEBUG");
    struct strings trace = {0};
    input.trace = debug && *debug && !text_equal(debug, "0") ? &trace : NULL;
    bool found = solve(&planner->arena, &input, plan, error);
    LIST_EACH (line, &trace)
        context_notice(planner->context, "solver: %s", *line);
    return found;
}

static struct usage *usage_without_hosts(struct arena *arena, const struct usage *usage,
                                         const bool *hosts)
{
    struct usage *copy = usage_copy(arena, usage);
    for (uint32_t host = 0; host < usage->cluster->hosts.count; host++)
        if (hosts[host])
            usage_block(copy, (struct device){host, NO_GPU, 0}, BLOCK_BUSY);
    return copy;
}

bool planner_solve_without(struct planner *planner, struct solve_input input, const bool *hosts,
                           struct plan *plan)
{
    input.usage = usage_without_hosts(&planner->arena, input.usage, hosts);
    input.explain = false;
    return solve_ranks(planner, input, plan, &(struct error){.arena = &planner->arena});
}

size_t plan_count_moves(const struct plan *plan, const struct rank_map *previous)
{
    if (!previous)
        return 0;
    struct arena scratch = {0};
    struct rank_map ranks = rank_map_of_plan(&scratch, plan);
    size_t count = rank_map_moves(&scratch, previous, &ranks).count;
    arena_free(&scratch);
    return count;
}

static bool loses_nothing(const struct solve_input *input, const struct plan *other,
                          const struct plan *plan)
{
    return plan_is_as_good(other, plan) &&
           plan_count_moves(other, input->previous) <= plan_count_moves(plan, input->previous);
}

static uint64_t count_on_lesser(const struct problem *problem, const struct plan *plan)
{
    uint64_t count = 0;
    for (uint32_t j = 0; problem->gpu_classes && j < plan->request->jobs.count; j++) {
        const struct job *job = &plan->request->jobs.items[j];
        for (uint32_t i = 0; i < job->replicas * job->ranks; i++)
            count += problem_is_lesser(problem, j, plan->jobs[j].devices[i]);
    }
    return count;
}

bool planner_could_do_better(struct planner *planner, struct usage *usage)
{
    const struct plan *plan = &planner->placing.plan;
    const struct rank_map *previous = planner_ranks_to_keep(planner);
    uint64_t on_lesser = count_on_lesser(planner->problem, plan);
    size_t moves = plan_count_moves(plan, previous);
    bool lacks_spares = plan->spares.count < plan->request->run.spares;
    struct plan other;
    if (!(plan->cost || plan->relaxed.count || on_lesser || moves || lacks_spares) ||
        !planner_solve_for(planner, (struct solve_input){.usage = usage, .previous = previous},
                           &other, &(struct error){.arena = &planner->arena}))
        return false;
    return other.relaxed.count < plan->relaxed.count ||
           count_on_lesser(planner->problem, &other) < on_lesser ||
           plan_count_moves(&other, previous) < moves || other.spares.count > plan->spares.count ||
           score_compare(score_of_plan(&other), score_of_plan(plan)) < 0;
}

// Taking a host that nobody has started on leaves less room for large jobs.
static uint32_t count_opened(const struct usage *usage, const bool *has_ranks)
{
    uint32_t count = 0;
    for (uint32_t host = 0; host < usage->cluster->hosts.count; host++)
        count += has_ranks[host] && host_is_untouched(usage, host);
    return count;
}

static bool *hosts_of_rank_map(struct arena *arena, const struct cluster *cluster,
                               const struct rank_map *rank_map)
{
    bool *has = NEW_ARRAY(arena, bool, cluster->hosts.count);
    for (size_t j = 0; rank_map && j < rank_map->count; j++) {
        const struct rank_map_job *job = &rank_map->items[j];
        for (uint32_t i = 0; i < job->replicas * job->ranks; i++) {
            uint32_t host = cluster_find_host(cluster, job->devices[i].host);
            if (host != NO_HOST)
                has[host] = true;
        }
    }
    return has;
}

// Leaves in `avoided` only the hosts with ranks that a free host of their own rack could relieve.
static bool keep_replaceable(struct planner *planner, const struct usage *usage,
                             const bool *has_ranks, bool *avoided)
{
    const struct cluster *cluster = usage->cluster;
    uint32_t *room = NEW_ARRAY(&planner->arena, uint32_t, cluster->domains.count);
    for (uint32_t host = 0; host < cluster->hosts.count; host++)
        room[cluster->hosts.items[host].domain] +=
            !has_ranks[host] && !avoided[host] &&
            host_is_wholly_free(planner->problem, usage, host);
    bool any_left = false, any_dropped = false;
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        uint32_t *left = &room[cluster->hosts.items[host].domain];
        if (!has_ranks[host] || !avoided[host])
            continue;
        avoided[host] = *left > 0;
        *left -= avoided[host];
        any_left |= avoided[host];
        any_dropped |= !avoided[host];
    }
    return any_left && any_dropped;
}

// A host that has had a fault is far likelier than others to have the next. Ranks that are on one
// already stay.
static void avoid_faulty_hosts(struct planner *planner, const struct solve_input *input,
                               struct plan *plan)
{
    struct arena *arena = &planner->arena;
    const bool *has_ranks = hosts_with_ranks(arena, plan);
    bool *avoided = hosts_of_rank_map(arena, plan->cluster, input->previous), takes_any = false;
    for (uint32_t host = 0; host < plan->cluster->hosts.count; host++) {
        avoided[host] = planner->placing.is_faulty[host] && !avoided[host];
        takes_any |= avoided[host] && has_ranks[host];
    }
    for (int round = 0; takes_any && round < 2; round++) {
        struct plan other;
        if (planner_solve_without(planner, *input, avoided, &other) &&
            loses_nothing(input, &other, plan) &&
            count_opened(input->usage, hosts_with_ranks(arena, &other)) <=
                count_opened(input->usage, has_ranks)) {
            *plan = other;
            return;
        }
        takes_any = keep_replaceable(planner, input->usage, has_ranks, avoided);
    }
}

static struct spare_flaws add_spares(struct planner *planner, const struct usage *usage,
                                     struct plan *plan)
{
    struct spare_input input = {planner->problem, usage, plan->request->run.spares,
                                &planner->placing.kept_spares, planner->placing.is_faulty};
    return spares_choose(&planner->arena, &input, plan);
}

// The last `count` free hosts of each domain of that depth.
static const bool *hold_back(struct planner *planner, const struct usage *usage, uint32_t depth,
                             uint32_t count)
{
    const struct cluster *cluster = usage->cluster;
    bool *hosts = NEW_ARRAY(&planner->arena, bool, cluster->hosts.count);
    uint32_t *held = NEW_ARRAY(&planner->arena, uint32_t, cluster->domains.count);
    for (uint32_t host = (uint32_t)cluster->hosts.count; host--;) {
        uint32_t *so_far = &held[cluster_domain_at(cluster, host, depth)];
        hosts[host] = *so_far < count && host_is_wholly_free(planner->problem, usage, host);
        *so_far += hosts[host];
    }
    return hosts;
}

// The solver fills racks to the brim, or scatters ranks over every host, if that suits it. Spares
// that are missing or that a rule keeps from being used are worth a worse score. Strays are not.
static struct spare_flaws make_room_for_spares(struct planner *planner,
                                               const struct solve_input *input, struct plan *plan)
{
    struct spare_flaws flaws = add_spares(planner, input->usage, plan);
    uint32_t wanted = plan->request->run.spares;
    bool has_paid = false;
    for (int round = 0; round < 2; round++) {
        bool is_needed = flaws.missing || flaws.unruly;
        if ((!is_needed && !flaws.strays) || (round && wanted == 1))
            break;
        uint32_t depth = flaws.missing  ? 0
                         : flaws.unruly ? flaws.rule_depth
                                        : (uint32_t)plan->cluster->levels.count;
        const bool *hosts = hold_back(planner, input->usage, depth, round ? 1 : wanted);
        struct plan other;
        if (!planner_solve_without(planner, *input, hosts, &other) ||
            other.relaxed.count > plan->relaxed.count)
            continue;
        if (planner->placing.is_faulty) {
            struct solve_input narrowed = *input;
            narrowed.usage = usage_without_hosts(&planner->arena, input->usage, hosts);
            avoid_faulty_hosts(planner, &narrowed, &other);
        }
        struct spare_flaws left = add_spares(planner, input->usage, &other);
        bool helps = is_needed ? left.missing + left.unruly < flaws.missing + flaws.unruly &&
                                     left.missing <= flaws.missing
                               : !left.missing && !left.unruly && left.strays < flaws.strays;
        bool is_free = helps && loses_nothing(input, &other, plan);
        if (!helps || !(is_needed || is_free))
            continue;
        *plan = other;
        flaws = left;
        has_paid |= !is_free;
    }
    if (has_paid)
        LIST_ADD(&planner->arena, &plan->notices,
                 "there is a better plan, but it leaves no room for spares that it could use");
    return flaws;
}

// Spares are there to be used up, so a plan that has met a fault goes on with fewer.
static bool may_lack_spares(const struct planner *planner)
{
    const struct placing *placing = &planner->placing;
    return placing->predecessor.had_spares || placing->restart || placing->tried.count ||
           planner->inputs.unreachable_hosts.count;
}

static bool strays_would_slow(const struct plan *plan)
{
    const struct cluster *cluster = plan->cluster;
    return cluster->oversubscription[cluster->levels.count - 1] > NOT_OVERSUBSCRIBED &&
           score_of_plan(plan).time > 0;
}

bool planner_add_spares(struct planner *planner, const struct solve_input *input, struct plan *plan,
                        struct error *error)
{
    uint32_t wanted = plan->request->run.spares;
    if (!wanted)
        return true;
    // No rank is moved for a spare's sake.
    struct spare_flaws flaws = input->previous ? add_spares(planner, input->usage, plan)
                                               : make_room_for_spares(planner, input, plan);
    uint32_t found = wanted - flaws.missing;
    if (flaws.missing && !may_lack_spares(planner)) {
        error_fail(error, STATUS_NO_PLAN, "the ranks fit, but %s for %u spare%s",
                   found ? text_format(error->arena, "only %u more host%s free", found,
                                       found == 1 ? " is" : "s are")
                         : "no other host is free",
                   wanted, text_plural(wanted));
        error_note(error, "a spare is a whole host that could take the tasks of one of the others");
        return error_help(error, "ask for `spares: %u`, or for more hosts", found);
    }
    if (flaws.missing)
        LIST_ADD(&planner->arena, &plan->notices,
                 found ? text_format(&planner->arena, "only %u of the %u spares can be held", found,
                                     wanted)
                       : "no spare is left");
    if (flaws.unruly)
        LIST_ADD(&planner->arena, &plan->notices,
                 text_format(&planner->arena,
                             "%u spare%s in no %s that has ranks, so `within` or `near` may keep "
                             "ranks from moving there",
                             flaws.unruly, flaws.unruly == 1 ? " is" : "s are",
                             scope_name(plan->cluster, flaws.rule_depth)));
    else if (found && flaws.strays == found && strays_would_slow(plan))
        LIST_ADD(&planner->arena, &plan->notices,
                 text_format(&planner->arena,
                             "no spare is in a %s that has ranks, so a step may take longer once "
                             "ranks move to one",
                             scope_name(plan->cluster, (uint32_t)plan->cluster->levels.count)));
    return true;
}

bool planner_solve_preferring(struct planner *planner, struct solve_input input, struct plan *plan,
                              struct error *error)
{
    if (!solve_ranks(planner, input, plan, error))
        return false;
    if (planner->placing.is_faulty)
        avoid_faulty_hosts(planner, &input, plan);
    return true;
}

bool planner_solve_for(struct planner *planner, struct solve_input input, struct plan *plan,
                       struct error *error)
{
    if (planner->placing.restart)
        return restart_solve(planner, input, plan, error);
    struct plan made;
    if (!planner_solve_preferring(planner, input, &made, error) ||
        !planner_add_spares(planner, &input, &made, error))
        return false;
    *plan = made;
    return true;
}
