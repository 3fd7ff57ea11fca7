#include "workflow/run/waiting.h"

#include "base/units.h"
#include "os/clock.h"
#include "workflow/holds/own_lease.h"
#include "workflow/holds/queue_wait.h"

// How long a run that waits keeps off a host that was in its way.
enum { AVOIDANCE_SECONDS = 60 };

static bool place_once(struct waiting *waiting, bool will_retry, struct placement *placement,
                       struct error *error)
{
    context_update_time(waiting->context);
    waiting->planning->will_retry = will_retry;
    return planner_place(waiting->planner, waiting->planning, placement, error);
}

static const char *runs_ahead(const struct waiting *waiting)
{
    size_t count = planner_runs_ahead(waiting->planner);
    return count ? text_format(waiting->context->arena, "%zu earlier run%s", count,
                               text_plural(count))
                 : NULL;
}

// False if it was not placed, which is an error unless `error->status` is STATUS_NO_PLAN.
static bool place_when_there_is_room(struct waiting *waiting, struct placement *placement,
                                     struct error *error)
{
    if (place_once(waiting, true, placement, error))
        return true;
    if (error->status != STATUS_NO_PLAN || !planner_could_ever_fit(waiting->planner))
        return false;
    const char *ahead = runs_ahead(waiting);
    context_notice(waiting->context, "waiting for room%s%s", ahead ? ", behind " : "",
                   ahead ? ahead : "");
    if (waiting->on_queued && !waiting->on_queued(waiting->owner, error))
        return false;

    struct queue_wait wait = {waiting->context->store_path,
                              own_lease_current(waiting->planning->own_lease)->run_identity,
                              .deadline = waiting->until};
    bool placed = false;
    double avoid_until = clock_seconds() + AVOIDANCE_SECONDS;
    while (!placed && error->status == STATUS_NO_PLAN && queue_wait_sleep(&wait)) {
        size_t undrained = planner_count_undrained(waiting->planner);
        placed = place_once(waiting, true, placement, error);
        if (planner_count_undrained(waiting->planner) > undrained &&
            !planner_could_ever_fit(waiting->planner))
            break;
        if (clock_seconds() >= avoid_until)
            waiting->planning->avoided.count = 0;
    }
    queue_wait_end(&wait);
    return placed;
}

bool waiting_place(struct waiting *waiting, struct placement *placement, struct error *error)
{
    bool waits = waiting->planning->own_lease && waiting->seconds;
    if (waits && place_when_there_is_room(waiting, placement, error))
        return true;
    if (waits && error->status != STATUS_NO_PLAN)
        return false;
    if (place_once(waiting, false, placement, error))
        return true;
    if (error->status != STATUS_NO_PLAN)
        return false;
    if (runs_ahead(waiting))
        error_note(error, "what this run could use is kept for %s in the queue",
                   runs_ahead(waiting));
    if (waits && clock_seconds() >= waiting->until)
        error_note(error, "no room came within %s", units_duration(error->arena, waiting->seconds));
    else if (!waits && planner_could_ever_fit(waiting->planner))
        error_note(error, "with --wait, it starts when there is room");
    return false;
}
