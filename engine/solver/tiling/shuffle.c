#include "engine/solver/tiling/shuffle.h"

#include <string.h>

#include "base/random.h"

enum { TRIES_PER_SEGMENT = 16, MOST_TRIES = 240, LONGEST_SHIFT = 4 };

static bool has_room(const struct shuffle *shuffle, const struct segments *segments, uint32_t site)
{
    uint32_t load = 0;
    LIST_EACH (segment, segments)
        load += segment->site == site ? segment->count : 0;
    return load <= shuffle->children[site].slots;
}

// Returns false if the change that it drew is not possible.
static bool change(const struct shuffle *shuffle, struct segments *segments, struct random *random)
{
    struct segment *a = &segments->items[random_below(random, (uint32_t)segments->count)];
    struct segment *b = &segments->items[random_below(random, (uint32_t)segments->count)];
    uint32_t kind = random_below(random, 4);
    if (kind == 0 && !shuffle->children[a->site].is_home) {
        a->site = random_below(random, shuffle->child_count);
        return has_room(shuffle, segments, a->site);
    }
    if (kind == 1) {
        struct segment first = *a;
        *a = *b;
        *b = first;
        return a->count != b->count;
    }
    uint32_t shift = (1 + random_below(random, LONGEST_SHIFT)) * shuffle->unit;
    if (a == b || shift >= a->count)
        return false;
    a->count -= shift;
    b->count += shift;
    return has_room(shuffle, segments, b->site);
}

double shuffle_segments(const struct shuffle *shuffle, struct segments *segments, double cut)
{
    struct arena scratch = {0};
    struct random random = {0};
    size_t count = segments->count, size = count * sizeof *segments->items;
    struct segment *current = COPY_ARRAY(&scratch, segments->items, count);
    struct segments trial = {COPY_ARRAY(&scratch, current, count), count, count};
    size_t tries = MIN(TRIES_PER_SEGMENT * count, MOST_TRIES);
    for (size_t draws = 8 * tries; draws > 0 && tries > 0 && cut > 0; draws--) {
        memcpy(trial.items, current, size);
        if (!change(shuffle, &trial, &random))
            continue;
        tries--;
        double changed = pieces_cut(shuffle->pieces, shuffle->order, &trial, shuffle->child_count,
                                    shuffle->meter);
        // A change that gains nothing may open the way to one that does, but is not worth keeping.
        if (changed <= cut)
            memcpy(current, trial.items, size);
        if (changed < cut)
            memcpy(segments->items, trial.items, size);
        cut = MIN(cut, changed);
    }
    arena_free(&scratch);
    return cut;
}
