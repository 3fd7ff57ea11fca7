// What the importers share: each turns the files of another system into a cluster.
#pragma once

#include "base/error.h"
#include "engine/cluster.h"

struct sources {
    LIST_FIELDS(const struct source *);
};

struct imported {
    struct cluster *cluster;
    struct strings notices; // what was left out or chosen, and why
};
