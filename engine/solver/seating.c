#include "engine/solver/seating.h"

#include "base/sort.h"
#include "engine/solver/exact.h"
#include "engine/solver/search.h"

enum { SEATING_STEPS = 400000, SEARCH_STEPS = 20000 };

// A cluster has few kinds of host and a job few patterns of traffic, so most searches repeat.
struct seating_memo {
    struct map questions;
    LIST(const uint8_t *) answers; // for each seat, an index among the fitting GPUs
};

struct seating {
    struct state *state;
    const struct seat *seats;
    uint32_t count;
    struct device gpus[MAX_GPUS]; // that fit
    uint32_t gpu_count;
};

static bool place_on(const struct seating *seating, const struct device *devices, bool all_on_first)
{
    for (uint32_t i = 0; i < seating->count; i++) {
        struct device device = devices[all_on_first ? 0 : i];
        if (!state_fits(seating->state, seating->seats[i], device)) {
            while (i > 0)
                state_unplace(seating->state, seating->seats[--i]);
            return false;
        }
        state_place(seating->state, seating->seats[i], device);
    }
    return true;
}

static bool equally_far(const struct seating *seating, const struct gpu_set *set)
{
    const struct device *gpus = seating->gpus;
    for (uint32_t a = 2; a < seating->gpu_count && !set->nvlink_all; a++)
        for (uint32_t b = 0; b < a; b++)
            if (gpu_set_distance(set, gpus[a].physical, gpus[b].physical) !=
                gpu_set_distance(set, gpus[0].physical, gpus[1].physical))
                return false;
    return true;
}

static bool all_alike(const struct seating *seating)
{
    for (uint32_t i = 1; i < seating->gpu_count; i++)
        if (!state_gpus_alike(seating->state, seating->gpus[0], seating->gpus[i]))
            return false;
    return true;
}

static bool place_on_fullest(const struct seating *seating)
{
    if (seating->count == seating->gpu_count || !seating->seats[0].crew->shares_gpus)
        return place_on(seating, seating->gpus, false);
    uint64_t keys[MAX_GPUS];
    struct device chosen[MAX_GPUS];
    for (uint32_t i = 0; i < seating->gpu_count; i++)
        keys[i] = sort_key(WHOLE_GPU - usage_gpu(seating->state->usage, seating->gpus[i].host,
                                                 seating->gpus[i].physical)
                                           .share,
                           i);
    sort_keys(keys, seating->gpu_count);
    for (uint32_t i = 0; i < seating->count; i++)
        keys[i] = sort_key_index(keys[i]);
    sort_keys(keys, seating->count);
    for (uint32_t i = 0; i < seating->count; i++)
        chosen[i] = seating->gpus[keys[i]];
    return place_on(seating, chosen, false);
}

// All that decides the cheapest seating: the links, the traffic and the NVLink blocks.
static void describe(const struct seating *seating, const struct gpu_set *set,
                     struct text *question)
{
    const struct crew *crew = seating->seats[0].crew;
    const struct partition *islands = blocks_at(&crew->blocks, SCOPE_NVLINK);
    text_add(question, (const char *)&seating->count, sizeof seating->count);
    for (uint32_t a = 0; a < seating->gpu_count; a++) {
        char row[EXACT_DEVICES + 1] = {(char)set->island[seating->gpus[a].physical]};
        for (uint32_t b = 0; b < a; b++)
            row[b + 1] =
                (char)gpu_set_distance(set, seating->gpus[a].physical, seating->gpus[b].physical);
        text_add(question, row, a + 1);
    }
    for (uint32_t a = 0; a < seating->count; a++) {
        uint32_t rank = seating->seats[a].rank, neighbours = crew_neighbours(crew, rank);
        for (uint32_t b = 0; b < a; b++) {
            double weight = 0;
            for (uint32_t n = 0; n < neighbours; n++)
                weight += crew->neighbours[n].rank == seating->seats[b].rank
                              ? crew->neighbours[n].weight
                              : 0;
            if (islands && islands->block_of[rank] == islands->block_of[seating->seats[b].rank])
                weight = -1 - weight;
            text_add(question, (const char *)&weight, sizeof weight);
        }
    }
}

static bool place_exactly(const struct seating *seating, bool weigh_room)
{
    struct exact exact = {.seat_count = seating->count,
                          .device_count = seating->gpu_count,
                          .weigh_room = weigh_room,
                          .steps = SEATING_STEPS};
    for (uint32_t i = 0; i < seating->count; i++)
        exact.seats[i] = seating->seats[i];
    for (uint32_t i = 0; i < seating->gpu_count; i++)
        exact.devices[i] = seating->gpus[i];
    exact_solve(seating->state, &exact);
    return exact.found && place_on(seating, exact.best, false);
}

static bool recall(const struct seating *seating, const struct text *question)
{
    const struct seating_memo *memo = seating->state->seating_memo;
    uint32_t known = map_find(&memo->questions, question->bytes, question->length);
    struct device chosen[EXACT_SEATS];
    for (uint32_t i = 0; known != MAP_ABSENT && i < seating->count; i++)
        chosen[i] = seating->gpus[memo->answers.items[known][i]];
    return known != MAP_ABSENT && place_on(seating, chosen, false);
}

static void remember(const struct seating *seating, const struct text *question)
{
    struct state *state = seating->state;
    uint8_t *answer = NEW_ARRAY(state->arena, uint8_t, seating->count);
    for (uint32_t i = 0; i < seating->count; i++)
        while (seating->gpus[answer[i]].logical != state_device(state, seating->seats[i])->logical)
            answer[i]++;
    struct seating_memo *memo = state->seating_memo;
    map_add(state->arena, &memo->questions,
            text_copy(state->arena, question->bytes, question->length), question->length,
            (uint32_t)memo->answers.count);
    LIST_ADD(state->arena, &memo->answers, answer);
}

static bool place_cheapest(const struct seating *seating, const struct gpu_set *set)
{
    struct state *state = seating->state;
    if (!state->seating_memo)
        state->seating_memo = NEW(state->arena, struct seating_memo);
    struct arena scratch = {0};
    struct text question = {.arena = &scratch};
    describe(seating, set, &question);
    bool placed = recall(seating, &question);
    if (!placed && (placed = place_exactly(seating, true)))
        remember(seating, &question);
    arena_free(&scratch);
    return placed;
}

static bool place_greedily(const struct seating *seating, uint32_t host)
{
    struct seat seats[MAX_GPUS];
    uint64_t keys[MAX_GPUS];
    const struct partition *islands = blocks_at(&seating->seats[0].crew->blocks, SCOPE_NVLINK);
    for (uint32_t i = 0; i < seating->count; i++)
        keys[i] = sort_key(islands ? islands->block_of[seating->seats[i].rank] : 0, i);
    sort_keys(keys, seating->count);
    for (uint32_t i = 0; i < seating->count; i++)
        seats[i] = seating->seats[sort_key_index(keys[i])];
    struct search_task task = {seats, seating->count,
                               tree_region(&seating->state->tree, SCOPE_HOST, state_cpu(host)),
                               host, SEARCH_STEPS};
    return search_place(seating->state, &task) == OUTCOME_PLACED;
}

bool seating_place(struct state *state, const struct seat *seats, uint32_t count, uint32_t host,
                   bool weigh_room)
{
    struct seating seating;
    seating.state = state;
    seating.seats = seats;
    seating.count = count;
    seating.gpu_count = 0;
    if (state_on_cpu(state, seats[0]))
        return place_on(&seating, (struct device[]){state_cpu(host)}, true);

    const struct gpu_set *set = cluster_kind(state->cluster, host)->gpus;
    bool fills_host = count == state_usable(state, host).count; // then there is nothing to sift
    for (uint32_t i = 0; i < state_usable(state, host).count; i++)
        if (fills_host || state_fits(state, seats[count - 1], state_gpu(state, host, i)))
            seating.gpus[seating.gpu_count++] = state_gpu(state, host, i);
    if (seating.gpu_count < count)
        return false;
    if (equally_far(&seating, set) &&
        (!weigh_room || count == seating.gpu_count || all_alike(&seating)) &&
        place_on_fullest(&seating))
        return true;
    if (count > EXACT_SEATS || seating.gpu_count > EXACT_DEVICES)
        return place_greedily(&seating, host);
    return weigh_room ? place_exactly(&seating, true) : place_cheapest(&seating, set);
}
