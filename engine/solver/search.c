#include "engine/solver/search.h"

#include <float.h>

#include "base/sort.h"
#include "engine/score/distance.h"

enum { FEW_HOSTS = 256, MOST_CENTRES = 6, STEPS_PER_SEAT = 400, STEPS_PER_HOST = 8 };

// Walks a region's hosts outwards from a centre: that host, the rest of its rack, of its pod...
// or, for a seat that only a few hosts may take, walks those.
struct walk {
    uint32_t centre, visited;
};

// One seat's progress through its choices.
struct frame {
    struct walk walk;
    uint32_t host;
    uint32_t last_logical; // tried on `host`
    uint64_t next_key;     // the host's devices with lower keys have been tried
};

struct search {
    struct state *state;
    const struct search_task *task;
    uint64_t steps;
    bool interchangeable;  // no pin or host list tells like hosts or GPUs apart
    uint32_t wanted_limit; // falls when no host has room for that many ranks together
};

static bool spend(struct search *search, uint64_t steps)
{
    search->state->work += steps;
    search->steps -= MIN(search->steps, steps);
    return search->steps > 0;
}

static struct region region_for(const struct search *search, struct seat seat)
{
    return region_overlap(search->task->region, state_region(search->state, seat));
}

static const struct host_set *few_hosts(const struct state *state, struct seat seat)
{
    const struct host_set *hosts = &state_class(state, seat, seat.crew->owner)->hosts;
    return !hosts->all && hosts->count <= FEW_HOSTS ? hosts : NULL;
}

// The GPUs that a binding's ranks need between them, if none of those is placed yet.
static uint64_t gpus_to_open(const struct state *state, const struct binding *binding,
                             struct seat seat)
{
    if (!binding_covers(binding, seat.replica, seat.rank) ||
        state_bond(state, binding, seat)->placed)
        return 0;
    if (!binding->partition)
        return binding->least_gpus;
    return seat.crew->any_cpu ? 0
                              : binding->partition->sizes[binding->partition->block_of[seat.rank]];
}

// The room for ranks of the seat's job, not just for those with its own pin or, if `anywhere`,
// hosts.
static uint32_t room_on(struct state *state, struct inquiry *inquiry, uint32_t host, bool anywhere)
{
    const struct task_class *was = state->pretended_class,
                            *own = state_class(state, inquiry->seat, inquiry->seat.crew->owner);
    struct task_class plain = {own->on_cpu, ANY_GPU,
                               anywhere ? (struct host_set){.all = true} : own->hosts};
    state->pretended_class = inquiry->seat.crew->alike ? was : &plain;
    uint32_t ranks = state_capacity(state, inquiry, host).ranks;
    state->pretended_class = was;
    return ranks;
}

static bool has_capacity(struct search *search, struct seat seat, struct region region,
                         uint64_t ranks)
{
    struct inquiry inquiry = state_inquiry(search->state, seat, &seat.crew->blocks);
    inquiry.seat.rank = seat.crew->ranks - 1; // the rank that the fewest guests burden
    uint64_t found = 0;
    for (uint32_t at = region.begin; at < region.end && found < ranks && spend(search, 1); at++)
        found += room_on(search->state, &inquiry, search->state->tree.host_at[at], true);
    return found >= ranks;
}

// The widest region around the host that is sure to be no use to the seat; empty if the host may
// do.
static struct region useless_around(struct search *search, struct seat seat, uint32_t host)
{
    struct state *state = search->state;
    uint32_t levels = (uint32_t)state->cluster->levels.count;
    uint64_t needed = 0;
    for (uint32_t depth = 1; depth <= levels + 1; depth++) {
        uint32_t scope = depth > levels ? SCOPE_HOST : depth;
        uint64_t own_ranks = 0;
        needed = !state_on_cpu(state, seat);
        LIST_EACH (binding, &seat.crew->bindings) {
            bool in_host = binding->scope == SCOPE_NVLINK && !state->cluster->nvlink_depth;
            uint64_t gpus = binding->scope == scope || (in_host && scope == SCOPE_HOST)
                                ? gpus_to_open(state, binding, seat)
                                : 0;
            needed = MAX(needed, gpus);
            own_ranks = binding->partition ? MAX(own_ranks, gpus) : own_ranks;
        }
        struct region region = tree_region(&state->tree, scope, state_cpu(host));
        uint32_t open = depth > levels
                            ? state->open_in_host[host]
                            : state->open_in_domain[cluster_domain_at(state->cluster, host, depth)];
        if (open < needed || (own_ranks && !has_capacity(search, seat, region, own_ranks)))
            return region;
    }
    return (struct region){0};
}

// The host at the walk's next step, and the end of the stretch of positions that it lies in.
static uint32_t position_of_step(const struct tree *tree, const struct walk *walk,
                                 uint32_t *stretch_end)
{
    struct region inner = tree_region(tree, SCOPE_HOST, state_cpu(walk->centre));
    *stretch_end = inner.end;
    if (walk->visited == 0)
        return inner.begin;
    for (uint32_t domain = tree->cluster->hosts.items[walk->centre].domain;;
         domain = tree->cluster->domains.items[domain].parent) {
        struct region outer = tree->regions[domain];
        if (walk->visited < region_size(outer)) {
            uint32_t position = inner.begin + walk->visited;
            *stretch_end = position < outer.end ? outer.end : inner.begin;
            return position < outer.end ? position : position - region_size(outer);
        }
        inner = outer;
    }
}

static uint32_t next_host(struct search *search, struct seat seat, struct walk *walk)
{
    const struct tree *tree = &search->state->tree;
    const struct host_set *few = few_hosts(search->state, seat);
    struct region region = region_for(search, seat);
    while (few && walk->visited <= few->count && spend(search, 1)) {
        uint32_t step = walk->visited++, host = step ? few->hosts[step - 1] : walk->centre;
        if ((!step || host != walk->centre) && region_has(region, tree->position_of[host]) &&
            !region_size(useless_around(search, seat, host)))
            return host;
    }
    while (!few && walk->visited < region_size(region) && spend(search, 1)) {
        uint32_t stretch_end, position = position_of_step(tree, walk, &stretch_end);
        struct region useless = useless_around(search, seat, tree->host_at[position]);
        walk->visited += region_size(useless) ? MIN(useless.end, stretch_end) - position : 1;
        if (!region_size(useless))
            return tree->host_at[position];
    }
    return NO_HOST;
}

// The seat's traffic to its placed neighbours, which `crew_neighbours` has just listed.
static double pull(const struct state *state, struct seat seat, uint32_t neighbours,
                   struct device device)
{
    double cost = 0;
    for (uint32_t n = 0; n < neighbours; n++) {
        struct device other = *state_device(
            state, (struct seat){seat.crew, seat.replica, seat.crew->neighbours[n].rank});
        if (other.host != NO_HOST)
            cost += seat.crew->neighbours[n].weight *
                    (double)cluster_distance(state->cluster, device, other);
    }
    return cost;
}

static uint32_t nearest_with_room(struct search *search, struct seat seat, uint32_t centre,
                                  uint32_t wanted)
{
    struct inquiry inquiry = state_inquiry(search->state, seat, &seat.crew->blocks);
    struct walk walk = {centre, 0};
    uint32_t host;
    do
        host = next_host(search, seat, &walk);
    while (host != NO_HOST && room_on(search->state, &inquiry, host, false) < wanted);
    return host;
}

static uint32_t list_centres(const struct search *search, struct seat seat, uint32_t neighbours,
                             uint32_t last_host, uint32_t *centres)
{
    const struct state *state = search->state;
    struct region region = region_for(search, seat);
    uint32_t count = 0;
    for (uint32_t n = 0; n < neighbours + 2 && count < MOST_CENTRES; n++) {
        uint32_t host = n == 0 ? search->task->home
                        : n == 1
                            ? last_host
                            : state_device(state, (struct seat){seat.crew, seat.replica,
                                                                seat.crew->neighbours[n - 2].rank})
                                  ->host;
        for (uint32_t i = 0; i < count; i++)
            host = centres[i] == host ? NO_HOST : host;
        if (host != NO_HOST && region_has(region, state->tree.position_of[host]))
            centres[count++] = host;
    }
    if (!count)
        centres[count++] = state->tree.host_at[MIN(region.begin, state->cluster->hosts.count - 1)];
    return count;
}

// Where to start looking: on the last seat's host if there is room, and otherwise on the cheapest
// host that can take the following seats too.
static uint32_t choose_centre(struct search *search, size_t index)
{
    struct state *state = search->state;
    const struct seat *seats = search->task->seats;
    struct seat seat = seats[index];
    uint32_t last_host = index ? state_device(state, seats[index - 1])->host : NO_HOST;
    uint32_t neighbours = crew_neighbours(seat.crew, seat.rank), centres[MOST_CENTRES];
    uint32_t count = list_centres(search, seat, neighbours, last_host, centres), wanted = 1;
    struct region region = region_for(search, seat);
    if (region_size(region) <= 1)
        return centres[0];
    struct inquiry inquiry = state_inquiry(state, seat, &seat.crew->blocks);
    if (index && seats[index - 1].crew == seat.crew && seats[index - 1].replica == seat.replica &&
        region_has(region, state->tree.position_of[last_host]) &&
        room_on(state, &inquiry, last_host, false))
        return last_host;

    while (wanted < search->wanted_limit && index + wanted < search->task->count &&
           seats[index + wanted].crew == seat.crew && seats[index + wanted].replica == seat.replica)
        wanted++;
    for (; wanted > 0; wanted /= 2) {
        uint32_t best = NO_HOST;
        double least = DBL_MAX;
        for (uint32_t i = 0; i < count && (i == 0 || best != NO_HOST); i++) {
            uint32_t host = nearest_with_room(search, seat, centres[i], wanted);
            if (host == NO_HOST)
                break;
            double cost =
                pull(state, seat, neighbours,
                     state_on_cpu(state, seat) ? state_cpu(host) : state_gpu(state, host, 0));
            best = cost < least ? host : best;
            least = MIN(least, cost);
        }
        if (best != NO_HOST)
            return best;
        if (region_size(region) == region_size(search->task->region) && !few_hosts(state, seat))
            search->wanted_limit = wanted / 2;
    }
    return centres[0];
}

static bool island_has_room(const struct state *state, struct seat seat, struct device gpu)
{
    uint64_t needed = 0;
    LIST_EACH (binding, &seat.crew->bindings)
        if (binding->scope == SCOPE_NVLINK && !cluster_on_fabric(state->cluster, gpu))
            needed = MAX(needed, gpus_to_open(state, binding, seat));
    const uint8_t *island = cluster_kind(state->cluster, gpu.host)->gpus->island;
    for (uint32_t i = 0; needed && i < state_usable(state, gpu.host).count; i++) {
        struct device other = state_gpu(state, gpu.host, i);
        needed -= island[other.physical] == island[gpu.physical] &&
                  usage_gpu_fits(state->usage, other, (struct gpu_amount){1, 0});
    }
    return !needed;
}

static bool is_twin_of_last(const struct search *search, const struct frame *frame,
                            struct device gpu)
{
    const struct gpu_set *set = cluster_kind(search->state->cluster, gpu.host)->gpus;
    struct device last = state_gpu(search->state, gpu.host, frame->last_logical);
    return search->interchangeable && frame->next_key &&
           set->island[gpu.physical] == set->island[last.physical] &&
           !usage_gpu(search->state->usage, gpu.host, gpu.physical).share &&
           state_gpus_alike(search->state, gpu, last);
}

// The nearest to the seat's neighbours of the host's devices that have not been tried, and among
// those the fullest.
static bool next_device(struct search *search, struct seat seat, struct frame *frame,
                        struct device *device)
{
    struct state *state = search->state;
    if (state_on_cpu(state, seat)) {
        *device = state_cpu(frame->host);
        return frame->next_key++ == 0 && state_fits(state, seat, *device);
    }
    uint32_t neighbours = crew_neighbours(seat.crew, seat.rank);
    uint64_t least = UINT64_MAX;
    for (uint32_t i = 0; i < state_usable(state, frame->host).count && spend(search, 1); i++) {
        struct device gpu = state_gpu(state, frame->host, i);
        if (!state_fits(state, seat, gpu) || is_twin_of_last(search, frame, gpu))
            continue;
        double cost = pull(state, seat, neighbours, gpu);
        uint64_t free_share = WHOLE_GPU - usage_gpu(state->usage, gpu.host, gpu.physical).share;
        uint64_t key = ((uint64_t)MIN(cost, 1e12) * (WHOLE_GPU + 1) + free_share) * MAX_GPUS + i;
        if (key >= frame->next_key && key < least && island_has_room(state, seat, gpu)) {
            least = key;
            *device = gpu;
        }
    }
    if (least == UINT64_MAX)
        return false;
    frame->next_key = least + 1;
    frame->last_logical = device->logical;
    return true;
}

static bool is_idle(const struct state *state, uint32_t host)
{
    bool idle = true;
    for (uint32_t i = 0; idle && i < state_usable(state, host).count; i++)
        idle = !usage_gpu(state->usage, host, state_usable(state, host).physical[i]).share;
    return idle;
}

static bool place_next_choice(struct search *search, struct seat seat, struct frame *frame)
{
    struct state *state = search->state;
    struct device device;
    while (frame->host == NO_HOST || !next_device(search, seat, frame, &device)) {
        uint32_t tried = frame->host, host;
        do
            host = next_host(search, seat, &frame->walk);
        while (host != NO_HOST && tried != NO_HOST && search->interchangeable &&
               state_hosts_alike(state, tried, host) && is_idle(state, host));
        if (host == NO_HOST)
            return false;
        *frame = (struct frame){frame->walk, host, 0, 0};
    }
    state_place(state, seat, device);
    return true;
}

bool search_is_special(const struct state *state, struct seat seat)
{
    LIST_EACH (job, &seat.crew->ruling) {
        if (seat.rank >= state->problem->request->jobs.items[*job].ranks)
            continue;
        const struct task_class *class = state_class(state, seat, *job);
        const struct problem_job *own = &state->problem->jobs[*job];
        if (class->pinned_id != ANY_GPU ||
            (own->class_of_task && class != &own->classes.items[own->commonest_class]))
            return true;
    }
    return false;
}

// Pinned seats go first, then those with the fewest hosts, then those that share a block with them.
static void put_hardest_first(struct arena *arena, const struct state *state, struct seat *seats,
                              size_t count)
{
    enum { UNRANKED = 2 * MAX_RANKS };
    uint64_t *keys = NEW_ARRAY(arena, uint64_t, count);
    struct tally marked = {0};
    for (size_t i = 0; i < count; i++) {
        const struct task_class *class = state_class(state, seats[i], seats[i].crew->owner);
        keys[i] = !search_is_special(state, seats[i])
                      ? UNRANKED
                      : (class->pinned_id == ANY_GPU) * MAX_RANKS / 2 +
                            host_set_size(&class->hosts, state->cluster);
        LIST_EACH (partition, &seats[i].crew->blocks)
            if (keys[i] != UNRANKED)
                tally_add(arena, &marked,
                          (struct tally_key){partition->scope, seats[i].crew->owner,
                                             seats[i].replica, partition->block_of[seats[i].rank]},
                          1);
    }
    for (size_t i = 0; i < count; i++) {
        bool ordinary = keys[i] == UNRANKED;
        LIST_EACH (partition, &seats[i].crew->blocks)
            if (ordinary &&
                tally_get(&marked,
                          (struct tally_key){partition->scope, seats[i].crew->owner,
                                             seats[i].replica, partition->block_of[seats[i].rank]}))
                keys[i] = UNRANKED - partition->scope;
        keys[i] = sort_key(keys[i], (uint32_t)i);
    }
    sort_keys(keys, count);
    const struct seat *given = COPY_ARRAY(arena, seats, count);
    for (size_t i = 0; i < count; i++)
        seats[i] = given[sort_key_index(keys[i])];
}

static bool all_interchangeable(const struct state *state, const struct search_task *task)
{
    for (size_t i = 0; i < task->count; i++) {
        struct seat seat = task->seats[i];
        LIST_EACH (job, &seat.crew->ruling) {
            if (seat.rank >= state->problem->request->jobs.items[*job].ranks)
                continue;
            const struct task_class *class = state_class(state, seat, *job);
            if (class->pinned_id != ANY_GPU || !class->hosts.all || class->on_cpu)
                return false;
        }
    }
    return true;
}

enum outcome search_place(struct state *state, const struct search_task *task)
{
    struct arena scratch = {0};
    struct search search = {state, task,
                            task->steps + task->count * (STEPS_PER_SEAT + 2 * state->largest_host) +
                                STEPS_PER_HOST * region_size(task->region),
                            all_interchangeable(state, task), MAX(state->largest_host, 1)};
    put_hardest_first(&scratch, state, task->seats, task->count);
    struct frame *frames = NEW_ARRAY(&scratch, struct frame, task->count);
    size_t placed = 0;
    for (bool forward = true; placed < task->count && search.steps;) {
        if (forward)
            frames[placed] = (struct frame){{choose_centre(&search, placed), 0}, NO_HOST, 0, 0};
        forward = place_next_choice(&search, task->seats[placed], &frames[placed]);
        if (forward)
            placed++;
        else if (placed > 0)
            state_unplace(state, task->seats[--placed]);
        else
            break;
    }
    arena_free(&scratch);
    if (placed == task->count)
        return OUTCOME_PLACED;
    while (placed > 0)
        state_unplace(state, task->seats[--placed]);
    return search.steps ? OUTCOME_IMPOSSIBLE : OUTCOME_GAVE_UP;
}

void search_add_replica(struct arena *arena, const struct state *state, struct crew *crew,
                        uint32_t replica, struct seats *seats)
{
    struct arena scratch = {0};
    const uint32_t *order = blocks_order(&scratch, &crew->blocks, crew->ranks);
    for (uint32_t i = 0; i < crew->ranks; i++) {
        struct seat seat = {crew, replica, order[i]};
        if (!state_is_placed(state, seat))
            LIST_ADD(arena, seats, seat);
    }
    arena_free(&scratch);
}
