#include "engine/solver/find/tiling/mapping.h"

#include <float.h>
#include <string.h>

#include "base/sets.h"
#include "base/sort.h"
#include "engine/solver/find/tiling/exchange.h"

enum { MOST_STRIPS = 9, SOME_STRIPS = 4, MOST_UNITS = 6, RACK_SIZES = 3 };

struct mapper {
    struct subtree *subtree;
    const struct pieces *pieces;
    size_t strips; // to try at each switch
    struct cut_meter meter;
    uint32_t *node_of; // for each piece, at the depth that has been reached
    uint32_t *items, *order;
};

static struct mapper mapper_new(struct arena *arena, struct subtree *subtree, size_t strips)
{
    uint32_t count = subtree->pieces->count;
    return (struct mapper){subtree,
                           subtree->pieces,
                           strips,
                           {NEW_ARRAY(arena, uint64_t, count), 0},
                           NEW_ARRAY(arena, uint32_t, count),
                           NEW_ARRAY(arena, uint32_t, count),
                           NEW_ARRAY(arena, uint32_t, count)};
}

// The size of the segment that the middle piece is in, when segments are sorted by size.
static uint32_t usual_run(struct arena *arena, const struct segments *segments, uint32_t count)
{
    uint64_t *sizes = NEW_ARRAY(arena, uint64_t, segments->count), seen = 0;
    for (size_t i = 0; i < segments->count; i++)
        sizes[i] = segments->items[i].count;
    sort_keys(sizes, segments->count);
    size_t at = 0;
    while ((seen += sizes[at]) <= count / 2)
        at++;
    return (uint32_t)sizes[at];
}

// Replaces the plain segments in `best` with the best for the mapper's order, and returns their
// cut.
static double divide_order(struct arena *arena, struct mapper *mapper, uint32_t depth,
                           const struct subtree_node *node, const struct strip *strip,
                           uint32_t count, struct segments *best)
{
    const struct subtree *subtree = mapper->subtree;
    const struct pieces *pieces = mapper->pieces;
    struct segments segments;
    double least = pieces_cut(pieces, mapper->order, best, node->child_count, &mapper->meter);

    // Segments that are multiples of a grain end where the strip's cross-sections or rings do.
    uint32_t grains[] = {strip->grains[0], strip->grains[1], subtree->policy.unit},
             unit = pieces->unit[depth + 1];
    for (size_t g = 0; g < COUNT_OF(grains); g++) {
        if (grains[g] <= 1 || grains[g] % unit ||
            !subtree_divide(arena, subtree, depth, node, count, grains[g], &segments))
            continue;
        double cut =
            pieces_cut(pieces, mapper->order, &segments, node->child_count, &mapper->meter);
        *best = cut < least ? segments : *best;
        least = MIN(least, cut);
    }

    segments = *best;
    if (mapper->strips < MOST_STRIPS || pieces->is_ring || depth + 1 == subtree->host_depth ||
        !exchange_segments(arena, &(struct piece_set){pieces, mapper->order, count, NULL},
                           subtree->at[depth + 1].items + node->first_child, unit, &segments,
                           &mapper->meter))
        return least;
    double cut = pieces_cut(pieces, mapper->order, &segments, node->child_count, &mapper->meter);
    *best = cut < least ? segments : *best;
    return MIN(least, cut);
}

// Moves the pieces of one switch to its children, and returns the traffic that this cuts.
static double split(struct mapper *mapper, uint32_t depth, const struct subtree_node *node,
                    const struct piece_set *set)
{
    struct arena scratch = {0};
    const struct subtree *subtree = mapper->subtree;
    struct segments plain;
    subtree_divide(&scratch, subtree, depth, node, set->count, 1, &plain);
    struct strip strips[MOST_STRIPS];
    uint32_t run = usual_run(&scratch, &plain, set->count);
    size_t count =
        strips_propose(&scratch, set, run, strips, plain.count > 1 && run > 1 ? mapper->strips : 1);

    const struct strip *best_strip = strips;
    struct segments best = plain;
    double least = plain.count > 1 ? DBL_MAX : 0;
    for (const struct strip *strip = strips; strip < strips + count && least > 0; strip++) {
        strips_order(strip, set, mapper->order);
        struct segments segments = plain;
        double cut = divide_order(&scratch, mapper, depth, node, strip, set->count, &segments);
        if (cut < least) {
            least = cut;
            best = segments;
            best_strip = strip;
        }
    }
    strips_order(best_strip, set, mapper->order);
    const uint32_t *next = mapper->order;
    LIST_EACH (segment, &best)
        for (uint32_t i = 0; i < segment->count; i++)
            mapper->node_of[*next++] = node->first_child + segment->child;
    arena_free(&scratch);
    return least;
}

// Moves every piece from its node at `depth` to one of that node's children. Returns the cost
// added.
static double descend(struct mapper *mapper, uint32_t depth)
{
    const struct pieces *pieces = mapper->pieces;
    const struct subtree *subtree = mapper->subtree;
    for (uint32_t piece = 0; piece < pieces->count; piece++)
        mapper->items[piece] = piece;
    sort_items(mapper->items, pieces->count, mapper->node_of);
    double cut = 0;
    for (uint32_t first = 0, end = 0; first < pieces->count; first = end) {
        uint32_t node = mapper->node_of[mapper->items[first]];
        while (end < pieces->count && mapper->node_of[mapper->items[end]] == node)
            end++;
        struct piece_set set = {pieces, mapper->items + first, end - first,
                                pieces->leader[depth + 1]};
        cut += split(mapper, depth, &subtree->at[depth].items[node], &set);
    }
    // Pieces that part here are in different racks too. Most others end on different hosts anyway,
    // so the last step does not count against a choice above it.
    double distance = subtree->step[depth + 1];
    for (uint32_t below = depth + 2; below < subtree->host_depth; below++)
        distance += subtree->step[below];
    return cut * distance;
}

// Maps the pieces to racks. If that costs less than `best` does, they replace its hosts.
static void try_policy(struct mapper *mapper, struct rack_policy policy, struct mapping *best)
{
    size_t bytes = mapper->pieces->count * sizeof *mapper->node_of;
    subtree_set_policy(mapper->subtree, policy);
    memset(mapper->node_of, 0, bytes);
    double cost = 0;
    for (uint32_t depth = 0; depth + 1 < mapper->subtree->host_depth && cost < best->cost; depth++)
        cost += descend(mapper, depth);
    if (cost < best->cost) {
        best->cost = cost;
        memcpy(best->host_of, mapper->node_of, bytes);
    }
}

static void try_policies(struct arena *arena, struct mapper *mapper, struct mapping *best)
{
    const struct pieces *pieces = mapper->pieces;
    uint32_t depth = mapper->subtree->host_depth - 1, largest = 0, smallest_used = UINT32_MAX;
    const struct subtree_node *racks = mapper->subtree->at[depth].items;
    LIST_EACH (rack, &mapper->subtree->at[depth])
        largest = MAX(largest, rack->slots);
    for (uint32_t piece = 0; piece < pieces->count; piece++)
        smallest_used = MIN(smallest_used, racks[best->host_of[piece]].slots);

    struct piece_set all = {pieces, sets_new(arena, pieces->count), pieces->count,
                            pieces->leader[depth]};
    uint32_t units[1 + MOST_UNITS] = {1};
    size_t count = 1 + strips_whole_tiles(&all, largest, units + 1, MOST_UNITS);
    for (size_t i = 0; i < count && best->cost > 0; i++) {
        struct rack_policy policy = {units[i], .fewest_racks = depth > 1};
        bool keeps_blocks = i == 0 || policy.unit % pieces->unit[depth] == 0;
        bool changes_nothing = (smallest_used == largest && largest % policy.unit == 0) ||
                               (policy.unit == 1 && !policy.fewest_racks);
        if (keeps_blocks && !changes_nothing)
            try_policy(mapper, policy, best);
    }
    // A few large racks may cut less than many small ones, even if they are in more pods.
    uint32_t spread = pieces->is_ring ? 0 : largest - smallest_used;
    for (uint32_t i = 0; i < MIN(spread, RACK_SIZES) && best->cost > 0; i++)
        try_policy(
            mapper,
            (struct rack_policy){1, .least_slots = largest - spread * i / MIN(spread, RACK_SIZES)},
            best);
}

struct mapping mapping_find(struct arena *arena, struct subtree *subtree, bool thorough)
{
    struct arena scratch = {0};
    struct mapper mapper = mapper_new(&scratch, subtree, thorough ? MOST_STRIPS : SOME_STRIPS);
    struct mapping best = {subtree, NEW_ARRAY(arena, uint32_t, subtree->pieces->count), DBL_MAX};
    try_policy(&mapper, (struct rack_policy){.unit = 1}, &best);
    if (thorough)
        try_policies(&scratch, &mapper, &best);
    mapper.node_of = best.host_of;
    best.cost += descend(&mapper, subtree->host_depth - 1);
    arena_free(&scratch);
    return best;
}

void mapping_order_hosts(struct mapping *mapping)
{
    struct subtree *subtree = mapping->subtree;
    LIST_EACH (host, &subtree->at[subtree->host_depth])
        if (host->slots > 1 && subtree->step[subtree->host_depth] > 0)
            return;
    struct arena scratch = {0};
    struct mapper mapper = mapper_new(&scratch, subtree, 1);
    mapper.node_of = mapping->host_of;
    for (uint32_t piece = 0; piece < subtree->pieces->count; piece++)
        mapper.node_of[piece] =
            subtree->at[subtree->host_depth].items[mapper.node_of[piece]].parent;
    descend(&mapper, subtree->host_depth - 1);
    arena_free(&scratch);
}
