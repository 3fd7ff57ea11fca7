#include "config/limits.h"

#include "config/request/run_rules.h"

enum { LIMIT_TIME, LIMIT_HOLD, LIMIT_KEY_COUNT };

static const char *const names[] = {[LIMIT_TIME] = "time", [LIMIT_HOLD] = "hold"};
static const struct key_set key_set = {"limits", "a site's limits", names, COUNT_OF(names), true};

bool limits_read(struct arena *arena, const struct source *source, struct site_limits *limits,
                 struct error *error)
{
    const struct yaml_node *root = yaml_read(arena, source, error);
    if (!root)
        return false;
    struct field keys[LIMIT_KEY_COUNT];
    int64_t time = 0, hold = 0;
    if (root->kind != NODE_NULL && !(keys_read(root, &key_set, keys, error) &&
                                     read_time_limit(keys[LIMIT_TIME], &time, error) &&
                                     read_time_limit(keys[LIMIT_HOLD], &hold, error)))
        return false;
    *limits = (struct site_limits){MAX(time, 0), MAX(hold, 0)};
    return true;
}
