#include "workflow/audit/diff.h"

#include <inttypes.h>

#include "store/placements.h"

static bool find_ids(struct store *store, const char *before_ref, const char *after_ref,
                     int64_t *before, int64_t *after, struct error *error)
{
    struct placement_row earlier, later;
    if ((before_ref && !store_find(store, before_ref, &earlier, error)) ||
        !store_find(store, after_ref, &later, error))
        return false;
    *before = before_ref ? earlier.id : later.replaced_id;
    *after = later.id;
    if (*before)
        return true;
    error_fail(error, STATUS_INPUT, "placement %" PRId64 " replaced no other", later.id);
    return error_help(error, "name the one to compare it with: dpengine diff REF %" PRId64,
                      later.id);
}

bool diff_placements(const struct context *context, const char *before_ref, const char *after_ref,
                     struct placement_diff *diff, struct error *error)
{
    struct store *store = context_store(context);
    int64_t before_id, after_id;
    struct rank_map before, after;
    bool read = store_begin_reading(store, error) &&
                find_ids(store, before_ref, after_ref, &before_id, &after_id, error) &&
                store_read_rank_map(store, before_id, &before, error) &&
                store_read_rank_map(store, after_id, &after, error);
    store_close(store);
    if (read)
        *diff = (struct placement_diff){before_id, after_id,
                                        rank_map_moves(context->arena, &before, &after)};
    return read;
}
