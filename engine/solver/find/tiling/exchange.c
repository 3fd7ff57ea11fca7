#include "engine/solver/find/tiling/exchange.h"

enum {
    MOST_RUNS = 65536,
    MOST_SEGMENTS = 64,
    FEW_SEGMENTS = 4,
    MOST_PASSES = 4,
    FARTHEST = 7,
    MOST_UNITS_PASSED = 4
};

// The traffic inside each run of the ordered pieces, at [start * width + length].
static const float *measure_runs(struct arena *arena, const struct piece_set *set, uint32_t width,
                                 struct cut_meter *meter)
{
    const struct pieces *pieces = set->pieces;
    float *inside = NEW_ARRAY(arena, float, (set->count + 1) * width);
    for (uint32_t start = set->count; start-- > 0;) {
        uint32_t piece = set->items[start];
        uint64_t label = meter->labels[piece] = ++meter->next_label;
        float *row = inside + start * width, own = 0;
        for (uint32_t e = pieces->first_edge[piece]; e < pieces->first_edge[piece + 1]; e++) {
            uint64_t length = label - meter->labels[pieces->edges[e].to] + 1;
            if (length < width && length <= set->count - start)
                row[length] = pieces->edges[e].weight;
        }
        for (uint32_t length = 1; length < width; length++) {
            own += row[length];
            row[length] = own + row[width + length - 1];
        }
    }
    return inside;
}

// Makes the best change in which `a` passes up to `most` units to `b`, or takes up to `-least`.
// `row` is that of a's start. Returns whether anything changed.
static bool exchange_pair(const float *row, uint32_t width, struct segment *a, struct segment *b,
                          int least, int most, int unit)
{
    if (least == most && a->count == b->count)
        return false;
    struct segment first = *a, last = *b, best[] = {*a, *b};
    float best_inside = -1;
    for (int swapped = 0; swapped <= 1; swapped++) {
        for (int i = 0; i <= most - least; i++) {
            int passed = (i <= most ? i : most - i) * unit; // none first, so that it wins a tie
            *(swapped ? b : a) = (struct segment){first.child, first.count - (uint32_t)passed};
            *(swapped ? a : b) = (struct segment){last.child, last.count + (uint32_t)passed};
            float inside = 0;
            for (uint32_t k = 0, start = 0; a + k <= b; start += a[k++].count)
                inside += row[start * width + a[k].count];
            if (inside > best_inside) {
                best_inside = inside;
                best[0] = *a;
                best[1] = *b;
            }
        }
    }
    *a = best[0];
    *b = best[1];
    return a->count != first.count || b->count != last.count;
}

// How many units one segment can pass to another. The home keeps a piece.
static int passable(const struct subtree_node *children, const struct segments *segments,
                    struct segment from, struct segment to, uint32_t unit)
{
    uint32_t spare = children[to.child].slots;
    LIST_EACH (segment, segments)
        spare -= segment->child == to.child ? segment->count : 0;
    return (int)MIN(MIN(spare, from.count - children[from.child].is_home) / unit,
                    MOST_UNITS_PASSED);
}

bool exchange_segments(struct arena *arena, const struct piece_set *set,
                       const struct subtree_node *children, uint32_t unit,
                       struct segments *segments, struct cut_meter *meter)
{
    uint32_t width = 0, passes = 0;
    bool unequal = false; // grains already suit many equal children
    LIST_EACH (segment, segments) {
        width = MAX(width, MIN(children[segment->child].slots, set->count) + 1);
        unequal |= children[segment->child].slots != children[segments->items->child].slots;
    }
    if (segments->count > (unequal ? MOST_SEGMENTS : FEW_SEGMENTS) ||
        (uint64_t)set->count * width > MOST_RUNS)
        return false;
    const float *inside = measure_runs(arena, set, width, meter);
    segments->items = COPY_ARRAY(arena, segments->items, segments->count);
    struct segment *end = segments->items + segments->count;
    for (bool changed = true; changed && passes < MOST_PASSES; passes++) {
        changed = false;
        const float *row = inside;
        for (struct segment *a = segments->items; a < end; row += a++->count * width)
            for (struct segment *b = a + 1; b < end && b - a <= FARTHEST; b++)
                changed |=
                    exchange_pair(row, width, a, b, -passable(children, segments, *b, *a, unit),
                                  passable(children, segments, *a, *b, unit), (int)unit);
    }
    return passes > 1;
}
