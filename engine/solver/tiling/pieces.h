// A replica's ranks in bundles that each go to one host, and the traffic between the bundles.
#pragma once

#include "engine/solver/crew.h"

// Depths count from the root, 0, to the hosts, one past the last level.
enum { MAX_DEPTHS = MAX_LEVELS + 2, MOST_GRIDS = 4 };

struct edge {
    uint32_t to;
    float weight;
};

// Where the pieces lie in a mesh that has all the ranks.
struct grid {
    const struct crew_mesh *mesh;
    uint32_t *corner; // each piece's lowest position
};

// Pieces are numbered in the order of their lowest ranks.
struct pieces {
    uint32_t count, size; // a piece has `size` ranks, or fewer at the end of a block
    uint32_t *first_rank, *ranks;
    uint32_t *first_edge;
    struct edge *edges;
    bool is_ring;   // or less than one, so that there is no better order than the ranks' own
    bool are_tiles; // all have the same traffic with others, as equal tiles of a mesh do
    struct grid grids[MOST_GRIDS];
    uint32_t grid_count;

    // For each depth, how many pieces must share a domain there, and for each piece the first of
    // those that it must share with; NULL where that is itself.
    uint32_t unit[MAX_DEPTHS];
    const uint32_t *leader[MAX_DEPTHS];
};

// `piece_of` gives each rank's piece in any numbering below the number of ranks, and is renumbered.
struct pieces *pieces_new(struct arena *arena, const struct crew *crew, const struct blocks *blocks,
                          uint32_t levels, uint32_t *piece_of);
// Whether pieces of the crew would have any grid.
bool pieces_have_grid(const struct crew *crew);

// A run of pieces, in some order, that goes to one site.
struct segment {
    uint32_t site, count;
};

struct segments {
    LIST_FIELDS(struct segment);
};

// Reused between measurements; `labels` has room for every piece.
struct cut_meter {
    uint64_t *labels, next_label;
};

// The traffic between those of the ordered pieces that go to different sites, numbered below
// `sites`.
double pieces_cut(const struct pieces *pieces, const uint32_t *order,
                  const struct segments *segments, uint32_t sites, struct cut_meter *meter);
