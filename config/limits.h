// A site's limits.yaml: the limits on runs and held plans that give none.
//
//     time: 24h
//     hold: 8h
#pragma once

#include "base/error.h"

// In seconds; 0 where there is no limit.
struct site_limits {
    int64_t time_seconds, hold_seconds;
};

bool limits_read(struct arena *arena, const struct source *source, struct site_limits *limits,
                 struct error *error);
