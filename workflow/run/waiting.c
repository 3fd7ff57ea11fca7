#include "workflow/run/waiting.h"

#include <limits.h>
#include <poll.h>
#include <string.h>

#include "base/units.h"
#include "os/clock.h"
#include "workflow/holds/own_lease.h"
#include "workflow/holds/queue_wait.h"
#include "workflow/holds/queue_wake.h"
#include "workflow/plan/acceptance.h"
#include "workflow/plan/queueing.h"

// For how long a run that waits believes that a host is in its way, or that a GPU has a fault.
enum { DOUBT_SECONDS = 60 };

static bool place_once(struct waiting *waiting, bool will_retry, struct placement *placement,
                       struct error *error)
{
    signals_release_ends(&waiting->signals); // a check may hang
    context_update_time(waiting->context);
    waiting->planning->will_retry = will_retry;
    waiting->planning->is_quiet = waiting->is_quiet;
    return planner_place(waiting->planner, waiting->planning, placement, error);
}

static const char *runs_ahead(const struct waiting *waiting)
{
    size_t count = planner_runs_ahead(waiting->planner);
    return count ? text_format(waiting->context->arena, "%zu earlier run%s", count,
                               text_plural(count))
                 : NULL;
}

// The run is recorded first, so that whoever reads this can show it or cancel it.
static bool tell_of_waiting(struct waiting *waiting, struct error *error)
{
    if (!planner_accept(waiting->planner, waiting->planning, error))
        return false;
    const char *ahead = runs_ahead(waiting);
    context_notice(waiting->context, "waiting for room%s%s", ahead ? ", behind " : "",
                   ahead ? ahead : "");
    return true;
}

static void hold_signals(struct waiting *waiting)
{
    if (waiting->records_signal && waiting->signals.file < 0)
        signals_hold_ends(&waiting->signals);
}

static void end_if_signalled(struct waiting *waiting)
{
    struct caught caught;
    if (!signals_next(waiting->signals.file, &caught))
        return;
    signals_release_ends(&waiting->signals);
    if (!caught.value) // `cancel` sends one, and has recorded the end itself
        planner_end_waiting(
            waiting->planner, waiting->planning, RUN_WAS_CANCELLED, 128 + caught.signal,
            text_format(waiting->context->arena, "it had a signal while it waited: %s",
                        strsignal(caught.signal)));
    signals_die_of(caught.signal);
}

// False once the run has waited as long as it may.
static bool sleep_until_turn(struct waiting *waiting, struct queue_wait *wait)
{
    hold_signals(waiting);
    for (double left; (left = waiting->until - clock_seconds()) > 0;) {
        struct pollfd watched[] = {{queue_wait_descriptor(wait), POLLIN, 0},
                                   {planner_boxes_descriptor(waiting->planner), POLLIN, 0},
                                   {waiting->signals.file, POLLIN, 0}};
        poll(watched, COUNT_OF(watched), (int)MIN(left * 1000 + 1, INT_MAX));
        if (watched[2].revents)
            end_if_signalled(waiting);
        if ((watched[0].revents && queue_wait_is_turn(wait)) ||
            (watched[1].revents && planner_boxes_have_news(waiting->planner)))
            return true;
    }
    return false;
}

static bool try_until_placed(struct waiting *waiting, struct queue_wait *wait,
                             struct placement *placement, struct error *error)
{
    struct planner *planner = waiting->planner;
    double doubt_at = clock_seconds() + DOUBT_SECONDS;
    while (sleep_until_turn(waiting, wait)) {
        bool doubts = clock_seconds() >= doubt_at;
        if (doubts) {
            waiting->planning->avoided.count = 0;
            doubt_at = clock_seconds() + DOUBT_SECONDS;
        }
        if (!planner_may_have_room(planner, waiting->planning, doubts))
            continue;
        size_t undrained = planner_count_undrained(planner);
        if (place_once(waiting, true, placement, error))
            return true;
        if (error->status != STATUS_NO_PLAN ||
            (planner_count_undrained(planner) > undrained && !planner_could_ever_fit(planner)))
            return false;
        planner_rest(planner);
    }
    return false;
}

// False if it was not placed, which is an error unless `error->status` is STATUS_NO_PLAN.
static bool place_when_there_is_room(struct waiting *waiting, struct placement *placement,
                                     struct error *error)
{
    if (place_once(waiting, true, placement, error))
        return true;
    if (error->status != STATUS_NO_PLAN || !planner_could_ever_fit(waiting->planner))
        return false;
    hold_signals(waiting);
    if ((!waiting->is_quiet && !tell_of_waiting(waiting, error)) ||
        (waiting->on_queued && !waiting->on_queued(waiting->owner, error)))
        return false;

    struct queue_wait wait;
    if (!queue_wait_begin(&wait, waiting->planning->own_lease, error))
        return false;
    planner_rest(waiting->planner);
    bool placed = try_until_placed(waiting, &wait, placement, error);
    queue_wait_end(&wait);
    return placed;
}

bool waiting_place(struct waiting *waiting, struct placement *placement, struct error *error)
{
    bool waits = waiting->planning->own_lease && waiting->seconds;
    waiting->signals.file = -1;
    bool placed = waits && place_when_there_is_room(waiting, placement, error);
    signals_release_ends(&waiting->signals);
    if (placed)
        return true;
    if (waits && error->status != STATUS_NO_PLAN)
        return false;
    if (waiting->planning->own_lease)
        queue_await_answers();
    if (place_once(waiting, false, placement, error))
        return true;
    if (error->status != STATUS_NO_PLAN)
        return false;
    if (!waits && runs_ahead(waiting))
        error_note(error, "what this run could use is kept for %s in the queue",
                   runs_ahead(waiting));
    if (waits && clock_seconds() >= waiting->until)
        error_note(error, "no room came within %s", units_duration(error->arena, waiting->seconds));
    else if (!waits && planner_could_ever_fit(waiting->planner))
        error_note(error, "with --wait, it starts when there is room");
    return false;
}
