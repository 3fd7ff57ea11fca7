#include "engine/solver/replica.h"

#include <string.h>

#include "base/sort.h"
#include "engine/solver/one_host.h"
#include "engine/solver/seating.h"
#include "engine/solver/tiling/bundle.h"
#include "engine/solver/tiling/mapping.h"

enum { MOST_TIGHTENED = 4, RANKS_TO_TRY = 400000, MOST_TRIES = 12, FEWEST_TRIES = 3 };
enum { MOST_REFINED = 3, FEW_RANKS = 1024 };

// The pieces made for a crew, which serve all its replicas.
struct shape {
    enum nvlink_reading reading;
    uint32_t size;
    const struct pieces *pieces;
    struct shape *next;
};

struct offers {
    LIST_FIELDS(struct host_offer);
};

// A mapping that may be worth refining.
struct candidate {
    struct arena arena;
    struct mapping mapping; // without sites if there is none
    uint64_t cost;
};

struct placer {
    struct state *state;
    const struct replica_task *task;
    struct arena arena;
    enum nvlink_reading reading;
    const struct blocks *blocks;
    uint32_t per_host;

    // The cheapest answer so far is in the state until another is tried, and then in `saved`.
    bool placed;
    struct device *saved;
    uint64_t saved_cost;
    uint32_t tries_left;
    struct candidate latest;                 // the one in the state, whose cost is not known yet
    struct candidate cheapest[MOST_REFINED]; // in order
};

static const struct pieces *pieces_of_size(struct placer *placer, uint32_t size)
{
    struct crew *crew = placer->task->crew;
    struct shape *shape = crew->shapes;
    while (shape && (shape->size != size || shape->reading != placer->reading))
        shape = shape->next;
    if (!shape) {
        shape = NEW(placer->state->arena, struct shape);
        *shape = (struct shape){placer->reading, size,
                                bundle_ranks(placer->state->arena, crew, placer->blocks,
                                             (uint32_t)placer->state->cluster->levels.count, size),
                                crew->shapes};
        crew->shapes = shape;
    }
    return shape->pieces;
}

static void rank_latest(struct placer *placer, uint64_t cost)
{
    struct candidate candidate = placer->latest;
    candidate.cost = cost;
    placer->latest = (struct candidate){0};
    for (struct candidate *kept = placer->cheapest;
         kept < placer->cheapest + MOST_REFINED && candidate.mapping.sites; kept++) {
        if (kept->mapping.sites && kept->cost <= candidate.cost)
            continue;
        struct candidate displaced = *kept;
        *kept = candidate;
        candidate = displaced;
    }
    arena_free(&candidate.arena);
}

static void set_aside(struct placer *placer)
{
    const struct replica_task *task = placer->task;
    if (!placer->placed)
        return;
    uint64_t cost = state_replica_cost(placer->state, task->crew, task->replica);
    rank_latest(placer, cost);
    if (!placer->saved || cost < placer->saved_cost) {
        placer->saved = placer->saved ? placer->saved
                                      : NEW_ARRAY(&placer->arena, struct device, task->crew->ranks);
        memcpy(placer->saved,
               state_device(placer->state, (struct seat){task->crew, task->replica, 0}),
               task->crew->ranks * sizeof *placer->saved);
        placer->saved_cost = cost;
    }
    state_unplace_replica(placer->state, task->crew, task->replica);
    placer->placed = false;
}

// A fuller host under the same switch that would do as well, so that a few last ranks do not break
// an empty one. `loads` are the ranks meant for each of the sites.
static uint32_t tighter_host(const struct placer *placer, const struct sites *sites,
                             const uint32_t *loads, uint32_t site,
                             const struct vacancies *vacancies)
{
    const struct state *state = placer->state;
    const struct site *hosts = sites->at[sites->host_depth].items,
                      *rack = &sites->at[sites->host_depth - 1].items[hosts[site].parent];
    uint32_t best = hosts[site].id;
    LIST_EACH (vacancy, vacancies) {
        uint32_t host = vacancy->host;
        bool better = vacancy->capacity.linked >= loads[site] &&
                      state->open_in_host[host] < state->open_in_host[best] &&
                      state->cluster->hosts.items[host].domain == rack->id &&
                      state->open_in_host[host] >= loads[site] &&
                      cluster_kind(state->cluster, host)->gpus->nvlink_all &&
                      cluster_kind(state->cluster, best)->gpus->nvlink_all;
        for (uint32_t i = rack->first_child; better && i < rack->first_child + rack->child_count;
             i++)
            better = hosts[i].id != host || !loads[i];
        best = better ? host : best;
    }
    return best;
}

static bool seat_pieces(struct placer *placer, struct arena *arena, const struct sites *sites,
                        const uint32_t *site_of, const struct vacancies *vacancies)
{
    const struct replica_task *task = placer->task;
    const struct pieces *pieces = sites->pieces;
    uint32_t *order = NEW_ARRAY(arena, uint32_t, pieces->count),
             *loads = NEW_ARRAY(arena, uint32_t, sites->at[sites->host_depth].count), most = 0;
    for (uint32_t piece = 0; piece < pieces->count; piece++) {
        order[piece] = piece;
        loads[site_of[piece]] += pieces->first_rank[piece + 1] - pieces->first_rank[piece];
        most = MAX(most, loads[site_of[piece]]);
    }
    sort_items(order, pieces->count, site_of);
    uint32_t *ranks = NEW_ARRAY(arena, uint32_t, most), tightened = 0;
    struct seat *seats = NEW_ARRAY(arena, struct seat, most);
    for (uint32_t next = 0; next < pieces->count;) {
        uint32_t site = site_of[order[next]], count = 0,
                 host = sites->at[sites->host_depth].items[site].id;
        for (; next < pieces->count && site_of[order[next]] == site; next++)
            for (uint32_t i = pieces->first_rank[order[next]];
                 i < pieces->first_rank[order[next] + 1]; i++)
                ranks[count++] = pieces->ranks[i];
        if (count > pieces->size)
            sort_items(ranks, count, NULL);
        for (uint32_t i = 0; i < count; i++)
            seats[i] = (struct seat){task->crew, task->replica, ranks[i]};
        uint32_t tighter = count < pieces->size && tightened++ < MOST_TIGHTENED
                               ? tighter_host(placer, sites, loads, site, vacancies)
                               : host;
        if ((tighter == host || !seating_place(placer->state, seats, count, tighter, false)) &&
            !seating_place(placer->state, seats, count, host, false)) {
            state_unplace_replica(placer->state, task->crew, task->replica);
            return false;
        }
    }
    return true;
}

static struct sites *find_sites(const struct placer *placer, struct arena *arena,
                                const struct pieces *pieces, const struct offers *offers)
{
    bool on_fabric = true;
    for (size_t i = 0; i < offers->count && on_fabric; i++)
        on_fabric =
            offers->items[i].open &&
            cluster_on_fabric(placer->state->cluster, (struct device){offers->items[i].host, 0, 0});
    return sites_new(arena, placer->state->cluster, pieces, offers->items, offers->count,
                     placer->task->home, on_fabric);
}

static bool try_offers(struct placer *placer, const struct pieces *pieces,
                       const struct offers *offers, const struct vacancies *vacancies)
{
    struct candidate candidate = {0};
    struct sites *sites =
        placer->tries_left ? find_sites(placer, &candidate.arena, pieces, offers) : NULL;
    if (sites) {
        set_aside(placer);
        candidate.mapping = mapping_find(&candidate.arena, sites, placer->task->thorough);
        placer->placed =
            seat_pieces(placer, &candidate.arena, sites, candidate.mapping.host_of, vacancies);
    }
    if (!sites || !placer->placed) {
        arena_free(&candidate.arena);
        return false;
    }
    placer->tries_left--;
    placer->latest = candidate;
    return true;
}

static void refine_cheapest(struct placer *placer, const struct vacancies *vacancies)
{
    if (placer->cheapest[0].mapping.sites)
        set_aside(placer);
    rank_latest(placer, 0);
    size_t worth_it = !placer->task->thorough                  ? 0
                      : placer->task->crew->ranks <= FEW_RANKS ? MOST_REFINED
                                                               : MOST_REFINED - 1;
    for (size_t i = 0; i < MOST_REFINED; i++) {
        struct candidate *candidate = &placer->cheapest[i];
        if (i < worth_it && candidate->mapping.sites &&
            mapping_refine(&candidate->arena, &candidate->mapping)) {
            set_aside(placer);
            placer->placed = seat_pieces(placer, &candidate->arena, candidate->mapping.sites,
                                         candidate->mapping.host_of, vacancies);
        }
        arena_free(&candidate->arena);
        *candidate = (struct candidate){0};
    }
}

// The fewest offers that hold the pieces, taking those of the most slots first: all that are as
// large as the last one needed if they are the largest, and else those in the roomiest racks.
static struct offers largest_offers(struct placer *placer, struct arena *arena,
                                    const struct pieces *pieces, const struct offers *offers)
{
    const struct state *state = placer->state;
    uint64_t *keys = NEW_ARRAY(arena, uint64_t, offers->count);
    for (uint32_t i = 0; i < offers->count; i++) {
        uint32_t in_rack =
            state->open_in_domain[state->cluster->hosts.items[offers->items[i].host].domain];
        keys[i] = sort_key(
            (uint64_t)(MAX_RANKS - MIN(offers->items[i].ranks / pieces->size, pieces->count))
                    << 16 |
                (UINT16_MAX - MIN(in_rack, UINT16_MAX)),
            i);
    }
    sort_keys(keys, offers->count);
    uint32_t *place = NEW_ARRAY(arena, uint32_t, offers->count), count = 0;
    for (uint32_t i = 0, slots = 0; i < offers->count; i++) {
        place[sort_key_index(keys[i])] = i;
        count += slots < pieces->count ||
                 keys[i] >> (SORT_INDEX_BITS + 16) == keys[0] >> (SORT_INDEX_BITS + 16);
        slots =
            MIN(slots + offers->items[sort_key_index(keys[i])].ranks / pieces->size, pieces->count);
    }
    for (struct offers kept = {0};; count += count / 8 + 1) {
        kept.count = 0;
        for (uint32_t i = 0; i < offers->count; i++)
            if (place[i] < count)
                LIST_ADD(arena, &kept, offers->items[i]);
        struct arena scratch = {0};
        bool enough = count >= offers->count || find_sites(placer, &scratch, pieces, &kept);
        arena_free(&scratch);
        if (enough)
            return kept;
    }
}

static bool try_size(struct placer *placer, uint32_t size, const struct offers *all,
                     const struct vacancies *vacancies)
{
    struct arena scratch = {0};
    struct offers offers = {0};
    uint64_t room = 0;
    bool uneven = false;
    LIST_EACH (offer, all) {
        if (offer->ranks < size)
            continue;
        LIST_ADD(&scratch, &offers, *offer);
        room += offer->ranks;
        uneven |= offer->ranks != offers.items[0].ranks &&
                  offer->ranks / size != offers.items[0].ranks / size;
    }
    bool fitted = false;
    if (room >= placer->task->crew->ranks && placer->tries_left) {
        const struct pieces *pieces = pieces_of_size(placer, size);
        struct offers largest = uneven ? largest_offers(placer, &scratch, pieces, &offers) : offers;
        fitted = largest.count < offers.count && try_offers(placer, pieces, &largest, vacancies);
        fitted |= try_offers(placer, pieces, &offers, vacancies);
    }
    arena_free(&scratch);
    return fitted;
}

// The largest size, up to `largest`, that keeps the heaviest rings whole.
static uint32_t aligned_size(const struct placer *placer, uint32_t largest)
{
    const struct axis *heaviest = NULL;
    LIST_EACH (own, &placer->task->crew->meshes)
        for (const struct axis *axis = own->mesh->axes;
             axis < own->mesh->axes + own->mesh->axis_count; axis++)
            if (axis->size > 1 && (!heaviest || axis->traffic >= heaviest->traffic))
                heaviest = axis;
    uint32_t size =
        heaviest && heaviest->size <= largest ? largest / heaviest->size * heaviest->size : largest;
    return size % placer->per_host ? largest : size;
}

// Pieces as large as hosts allow cut the least, and smaller ones can use hosts that are partly
// taken. The smallest waste nothing, so they fit if anything does.
static void try_sizes(struct placer *placer, const struct offers *offers,
                      const struct vacancies *vacancies)
{
    uint32_t largest = 0, smallest = UINT32_MAX;
    LIST_EACH (offer, offers) {
        largest = MAX(largest, MIN(offer->ranks, placer->task->crew->ranks));
        smallest = MIN(smallest, offer->ranks);
    }
    if (!largest)
        return;
    uint32_t aligned = aligned_size(placer, largest);
    bool fitted = aligned < largest && try_size(placer, aligned, offers, vacancies);
    fitted |= try_size(placer, largest, offers, vacancies);
    if (fitted && smallest >= largest && placer->task->crew->ranks % largest == 0 &&
        pieces_of_size(placer, largest)->are_tiles)
        return;
    for (uint32_t size = largest / 2 / placer->per_host * placer->per_host; size > placer->per_host;
         size = size / 2 / placer->per_host * placer->per_host)
        if (placer->tries_left > 2 || !fitted)
            fitted |= try_size(placer, size, offers, vacancies);
    if (largest > placer->per_host)
        try_size(placer, placer->per_host, offers, vacancies);
}

enum view { VIEW_BEST_LINKED, VIEW_ALL, VIEW_LINKED_PART };

static uint32_t linkage(const struct placer *placer, const struct vacancy *vacancy)
{
    if (cluster_on_fabric(placer->state->cluster, (struct device){vacancy->host, 0, 0}))
        return MAX_GPUS + 1;
    return vacancy->capacity.linked == vacancy->capacity.ranks && vacancy->capacity.linked > 1
               ? MAX_GPUS
               : vacancy->capacity.linked;
}

// Sizes of piece know nothing of the links in a host, so where those vary there are three ways to
// look at the hosts: only the best linked, all of them, and just what NVLink joins in each.
static void try_view(struct placer *placer, const struct vacancies *vacancies, enum view view)
{
    uint32_t best = 0;
    LIST_EACH (vacancy, vacancies)
        best = MAX(best, linkage(placer, vacancy));
    struct arena scratch = {0};
    struct offers offers = {NEW_ARRAY(&scratch, struct host_offer, vacancies->count), 0,
                            vacancies->count};
    bool differs = view == VIEW_ALL;
    LIST_EACH (vacancy, vacancies) {
        uint32_t ranks = vacancy->capacity.ranks;
        if (view == VIEW_BEST_LINKED && linkage(placer, vacancy) < best &&
            (ranks > 1 || best > MAX_GPUS))
            ranks = 0;
        if (view == VIEW_LINKED_PART && best > 1)
            ranks = vacancy->capacity.linked / placer->per_host * placer->per_host;
        differs |= ranks != vacancy->capacity.ranks;
        if (ranks)
            offers.items[offers.count++] = (struct host_offer){
                vacancy->host, ranks, placer->state->open_in_host[vacancy->host]};
    }
    uint32_t tries = (uint32_t)MIN(
        MAX(RANKS_TO_TRY / (placer->task->crew->ranks + vacancies->count), FEWEST_TRIES),
        MOST_TRIES);
    placer->tries_left = placer->task->thorough ? tries : !placer->placed && !placer->saved;
    if (differs)
        try_sizes(placer, &offers, vacancies);
    arena_free(&scratch);
}

static bool is_unbeatable(const struct placer *placer)
{
    const struct replica_task *task = placer->task;
    return !task->thorough ||
           (double)state_replica_cost(placer->state, task->crew, task->replica) <=
               task->crew->traffic * DISTANCE_NVLINK;
}

static void try_reading(struct placer *placer, enum nvlink_reading reading)
{
    const struct replica_task *task = placer->task;
    struct state *state = placer->state;
    struct crew *crew = task->crew;
    struct blocks reread;
    placer->reading = reading;
    placer->blocks = &crew->blocks;
    if (reading != crew->reading) {
        reread =
            blocks_new(&placer->arena, state->problem, crew->jobs.items, crew->jobs.count, reading);
        placer->blocks = &reread;
    }
    set_aside(placer);
    struct inquiry inquiry =
        state_inquiry(state, (struct seat){crew, task->replica, 0}, placer->blocks);
    placer->per_host = inquiry.per_host;
    struct vacancies vacancies = {NEW_ARRAY(&placer->arena, struct vacancy, task->host_count), 0,
                                  task->host_count};
    bool fabric_only = reading == NVLINK_AS_LEVEL && crew->reading == NVLINK_EITHER;
    for (uint32_t i = 0; i < task->host_count; i++) {
        struct vacancy vacancy = {task->hosts[i], state_capacity(state, &inquiry, task->hosts[i])};
        if (vacancy.capacity.ranks &&
            (!fabric_only || cluster_kind(state->cluster, vacancy.host)->gpus->nvlink_all))
            vacancies.items[vacancies.count++] = vacancy;
    }
    placer->placed = one_host_place(state, task, &vacancies);
    if (placer->blocks->regular && vacancies.count > 1 &&
        !(placer->placed && is_unbeatable(placer)))
        for (enum view view = VIEW_BEST_LINKED; view <= VIEW_LINKED_PART; view++)
            try_view(placer, &vacancies, view);
    refine_cheapest(placer, &vacancies);
    placer->blocks = NULL;
}

bool replica_place(struct state *state, const struct replica_task *task)
{
    struct placer placer = {.state = state, .task = task};
    struct crew *crew = task->crew;
    bool either = crew->reading == NVLINK_EITHER;
    if (either && blocks_at(&crew->blocks, SCOPE_NVLINK))
        try_reading(&placer, NVLINK_AS_LEVEL);
    try_reading(&placer, either ? NVLINK_IN_HOST : crew->reading);
    if (placer.saved) {
        set_aside(&placer);
        placer.placed = state_place_replica(state, crew, task->replica, placer.saved);
    }
    arena_free(&placer.arena);
    return placer.placed;
}
