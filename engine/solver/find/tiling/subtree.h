// The part of the switch tree whose hosts can take some pieces, and how a switch divides pieces
// among its children: the largest children first, and the last pieces to the child that fits them
// best.
#pragma once

#include "engine/solver/find/tiling/pieces.h"
#include "engine/solver/model/state.h"

// A host or a switch.
struct subtree_node {
    uint32_t id; // of the host or domain
    uint32_t parent, first_child, child_count;
    uint32_t slots;     // pieces that it can take, in the whole blocks that its depth requires
    uint32_t preferred; // of those, the ones that the rack policy would use
    uint32_t open;      // GPUs, twice where NVLink misses them; of equal nodes the least goes first
    bool is_home;
    double full_cost; // a guess at the cost inside it when all its preferred slots are used
};

// How racks are used, for as long as the cluster has enough slots to keep to it.
struct rack_policy {
    uint32_t unit;        // racks take multiples of this many pieces
    bool fewest_racks;    // in the fewest pods that will do, only the largest racks are used
    uint32_t least_slots; // smaller racks are not used
};

struct subtree {
    const struct pieces *pieces;
    uint32_t host_depth;
    LIST(struct subtree_node) at[MAX_DEPTHS]; // a node's children are consecutive
    uint32_t *by_size[MAX_DEPTHS];            // within each parent's children, the largest first
    double step[MAX_DEPTHS]; // the distance added by being in different nodes of a depth
    struct rack_policy policy;
};

// A host for each piece.
struct mapping {
    struct subtree *subtree;
    uint32_t *host_of; // an index among the subtree's hosts
    double cost;       // of the traffic between hosts, above what it would be over NVLink
};

// The hosts are given in tree order. The nodes that have `home` are used before any other. Returns
// NULL if the pieces do not fit.
struct subtree *subtree_new(struct arena *arena, const struct state *state,
                            const struct pieces *pieces, struct host_capacities hosts,
                            uint32_t home);
void subtree_set_policy(struct subtree *subtree, struct rack_policy policy);

// Divides `count` pieces among a node's children, numbered from 0. With a `grain` above 1, each
// child but the last gets a multiple of it, and this fails if that leaves too few slots.
bool subtree_divide(struct arena *arena, const struct subtree *subtree, uint32_t depth,
                    const struct subtree_node *node, uint32_t count, uint32_t grain,
                    struct segments *segments);
