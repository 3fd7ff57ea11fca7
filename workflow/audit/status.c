// What keeps devices from a new plan: holds, other stores' runs, foreign processes and drains.
#include <string.h>

#include "base/hostlist.h"
#include "base/units.h"
#include "cuda/discover.h"
#include "report/error.h"
#include "report/rows.h"
#include "store/history.h"
#include "store/holds.h"
#include "workflow/audit/drain_groups.h"
#include "workflow/audit/selection.h"
#include "workflow/holds/lease_file.h"

enum { WIDEST_DEVICES = 40 };

struct line {
    const char *state;
    int64_t id;
    const char *name, *user, *allocation;
    uint64_t gpu_shares;
    const char *devices, *detail;
    int64_t since, expires_at;
};

struct lines {
    LIST_FIELDS(struct line);
};

struct survey {
    const struct context *context;
    const struct machine *machine; // NULL if its driver failed
    struct usage *local;           // of a cluster that is this machine alone
    struct lines holders, obstacles;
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

static void add_hold(struct survey *survey, const struct hold *hold, const char *state,
                     const char *detail)
{
    struct arena *arena = survey->context->arena;
    struct line line = {state,      hold->id,         hold->name,
                        hold->user, hold->allocation, .devices = fold_devices(arena, hold),
                        detail,     hold->since,      hold->expires_at};
    LIST_EACH (host, &hold->hosts)
        for (uint32_t i = 0; i < host->gpu_count; i++)
            line.gpu_shares += host->gpus[i].amount.share;
    LIST_ADD(arena, &survey->holders, line);
}

static void add_lease(struct survey *survey, const struct lease *lease)
{
    struct arena *arena = survey->context->arena;
    struct held_host host = {.name = survey->context->host,
                             .gpus = NEW_ARRAY(arena, struct held_gpu, lease->gpus.count)};
    for (size_t i = 0; !lease->waiting && i < MIN(lease->gpus.count, MAX_GPUS); i++) {
        const struct leased_gpu *gpu = &lease->gpus.items[i];
        host.gpus[host.gpu_count++] =
            (struct held_gpu){.physical = gpu->device.physical, gpu->amount};
        struct device device = cluster_find_device(survey->local->cluster, gpu->device);
        if (device.host != NO_HOST && device.physical != NO_GPU)
            usage_take_gpu(survey->local, device, gpu->amount, 0);
    }
    struct hold hold = {
        .name = lease->name, .user = lease->user, .since = lease->since / 1000000000};
    if (host.gpu_count)
        LIST_ADD(arena, &hold.hosts, host);
    if (lease->waiting)
        add_hold(survey, &hold, "waiting", NULL);
    else if (host.gpu_count)
        add_hold(survey, &hold, "running", "in another store");
}

static void add_drains(struct survey *survey, const struct drains *drains)
{
    struct drain_groups groups = drain_groups(survey->context->arena, drains);
    LIST_EACH (group, &groups)
        LIST_ADD(survey->context->arena, &survey->obstacles,
                 (struct line){"drained", .user = group->first->user, .devices = group->devices,
                               .detail = group->first->reason, .since = group->first->since});
}

// A process counts as foreign on a GPU of which no hold or claim has any share.
static void add_local_troubles(struct survey *survey)
{
    struct arena *arena = survey->context->arena;
    for (uint32_t gpu = 0; survey->machine && gpu < survey->machine->kind.gpus->count; gpu++) {
        const struct gpu_state *state = &survey->machine->states[gpu];
        const char *device = text_format(arena, "%s:%u", survey->context->host, gpu);
        if (state->fault)
            LIST_ADD(arena, &survey->obstacles,
                     (struct line){"faulty", .devices = device, .detail = state->fault});
        if (usage_gpu(survey->local, 0, gpu).share)
            continue;
        LIST_EACH (process, &state->processes) {
            const char *memory =
                process->memory ? text_format(arena, ", %s", units_size(arena, process->memory))
                                : "";
            LIST_ADD(arena, &survey->obstacles,
                     (struct line){
                         "busy", .name = process->name, .user = process->user, .devices = device,
                         .detail = text_format(arena, "process %d%s", process->pid, memory)});
        }
    }
}

static bool read_store(struct survey *survey, struct store *store, const struct leases *leases,
                       struct error *error)
{
    struct holds holds;
    struct drains drains;
    bool has_gpus = cluster_kind(survey->local->cluster, 0)->gpus->count;
    if (!selection_begin_audit(survey->context, store, error) ||
        !store_list_holds(store, &holds, error) || !store_read_drains(store, &drains, error) ||
        (has_gpus && !store_read_usage(store, survey->local, 0, error)))
        return false;
    LIST_EACH (hold, &holds)
        add_hold(survey, hold, !hold->id ? "checking" : hold->running ? "running" : "held", NULL);
    LIST_EACH (lease, leases)
        if (!store_answers_for_run(store, lease->mark))
            add_lease(survey, lease);
    add_drains(survey, &drains);
    return store_commit(store, error);
}

// What this machine cannot tell is no reason to keep back what the store can.
static void look_around(struct survey *survey, struct leases *leases)
{
    struct arena *arena = survey->context->arena;
    struct terminal terminal = terminal_open(stderr);
    struct error trouble = {.arena = arena};
    survey->machine = machine_discover(arena, &trouble);
    if (!survey->machine)
        report_warning(&terminal, &trouble);
    if (!leases_read(arena, leases, &trouble)) {
        *leases = (struct leases){0};
        report_warning(&terminal, &trouble);
    }

    struct cluster *cluster = cluster_new(arena);
    struct host_kind kind =
        survey->machine ? survey->machine->kind : host_kind_plain(arena, gpu_set_new(arena, 0));
    cluster_add_host(
        arena, cluster,
        (struct host){survey->context->host, cluster_add_kind(arena, cluster, kind), ROOT_DOMAIN});
    survey->local = usage_new(arena, cluster);
}

static const struct column columns[] = {
    {.name = "id"},
    {.name = "name"},
    {.name = "user"},
    {.name = "state"},
    {.name = "gpus"},
    {.name = "devices"},
    {.name = "since", .use = COLUMN_DATA_ONLY},
    {.name = "for", .use = COLUMN_TABLE_ONLY, .right = true},
    {.name = "expires_at", .use = COLUMN_DATA_ONLY},
    {.name = "left", .use = COLUMN_TABLE_ONLY, .right = true},
    {.name = "slurm_job_id", .heading = "SLURM JOB"},
    {.name = "detail"},
    {0},
};

static void add_rows(const struct context *context, struct rows *rows, const struct lines *lines,
                     enum form form)
{
    struct arena *arena = context->arena;
    LIST_EACH (line, lines) {
        bool out_of_service =
            text_equal(line->state, "drained") || text_equal(line->state, "faulty");
        int64_t age = MAX(context->now - line->since, 0), left = line->expires_at - context->now;
        const char *devices = *line->devices ? line->devices : NULL;
        const struct cell cells[] = {
            cell_integer_unless(line->id, 0),
            cell_text(line->name),
            cell_text(line->user),
            cell_styled(cell_text(line->state), out_of_service ? STYLE_BAD : STYLE_PLAIN),
            line->id || line->gpu_shares ? cell_real((double)line->gpu_shares / WHOLE_GPU)
                                         : cell_null(),
            cell_text(devices && form == FORM_TABLE
                          ? terminal_fit_list(arena, devices, WIDEST_DEVICES)
                          : devices),
            cell_time(line->since),
            cell_text(line->since ? units_duration(arena, age) : NULL),
            cell_time(line->expires_at),
            cell_text(line->expires_at ? units_duration(arena, MAX(left, 0)) : NULL),
            cell_text(line->allocation),
            cell_text(line->detail),
        };
        rows_add(rows, cells);
    }
}

// On a screen they are two tables, so that many holds cannot hide a drain.
static void print_survey(const struct survey *survey, enum form form)
{
    struct arena *arena = survey->context->arena;
    struct terminal terminal = terminal_open(stdout);
    struct sheet sheet = {columns, .empty = "Nothing is held."};
    struct rows *rows = rows_begin(arena, &terminal, form, &sheet);
    add_rows(survey->context, rows, &survey->holders, form);
    if (form == FORM_TABLE && survey->obstacles.count) {
        rows_end(rows);
        terminal_write(&terminal, STYLE_PLAIN, "\n");
        rows = rows_begin(arena, &terminal, form, &sheet);
    }
    add_rows(survey->context, rows, &survey->obstacles, form);
    rows_end(rows);
}

bool audit_status(const struct context *context, enum form form, struct error *error)
{
    struct survey survey = {.context = context};
    struct leases leases;
    look_around(&survey, &leases);
    struct store *store = context_store(context);
    bool read = read_store(&survey, store, &leases, error);
    store_close(store);
    if (!read)
        return false;
    add_local_troubles(&survey);
    print_survey(&survey, form);
    return true;
}
