// Places replicas so that as many ranks as can be stay where they were.
#pragma once

#include "engine/roster.h"
#include "engine/solver/search.h"

// Where one replica's ranks were.
struct former {
    struct crew *crew;
    uint32_t replica;
    struct device *devices; // NO_DEVICE for a rank that is new, or whose device is not usable
    uint32_t *mates;        // equal for ranks that shared a host; 0 for a new one
    uint32_t *homes;        // that host, or NO_HOST if the cluster no longer has it
};

struct formers {
    LIST_FIELDS(struct former);
};

// For the replicas that the roster has.
struct formers formers_of_roster(struct arena *arena, const struct state *state,
                                 const struct roster *roster);
// For a replica that is placed.
struct former former_of_state(struct arena *arena, const struct state *state, struct crew *crew,
                              uint32_t replica);

// Places all these replicas, which must be unplaced, or none. With `special_first`, ranks that
// rules single out, and the blocks around them, get their devices before any other rank keeps its
// own.
bool repair_place(struct state *state, const struct formers *formers, struct region region,
                  bool special_first);
