#include "engine/solver/repair.h"

#include "base/sort.h"
#include "engine/solver/evict.h"
#include "engine/solver/replica.h"
#include "engine/solver/search.h"

enum { SEARCH_STEPS = 20000, MOST_ROUNDS = 3, MOST_EVICTIONS = 64 };

struct repair {
    struct state *state;
    const struct formers *formers;
    const struct former *former;
    uint32_t *evictions_left;
    struct region region;
    struct arena arena;
    uint32_t **members; // for each partition, the ranks by block; made when first needed
    uint32_t **first_member;
};

static struct seat seat_of(const struct repair *repair, uint32_t rank)
{
    return (struct seat){repair->former->crew, repair->former->replica, rank};
}

// The ranks of the block that a rank is in; one past the innermost partition, it is alone.
static const uint32_t *block_around(struct repair *repair, size_t level, const uint32_t *rank,
                                    uint32_t *count)
{
    const struct crew *crew = repair->former->crew;
    *count = 1;
    if (level >= crew->blocks.count)
        return rank;
    const struct partition *partition = &crew->blocks.items[level];
    if (!repair->members) {
        repair->members = NEW_ARRAY(&repair->arena, uint32_t *, crew->blocks.count);
        repair->first_member = NEW_ARRAY(&repair->arena, uint32_t *, crew->blocks.count);
    }
    if (!repair->members[level]) {
        repair->members[level] = blocks_order(&repair->arena, &crew->blocks, crew->ranks);
        sort_items(repair->members[level], crew->ranks, partition->block_of);
        repair->first_member[level] = NEW_ARRAY(&repair->arena, uint32_t, partition->count);
        for (uint32_t block = 1; block < partition->count; block++)
            repair->first_member[level][block] =
                repair->first_member[level][block - 1] + partition->sizes[block - 1];
    }
    *count = partition->sizes[partition->block_of[*rank]];
    return repair->members[level] + repair->first_member[level][partition->block_of[*rank]];
}

static void stay(struct repair *repair, uint32_t rank, struct device device)
{
    struct state *state = repair->state;
    struct seat seat = seat_of(repair, rank);
    if (device.host != NO_HOST && !state_is_placed(state, seat) &&
        region_has(repair->region, state->tree.position_of[device.host]) &&
        state_fits(state, seat, device))
        state_place(state, seat, device);
}

// With `wanted`, only the ranks that it marks.
static void keep(struct repair *repair, const bool *wanted)
{
    const struct device *devices =
        former_consistent_devices(&repair->arena, repair->state, repair->former);
    for (uint32_t rank = 0; rank < repair->former->crew->ranks; rank++)
        if (!wanted || wanted[rank])
            stay(repair, rank, devices[rank]);
}

static struct seats unplaced_among(struct arena *arena, const struct repair *repair,
                                   const uint32_t *ranks, uint32_t count)
{
    struct seats seats = {0};
    for (uint32_t i = 0; i < count; i++)
        if (!state_is_placed(repair->state, seat_of(repair, ranks[i])))
            LIST_ADD(arena, &seats, seat_of(repair, ranks[i]));
    return seats;
}

// Places those of the ranks that are not placed.
static bool fill(struct repair *repair, const uint32_t *ranks, uint32_t count)
{
    struct arena scratch = {0};
    struct seats seats = unplaced_among(&scratch, repair, ranks, count);
    bool filled = !seats.count;
    if (!filled) {
        struct search_task task = {seats.items, seats.count, repair->region,
                                   repair->former->homes[seats.items[0].rank], SEARCH_STEPS};
        filled = search_place(repair->state, &task) == OUTCOME_PLACED;
    }
    arena_free(&scratch);
    return filled;
}

static bool place_afresh(struct repair *repair)
{
    struct state *state = repair->state;
    const struct former *former = repair->former;
    state_unplace_replica(state, former->crew, former->replica);
    struct region region = region_overlap(repair->region, state_region(state, seat_of(repair, 0)));
    struct replica_task task = {
        former->crew,        former->replica, state->tree.host_at + region.begin,
        region_size(region), NO_HOST,         true};
    return crew_replica_is_uniform(former->crew, state->problem, former->replica) &&
           replica_place(state, &task);
}

// Completes a block that is partly placed, by moving at most that many other ranks out of its way.
static bool evict(struct repair *repair, uint32_t scope, const uint32_t *ranks, uint32_t count,
                  uint32_t most_moved)
{
    struct seats seats = unplaced_among(&repair->arena, repair, ranks, count);
    if (seats.count == count || !seats.count || !*repair->evictions_left)
        return false;
    --*repair->evictions_left;
    struct region from =
        region_overlap(repair->region, state_region(repair->state, seats.items[0]));
    return evict_for(repair->state, &(struct eviction){seats, scope, from, repair->region,
                                                       repair->formers, most_moved});
}

static void lift(struct repair *repair, const uint32_t *ranks, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        state_unplace(repair->state, seat_of(repair, ranks[i]));
}

// Gathers an unplaced block in another domain where some of its ranks were, so that those stay.
// `tried` has the devices that it had in the first.
static bool gather_elsewhere(struct repair *repair, uint32_t scope, const uint32_t *ranks,
                             uint32_t count, const struct device *tried)
{
    const struct cluster *cluster = repair->state->cluster;
    const struct device *were = repair->former->devices;
    struct tally tally = {0};
    uint32_t most = 0, best = 0, first = UINT32_MAX;
    for (uint32_t i = 0; i < count; i++)
        first = tried[i].host == NO_HOST ? first : scope_domain(cluster, scope, tried[i]);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t domain =
            were[ranks[i]].host == NO_HOST ? first : scope_domain(cluster, scope, were[ranks[i]]);
        uint32_t votes = domain == first ? 0
                                         : tally_add(&repair->arena, &tally,
                                                     (struct tally_key){.where = domain}, 1);
        best = votes > most ? domain : best;
        most = MAX(most, votes);
    }
    for (uint32_t i = 0; i < count && most; i++)
        if (were[ranks[i]].host != NO_HOST && scope_domain(cluster, scope, were[ranks[i]]) == best)
            stay(repair, ranks[i], were[ranks[i]]);
    if (most && fill(repair, ranks, count))
        return true;
    lift(repair, ranks, count);
    return false;
}

// Moves all of a block. If it finds no room, its ranks go back where they were.
static bool move_block(struct repair *repair, uint32_t scope, const uint32_t *ranks, uint32_t count)
{
    struct state *state = repair->state;
    struct arena scratch = {0};
    struct device *devices = NEW_ARRAY(&scratch, struct device, count);
    for (uint32_t i = 0; i < count; i++) {
        devices[i] = *state_device(state, seat_of(repair, ranks[i]));
        state_unplace(state, seat_of(repair, ranks[i]));
    }
    bool moved = gather_elsewhere(repair, scope, ranks, count, devices) ||
                 (count == repair->former->crew->ranks && place_afresh(repair)) ||
                 fill(repair, ranks, count);
    for (uint32_t i = 0; i < count && !moved; i++)
        if (devices[i].host != NO_HOST)
            state_place(state, seat_of(repair, ranks[i]), devices[i]);
    arena_free(&scratch);
    return moved;
}

// Tries ever larger blocks around a rank, and for each the cheaper first of moving it and of moving
// others out of its domain.
static bool move_block_around(struct repair *repair, uint32_t rank)
{
    const struct crew *crew = repair->former->crew;
    for (size_t level = crew->blocks.count; level-- > 0;) {
        uint32_t count, scope = crew->blocks.items[level].scope;
        const uint32_t *ranks = block_around(repair, level, &rank, &count);
        uint32_t kept =
            count - (uint32_t)unplaced_among(&repair->arena, repair, ranks, count).count;
        bool others_are_smaller = repair->formers->count > 1;
        if (fill(repair, ranks, count) ||
            (others_are_smaller && kept && evict(repair, scope, ranks, count, kept - 1)) ||
            (kept && move_block(repair, scope, ranks, count)) ||
            evict(repair, scope, ranks, count, UINT32_MAX))
            return true;
    }
    return fill(repair, &rank, 1) ||
           (crew->bindings.count > crew->blocks.count && place_afresh(repair));
}

static size_t host_level(const struct crew *crew)
{
    const struct partition *partition = blocks_at(&crew->blocks, SCOPE_HOST);
    return partition ? (size_t)(partition - crew->blocks.items) : crew->blocks.count;
}

// The unplaced ranks, with former host mates next to each other. Where blocks compete for a domain,
// the one that lacks least has most to lose, so it comes first.
static uint32_t *list_missing(struct repair *repair, uint32_t *count)
{
    const struct crew *crew = repair->former->crew;
    uint32_t *ranks = blocks_order(&repair->arena, &crew->blocks, crew->ranks);
    *count = 0;
    for (uint32_t i = 0; i < crew->ranks; i++)
        if (!state_is_placed(repair->state, seat_of(repair, ranks[i])))
            ranks[(*count)++] = ranks[i];
    sort_items(ranks, *count, repair->former->mates);
    const struct partition *widest = crew->blocks.items;
    if (!widest || widest->scope >= SCOPE_HOST)
        return ranks;
    uint32_t *lacks = NEW_ARRAY(&repair->arena, uint32_t, widest->count),
             *key_of = NEW_ARRAY(&repair->arena, uint32_t, crew->ranks);
    for (uint32_t i = 0; i < *count; i++)
        lacks[widest->block_of[ranks[i]]]++;
    for (uint32_t i = 0; i < *count; i++)
        key_of[ranks[i]] = lacks[widest->block_of[ranks[i]]];
    sort_items(ranks, *count, widest->block_of);
    sort_items(ranks, *count, key_of);
    return ranks;
}

static bool are_whole_blocks(struct repair *repair, const uint32_t *ranks, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        uint32_t size;
        const uint32_t *block =
            block_around(repair, host_level(repair->former->crew), &ranks[i], &size);
        for (uint32_t k = 0; k < size; k++)
            if (repair->former->mates[block[k]] != repair->former->mates[ranks[0]] &&
                !state_is_placed(repair->state, seat_of(repair, block[k])))
                return false;
    }
    return true;
}

// Ranks that shared a host look for a new one together. No rank that stayed is moved.
static void fill_gaps(struct repair *repair)
{
    uint32_t count, *ranks = list_missing(repair, &count);
    for (uint32_t first = 0, end; first < count; first = end) {
        for (end = first; end < count &&
                          repair->former->mates[ranks[end]] == repair->former->mates[ranks[first]];)
            end++;
        if (are_whole_blocks(repair, ranks + first, end - first))
            fill(repair, ranks + first, end - first);
    }
}

static bool is_complete(const struct state *state, const struct former *former)
{
    for (uint32_t rank = 0; rank < former->crew->ranks; rank++)
        if (!state_is_placed(state, (struct seat){former->crew, former->replica, rank}))
            return false;
    return true;
}

// The blocks that lack most have least to lose, so they are the first to move and make room.
// Where blocks do not nest, moving one can leave a gap in another, which takes another round.
static bool complete(struct repair *repair)
{
    for (int round = 0; round < MOST_ROUNDS && !is_complete(repair->state, repair->former);
         round++) {
        uint32_t count, *ranks = list_missing(repair, &count);
        for (uint32_t i = count; i-- > 0;)
            if (!state_is_placed(repair->state, seat_of(repair, ranks[i])) &&
                !move_block_around(repair, ranks[i]))
                return false;
    }
    return is_complete(repair->state, repair->former);
}

static bool fill_marked(struct repair *repair, const bool *wanted)
{
    const struct crew *crew = repair->former->crew;
    uint32_t *ranks = blocks_order(&repair->arena, &crew->blocks, crew->ranks), count = 0;
    for (uint32_t i = 0; i < crew->ranks; i++)
        if (wanted[ranks[i]])
            ranks[count++] = ranks[i];
    return fill(repair, ranks, count);
}

// Places the special ranks, and completes the widest blocks around those that had to move, short
// of the whole replica.
static bool place_special(struct repair *repair)
{
    const struct crew *crew = repair->former->crew;
    size_t level = 0;
    while (level < crew->blocks.count && crew->blocks.items[level].count == 1 &&
           crew->blocks.items[level].scope < SCOPE_HOST)
        level++;
    bool *special = NEW_ARRAY(&repair->arena, bool, crew->ranks),
         *around = NEW_ARRAY(&repair->arena, bool, crew->ranks);
    for (uint32_t rank = 0; rank < crew->ranks; rank++)
        special[rank] = search_is_special(repair->state, seat_of(repair, rank));
    keep(repair, special);
    for (uint32_t rank = 0; rank < crew->ranks; rank++) {
        uint32_t size = 0;
        bool opens_block = special[rank] && !around[rank] &&
                           !state_is_placed(repair->state, seat_of(repair, rank));
        const uint32_t *block = opens_block ? block_around(repair, level, &rank, &size) : NULL;
        for (uint32_t i = 0; i < size; i++)
            around[block[i]] = true;
    }
    if (fill_marked(repair, special)) {
        keep(repair, around);
        if (fill_marked(repair, around))
            return true;
    }
    for (uint32_t rank = 0; rank < crew->ranks; rank++)
        if (around[rank])
            state_unplace(repair->state, seat_of(repair, rank));
    return fill_marked(repair, around);
}

enum phase { PLACE_SPECIAL, KEEP, FILL_GAPS, COMPLETE };

bool repair_place(struct state *state, const struct formers *formers, struct region region,
                  enum repair_style style)
{
    bool going = true;
    uint32_t evictions_left = MOST_EVICTIONS;
    for (enum phase phase = style == REPAIR_SPECIAL_FIRST ? PLACE_SPECIAL : KEEP; phase <= COMPLETE;
         phase++) {
        for (size_t i = 0; i < formers->count && going; i++) {
            struct repair repair = {state, formers, &formers->items[i], &evictions_left,
                                    .region = region};
            if (is_complete(state, repair.former))
                continue;
            if (phase == KEEP)
                keep(&repair, NULL);
            else if (phase == FILL_GAPS)
                fill_gaps(&repair);
            else
                going = phase == PLACE_SPECIAL ? place_special(&repair) : complete(&repair);
            if (!going && style == REPAIR_WHAT_CAN_BE) {
                state_unplace_replica(state, repair.former->crew, repair.former->replica);
                going = true;
            }
            arena_free(&repair.arena);
        }
    }
    for (size_t i = 0; i < formers->count && !going; i++)
        state_unplace_replica(state, formers->items[i].crew, formers->items[i].replica);
    return going;
}
