#include <unistd.h>

#include "os/clock.h"
#include "store/store.h"
#include "workflow/context.h"
#include "workflow/holds/lease_file.h"
#include "workflow/holds/liveness.h"
#include "workflow/slurm/ended_jobs.h"
#include "workflow/stored_inputs.h"

static bool run_may_live(struct arena *arena, void **probe, const char *run_identity)
{
    if (!*probe)
        *probe = COPY_ARRAY(arena, &(struct liveness_probe){.arena = arena}, 1);
    return run_liveness(*probe, run_identity, -1) != LIVENESS_OVER;
}

// A run renews its lease file every second.
static int64_t run_last_seen(const char *run_identity)
{
    struct arena arena = {0};
    struct stat status;
    int file = lease_file_open(&arena, lease_file_name(&arena, run_identity));
    bool is_known = file >= 0 && fstat(file, &status) == 0;
    if (file >= 0)
        close(file);
    arena_free(&arena);
    return is_known ? status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000 : 0;
}

static void find_ended_allocations(const struct strings *identities, bool *ended)
{
    static struct job_watch watch;
    job_watch_find_ended(&watch, identities, clock_seconds(), ended);
}

struct store *context_store(const struct context *context)
{
    struct store_setup *setup = NEW(context->arena, struct store_setup);
    *setup = (struct store_setup){
        .path = context->store_path,
        .for_everyone = context->store_is_for_everyone,
        .personal = context->store_is_personal,
        .has_pool = context->cluster_path,
        .user = context->user,
        .machine = context->host,
        .machine_id = context->machine_id,
        .allocation =
            context->allocation ? job_identity(context->arena, context->allocation) : NULL,
        .allocation_ends_at = context->allocation_ends_at,
        .clock = clock_now_ms,
        .run_lives = run_may_live,
        .run_last_seen = run_last_seen,
        .find_ended_allocations = find_ended_allocations,
        .parse_inputs = stored_inputs_parse,
        .on_notice = context->on_notice,
    };
    return store_new(context->arena, setup);
}
