#include "workflow/audit/status.h"

#include <string.h>

#include "base/hostlist.h"
#include "base/units.h"
#include "store/history.h"
#include "store/runs.h"
#include "workflow/audit/drain_groups.h"
#include "workflow/audit/query.h"
#include "workflow/audit/status_boxes.h"
#include "workflow/audit/status_queue.h"
#include "workflow/holds/lease_folder.h"
#include "workflow/holds/marker_sync.h"
#include "workflow/holds/occupancy.h"

struct status_reader {
    const struct context *context;
    struct status_listing rows;
};

static bool same_gpus(const struct host_gpus *a, const struct host_gpus *b)
{
    return a->count == b->count &&
           !memcmp(a->physical, b->physical, a->count * sizeof *a->physical);
}

static const char *gpu_suffix(struct arena *arena, const struct host_gpus *host)
{
    if (!host->count)
        return ":cpu";
    return text_format(arena, ":%s", hostlist_fold_numbers(arena, host->physical, host->count));
}

// "gpu[01-04]:0-7 gpu05:0-1", with each stretch of hosts that hold the same GPUs folded.
static const char *fold_devices(struct arena *arena, const struct hold *hold)
{
    struct text text = {.arena = arena};
    const struct host_gpus *hosts = hold->hosts.items;
    struct strings names = {0};
    for (size_t start = 0, end; start < hold->hosts.count; start = end) {
        names.count = 0;
        for (end = start; end < hold->hosts.count && same_gpus(&hosts[start], &hosts[end]); end++)
            LIST_ADD(arena, &names, hosts[end].name);
        text_add_format(&text, "%s%s%s", start ? " " : "",
                        hostlist_fold(arena, names.items, names.count),
                        gpu_suffix(arena, &hosts[start]));
    }
    return text_string(&text);
}

static void add_hold(struct status_reader *reader, const struct hold *hold,
                     enum status_row_state state, const char *detail)
{
    struct arena *arena = reader->context->arena;
    if (hold->spares.count)
        detail = text_format(arena, "%s%sspare%s: %s", detail ? detail : "", detail ? "; " : "",
                             text_plural(hold->spares.count),
                             hostlist_fold(arena, hold->spares.items, hold->spares.count));
    struct status_row row = {state,
                             hold->id,
                             hold->name,
                             hold->user,
                             hold->allocation,
                             hold->gpu_shares,
                             fold_devices(arena, hold),
                             detail,
                             hold->since,
                             .expires_at = hold->expires_at};
    LIST_ADD(arena, &reader->rows.holders, row);
}

// Why the store has no hold for it. A run of this store has its lease a moment before its hold.
static const char *lease_detail(const struct context *context, const struct lease *lease)
{
    const char *elsewhere = lease_typed_elsewhere(context, lease);
    if (elsewhere)
        return elsewhere;
    return lease_is_of_another_store(lease, context->store_path) ? "in another store" : NULL;
}

// The leases were read before the store, so one that the store lacks may have ended between the
// two.
static bool still_stands(const struct lease *lease, const struct leases *later)
{
    LIST_EACH (again, later)
        if (text_equal(again->run_identity, lease->run_identity) && !again->waiting &&
            again->gpus.count)
            return true;
    return false;
}

static void add_lease(struct status_reader *reader, const char *host, const struct lease *lease)
{
    struct arena *arena = reader->context->arena;
    struct hold hold = {
        .name = lease->name, .user = lease->user, .since = lease->since / 1000000000};
    uint32_t *physical = NEW_ARRAY(arena, uint32_t, lease->gpus.count), count = 0;
    LIST_EACH (gpu, &lease->gpus) {
        physical[count++] = (uint32_t)gpu->device.physical;
        hold.gpu_shares += gpu->amount.share;
    }
    LIST_ADD(arena, &hold.hosts, (struct host_gpus){host, physical, count});
    hold.expires_at = lease->marker ? lease->marker->expires_at / 1000 : 0;
    add_hold(reader, &hold, lease->marker ? ROW_HELD : ROW_RUNNING,
             lease_detail(reader->context, lease));
}

static void add_drains(struct status_reader *reader, const struct drains *drains)
{
    struct drain_rows groups = drains_group(reader->context->arena, drains);
    LIST_EACH (group, &groups)
        LIST_ADD(reader->context->arena, &reader->rows.unavailable,
                 (struct status_row){ROW_DRAINED, .user = group->user, .devices = group->devices,
                                     .detail = group->reason, .since = group->since});
}

static void add_obstacle(struct status_reader *reader, const char *host,
                         const struct obstacle *obstacle)
{
    struct arena *arena = reader->context->arena;
    const struct gpu_process *process = obstacle->process;
    struct status_row row = {obstacle->kind == OBSTACLE_OVERUSE ? ROW_BUSY : ROW_FAULTY,
                             .devices = text_format(arena, "%s:%d", host, obstacle->gpu.physical),
                             .detail = obstacle->reason};
    if (process) {
        const char *memory =
            process->memory ? text_format(arena, ", %s", units_size(arena, process->memory)) : "";
        row = (struct status_row){
            ROW_BUSY, .name = process->name, .user = process->user, .devices = row.devices,
            .detail = text_format(arena, "process %d%s", process->pid, memory)};
    }
    LIST_ADD(arena, &reader->rows.unavailable, row);
}

// `later` may be NULL.
static void add_leases(struct status_reader *reader, const char *host, const struct leases *leases,
                       const struct leases *later, struct drains *drains)
{
    LIST_EACH (lease, leases) {
        if (lease->marker && lease->marker->kind == MARKER_DRAIN) {
            struct drain drain = lease->marker->drain;
            drain.device.host = host;
            LIST_ADD(reader->context->arena, drains, drain);
        } else if (!lease->waiting && (!later || still_stands(lease, later))) {
            add_lease(reader, host, lease);
        }
    }
}

// What this machine cannot tell is no reason to keep back what the store can.
static struct occupancy_query query_this_machine(const struct context *context, struct store *store)
{
    struct arena *arena = context->arena;
    struct error warning = {.arena = arena};
    const struct machine *machine = machine_discover(arena, &warning);
    if (!machine) {
        context->on_warning(&warning);
        struct machine without_gpus = {.kind = host_kind_plain(arena, gpu_set_new(arena, 0))};
        machine = COPY_ARRAY(arena, &without_gpus, 1);
    }
    markers_settle(context, store, true);
    struct leases *leases = NEW(arena, struct leases);
    if (!lease_folder_read_all(arena, leases, &warning))
        context->on_warning(&warning);
    return (struct occupancy_query){store, machine_cluster(arena, machine, context->host), machine,
                                    .leases = leases, .only_gpus = true};
}

bool status_read(const struct context *context, struct status_listing *status, struct error *error)
{
    static const enum status_row_state row_states[] = {
        [HOLD_RESERVED] = ROW_CHECKING, [HOLD_IDLE] = ROW_HELD, [HOLD_RUNNING] = ROW_RUNNING};
    struct store *store = context_store(context);
    struct status_boxes boxes = status_boxes_survey(context, store);
    struct occupancy_query query = query_this_machine(context, store);
    struct occupancy occupancy;
    struct holds holds;
    struct drains drains;
    struct run_rows runs;
    // The store's holds and drains are listed whole, since they may be in any cluster.
    bool read =
        audit_begin(context, store, error) &&
        occupancy_read(context->arena, &query, &occupancy, error) &&
        status_boxes_read(context, store, &boxes, error) &&
        store_list_holds(store, &holds, error) &&
        store_list_runs(store, NULL, (struct run_selection){.only_live = true}, &runs, error) &&
        store_read_drains(store, &drains, error) && store_commit(store, error);
    store_close(store);
    if (!read)
        return false;

    struct status_reader reader = {.context = context};
    LIST_EACH (hold, &holds)
        add_hold(&reader, hold, row_states[hold->state],
                 hold->is_elsewhere ? "on another machine of this name"
                 : hold->is_example ? "on an example cluster"
                                    : NULL);
    struct leases later;
    if (!lease_folder_read(context->arena, &later, &(struct error){.arena = context->arena}))
        later = *query.leases;
    add_leases(&reader, context->host, &occupancy.leases, &later, &drains);
    struct leases all = *query.leases;
    LIST_EACH (box, &boxes) {
        add_leases(&reader, box->name, &box->occupancy.leases, NULL, &drains);
        LIST_EACH (lease, &box->survey.leases)
            LIST_ADD(context->arena, &all, *lease);
    }
    reader.rows.queue = status_queue_rows(context, &all, &runs);
    add_drains(&reader, &drains);
    LIST_EACH (obstacle, &occupancy.obstacles)
        add_obstacle(&reader, context->host, obstacle);
    LIST_EACH (box, &boxes)
        LIST_EACH (obstacle, &box->occupancy.obstacles)
            add_obstacle(&reader, box->name, obstacle);
    *status = reader.rows;
    return true;
}
