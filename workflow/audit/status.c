#include "workflow/audit/status.h"

#include "base/hostlist.h"
#include "base/units.h"
#include "cuda/discover.h"
#include "store/history.h"
#include "store/holds.h"
#include "workflow/audit/drain_groups.h"
#include "workflow/audit/query.h"
#include "workflow/holds/lease_file.h"

struct status_reader {
    const struct context *context;
    const struct machine *machine; // NULL if its driver failed
    struct usage *local;           // of a cluster that is this machine alone
    struct status_listing rows;
};

static bool same_gpus(const struct held_host *a, const struct held_host *b)
{
    bool same = a->gpu_count == b->gpu_count;
    for (uint32_t i = 0; same && i < a->gpu_count; i++)
        same = a->gpus[i].physical == b->gpus[i].physical;
    return same;
}

static const char *gpu_suffix(struct arena *arena, const struct held_host *host)
{
    uint32_t indices[MAX_GPUS];
    for (uint32_t i = 0; i < host->gpu_count; i++)
        indices[i] = (uint32_t)host->gpus[i].physical;
    if (!host->gpu_count)
        return ":cpu";
    return text_format(arena, ":%s", hostlist_fold_numbers(arena, indices, host->gpu_count));
}

// "gpu[01-04]:0-7 gpu05:0-1", with each stretch of hosts that hold the same GPUs folded.
static const char *fold_devices(struct arena *arena, const struct hold *hold)
{
    struct text text = {.arena = arena};
    const struct held_host *hosts = hold->hosts.items;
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
    struct status_row row = {state,      hold->id,         hold->name,
                             hold->user, hold->allocation, .devices = fold_devices(arena, hold),
                             detail,     hold->since,      hold->expires_at};
    LIST_EACH (host, &hold->hosts)
        for (uint32_t i = 0; i < host->gpu_count; i++)
            row.gpu_shares += host->gpus[i].amount.share;
    LIST_ADD(arena, &reader->rows.holders, row);
}

static void add_lease(struct status_reader *reader, const struct lease *lease)
{
    struct arena *arena = reader->context->arena;
    struct held_host host = {.name = reader->context->host,
                             .gpus = NEW_ARRAY(arena, struct held_gpu, lease->gpus.count)};
    for (size_t i = 0; !lease->waiting && i < MIN(lease->gpus.count, MAX_GPUS); i++) {
        const struct leased_gpu *gpu = &lease->gpus.items[i];
        host.gpus[host.gpu_count++] =
            (struct held_gpu){.physical = gpu->device.physical, gpu->amount};
        struct device device = cluster_find_device(reader->local->cluster, gpu->device);
        if (device.host != NO_HOST && device.physical != NO_GPU)
            usage_take_gpu(reader->local, device, gpu->amount, 0);
    }
    struct hold hold = {
        .name = lease->name, .user = lease->user, .since = lease->since / 1000000000};
    if (host.gpu_count)
        LIST_ADD(arena, &hold.hosts, host);
    if (lease->waiting)
        add_hold(reader, &hold, ROW_WAITING, NULL);
    else if (host.gpu_count)
        add_hold(reader, &hold, ROW_RUNNING, "in another store");
}

static void add_drains(struct status_reader *reader, const struct drains *drains)
{
    struct drain_rows groups = drains_group(reader->context->arena, drains);
    LIST_EACH (group, &groups)
        LIST_ADD(reader->context->arena, &reader->rows.unavailable,
                 (struct status_row){ROW_DRAINED, .user = group->user, .devices = group->devices,
                                     .detail = group->reason, .since = group->since});
}

// A process counts as foreign on a GPU of which no hold or lease has any share.
static void add_faulty_and_busy_gpus(struct status_reader *reader)
{
    struct arena *arena = reader->context->arena;
    for (uint32_t gpu = 0; reader->machine && gpu < reader->machine->kind.gpus->count; gpu++) {
        const struct gpu_state *state = &reader->machine->states[gpu];
        const char *device = text_format(arena, "%s:%u", reader->context->host, gpu);
        if (state->fault)
            LIST_ADD(arena, &reader->rows.unavailable,
                     (struct status_row){ROW_FAULTY, .devices = device, .detail = state->fault});
        if (usage_gpu(reader->local, 0, gpu).share)
            continue;
        LIST_EACH (process, &state->processes) {
            const char *memory =
                process->memory ? text_format(arena, ", %s", units_size(arena, process->memory))
                                : "";
            LIST_ADD(arena, &reader->rows.unavailable,
                     (struct status_row){
                         ROW_BUSY, .name = process->name, .user = process->user, .devices = device,
                         .detail = text_format(arena, "process %d%s", process->pid, memory)});
        }
    }
}

// Adds a row for each hold, and for each lease that no hold covers. What they take of this machine
// goes into `local`.
static bool add_holds_and_leases(struct status_reader *reader, struct store *store,
                                 const struct leases *leases, struct error *error)
{
    static const enum status_row_state row_states[] = {
        [HOLD_RESERVED] = ROW_CHECKING, [HOLD_IDLE] = ROW_HELD, [HOLD_RUNNING] = ROW_RUNNING};
    struct holds holds;
    bool has_gpus = cluster_kind(reader->local->cluster, 0)->gpus->count;
    if (!store_list_holds(store, &holds, error) ||
        (has_gpus && !store_read_usage(store, reader->local, 0, error)))
        return false;
    LIST_EACH (hold, &holds)
        add_hold(reader, hold, row_states[hold->state], NULL);
    LIST_EACH (lease, leases)
        if (!store_answers_for_run(store, lease->mark))
            add_lease(reader, lease);
    return true;
}

static void read_machine(struct status_reader *reader, struct leases *leases,
                         void (*on_warning)(const struct error *warning))
{
    struct arena *arena = reader->context->arena;
    struct error warning = {.arena = arena};
    reader->machine = machine_discover(arena, &warning);
    if (!reader->machine)
        on_warning(&warning);
    if (!leases_read(arena, leases, &warning)) {
        *leases = (struct leases){0};
        on_warning(&warning);
    }

    struct cluster *cluster = cluster_new(arena);
    struct host_kind kind =
        reader->machine ? reader->machine->kind : host_kind_plain(arena, gpu_set_new(arena, 0));
    cluster_add_host(
        arena, cluster,
        (struct host){reader->context->host, cluster_add_kind(arena, cluster, kind), ROOT_DOMAIN});
    reader->local = usage_new(arena, cluster);
}

bool status_read(const struct context *context, void (*on_warning)(const struct error *warning),
                 struct status_listing *status, struct error *error)
{
    struct status_reader reader = {.context = context};
    struct leases leases;
    read_machine(&reader, &leases, on_warning);
    struct store *store = context_store(context);
    struct drains drains;
    bool read = audit_begin(context, store, error) &&
                add_holds_and_leases(&reader, store, &leases, error) &&
                store_read_drains(store, &drains, error) && store_commit(store, error);
    store_close(store);
    if (!read)
        return false;
    add_drains(&reader, &drains);
    add_faulty_and_busy_gpus(&reader);
    *status = reader.rows;
    return true;
}
