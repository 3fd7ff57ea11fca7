// Decides which ranks share a host.
#pragma once

#include "engine/solver/find/tiling/pieces.h"

// Pieces of at most `size` ranks that cut as little traffic as can be found. The blocks must be
// regular and nest, and a host's block must fit in a piece.
struct pieces *cut_into_pieces(struct arena *arena, const struct traffic *traffic,
                               const struct blocks *blocks, uint32_t levels, uint32_t size);
