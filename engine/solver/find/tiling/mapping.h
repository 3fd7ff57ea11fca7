// Maps pieces to hosts from the top of the tree down. At each switch it tries a few strip orders,
// and a few ways to divide the pieces among the children, and keeps the one that cuts the least
// traffic.
//
// With rings of 8 hosts, racks that have 11 free do best to take 8 each. So the whole mapping is
// repeated under a few such rack policies, and the cheapest is kept.
#pragma once

#include "engine/solver/find/tiling/subtree.h"

// Unless `thorough`, it tries fewer strips, no exchange and no rack policy.
struct mapping mapping_find(struct arena *arena, struct subtree *subtree, bool thorough);
// Puts each rack's pieces on its hosts in order again, where that cannot change the cost.
void mapping_order_hosts(struct mapping *mapping);
