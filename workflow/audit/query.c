#include "workflow/audit/query.h"

#include "workflow/audit/device_selector.h"

bool audit_begin(const struct context *context, struct store *store, struct error *error)
{
    if (!store_begin_auditing(store, error))
        return false;
    if (!store_exists(store) && !context->store_is_personal)
        context_notice(context, "there is no store at %s yet", context->store_path);
    return true;
}

bool history_query_begin(const struct context *context, const struct history_query *query,
                         struct store *store, struct filter *filter, struct error *error)
{
    struct device_selector selector;
    if (!device_selector_parse_options(context, query->host, query->gpu, &selector, error) ||
        !audit_begin(context, store, error) || !device_selector_locate(store, &selector, error))
        return false;
    *filter = (struct filter){.name = query->name,
                              .user = query->user,
                              .since = query->since,
                              .until = query->until,
                              .devices = device_selector_filter(context->arena, &selector),
                              .limit = query->limit};
    return true;
}
