#include "engine/solver/find/tiling/cut.h"

#include <float.h>

#include "base/sort.h"
#include "engine/solver/find/tiling/strips.h"

enum { MOST_STRIPS = 16, FEWER_STRIPS = 3, MANY_ATOMS = 8192 };

// Pieces are made of whole atoms, the largest blocks that fit in one, and lie inside the smallest
// blocks that do not.
struct nesting {
    const struct partition *atoms, *enclosing; // either may be NULL
};

static struct nesting find_nesting(const struct blocks *blocks, uint32_t size)
{
    struct nesting nesting = {0};
    LIST_EACH (partition, blocks) {
        if (partition->size > size)
            nesting.enclosing = partition;
        else if (!nesting.atoms)
            nesting.atoms = partition;
    }
    return nesting;
}

static struct strip best_strip(struct arena *arena, const struct piece_set *set, uint32_t run)
{
    struct strip strips[MOST_STRIPS];
    bool many = set->count > MANY_ATOMS && set->pieces->grids.count == 1;
    size_t count = strips_propose(arena, set, run, strips, many ? FEWER_STRIPS : MOST_STRIPS),
           best = 0;
    struct segments runs = {0};
    for (uint32_t done = 0; done < set->count; done += run)
        LIST_ADD(arena, &runs, (struct segment){done / run, MIN(run, set->count - done)});
    struct cut_meter meter = {NEW_ARRAY(arena, uint64_t, set->pieces->count), 0};
    uint32_t *order = NEW_ARRAY(arena, uint32_t, set->count);
    double least = DBL_MAX;
    for (size_t i = 0; i < count && count > 1; i++) {
        strips_order(&strips[i], set, order);
        double cut = pieces_cut(set->pieces, order, &runs, (uint32_t)runs.count, &meter);
        best = cut < least ? i : best;
        least = MIN(least, cut);
    }
    return strips[best];
}

// Replaces each rank's atom with its piece.
static void join_atoms(const struct traffic *traffic, const struct blocks *blocks, uint32_t levels,
                       struct nesting nesting, uint32_t run, uint32_t *owner_of)
{
    struct arena scratch = {0};
    uint32_t count = nesting.atoms ? nesting.atoms->count : traffic->ranks;
    uint32_t per_block = nesting.enclosing ? count / nesting.enclosing->count : count;
    uint32_t *atoms = NEW_ARRAY(&scratch, uint32_t, count),
             *piece_of = NEW_ARRAY(&scratch, uint32_t, count);
    for (uint32_t rank = 0; rank < traffic->ranks; rank++) {
        atoms[owner_of[rank]] = owner_of[rank];
        piece_of[owner_of[rank]] = nesting.enclosing ? nesting.enclosing->block_of[rank] : 0;
    }
    sort_items(atoms, count, piece_of);

    struct piece_set set = {.items = atoms, .count = per_block};
    struct strip strip = {0};
    bool has_grid = false;
    LIST_EACH (own, &traffic->meshes)
        has_grid |= mesh_is_grid(own->mesh, traffic->ranks);
    if (has_grid) {
        set.pieces = pieces_new(&scratch, traffic, blocks, levels, owner_of);
        strip = best_strip(&scratch, &set, run);
    }
    uint32_t *order = NEW_ARRAY(&scratch, uint32_t, per_block);
    for (uint32_t first = 0; first < count; first += per_block) {
        set.items = atoms + first;
        strips_order(&strip, &set, order);
        for (uint32_t i = 0; i < per_block; i++)
            piece_of[order[i]] = first + i / run;
    }
    for (uint32_t rank = 0; rank < traffic->ranks; rank++)
        owner_of[rank] = piece_of[owner_of[rank]];
    arena_free(&scratch);
}

struct pieces *cut_into_pieces(struct arena *arena, const struct traffic *traffic,
                               const struct blocks *blocks, uint32_t levels, uint32_t size)
{
    struct arena scratch = {0};
    struct nesting nesting = find_nesting(blocks, size);
    uint32_t *owner_of = NEW_ARRAY(&scratch, uint32_t, traffic->ranks);
    for (uint32_t rank = 0; rank < traffic->ranks; rank++)
        owner_of[rank] = nesting.atoms ? nesting.atoms->block_of[rank] : rank;
    uint32_t run = nesting.atoms ? size / nesting.atoms->size : size;
    if (run > 1)
        join_atoms(traffic, blocks, levels, nesting, run, owner_of);
    struct pieces *pieces = pieces_new(arena, traffic, blocks, levels, owner_of);
    arena_free(&scratch);
    return pieces;
}
