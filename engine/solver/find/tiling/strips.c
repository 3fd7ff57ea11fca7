#include "engine/solver/find/tiling/strips.h"

#include <string.h>

#include "base/numbers.h"
#include "base/sort.h"

enum { MOST_SHAPES = 20000 };

struct patch_axis {
    uint32_t extent;       // how many distinct coordinates the set has
    uint32_t *coordinates; // below the extent, for each item
    double weight;         // of cutting it once, per line of pieces and in proportion to their size
    bool closed;           // the set has the whole ring
    double everyone;       // on an all-to-all axis, the traffic between two steps of it; else 0
};

// A set of pieces seen in a grid, without the axes on which it has no extent. Lightest first.
struct patch {
    const uint32_t *items;
    const struct grid *grid;
    uint32_t axis_count;
    struct patch_axis axes[MAX_DIMENSIONS];
    double density; // pieces for each combination of coordinates
};

static uint32_t leader_of(const struct piece_set *set, uint32_t index)
{
    return set->leader ? set->leader[set->items[index]] : set->items[index];
}

static struct patch_axis measure_axis(struct arena *arena, const struct piece_set *set,
                                      const struct grid *grid, uint32_t index, uint64_t *keys)
{
    const struct axis *axis = &grid->mesh->mesh->axes[index];
    uint32_t stride = grid->mesh->strides[index];
    for (uint32_t i = 0; i < set->count; i++)
        keys[i] = sort_key(grid->corner[leader_of(set, i)] / stride % axis->size, i);
    sort_keys(keys, set->count);

    struct patch_axis result = {.coordinates = NEW_ARRAY(arena, uint32_t, set->count)};
    uint32_t step = axis->size;
    for (uint32_t i = 1; i < set->count; i++) {
        uint32_t apart =
            (uint32_t)((keys[i] >> SORT_INDEX_BITS) - (keys[i - 1] >> SORT_INDEX_BITS));
        step = apart ? MIN(step, apart) : step;
        result.coordinates[sort_key_index(keys[i])] = result.extent += apart > 0;
    }
    result.extent++;
    result.weight = (double)axis->traffic / step;
    result.closed = result.extent * step >= axis->size && axis->size > 2;
    if (axis_talks_to_all(axis))
        result.everyone = (double)axis->traffic * step / (axis->size - 1);
    return result;
}

static double heaviness(const struct patch_axis *axis)
{
    return axis->everyone > 0 ? axis->everyone * (axis->extent - 1) : axis->weight;
}

static struct patch *patch_new(struct arena *arena, const struct piece_set *set,
                               const struct grid *grid)
{
    struct patch *patch = NEW(arena, struct patch);
    *patch = (struct patch){set->items, grid, .density = set->count};
    uint64_t *keys = NEW_ARRAY(arena, uint64_t, set->count);
    for (uint32_t a = 0; a < grid->mesh->mesh->axis_count; a++) {
        struct patch_axis axis = measure_axis(arena, set, grid, a, keys);
        if (axis.extent == 1)
            continue;
        uint32_t at = patch->axis_count++;
        for (; at > 0 && heaviness(&patch->axes[at - 1]) > heaviness(&axis); at--)
            patch->axes[at] = patch->axes[at - 1];
        patch->axes[at] = axis;
        patch->density /= axis.extent;
    }
    return patch;
}

// The traffic cut per piece when the axis falls into this many parts.
static double cut_of(const struct patch_axis *axis, double parts)
{
    if (axis->everyone > 0)
        return axis->everyone * (axis->extent - axis->extent / parts);
    return parts <= 1 ? 0 : axis->weight * (parts - !axis->closed) / axis->extent;
}

struct strip_search {
    uint32_t run;
    struct strip *strips; // the best so far, in order
    size_t count, most, shapes;
};

static void keep_if_promising(struct strip_search *search, struct strip strip, double section,
                              bool even)
{
    const struct patch_axis *axis = &strip.patch->axes[strip.run_axis];
    double parts = axis->extent * section / search->run;
    if (parts <= 1)
        return;
    // A strip whose start falls inside a run has one part more.
    double length = search->run / section;
    double aligned = length == (uint32_t)length
                         ? greatest_common_divisor(axis->extent, (uint32_t)length) / length
                         : 0;
    strip.estimate += cut_of(axis, parts + 1 - aligned);
    if (even && section == (uint32_t)section) {
        strip.grains[0] = (uint32_t)section;
        strip.grains[1] = (uint32_t)section * axis->extent;
    }
    size_t at = MIN(search->count, search->most - 1);
    if (search->count == search->most && search->strips[at].estimate <= strip.estimate)
        return;
    for (; at > 0 && search->strips[at - 1].estimate > strip.estimate; at--)
        search->strips[at] = search->strips[at - 1];
    search->strips[at] = strip;
    search->count = MIN(search->count + 1, search->most);
}

// Tries each way to slice the axes below `axes_left`, the heaviest first and the widest first.
static void try_slices(struct strip_search *search, struct strip *strip, uint32_t axes_left,
                       double section, bool even)
{
    if (axes_left == 0) {
        search->shapes++;
        keep_if_promising(search, *strip, section, even);
        return;
    }
    const struct patch_axis *axis = &strip->patch->axes[axes_left - 1];
    if (axes_left - 1 == strip->run_axis) {
        strip->slices[axes_left - 1] = 1;
        try_slices(search, strip, axes_left - 1, section, even);
        return;
    }
    double estimate = strip->estimate, widest = MIN(axis->extent, search->run / section);
    for (uint32_t width = (uint32_t)widest; width > 0 && search->shapes < MOST_SHAPES;) {
        uint32_t slices = (axis->extent + width - 1) / width;
        strip->slices[axes_left - 1] = slices;
        strip->estimate = estimate + cut_of(axis, slices);
        try_slices(search, strip, axes_left - 1, section * axis->extent / slices,
                   even && axis->extent % slices == 0);
        width = (axis->extent + slices - 1) / slices - 1;
    }
    strip->estimate = estimate;
}

size_t strips_propose(struct arena *arena, const struct piece_set *set, uint32_t run,
                      struct strip *strips, size_t most)
{
    strips[0] = (struct strip){0};
    size_t count = 1, grids = set->pieces->is_ring ? 0 : set->pieces->grids.count;
    for (size_t g = 0; g < grids && count < most; g++) {
        struct strip_search search = {run, strips + count,
                                      .most = MAX((most - count) / (grids - g), 1)};
        struct strip strip = {.patch = patch_new(arena, set, &set->pieces->grids.items[g])};
        for (; strip.run_axis < strip.patch->axis_count; strip.run_axis++) {
            search.shapes = 0;
            try_slices(&search, &strip, strip.patch->axis_count, strip.patch->density, true);
        }
        count += search.count;
    }
    return count;
}

// Adds a digit that runs backwards after an odd prefix, so that consecutive keys are neighbours.
static uint64_t add_snaking_digit(uint64_t prefix, uint32_t digit, uint32_t base)
{
    return prefix * base + (prefix % 2 ? base - 1 - digit : digit);
}

static uint32_t slices_of(const struct strip *strip, const struct patch *patch, uint32_t axis)
{
    return MIN(MAX(strip->slices[axis], 1), patch->axes[axis].extent);
}

// The digits are the strip, the place along it, and the place in its cross-section.
static void find_keys(const struct strip *strip, const struct patch *patch, uint32_t count,
                      uint64_t *keys)
{
    for (uint32_t a = 0; a < patch->axis_count; a++) {
        const struct patch_axis *axis = &patch->axes[a];
        uint32_t slices = slices_of(strip, patch, a);
        double per_step = (slices + 1e-9) / axis->extent;
        for (uint32_t i = 0; i < count && slices > 1; i++)
            keys[i] =
                add_snaking_digit(keys[i], (uint32_t)(axis->coordinates[i] * per_step), slices);
    }
    uint32_t run_axis = MIN(strip->run_axis, patch->axis_count - 1);
    for (uint32_t i = 0; i < count; i++)
        keys[i] = add_snaking_digit(keys[i], patch->axes[run_axis].coordinates[i],
                                    patch->axes[run_axis].extent);
    for (uint32_t a = 0; a < patch->axis_count; a++) {
        const struct patch_axis *axis = &patch->axes[a];
        uint32_t slices = slices_of(strip, patch, a), width = (axis->extent + slices - 1) / slices;
        double per_step = (slices + 1e-9) / axis->extent, per_slice = (double)axis->extent / slices;
        for (uint32_t i = 0; i < count && a != run_axis && width > 1; i++) {
            uint32_t slice = (uint32_t)(axis->coordinates[i] * per_step);
            keys[i] = keys[i] * width + (uint32_t)(axis->coordinates[i] - slice * per_slice + 1e-6);
        }
    }
}

void strips_order(const struct strip *strip, const struct piece_set *set, uint32_t *order)
{
    struct arena scratch = {0};
    const struct patch *patch = strip->patch;
    if (patch && patch->items != set->items)
        patch = patch_new(&scratch, set, patch->grid);
    if (patch && patch->axis_count) {
        uint64_t *keys = NEW_ARRAY(&scratch, uint64_t, set->count);
        find_keys(strip, patch, set->count, keys);
        for (uint32_t i = 0; i < set->count; i++)
            keys[i] = sort_key(keys[i], i);
        sort_keys(keys, set->count);
        for (uint32_t i = 0; i < set->count; i++)
            order[i] = set->items[sort_key_index(keys[i])];
    } else {
        memcpy(order, set->items, set->count * sizeof *order);
        if (set->leader)
            sort_items(order, set->count, set->leader);
    }
    arena_free(&scratch);
}

static size_t add_size(uint32_t size, uint32_t *sizes, size_t count, size_t most)
{
    for (size_t i = 0; i < count; i++)
        if (sizes[i] == size)
            return count;
    if (count < most && size > 1)
        sizes[count++] = size;
    return count;
}

size_t strips_whole_tiles(const struct piece_set *set, uint32_t largest, uint32_t *sizes,
                          size_t most)
{
    enum { DIVISORS = 3 };
    struct arena scratch = {0};
    size_t count = 0;
    for (size_t g = 0; g < set->pieces->grids.count && !set->pieces->is_ring; g++) {
        const struct patch *patch = patch_new(&scratch, set, &set->pieces->grids.items[g]);
        uint32_t tile = MAX((uint32_t)patch->density, 1);
        for (uint32_t a = patch->axis_count; a-- > 0 && tile < largest;
             tile *= patch->axes[a].extent) {
            uint32_t extent = patch->axes[a].extent, found = 0;
            if (a + 1 == patch->axis_count && tile * extent <= 4 * largest)
                count = add_size(tile * extent, sizes, count, most);
            for (uint32_t width = MIN(extent, largest); width > 1 && found < DIVISORS; width--) {
                if (extent % width == 0 && (uint64_t)tile * width <= largest) {
                    count = add_size(tile * width, sizes, count, most);
                    found++;
                }
            }
        }
    }
    arena_free(&scratch);
    return count;
}
