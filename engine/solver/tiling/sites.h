// The part of the switch tree that has room for some pieces, and how to share them out over it.
#pragma once

#include "engine/solver/tiling/pieces.h"

struct host_offer {
    uint32_t host;
    uint32_t ranks; // that it can take
    uint32_t open;  // GPUs; among equal offers the fuller host goes first
};

// A host or a switch.
struct site {
    uint32_t id; // of the host or domain
    uint32_t parent, first_child, child_count;
    uint32_t slots; // pieces that it can take, in the whole blocks that its depth requires
    uint32_t liked; // of those, the ones that the recipe would use
    uint32_t open;
    bool is_home;
    double full_parts; // a guess at the cost inside it when all that is liked is used
};

// Preferences that act like rules, for as long as the cluster has room to keep them.
struct recipe {
    uint32_t rack_unit;     // racks take multiples of this many pieces
    uint32_t smallest_rack; // racks with fewer slots are left alone
    bool fill_pods;         // break those two before taking another domain above the rack
    bool fewest_racks;      // of the fewest pods that will do, use only the largest racks
    bool large_parts;       // prefer domains whose parts are large, over the tightest fit
};

struct sites {
    uint32_t host_depth;
    LIST(struct site) at[MAX_DEPTHS]; // a site's children are consecutive
    uint32_t *by_size[MAX_DEPTHS];    // within each parent's children, the most liked first
    double step[MAX_DEPTHS];          // the distance added by being in different sites of a depth
    const struct pieces *pieces;
    struct recipe recipe;
};

// The offers are in tree order. The sites that have `home` are used before any other.
// Returns NULL if the pieces do not fit.
struct sites *sites_new(struct arena *arena, const struct cluster *cluster,
                        const struct pieces *pieces, const struct host_offer *offers, size_t count,
                        uint32_t home, bool on_fabric);
// Sets `liked`, and returns a hash of the outcome.
uint64_t sites_follow(struct sites *sites, struct recipe recipe);

// Shares out `count` pieces among a site's children, numbered from 0. With a `grain` above 1 each
// gets a multiple of it, the last aside, and this fails if that leaves too little room.
bool sites_share(struct arena *arena, const struct sites *sites, uint32_t depth,
                 const struct site *site, uint32_t count, uint32_t grain,
                 struct segments *segments);
