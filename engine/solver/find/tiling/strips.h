// Orders in which any run of consecutive pieces is close to a tile of the mesh.
//
// A strip order slices the mesh into strips along one axis, and goes up one strip and down the
// next. With strips 2 wide, runs of about 6 are tiles of 2 x 3, wherever they start:
//
//      0  2  4  6  8 10
//      1  3  5  7  9 11
//     22 20 18 16 14 12
//     23 21 19 17 15 13
//
// So racks with different numbers of free hosts can each take the next run. The widths follow the
// traffic: a tile is longer along the axis whose edges cost more to cut.
#pragma once

#include "engine/solver/find/tiling/pieces.h"

struct strip {
    const struct patch *patch; // the pieces that it orders
    uint32_t run_axis;
    uint32_t slices[MAX_DIMENSIONS];
    double estimate;    // of the traffic cut, per piece
    uint32_t grains[2]; // the pieces in a cross-section and in a whole strip; 0 where that varies
};

// Some pieces. Strips take them in ascending order, and keep those with one leader together.
struct piece_set {
    const struct pieces *pieces;
    const uint32_t *items;
    uint32_t count;
    const uint32_t *leader; // or NULL
};

// Fills `strips` with up to `most` orders that promise to cut least for runs of `run` pieces.
// The first is always the pieces' own order. Returns how many there are.
size_t strips_propose(struct arena *arena, const struct piece_set *set, uint32_t run,
                      struct strip *strips, size_t most);
// `strip` may have been proposed for another set of the same shape.
void strips_order(const struct strip *strip, const struct piece_set *set, uint32_t *order);

// Sizes, up to about `largest`, of the tiles that keep the heaviest rings whole or split them
// evenly.
size_t strips_whole_tiles(const struct piece_set *set, uint32_t largest, uint32_t *sizes,
                          size_t most);
