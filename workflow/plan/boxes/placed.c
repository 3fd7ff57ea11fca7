// What follows a placement.
#include "base/hostlist.h"
#include "workflow/plan/boxes/state.h"

// The one other box that has all of the plan, or NO_HOST.
static uint32_t only_box(struct arena *arena, const struct plan *plan)
{
    const bool *is_used = boxes_of_plan(arena, plan);
    uint32_t found = NO_HOST, count = 0;
    for (uint32_t host = 0; host < plan->cluster->hosts.count; host++) {
        found = is_used[host] ? host : found;
        count += is_used[host];
    }
    return count == 1 && found != plan->cluster->local_host ? found : NO_HOST;
}

// A run prints no plan, and its user would look for it on this box.
static void tell_where(struct planner *planner, uint32_t host)
{
    struct arena *arena = &planner->arena;
    const struct placing *placing = &planner->placing;
    const struct lease *lease = &leases_of_plan(arena, &placing->plan)[host];
    if (placing->run.own_lease && !placing->run.is_quiet)
        context_notice(planner->context, "placed on %s%s%s", boxes_box(planner, host)->name,
                       lease->gpus.count ? ":" : "", boxes_gpus_text(arena, lease));
    const char *variable = planner->inputs.for_store.visibility;
    bool could_be_here =
        planner->inputs.machine && !planner->inputs.request->jobs.items->constraint.hosts.count;
    if (variable && could_be_here && planner->boxes->last_box == NO_HOST)
        context_notice(planner->context,
                       "CUDA_VISIBLE_DEVICES=%s limits this machine only; to stay here, add %s",
                       text_printable(arena, variable),
                       planner->options.request_source ? "--host localhost" : "`hosts: localhost`");
}

void boxes_after_record(struct planner *planner)
{
    struct planner_boxes *boxes = planner->boxes;
    if (!boxes)
        return;
    const struct placing *placing = &planner->placing;
    uint32_t box = only_box(&planner->arena, &placing->plan);
    if (box != NO_HOST && !placing->restart) {
        tell_where(planner, box);
        boxes->last_box = box;
    }
    if (placing->predecessor.id && planner->is_on_held_plan)
        boxes_take_down_replaced(planner);
    // The next command must not find a plan's lease beside its marker.
    for (uint32_t host = 0; host < placing->plan.cluster->hosts.count; host++) {
        if (!placing->run.own_lease && boxes->uses[host].lease) {
            boxes_leave(planner, host);
            pool_await(boxes->pool, host);
        }
    }
}

const char *boxes_gpus_text(struct arena *arena, const struct lease *lease)
{
    uint32_t *physical = NEW_ARRAY(arena, uint32_t, lease->gpus.count), count = 0;
    LIST_EACH (gpu, &lease->gpus)
        physical[count++] = (uint32_t)gpu->device.physical;
    return hostlist_fold_numbers(arena, physical, count);
}
