// Improves how a switch divides ordered pieces. Two nearby segments swap places or pass each other
// a few pieces, wherever that keeps more traffic inside segments. With rings of 8 pieces, segments
// of 7, 8 and 9 keep one ring whole, and segments of 8, 7 and 9 keep two.
#pragma once

#include "engine/solver/find/tiling/strips.h"
#include "engine/solver/find/tiling/subtree.h"

// The set's pieces are in the order that the segments divide, and move in multiples of `unit`.
// Returns whether it has replaced the segments.
bool exchange_segments(struct arena *arena, const struct piece_set *set,
                       const struct subtree_node *children, uint32_t unit,
                       struct segments *segments, struct cut_meter *meter);
