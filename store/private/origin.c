#include "store/private/origin.h"

#include "engine/host_name.h"

struct origin origin_of_cluster(const struct store *store, const struct cluster *cluster)
{
    if (cluster->local_host == NO_HOST)
        return (struct origin){.cluster = cluster->name, .is_example = cluster->is_example};
    return (struct origin){cluster->name, cluster->hosts.items[cluster->local_host].name,
                           store->setup.machine_id, cluster->is_example};
}

struct origin origin_peek(struct store *store, sqlite3_stmt *query, int column)
{
    return (struct origin){
        sql_peek_text(store, query, column), sql_peek_text(store, query, column + 1),
        sql_peek_text(store, query, column + 2), sql_integer_at(query, column + 3)};
}

enum whereabouts origin_whereabouts(const struct store *store, struct origin origin,
                                    const char *host)
{
    if (!text_equal(host, origin.local_host))
        return HOST_AS_NAMED;
    if (origin.machine_id && store->setup.machine_id)
        return text_equal(origin.machine_id, store->setup.machine_id) ? HOST_HERE : HOST_NOT_HERE;
    return host_names_match(host, store->setup.machine) ? HOST_HERE : HOST_AS_NAMED;
}

void origin_apply(const struct store *store, struct origin origin, const struct cluster *cluster,
                  struct held_host *host)
{
    host->whereabouts = origin_whereabouts(store, origin, host->name);
    host->in_other_cluster = cluster_is_another(cluster, origin.cluster, origin.is_example);
}
