#include "engine/solver/evict.h"

#include "base/sort.h"
#include "engine/solver/search.h"

enum { SEARCH_STEPS = 5000, MOST_VICTIMS = 64 };

// A block that can leave the domain by itself.
struct victim {
    struct seats seats;
    LIST(struct device) devices;
    bool is_needed; // it is the block that room is being made for, or rules single it out
};

struct victims {
    LIST_FIELDS(struct victim);
};

static const struct partition *widest_inside(const struct crew *crew, uint32_t scope)
{
    LIST_EACH (partition, &crew->blocks)
        if (partition->scope >= MIN(scope, SCOPE_HOST))
            return partition;
    return NULL;
}

static void list_in_replica(struct arena *arena, const struct state *state,
                            const struct eviction *eviction, const struct former *former,
                            struct victims *victims)
{
    const struct partition *partition = widest_inside(former->crew, eviction->scope);
    struct seat own = eviction->seats.items[0];
    struct tally numbers = {0};
    for (struct seat seat = {former->crew, former->replica, 0}; seat.rank < former->crew->ranks;
         seat.rank++) {
        struct device device = *state_device(state, seat);
        if (device.host == NO_HOST ||
            !region_has(eviction->from, state->tree.position_of[device.host]))
            continue;
        struct tally_key key = {.where = partition ? partition->block_of[seat.rank] : seat.rank};
        if (!tally_get(&numbers, key)) {
            LIST_ADD(arena, victims, (struct victim){0});
            tally_add(arena, &numbers, key, (int)victims->count);
        }
        struct victim *victim = &victims->items[tally_get(&numbers, key) - 1];
        LIST_ADD(arena, &victim->seats, seat);
        LIST_ADD(arena, &victim->devices, device);
        victim->is_needed |= search_is_special(state, seat) ||
                             (partition && seat.crew == own.crew && seat.replica == own.replica &&
                              partition->block_of[own.rank] == key.where);
    }
}

// The smallest first.
static struct victims list_victims(struct arena *arena, const struct state *state,
                                   const struct eviction *eviction)
{
    struct victims found = {0}, sorted = {0};
    LIST_EACH (former, eviction->formers)
        list_in_replica(arena, state, eviction, former, &found);
    uint64_t *keys = NEW_ARRAY(arena, uint64_t, found.count);
    for (uint32_t i = 0; i < found.count; i++)
        keys[i] = sort_key(found.items[i].seats.count, i);
    sort_keys(keys, found.count);
    for (size_t i = 0; i < found.count && sorted.count < MOST_VICTIMS; i++)
        if (!found.items[sort_key_index(keys[i])].is_needed)
            LIST_ADD(arena, &sorted, found.items[sort_key_index(keys[i])]);
    return sorted;
}

static void lift(struct state *state, const struct seats *seats)
{
    LIST_EACH (seat, seats)
        state_unplace(state, *seat);
}

static bool put_back(struct state *state, const struct victim *victim)
{
    for (size_t i = 0; i < victim->seats.count; i++) {
        if (!state_fits(state, victim->seats.items[i], victim->devices.items[i])) {
            lift(state, &victim->seats);
            return false;
        }
        state_place(state, victim->seats.items[i], victim->devices.items[i]);
    }
    return true;
}

static bool find_room(struct arena *arena, struct state *state, const struct seats *seats,
                      struct region region, uint32_t home)
{
    return search_place(state, &(struct search_task){COPY_ARRAY(arena, seats->items, seats->count),
                                                     seats->count, region, home, SEARCH_STEPS}) ==
           OUTCOME_PLACED;
}

bool evict_for(struct state *state, const struct eviction *eviction)
{
    struct arena scratch = {0};
    struct victims victims = list_victims(&scratch, state, eviction);
    size_t lifted = 0;
    bool placed = false;
    while (!placed && lifted < victims.count &&
           victims.items[lifted].seats.count <= eviction->most_moved) {
        lift(state, &victims.items[lifted++].seats);
        placed = find_room(&scratch, state, &eviction->seats, eviction->from, NO_HOST);
    }
    // Those whose devices were not needed after all go back to them.
    size_t moved = 0;
    for (size_t i = 0; i < lifted && placed; i++)
        moved += put_back(state, &victims.items[i]) ? 0 : victims.items[i].seats.count;
    placed &= moved <= eviction->most_moved;
    for (size_t i = 0; i < lifted && placed; i++)
        placed = state_is_placed(state, victims.items[i].seats.items[0]) ||
                 find_room(&scratch, state, &victims.items[i].seats, eviction->within,
                           victims.items[i].devices.items[0].host);

    if (!placed)
        lift(state, &eviction->seats);
    for (size_t i = 0; i < lifted && !placed; i++)
        lift(state, &victims.items[i].seats);
    for (size_t i = 0; i < lifted && !placed; i++)
        put_back(state, &victims.items[i]);
    arena_free(&scratch);
    return placed;
}
