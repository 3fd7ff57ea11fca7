#include "workflow/audit/gpu_rows.h"

#include "workflow/holds/marker.h"
#include "workflow/pool/missing_gpus.h"

struct box_reader {
    struct arena *arena;
    const struct box_facts *facts;
    struct cluster *cluster; // of this box alone
    bool is_measured;        // its GPUs are those that its driver shows
    struct box_rows rows;
};

static void raise_state(struct gpu_row *row, enum gpu_row_state state, const char *detail)
{
    if (state > row->state && detail)
        row->detail = detail;
    row->state = MAX(row->state, state);
}

static void add_user(struct box_reader *reader, struct gpu_row *row, struct gpu_user user)
{
    LIST_ADD(reader->arena, &row->users, user);
    raise_state(row, user.state, NULL);
}

// With no driver and no description, the leases still tell of the GPUs that they have.
static const struct gpu_set *leased_gpus(struct arena *arena, const struct leases *leases)
{
    uint32_t count = 0;
    LIST_EACH (lease, leases)
        LIST_EACH (gpu, &lease->gpus)
            count = MAX(count, (uint32_t)gpu->device.physical + 1);
    struct gpu_set *set = gpu_set_new(arena, count);
    gpu_set_finish(set);
    return set;
}

static void add_lease(struct box_reader *reader, const struct lease *lease)
{
    const struct marker *marker = lease->marker;
    int64_t now = reader->facts->survey->at;
    struct usage *usage = usage_new(reader->arena, reader->cluster);
    bool is_drain = marker && marker->kind == MARKER_DRAIN;
    if (is_drain)
        drain_add_to_usage(&marker->drain, usage);
    else
        lease_add_to_usage(lease, usage, 0);
    LIST_EACH (row, &reader->rows.gpus) {
        struct gpu_use use = usage_gpu(usage, 0, row->physical);
        if (is_drain && use.block == BLOCK_DRAINED)
            raise_state(row, GPU_ROW_DRAINED, marker->drain.reason);
        if (!use.share || row->gpu.partitioned)
            continue;
        add_user(reader, row,
                 (struct gpu_user){marker ? GPU_ROW_HELD : GPU_ROW_RUNNING, lease->user,
                                   lease->name, lease->command, marker ? marker->id : lease->id,
                                   use.share,
                                   .held_for = MAX(now - MAX(lease->since, 0) / 1000000, 0) / 1000,
                                   .seconds_left = marker && marker->expires_at
                                                       ? MAX((marker->expires_at - now) / 1000, 1)
                                                       : 0});
    }
}

static bool has_physical(const struct host_gpus *gpus, int32_t physical)
{
    for (uint32_t i = 0; i < gpus->count; i++)
        if (gpus->physical[i] == (uint32_t)physical)
            return true;
    return false;
}

static struct gpu_user *holder_like(struct gpu_row *row, const struct hold *hold)
{
    LIST_EACH (user, &row->users)
        if (text_equal(user->user, hold->user) && text_equal(user->name, hold->name))
            return user;
    return NULL;
}

static bool is_visible(const struct cluster *cluster, struct device gpu)
{
    const struct gpu_list *visible = &cluster_kind(cluster, gpu.host)->visible;
    for (uint32_t i = 0; i < visible->count; i++)
        if (visible->physical[i] == gpu.physical)
            return true;
    return false;
}

static void add_stored(struct box_reader *reader, struct gpu_row *row, const struct usage *stored,
                       uint32_t host, int64_t now)
{
    struct device_ref ref = {reader->rows.host, row->gpu.uuid, row->physical};
    struct device gpu = cluster_find_device(stored->cluster, ref);
    if (row->state == GPU_ROW_FREE && (gpu.host != host || !is_visible(stored->cluster, gpu)))
        row->detail = "left out of the cluster";
    if (gpu.host != host)
        return;
    struct gpu_use use = usage_gpu(stored, host, gpu.physical);
    LIST_EACH (each, &reader->facts->drains) {
        const struct drain *drain = *each;
        if (use.block == BLOCK_DRAINED &&
            (drain->device.physical == NO_GPU || drain->device.physical == row->gpu.mig_parent ||
             device_ref_same(drain->device, ref)))
            raise_state(row, GPU_ROW_DRAINED, drain->reason);
    }
    LIST_EACH (on_host, &reader->facts->holds) {
        const struct hold *hold = on_host->hold;
        if (!use.share || !has_physical(on_host->gpus, gpu.physical))
            continue;
        // A box that answers knows its own runs. But a plan for hosts that were no pool when it
        // was made has no marker there.
        if (reader->facts->survey && (holder_like(row, hold) || hold->state == HOLD_RUNNING))
            continue;
        add_user(reader, row,
                 (struct gpu_user){
                     hold->state == HOLD_RUNNING ? GPU_ROW_RUNNING : GPU_ROW_HELD, hold->user,
                     hold->name, on_host->command, hold->run_id ? hold->run_id : hold->id,
                     use.several_holders ? on_host->mean_share : use.share,
                     .held_for = MAX(now - hold->since, 0),
                     .seconds_left = hold->expires_at ? MAX(hold->expires_at - now, 1) : 0});
    }
}

static struct gpu_user *user_of_process(struct gpu_row *row, const struct gpu_process *process)
{
    struct gpu_user *found = NULL;
    LIST_EACH (user, &row->users)
        if (text_equal(user->user, process->user) && (!found || (found->pid && !user->pid)))
            found = user;
    bool is_held = row->users.count && row->users.items->share;
    return found || !is_held || !gpu_process_may_be_of(process, "root") ? found : row->users.items;
}

static void add_measurements(struct box_reader *reader, struct gpu_row *row)
{
    const struct survey *survey = reader->facts->survey;
    const struct gpu_state *state = &survey->machine->states[row->physical];
    int64_t held_for = row->users.count ? 0 : INT64_MAX, processes_memory = 0;
    LIST_EACH (holder, &row->users)
        held_for = MAX(held_for, holder->held_for);
    LIST_EACH (process, &state->processes) {
        const char *command = process->command ? process->command : process->name;
        struct gpu_user *user = user_of_process(row, process);
        if (!user) {
            add_user(reader, row,
                     (struct gpu_user){GPU_ROW_BUSY, process->user, .command = command,
                                       .pid = process->pid});
        } else if (!user->pid) {
            user->pid = process->pid;
            user->command = user->command ? user->command : command;
        }
        processes_memory = MIN(processes_memory + (int64_t)process->memory, INT64_MAX / 2);
    }
    if (state->fault)
        raise_state(row, GPU_ROW_FAULTY, state->fault);
    row->utilisation = state->activity.utilisation;
    row->memory_used = state->activity.memory_used;
    // A GPU that uses the host's memory reports only what each process has.
    if (row->memory_used == NOT_MEASURED && processes_memory)
        row->memory_used = processes_memory;
    // What it did before it was held is not held against its holder.
    struct idle_time idle = survey->idle[row->physical];
    if (idle.seen >= 0) {
        row->idle_for = MIN(idle.seen / 1000, held_for);
        row->idle_estimate = MIN(MAX(idle.estimated, idle.seen) / 1000, held_for);
    }
}

static const struct gpu_set *choose_gpus(struct box_reader *reader, const struct gpu_set *described)
{
    const struct survey *survey = reader->facts->survey;
    reader->is_measured = survey && survey->machine->kind.gpus->count;
    if (reader->is_measured)
        return survey->machine->kind.gpus;
    return described->count || !survey ? described : leased_gpus(reader->arena, &survey->leases);
}

struct box_rows box_rows_of(struct arena *arena, const struct usage *stored, uint32_t host,
                            const struct box_facts *facts, int64_t now)
{
    const struct survey *survey = facts->survey;
    struct box_reader reader = {arena, facts,
                                .rows = {stored->cluster->hosts.items[host].name, facts->why_silent,
                                         survey ? survey->problem : NULL, survey,
                                         survey && survey->machine->driver}};
    const struct gpu_set *gpus = choose_gpus(&reader, cluster_kind(stored->cluster, host)->gpus);
    enum gpu_row_state least = facts->why_silent     ? GPU_ROW_UNREACHABLE
                               : reader.rows.problem ? GPU_ROW_UNKNOWN
                                                     : GPU_ROW_FREE;
    for (uint32_t i = 0; i < gpus->count; i++)
        LIST_ADD(arena, &reader.rows.gpus,
                 (struct gpu_row){(int32_t)i, gpus->gpus[i],
                                  MAX(least, gpus->gpus[i].partitioned ? GPU_ROW_SPLIT : least),
                                  .memory_used = NOT_MEASURED, NOT_MEASURED, NOT_MEASURED,
                                  NOT_MEASURED});
    if (survey && reader.rows.has_driver && !survey->problem)
        reader.rows.warning = missing_gpus_text(arena, stored->cluster, host, survey->machine);
    if (survey) {
        struct machine machine = {.kind = host_kind_plain(arena, gpus)};
        reader.cluster = machine_cluster(arena, &machine, reader.rows.host);
        LIST_EACH (lease, &survey->leases)
            if (lease->waiting)
                reader.rows.waiting += 1 + (uint64_t)lease->place.behind;
            else
                add_lease(&reader, lease);
    }
    LIST_EACH (row, &reader.rows.gpus) {
        add_stored(&reader, row, stored, host, now);
        if (reader.is_measured)
            add_measurements(&reader, row);
    }
    return reader.rows;
}
