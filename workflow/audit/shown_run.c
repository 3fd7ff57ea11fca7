#include "workflow/audit/shown_run.h"

#include "store/runs.h"

bool shown_run_find(const struct context *context, const char *ref, struct run_row *run,
                    struct error *error)
{
    struct store *store = context_store(context);
    bool found =
        store_begin_auditing(store, error) && store_find_newest_run(store, ref, run, error);
    store_close(store);
    return found;
}
