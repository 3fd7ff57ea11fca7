// A replica's ranks cut into pieces that each go to one host, and the traffic between the pieces.
#pragma once

#include "engine/solver/model/job_group.h"

// Depths count from the root, 0, to the hosts, one past the last level.
enum { MAX_DEPTHS = MAX_LEVELS + 2 };

struct piece_edge {
    uint32_t to;
    float weight;
};

// A mesh that the pieces can be seen as tiles of.
struct grid {
    const struct traffic_mesh *mesh;
    uint32_t *corner; // each piece's lowest position in it
};

// Pieces are numbered in the order of their lowest ranks.
struct pieces {
    uint32_t count, size; // a piece has `size` ranks, or fewer at the end of a block
    uint32_t *first_rank, *ranks;
    uint32_t *first_edge;
    struct piece_edge *edges;
    bool is_ring;   // or less than one, so that there is no better order than the ranks' own
    bool are_tiles; // all have the same traffic with others, as equal tiles of a mesh do
    LIST(struct grid) grids;

    // For each depth, how many pieces must share a domain there, and for each piece the first of
    // those that it must share with; NULL where that is itself.
    uint32_t unit[MAX_DEPTHS];
    const uint32_t *leader[MAX_DEPTHS];
};

// `piece_of` gives each rank's piece in any numbering below the number of ranks, and is renumbered.
struct pieces *pieces_new(struct arena *arena, const struct traffic *traffic,
                          const struct blocks *blocks, uint32_t levels, uint32_t *piece_of);
// Whether the mesh has all the ranks, and has them in more than a plain row.
bool mesh_is_grid(const struct mesh *mesh, uint32_t ranks);

// A run of pieces, in some order, that goes to one child of a switch.
struct segment {
    uint32_t child, count;
};

struct segments {
    LIST_FIELDS(struct segment);
};

// Reused between measurements; `labels` has room for every piece.
struct cut_meter {
    uint64_t *labels, next_label;
};

// The traffic between those of the ordered pieces that go to different children, which are
// numbered below `children`.
double pieces_cut(const struct pieces *pieces, const uint32_t *order,
                  const struct segments *segments, uint32_t children, struct cut_meter *meter);
