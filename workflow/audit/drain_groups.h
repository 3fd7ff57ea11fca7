// Drains, folded for people.
#pragma once

#include "store/drains.h"

struct drain_group {
    const struct drain *first; // the others differ only in their hosts
    const char *devices;       // "gpu[01-04]", "gpu07:3", as `resume` takes it
};

struct drain_groups {
    LIST_FIELDS(struct drain_group);
};

struct drain_groups drain_groups(struct arena *arena, const struct drains *drains);
