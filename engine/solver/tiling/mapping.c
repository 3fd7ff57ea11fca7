#include "engine/solver/tiling/mapping.h"

#include <float.h>
#include <string.h>

#include "base/sort.h"
#include "engine/solver/tiling/anneal.h"
#include "engine/solver/tiling/shuffle.h"
#include "engine/solver/tiling/strips.h"

enum {
    MOST_STRIPS = 9,
    SOME_STRIPS = 4,
    MOST_SHUFFLED = 4,
    FEW_PARTS = 4,
    MOST_UNITS = 6,
    MOST_RECIPES = 32,
    MANY_PIECES = 512
};

struct mapper {
    struct sites *sites;
    const struct pieces *pieces;
    struct cut_meter meter;
    size_t strips; // to try at each switch

    uint32_t *items, *order;
    uint32_t *site_of;
    bool shuffles; // the segments of the best few orders, where they go to racks

    // Among the recipes.
    uint64_t tried[MOST_RECIPES];
    size_t tried_count;
    struct recipe best;
    double least;
};

struct sharing {
    uint32_t grain;
    bool possible;
    struct segments segments;
};

// One switch's choice.
struct split {
    struct mapper *mapper;
    struct arena arena;
    uint32_t depth;
    const struct site *site;
    struct piece_set set;
    struct segments plain; // with no grain
    LIST(struct sharing) sharings;
};

// Not possible if it is no different from the plain one.
static struct sharing share(struct split *split, uint32_t grain)
{
    LIST_EACH (known, &split->sharings)
        if (known->grain == grain)
            return *known;
    struct sharing sharing = {.grain = grain};
    const struct segments *plain = &split->plain, *own = &sharing.segments;
    sharing.possible = grain % split->mapper->pieces->unit[split->depth + 1] == 0 &&
                       sites_share(&split->arena, split->mapper->sites, split->depth, split->site,
                                   split->set.count, grain, &sharing.segments) &&
                       (own->count != plain->count ||
                        memcmp(own->items, plain->items, plain->count * sizeof *plain->items) != 0);
    LIST_ADD(&split->arena, &split->sharings, sharing);
    return sharing;
}

// The size of the segment that the middle piece, by that size, is in.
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

// One way to split.
struct option {
    const struct strip *strip;
    struct segments segments;
    double cut;
};

static void keep_if_cheap(struct option *cheapest, struct option option)
{
    for (struct option *kept = cheapest; kept < cheapest + MOST_SHUFFLED; kept++) {
        if (kept->strip && kept->cut <= option.cut)
            continue;
        struct option displaced = *kept;
        *kept = option;
        if (!(option = displaced).strip)
            return;
    }
}

static void try_strip(struct split *split, const struct strip *strip, struct option *cheapest)
{
    struct mapper *mapper = split->mapper;
    strips_order(strip, &split->set, mapper->order);
    uint32_t grains[] = {1, strip->grains[0], strip->grains[1], mapper->sites->recipe.rack_unit};
    for (size_t g = 0; g < COUNT_OF(grains); g++) {
        struct sharing sharing =
            grains[g] > 1 ? share(split, grains[g]) : (struct sharing){1, g == 0, split->plain};
        if (sharing.possible)
            keep_if_cheap(cheapest, (struct option){
                                        strip, sharing.segments,
                                        pieces_cut(mapper->pieces, mapper->order, &sharing.segments,
                                                   split->site->child_count, &mapper->meter)});
    }
}

static struct option shuffle_cheapest(struct split *split, const struct option *cheapest)
{
    struct mapper *mapper = split->mapper;
    struct shuffle shuffle = {mapper->pieces,
                              mapper->order,
                              mapper->sites->at[split->depth + 1].items + split->site->first_child,
                              split->site->child_count,
                              mapper->pieces->unit[split->depth + 1],
                              &mapper->meter};
    struct option best = cheapest[0];
    for (size_t i = 0; i < MOST_SHUFFLED && cheapest[i].strip; i++) {
        struct option option = cheapest[i];
        option.segments.items =
            COPY_ARRAY(&split->arena, option.segments.items, option.segments.count);
        strips_order(option.strip, &split->set, mapper->order);
        option.cut = shuffle_segments(&shuffle, &option.segments, option.cut);
        best = option.cut < best.cut ? option : best;
    }
    return best;
}

// Sets the site of each piece, and returns the traffic cut.
static double choose_split(struct split *split)
{
    struct mapper *mapper = split->mapper;
    sites_share(&split->arena, mapper->sites, split->depth, split->site, split->set.count, 1,
                &split->plain);
    struct segments plain = split->plain;
    struct strip strips[2 * MOST_STRIPS] = {0};
    uint32_t run = usual_run(&split->arena, &plain, split->set.count),
             last_run = plain.items[plain.count - 1].count;
    size_t count = plain.count > 1 && run > 1
                       ? strips_propose(&split->arena, &split->set, run, strips, mapper->strips)
                       : 1;
    // With few children, the shape of the last and smallest part weighs as much as the others'.
    if (plain.count <= FEW_PARTS && last_run > 1 && last_run < run)
        count +=
            strips_propose(&split->arena, &split->set, last_run, strips + count, mapper->strips);

    struct option cheapest[MOST_SHUFFLED] = {0}, best = {strips, plain, 0};
    for (size_t s = 0; s < count && plain.count > 1; s++)
        try_strip(split, &strips[s], cheapest);
    if (cheapest[0].strip)
        best = mapper->shuffles && split->depth + 2 == mapper->sites->host_depth
                   ? shuffle_cheapest(split, cheapest)
                   : cheapest[0];
    strips_order(best.strip, &split->set, mapper->order);
    const uint32_t *next = mapper->order;
    LIST_EACH (segment, &best.segments)
        for (uint32_t i = 0; i < segment->count; i++)
            mapper->site_of[*next++] = split->site->first_child + segment->site;
    return best.cut;
}

// Moves every piece from its site at `depth` to one of that site's children. Returns the cost
// added.
static double descend(struct mapper *mapper, uint32_t depth)
{
    const struct pieces *pieces = mapper->pieces;
    for (uint32_t piece = 0; piece < pieces->count; piece++)
        mapper->items[piece] = piece;
    sort_items(mapper->items, pieces->count, mapper->site_of);
    double cut = 0;
    for (uint32_t first = 0, end; first < pieces->count; first = end) {
        uint32_t site = mapper->site_of[mapper->items[first]];
        for (end = first; end < pieces->count && mapper->site_of[mapper->items[end]] == site;)
            end++;
        struct split split = {
            mapper, .depth = depth, .site = &mapper->sites->at[depth].items[site],
            .set = {pieces, mapper->items + first, end - first, pieces->leader[depth + 1]}};
        cut += choose_split(&split);
        arena_free(&split.arena);
    }
    // Pieces that part here are in different racks too. Most others end on different hosts anyway,
    // so the last step does not count against a choice above it.
    double distance = mapper->sites->step[depth + 1];
    for (uint32_t below = depth + 2; below < mapper->sites->host_depth; below++)
        distance += mapper->sites->step[below];
    return cut * distance;
}

static double map_to_racks(struct mapper *mapper, double enough)
{
    double cost = 0;
    memset(mapper->site_of, 0, mapper->pieces->count * sizeof *mapper->site_of);
    for (uint32_t depth = 0; depth + 1 < mapper->sites->host_depth && cost < enough; depth++)
        cost += descend(mapper, depth);
    return cost;
}

// Leaves in `racks` the outcome of the best recipe so far.
static void try_recipe(struct mapper *mapper, struct recipe recipe, uint32_t *racks)
{
    if (mapper->least == 0 || mapper->tried_count == MOST_RECIPES)
        return;
    uint64_t outcome = sites_follow(mapper->sites, recipe);
    if (mapper->sites->at[0].items[0].liked < mapper->pieces->count)
        outcome += recipe.rack_unit;
    for (size_t i = 0; i < mapper->tried_count; i++)
        if (mapper->tried[i] == outcome)
            return;
    mapper->tried[mapper->tried_count++] = outcome;
    double cost = map_to_racks(mapper, mapper->least);
    if (cost < mapper->least) {
        mapper->least = cost;
        mapper->best = recipe;
        memcpy(racks, mapper->site_of, mapper->pieces->count * sizeof *racks);
    }
}

struct rack_sizes {
    uint32_t smallest, largest;
    uint32_t enough, twice_enough; // the racks this large hold all the pieces once, and twice
};

static struct rack_sizes measure_racks(struct arena *arena, const struct sites *sites)
{
    size_t count = sites->at[sites->host_depth - 1].count;
    uint64_t *slots = NEW_ARRAY(arena, uint64_t, count), sum = 0;
    for (size_t i = 0; i < count; i++)
        slots[i] = sites->at[sites->host_depth - 1].items[i].slots;
    sort_keys(slots, count);
    struct rack_sizes sizes = {(uint32_t)slots[0], (uint32_t)slots[count - 1], 0, 0};
    for (size_t i = count; i-- > 0; sum += slots[i]) {
        sizes.enough = sum < sites->pieces->count ? (uint32_t)slots[i] : sizes.enough;
        sizes.twice_enough =
            sum < 2 * sites->pieces->count ? (uint32_t)slots[i] : sizes.twice_enough;
    }
    return sizes;
}

static void try_choosier(struct mapper *mapper, struct rack_sizes sizes, uint32_t unit,
                         uint32_t *racks)
{
    uint32_t floors[] = {0, sizes.enough, (sizes.enough + sizes.twice_enough) / 2,
                         sizes.twice_enough};
    for (size_t i = 0; i < 2 * COUNT_OF(floors); i++)
        try_recipe(mapper, (struct recipe){unit, floors[i / 2], .fewest_racks = i % 2}, racks);
}

// A large job that got only the largest racks has little to gain by choosing among them.
static bool got_the_best_racks(const struct mapper *mapper, struct rack_sizes sizes,
                               const uint32_t *racks)
{
    for (uint32_t piece = 0; piece < mapper->pieces->count; piece++)
        if (mapper->sites->at[mapper->sites->host_depth - 1].items[racks[piece]].slots <
            sizes.largest)
            return false;
    return sizes.smallest == sizes.largest || mapper->pieces->count > MANY_PIECES;
}

static void try_recipes(struct arena *arena, struct mapper *mapper, struct rack_sizes sizes,
                        uint32_t *racks)
{
    const struct pieces *pieces = mapper->pieces;
    uint32_t rack_depth = mapper->sites->host_depth - 1, units[MOST_UNITS];
    uint32_t *all = NEW_ARRAY(arena, uint32_t, pieces->count);
    for (uint32_t piece = 0; piece < pieces->count; piece++)
        all[piece] = piece;
    size_t count = strips_whole_tiles(
        &(struct piece_set){pieces, all, pieces->count, pieces->leader[rack_depth]}, sizes.largest,
        units, MOST_UNITS);
    bool content = got_the_best_racks(mapper, sizes, racks);
    for (size_t i = 0; i < 2 * count; i++)
        if (units[i / 2] % pieces->unit[rack_depth] == 0 &&
            (!content || sizes.largest % units[i / 2]))
            try_recipe(mapper, (struct recipe){units[i / 2], .fill_pods = i % 2}, racks);
    if (content)
        return;

    try_choosier(mapper, sizes, mapper->best.rack_unit, racks);
    try_choosier(mapper, sizes, 1, racks);
    struct recipe recipe = mapper->best;
    recipe.large_parts = true;
    if (pieces->is_ring)
        return;
    try_recipe(mapper, recipe, racks);

    mapper->shuffles = true;
    mapper->tried_count = 0;
    try_recipe(mapper, mapper->best, racks);
    if (pieces->count <= MANY_PIECES)
        try_recipe(mapper, (struct recipe){.rack_unit = 1}, racks);
}

static struct mapper mapper_new(struct arena *arena, struct sites *sites, size_t strips)
{
    uint32_t count = sites->pieces->count;
    return (struct mapper){sites,
                           sites->pieces,
                           {NEW_ARRAY(arena, uint64_t, count), 0},
                           strips,
                           NEW_ARRAY(arena, uint32_t, count),
                           NEW_ARRAY(arena, uint32_t, count),
                           NEW_ARRAY(arena, uint32_t, count),
                           .least = DBL_MAX};
}

struct mapping mapping_find(struct arena *arena, struct sites *sites, bool thorough)
{
    struct arena scratch = {0};
    struct mapper mapper = mapper_new(&scratch, sites, thorough ? MOST_STRIPS : SOME_STRIPS);
    uint32_t *site_of = NEW_ARRAY(arena, uint32_t, sites->pieces->count);
    try_recipe(&mapper, (struct recipe){.rack_unit = 1}, site_of);
    if (thorough)
        try_recipes(&scratch, &mapper, measure_racks(&scratch, sites), site_of);
    mapper.site_of = site_of;
    double cost = mapper.least + descend(&mapper, sites->host_depth - 1);
    arena_free(&scratch);
    return (struct mapping){sites, site_of, cost};
}

bool mapping_refine(struct arena *arena, struct mapping *mapping)
{
    struct sites *sites = mapping->sites;
    if (sites->pieces->is_ring || !anneal(sites, mapping->host_of, mapping->cost))
        return false;

    // Annealing leaves a rack's pieces on its hosts in no order, which matters only where they
    // share.
    LIST_EACH (host, &sites->at[sites->host_depth])
        if (host->slots > 1 && sites->step[sites->host_depth] > 0)
            return true;
    struct mapper mapper = mapper_new(arena, sites, 1);
    mapper.site_of = mapping->host_of;
    for (uint32_t piece = 0; piece < sites->pieces->count; piece++)
        mapper.site_of[piece] = sites->at[sites->host_depth].items[mapper.site_of[piece]].parent;
    descend(&mapper, sites->host_depth - 1);
    return true;
}
