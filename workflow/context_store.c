#include "os/clock.h"
#include "store/store.h"
#include "workflow/context.h"
#include "workflow/holds/liveness.h"
#include "workflow/slurm/allocation.h"
#include "workflow/stored_inputs.h"

static bool run_may_live(const char *run_identity)
{
    struct arena arena = {0};
    enum liveness liveness =
        run_liveness(&(struct liveness_probe){.arena = &arena}, run_identity, -1);
    arena_free(&arena);
    return liveness != LIVENESS_OVER;
}

static void find_ended_allocations(const struct strings *ids, bool *ended)
{
    struct arena arena = {0};
    allocations_ended(&arena, ids->items, ids->count, ended);
    arena_free(&arena);
}

struct store *context_store(const struct context *context)
{
    struct store_setup *setup = NEW(context->arena, struct store_setup);
    *setup = (struct store_setup){
        .path = context->store_path,
        .for_everyone = context->store_is_for_everyone,
        .personal = context->store_is_personal,
        .user = context->user,
        .machine = context->host,
        .allocation = context->allocation,
        .allocation_ends_at = context->allocation_ends_at,
        .clock = clock_now_ms,
        .run_lives = run_may_live,
        .find_ended_allocations = find_ended_allocations,
        .parse_inputs = stored_inputs_parse,
        .on_notice = context->on_notice,
    };
    return store_new(context->arena, setup);
}
