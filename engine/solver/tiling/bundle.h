// Decides which ranks share a host.
#pragma once

#include "engine/solver/tiling/pieces.h"

// Pieces of at most `size` ranks, which is at least a host's block, that cut as little traffic as
// can be found. The blocks must be regular, and nest.
struct pieces *bundle_ranks(struct arena *arena, const struct crew *crew,
                            const struct blocks *blocks, uint32_t levels, uint32_t size);
