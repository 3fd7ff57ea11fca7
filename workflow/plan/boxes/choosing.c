// Choosing among the boxes: whom to ask, how long to wait, and leasing what is chosen.
#include <math.h>
#include <string.h>

#include "engine/solver/spares.h"
#include "os/clock.h"
#include "workflow/plan/boxes/state.h"

// Once a plan fits, so long is given to the boxes that have yet to report: if they could only leave
// more useful room, and if they could make the plan itself better.
#define PACKING_SECONDS 0.2
#define IMPROVING_SECONDS 2.0
// A run that will wait for room in any case takes its places in the queues after so long.
#define WAITER_SECONDS 1.0

bool boxes_open(struct planner *planner, struct error *error)
{
    const struct cluster *cluster = planner->inputs.cluster;
    struct arena *arena = planner->context->arena;
    if (!cluster_has_other_boxes(cluster))
        return true;
    struct planner_boxes boxes = {pool_open(planner->context, cluster, error),
                                  NEW_ARRAY(arena, struct box_use, cluster->hosts.count),
                                  .last_box = NO_HOST};
    planner->boxes = boxes.pool ? COPY_ARRAY(arena, &boxes, 1) : NULL;
    return boxes.pool;
}

void boxes_close(struct planner *planner)
{
    if (!planner->boxes)
        return;
    pool_close(planner->boxes->pool);
    for (size_t host = 0; host < planner->inputs.cluster->hosts.count; host++) {
        struct box_use *use = &planner->boxes->uses[host];
        use->is_asked = false;
        use->lease = use->entry = 0;
    }
}

static uint32_t count_hosts(const struct planner *planner)
{
    return (uint32_t)planner->inputs.cluster->hosts.count;
}

const struct box *boxes_box(const struct planner *planner, uint32_t host)
{
    return &pool_boxes(planner->boxes->pool)->items[host];
}

void boxes_begin(struct planner *planner)
{
    struct planner_boxes *boxes = planner->boxes;
    if (!boxes)
        return;
    pool_serve(boxes->pool);
    for (uint32_t host = 0; host < count_hosts(planner); host++)
        boxes->uses[host].is_asked = false;
    boxes_settle(planner);
    if (boxes->is_first && clock_seconds() >= boxes->refresh_at)
        boxes_abandon_silent_runs(planner);
}

const struct box_report *boxes_report(const struct planner *planner, uint32_t host)
{
    const struct box *box = boxes_box(planner, host);
    // A box in whose queue the run waits reports by itself.
    bool is_current =
        box->request == PROXY_QUEUE ||
        (planner->boxes->uses[host].is_asked && !pool_is_answering(planner->boxes->pool, host));
    return is_current && box->survey ? box->report : NULL;
}

const char *boxes_lease_text(struct planner *planner, struct lease lease)
{
    const struct lease *own = own_lease_current(planner->placing.lease);
    lease.run_identity = own->run_identity;
    lease.name = planner->inputs.request->name;
    lease.since = own->since;
    lease.store = own->store;
    lease.id = own->id;
    lease.command = own->command;
    return lease_text(&planner->arena, &lease);
}

void boxes_leave(struct planner *planner, uint32_t host)
{
    struct box_use *use = &planner->boxes->uses[host];
    if (boxes_box(planner, host)->request != PROXY_LEAVE)
        pool_ask(planner->boxes->pool, host, PROXY_LEAVE, NULL);
    use->is_asked = false;
    use->lease = use->entry = 0;
}

static bool ask(struct planner *planner, uint32_t host)
{
    struct planner_boxes *boxes = planner->boxes;
    if (boxes->uses[host].is_asked || boxes_report(planner, host) ||
        !boxes_is_wanted(planner, host))
        return false;
    boxes->uses[host].is_asked = true;
    pool_ask(boxes->pool, host, PROXY_SURVEY, boxes_entry_text(planner, host, false));
    return true;
}

bool *boxes_of_plan(struct arena *arena, const struct plan *plan)
{
    bool *hosts = hosts_with_ranks(arena, plan);
    LIST_EACH (spare, &plan->spares)
        hosts[spare->host] = true;
    return hosts;
}

static void await_box(struct planner *planner, uint32_t host, double deadline)
{
    struct pool *pool = planner->boxes->pool;
    while (pool_is_answering(pool, host) && pool_await_any(pool, deadline))
        continue;
}

void boxes_ask_those_in_use(struct planner *planner)
{
    const bool *hosts = boxes_of_plan(&planner->arena, planner->placing.restart->plan);
    double deadline = clock_seconds() + IMPROVING_SECONDS;
    for (uint32_t host = 0; host < count_hosts(planner); host++)
        if (hosts[host])
            ask(planner, host);
    for (uint32_t host = 0; host < count_hosts(planner); host++)
        await_box(planner, host, deadline);
}

static bool is_elsewhere(const struct plan *plan, struct arena *arena)
{
    const bool *is_used = boxes_of_plan(arena, plan);
    for (uint32_t host = 0; host < plan->cluster->hosts.count; host++)
        if (is_used[host] && host != plan->cluster->local_host)
            return true;
    return false;
}

// Until when the boxes that have yet to report are waited for.
static double patience(struct planner *planner, bool found, bool is_best)
{
    struct placing *placing = &planner->placing;
    double now = clock_seconds();
    if (!placing->boxes.asked_at)
        placing->boxes.asked_at = now;
    if (found && !placing->boxes.found_at)
        placing->boxes.found_at = now;
    if (is_best)
        return placing->boxes.found_at + PACKING_SECONDS;
    // A held plan does not leave a box only because that is slow.
    if (placing->predecessor.id)
        return INFINITY;
    if (found)
        return placing->boxes.found_at + IMPROVING_SECONDS;
    return placing->run.will_retry ? placing->boxes.asked_at + WAITER_SECONDS : INFINITY;
}

// Tells whether more has been learnt, so that solving again is of use.
static bool look_further(struct planner *planner, bool found)
{
    struct planner_boxes *boxes = planner->boxes;
    struct placing *placing = &planner->placing;
    // The boxes answer a run that waits when it joins their queues.
    if (placing->queue.must_wait || (!found && placing->run.will_retry && boxes->is_waiting))
        return false;
    bool is_best =
        found && !(placing->boxes.hoped && planner_could_do_better(planner, placing->boxes.hoped));
    if (is_best && (!placing->boxes.asked_at || !is_elsewhere(&placing->plan, &planner->arena)))
        return false;
    // A sweep's next line most likely fits where its last has just ended.
    if (!is_best && !placing->restart && boxes->last_box != NO_HOST &&
        ask(planner, boxes->last_box)) {
        await_box(planner, boxes->last_box, clock_seconds() + WAITER_SECONDS);
        return true;
    }
    for (uint32_t host = 0; !is_best && host < count_hosts(planner); host++)
        ask(planner, host);
    return pool_await_any(boxes->pool, patience(planner, found, is_best));
}

// For each host, the text of the lease that the plan needs from its proxy, or NULL.
static const char **leases_needed(struct planner *planner)
{
    const struct placing *placing = &planner->placing;
    const char **texts = NEW_ARRAY(&planner->arena, const char *, count_hosts(planner));
    // Between attempts the run has agents, which lease for themselves.
    if (!placing->lease || placing->restart)
        return texts;
    const struct lease *leases = leases_of_plan(&planner->arena, &placing->plan);
    for (uint32_t host = 0; host < count_hosts(planner); host++)
        if (host != placing->plan.cluster->local_host && leases[host].gpus.count)
            texts[host] = boxes_lease_text(planner, leases[host]);
    return texts;
}

static bool has_granted(const struct planner *planner, uint32_t host, const char *lease)
{
    return !lease || (boxes_box(planner, host)->report &&
                      planner->boxes->uses[host].lease == hash_bytes(lease, strlen(lease)));
}

bool boxes_have_granted(struct planner *planner)
{
    const char **leases = planner->boxes ? leases_needed(planner) : NULL;
    for (uint32_t host = 0; leases && host < count_hosts(planner); host++)
        if (!has_granted(planner, host, leases[host]))
            return false;
    return true;
}

// What is refused is not asked for again, so losing races cannot go on for ever.
static void take_answer(struct planner *planner, uint32_t host, const char *lease)
{
    struct planner_boxes *boxes = planner->boxes;
    const struct box_report *report = pool_await(boxes->pool, host);
    if (report && report->survey && !report->refusal) {
        boxes->uses[host].lease = hash_bytes(lease, strlen(lease));
        return;
    }
    int32_t gpu = report ? report->taken_gpu : NO_GPU;
    if (gpu >= (int32_t)cluster_kind(planner->inputs.cluster, host)->gpus->count)
        gpu = NO_GPU;
    if (report && report->refusal && gpu == NO_GPU)
        context_notice(planner->context, "%s is passed over: %s", boxes_box(planner, host)->name,
                       report->refusal);
    LIST_ADD(&planner->arena, &planner->placing.boxes.refused,
             (struct device){host, (int16_t)gpu, 0});
}

static void lease_plan(struct planner *planner)
{
    struct planner_boxes *boxes = planner->boxes;
    const char **leases = leases_needed(planner);
    for (uint32_t host = 0; host < count_hosts(planner); host++) {
        if (has_granted(planner, host, leases[host])) {
            leases[host] = NULL;
            continue;
        }
        boxes->uses[host].is_asked = true;
        boxes->uses[host].lease = 0;
        pool_ask(boxes->pool, host, PROXY_LEASE, leases[host]);
    }
    for (uint32_t host = 0; host < count_hosts(planner); host++)
        if (leases[host])
            take_answer(planner, host, leases[host]);
}

static void leave_unused(struct planner *planner)
{
    const char **leases = leases_needed(planner);
    for (uint32_t host = 0; host < count_hosts(planner); host++)
        if (!leases[host] && (planner->boxes->uses[host].lease || planner->boxes->uses[host].entry))
            boxes_leave(planner, host);
}

// The plan is solved again unless it still fits.
static bool revise(struct planner *planner, struct error *error)
{
    bool changed, found = store_begin_reading(planner->store, error) &&
                          planner_revise(planner, &changed, error) &&
                          store_commit(planner->store, error);
    store_rollback(planner->store);
    return found;
}

bool boxes_choose(struct planner *planner, bool found, struct error *error)
{
    while (planner->boxes && (found || error->status == STATUS_NO_PLAN)) {
        store_rollback(planner->store);
        if (look_further(planner, found)) {
            boxes_settle(planner);
            found = planner_find_plan(planner, error);
        } else if (found && !boxes_have_granted(planner)) {
            lease_plan(planner);
            found = revise(planner, error);
        } else if (!found && !planner->placing.queue.must_wait &&
                   boxes_abandon_silent_runs(planner)) {
            found = planner_find_plan(planner, error);
        } else {
            if (found)
                leave_unused(planner);
            boxes_tell_of_left_out(planner, found);
            break;
        }
    }
    return found;
}

void planner_end_logins(struct planner *planner)
{
    if (!planner->boxes)
        return;
    planner->boxes->is_waiting = planner->boxes->is_first = false;
    for (uint32_t host = 0; host < count_hosts(planner); host++)
        boxes_leave(planner, host);
    boxes_close(planner);
}
