#include "engine/solver/repair.h"

#include <string.h>

#include "base/sort.h"
#include "engine/solver/replica.h"

enum { SEARCH_STEPS = 20000, MOST_ROUNDS = 3 };

struct repair {
    struct state *state;
    const struct former *former;
    struct region region;
    struct arena arena;
    uint32_t **members; // for each partition, the ranks by block; made when first needed
    uint32_t **first_member;
};

static struct former former_new(struct arena *arena, struct crew *crew, uint32_t replica)
{
    struct former former = {crew, replica, NEW_ARRAY(arena, struct device, crew->ranks),
                            NEW_ARRAY(arena, uint32_t, crew->ranks),
                            NEW_ARRAY(arena, uint32_t, crew->ranks)};
    for (uint32_t rank = 0; rank < crew->ranks; rank++) {
        former.devices[rank] = NO_DEVICE;
        former.homes[rank] = NO_HOST;
    }
    return former;
}

static struct device with_logical_id(const struct state *state, struct device device)
{
    if (device.host == NO_HOST || device.physical == NO_GPU)
        return device;
    struct gpu_list usable = state_usable(state, device.host);
    for (device.logical = 0; device.logical < usable.count; device.logical++)
        if (usable.physical[device.logical] == device.physical)
            return device;
    return NO_DEVICE;
}

static void read_replica(struct arena *arena, const struct state *state,
                         const struct device_ref *refs, uint32_t count, struct map *hosts,
                         struct former *former)
{
    for (uint32_t rank = 0; rank < count; rank++) {
        struct device_ref ref = refs[rank];
        bool same_host = rank && ref.host == refs[rank - 1].host;
        former->mates[rank] = same_host ? former->mates[rank - 1]
                                        : map_add(arena, hosts, ref.host, strlen(ref.host),
                                                  (uint32_t)hosts->count + 1);
        former->homes[rank] =
            same_host ? former->homes[rank - 1] : cluster_find_host(state->cluster, ref.host);
        struct device device = {former->homes[rank], (int16_t)ref.physical, 0};
        former->devices[rank] =
            with_logical_id(state, ref.uuid ? cluster_find_device(state->cluster, ref) : device);
    }
}

struct formers formers_of_roster(struct arena *arena, const struct state *state,
                                 const struct roster *roster)
{
    struct formers formers = {0};
    struct map names = {0}, hosts = {0};
    for (uint32_t i = 0; i < roster->count; i++)
        map_add(arena, &names, roster->items[i].name, strlen(roster->items[i].name), i);
    LIST_EACH (crew, &state->crews) {
        const char *name = state->problem->request->jobs.items[crew->owner].name;
        uint32_t index = map_find(&names, name, strlen(name));
        const struct roster_job *job = index == MAP_ABSENT ? NULL : &roster->items[index];
        for (uint32_t replica = 0; job && replica < MIN(job->replicas, crew->replicas); replica++) {
            struct former former = former_new(arena, crew, replica);
            read_replica(arena, state, job->devices + (size_t)replica * job->ranks,
                         MIN(job->ranks, crew->ranks), &hosts, &former);
            LIST_ADD(arena, &formers, former);
        }
    }
    return formers;
}

struct former former_of_state(struct arena *arena, const struct state *state, struct crew *crew,
                              uint32_t replica)
{
    struct former former = former_new(arena, crew, replica);
    for (uint32_t rank = 0; rank < crew->ranks; rank++) {
        former.devices[rank] = *state_device(state, (struct seat){crew, replica, rank});
        former.homes[rank] = former.devices[rank].host;
        former.mates[rank] = former.homes[rank] + 1;
    }
    return former;
}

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

// Where a block's ranks were in several domains, forgets the devices outside the one with the most.
static void keep_plurality(const struct state *state, const struct partition *partition,
                           struct device *devices, uint32_t ranks)
{
    struct arena scratch = {0};
    uint32_t *winner = NEW_ARRAY(&scratch, uint32_t, partition->count),
             *votes = NEW_ARRAY(&scratch, uint32_t, partition->count);
    bool contested = false;
    for (uint32_t rank = 0; rank < ranks && !contested; rank++) {
        uint32_t block = partition->block_of[rank];
        if (devices[rank].host == NO_HOST)
            continue;
        uint32_t domain = scope_domain(state->cluster, partition->scope, devices[rank]) + 1;
        contested = winner[block] && winner[block] != domain;
        winner[block] = domain;
    }
    struct tally tally = {0};
    for (uint32_t rank = 0; rank < ranks && contested; rank++) {
        if (devices[rank].host == NO_HOST)
            continue;
        uint32_t block = partition->block_of[rank],
                 domain = scope_domain(state->cluster, partition->scope, devices[rank]);
        uint32_t count =
            tally_add(&scratch, &tally, (struct tally_key){.job = block, .where = domain}, 1);
        winner[block] = count > votes[block] ? domain : winner[block];
        votes[block] = MAX(votes[block], count);
    }
    for (uint32_t rank = 0; rank < ranks && contested; rank++)
        if (devices[rank].host != NO_HOST &&
            scope_domain(state->cluster, partition->scope, devices[rank]) !=
                winner[partition->block_of[rank]])
            devices[rank] = NO_DEVICE;
    arena_free(&scratch);
}

static void keep(struct repair *repair, bool only_special)
{
    struct state *state = repair->state;
    const struct crew *crew = repair->former->crew;
    struct device *devices = COPY_ARRAY(&repair->arena, repair->former->devices, crew->ranks);
    LIST_EACH (partition, &crew->blocks)
        keep_plurality(state, partition, devices, crew->ranks);
    for (uint32_t rank = 0; rank < crew->ranks; rank++) {
        struct seat seat = seat_of(repair, rank);
        if (devices[rank].host != NO_HOST && !state_is_placed(state, seat) &&
            (!only_special || search_is_special(state, seat)) &&
            region_has(repair->region, state->tree.position_of[devices[rank].host]) &&
            state_fits(state, seat, devices[rank]))
            state_place(state, seat, devices[rank]);
    }
}

// Places those of the ranks that are not placed.
static bool fill(struct repair *repair, const uint32_t *ranks, uint32_t count)
{
    struct arena scratch = {0};
    struct seats seats = {0};
    for (uint32_t i = 0; i < count; i++)
        if (!state_is_placed(repair->state, seat_of(repair, ranks[i])))
            LIST_ADD(&scratch, &seats, seat_of(repair, ranks[i]));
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

// Moves ever larger blocks around a rank, until one finds room.
static bool move_block_around(struct repair *repair, uint32_t rank)
{
    const struct crew *crew = repair->former->crew;
    for (size_t level = crew->blocks.count; level-- > 0;) {
        uint32_t count;
        const uint32_t *ranks = block_around(repair, level, &rank, &count);
        if (fill(repair, ranks, count))
            return true;
        if (count == crew->ranks && place_afresh(repair))
            return true;
        for (uint32_t i = 0; i < count; i++)
            state_unplace(repair->state, seat_of(repair, ranks[i]));
        if (fill(repair, ranks, count))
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

// The unplaced ranks, with former host mates next to each other.
static uint32_t *list_missing(struct repair *repair, uint32_t *count)
{
    const struct crew *crew = repair->former->crew;
    uint32_t *ranks = blocks_order(&repair->arena, &crew->blocks, crew->ranks);
    *count = 0;
    for (uint32_t i = 0; i < crew->ranks; i++)
        if (!state_is_placed(repair->state, seat_of(repair, ranks[i])))
            ranks[(*count)++] = ranks[i];
    sort_items(ranks, *count, repair->former->mates);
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

// Where blocks do not nest, moving one can leave a gap in another, which takes another round.
static bool complete(struct repair *repair)
{
    for (int round = 0; round < MOST_ROUNDS && !is_complete(repair->state, repair->former);
         round++) {
        uint32_t count, *ranks = list_missing(repair, &count);
        for (uint32_t i = 0; i < count; i++)
            if (!state_is_placed(repair->state, seat_of(repair, ranks[i])) &&
                !move_block_around(repair, ranks[i]))
                return false;
    }
    return is_complete(repair->state, repair->former);
}

// Completes the widest blocks, short of the whole replica, around special ranks that had to move.
static bool place_special(struct repair *repair)
{
    const struct crew *crew = repair->former->crew;
    size_t level = 0;
    while (level < crew->blocks.count && crew->blocks.items[level].count == 1 &&
           crew->blocks.items[level].scope < SCOPE_HOST)
        level++;
    keep(repair, true);
    bool *wanted = NEW_ARRAY(&repair->arena, bool, crew->ranks);
    for (uint32_t rank = 0; rank < crew->ranks; rank++) {
        if (wanted[rank] || state_is_placed(repair->state, seat_of(repair, rank)) ||
            !search_is_special(repair->state, seat_of(repair, rank)))
            continue;
        uint32_t size;
        const uint32_t *block = block_around(repair, level, &rank, &size);
        for (uint32_t i = 0; i < size; i++)
            wanted[block[i]] = true;
    }
    uint32_t *ranks = blocks_order(&repair->arena, &crew->blocks, crew->ranks), count = 0;
    for (uint32_t i = 0; i < crew->ranks; i++)
        if (wanted[ranks[i]])
            ranks[count++] = ranks[i];
    return fill(repair, ranks, count);
}

enum phase { PLACE_SPECIAL, KEEP, FILL_GAPS, COMPLETE };

bool repair_place(struct state *state, const struct formers *formers, struct region region,
                  bool special_first)
{
    bool going = true;
    for (enum phase phase = special_first ? PLACE_SPECIAL : KEEP; phase <= COMPLETE; phase++) {
        for (size_t i = 0; i < formers->count && going; i++) {
            struct repair repair = {.state = state, .former = &formers->items[i], .region = region};
            if (is_complete(state, repair.former))
                continue;
            if (phase == KEEP)
                keep(&repair, false);
            else if (phase == FILL_GAPS)
                fill_gaps(&repair);
            else
                going = phase == PLACE_SPECIAL ? place_special(&repair) : complete(&repair);
            arena_free(&repair.arena);
        }
    }
    for (size_t i = 0; i < formers->count && !going; i++)
        state_unplace_replica(state, formers->items[i].crew, formers->items[i].replica);
    return going;
}
