#include <time.h>

#include "report/error.h"
#include "store/store.h"
#include "workflow/context.h"
#include "workflow/launch/allocation.h"
#include "workflow/launch/life.h"

static int64_t clock_milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool run_may_live(const char *mark)
{
    struct arena arena = {0};
    enum life life = run_life(&arena, mark);
    arena_free(&arena);
    return life != LIFE_OVER;
}

static void find_ended_allocations(const struct strings *ids, bool *ended)
{
    struct arena arena = {0};
    allocations_ended(&arena, ids->items, ids->count, ended);
    arena_free(&arena);
}

static void tell_of_long_wait(const char *path)
{
    struct terminal terminal = terminal_open(stderr);
    report_notice(&terminal, "waiting for another program to finish with %s", path);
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
        .clock = clock_milliseconds,
        .run_lives = run_may_live,
        .find_ended_allocations = find_ended_allocations,
        .on_long_wait = tell_of_long_wait,
    };
    return store_new(context->arena, setup);
}
