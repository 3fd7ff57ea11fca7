#include "workflow/stored_inputs.h"

#include <inttypes.h>
#include <string.h>

#include "config/cluster.h"
#include "config/request.h"

static const struct source *stored_source(struct arena *arena, int64_t id, const char *part,
                                          const char *text)
{
    struct source *source = NEW(arena, struct source);
    *source = (struct source){text_format(arena, "<%s of placement %" PRId64 ">", part, id), text,
                              strlen(text)};
    return source;
}

bool stored_inputs_parse(struct arena *arena, int64_t id, const struct placement_inputs *inputs,
                         const struct request **request, const struct cluster **cluster,
                         struct error *error)
{
    const struct request_file *file =
        request_read(arena, stored_source(arena, id, "request", inputs->request), error);
    if (!file)
        return false;
    if (cluster && !inputs->cluster && !file->inline_cluster)
        return error_fail(error, STATUS_SYSTEM,
                          "the store has lost placement %" PRId64 "'s cluster", id);
    if (cluster) {
        // `localhost` is the machine that planned, wherever the placement is looked at.
        struct cluster *read =
            inputs->cluster
                ? cluster_read(arena, stored_source(arena, id, "cluster", inputs->cluster),
                               inputs->machine, error)
                : cluster_read_node(arena, file->inline_cluster, inputs->machine, error);
        if (!read)
            return false;
        read->local_host = NO_HOST;
        *cluster = read;
    }
    *request = &file->request;
    return true;
}
