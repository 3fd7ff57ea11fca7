// A plan's relaxations and notices, packed: the number of relaxations, five texts for each, and
// then the notices.
#pragma once

#include "engine/plan.h"
#include "store/private/sql.h"

struct sql_value caveats_pack(struct arena *arena, const struct plan *plan);
// False if they are malformed.
bool caveats_unpack(struct arena *arena, struct sql_value packed, struct plan *plan);
