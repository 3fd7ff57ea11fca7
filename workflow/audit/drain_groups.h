// Folds drains that differ only in their hosts into one row.
#pragma once

#include "engine/audit_rows.h"
#include "store/drains.h"

struct drain_rows drains_group(struct arena *arena, const struct drains *drains);
