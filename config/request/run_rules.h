// The top-level keys that say how long devices are held, and how `run` looks after the tasks.
#pragma once

#include "config/field.h"
#include "engine/request.h"

bool read_run_rules(struct arena *arena, const union request_keys *keys, struct run_rules *rules,
                    struct error *error);
// A second or more, or `none` for NO_TIME_LIMIT.
bool read_time_limit(struct field field, int64_t *seconds, struct error *error);
