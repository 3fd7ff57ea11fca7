#include "report/placement_data.h"

#include "report/attempts.h"
#include "report/coordinates.h"
#include "report/device_slots.h"
#include "report/moves.h"
#include "report/rows.h"
#include "report/run_rows.h"

enum { PLAN_FORMAT = 1 };

static const struct column assignment_columns[] = {
    {.name = "job"},   {.name = "replica"},     {.name = "task"},
    {.name = "rank"},  {.name = "host"},        {.name = "device", .use = COLUMN_DATA_ONLY},
    {.name = "type"},  {.name = "physical"},    {.name = "uuid"},
    {.name = "check"}, {.name = "coordinates"}, {0},
};

// CSV leaves out the coordinates, which have no fixed columns.
static const struct column *columns_of(struct arena *arena, enum form form)
{
    struct column *columns = COPY_ARRAY(arena, assignment_columns, COUNT_OF(assignment_columns));
    if (form == FORM_CSV)
        columns[COUNT_OF(assignment_columns) - 2] = (struct column){0};
    return columns;
}

static void append_field(struct text *name, const char *label, uint32_t number)
{
    struct output_cell cell = cell_integer(number);
    text_add_string(name, label);
    cell_spell(name, &cell, FORM_CSV);
}

struct assignment_writer {
    struct rows *rows;
    enum form form;
    const struct plan *plan;
    struct device_slots slots;
    const uint8_t *verdicts;
    struct text name;
};

static struct assignment_writer assignments_begin(struct arena *arena, struct rows *rows,
                                                  enum form form, const struct placement *placement)
{
    struct device_slots slots = device_slots_new(arena, &placement->plan, NULL);
    return (struct assignment_writer){rows,
                                      form,
                                      &placement->plan,
                                      slots,
                                      device_slots_verdicts(arena, &slots, &placement->checks),
                                      .name.arena = arena};
}

// Adds the ranks from `first` up to `end` of each replica of a job.
static void add_ranks(struct assignment_writer *list, size_t j, uint32_t first, uint32_t end)
{
    const struct job *job = &list->plan->request->jobs.items[j];
    struct text *name = &list->name;
    struct arena scratch = {0};
    struct coordinates *coordinates =
        list->form == FORM_CSV ? NULL : coordinates_new(&scratch, job, list->form);
    for (uint32_t replica = 0; replica < job->replicas; replica++) {
        name->length = 0;
        text_add_string(name, "/job:");
        text_add_string(name, job->name);
        append_field(name, "/replica:", replica);
        size_t shared_length = name->length;

        for (uint32_t rank = first; rank < MIN(end, job->ranks); rank++) {
            struct device device = list->plan->jobs[j].devices[replica * job->ranks + rank];
            struct device_ref ref = cluster_device_ref(list->plan->cluster, device);
            enum verdict verdict = list->verdicts[device_slots_index(&list->slots, device)];
            uint32_t task = rank / job->devices_per_task;
            bool on_cpu = device.physical == NO_GPU;
            name->length = shared_length;
            append_field(name, "/task:", task);
            append_field(name, on_cpu ? "/device:CPU:" : "/device:GPU:", device.logical);

            const struct output_cell cells[] = {
                cell_text(job->name),
                cell_integer(replica),
                cell_integer(task),
                cell_integer(rank),
                cell_text(ref.host),
                cell_text(name->bytes),
                cell_text(on_cpu ? "CPU" : "GPU"),
                cell_integer_unless(ref.physical, NO_GPU),
                cell_text(ref.uuid),
                cell_text(verdict_name(verdict == VERDICT_BUSY ? VERDICT_UNCHECKED : verdict)),
                coordinates ? coordinates_cell(coordinates, rank) : cell_null(),
            };
            rows_add(list->rows, cells);
        }
    }
    arena_free(&scratch);
}

static void add_assignments(struct arena *arena, struct rows *rows, enum form form,
                            const struct placement *placement)
{
    struct assignment_writer list = assignments_begin(arena, rows, form, placement);
    for (size_t j = 0; j < placement->plan.request->jobs.count; j++)
        add_ranks(&list, j, 0, MAX_RANKS);
    rows_end(rows);
}

void placement_put_relaxations(struct json_writer *json, const struct relaxations *relaxed)
{
    json_open_list(json, "relaxed", JSON_LINES);
    LIST_EACH (relaxation, relaxed) {
        json_open_object(json, NULL, JSON_ONE_LINE);
        json_put(json, "job", cell_text(relaxation->job));
        json_put(json, "rule", cell_text(relaxation->rule));
        json_put(json, "asked", cell_text(relaxation->asked));
        json_put(json, "got", cell_text(relaxation->got));
        json_put(json, "why", cell_text(relaxation->why));
        json_close(json);
    }
    json_close(json);
}

static void put_numbers(struct json_writer *json, const char *key, const uint64_t *numbers,
                        uint32_t count)
{
    json_open_list(json, key, JSON_ONE_LINE);
    for (uint32_t i = 0; i < count; i++)
        json_put(json, NULL, cell_integer((int64_t)numbers[i]));
    json_close(json);
}

static void put_tensors(struct json_writer *json, const struct plan_results *results)
{
    json_open_list(json, "tensors", JSON_LINES);
    LIST_EACH (result, &results->tensors) {
        const struct shard *shard = &result->shard;
        json_open_object(json, NULL, JSON_ONE_LINE);
        json_put(json, "job", cell_text(result->job->name));
        json_put(json, "name", cell_text(result->tensor->name));
        put_numbers(json, "shard_shape", shard->shape, result->tensor->dimensions);
        json_put(json, "bytes", cell_integer((int64_t)shard->bytes));
        json_open_object(json, "layout", JSON_ONE_LINE);
        put_numbers(json, "sizes", shard->layout.sizes, shard->layout.dimensions);
        put_numbers(json, "strides", shard->layout.strides, shard->layout.dimensions);
        json_close(json);
        json_close(json);
    }
    json_close(json);
}

static void put_workloads(struct json_writer *json, const struct request *request)
{
    json_open_list(json, "workloads", JSON_LINES);
    LIST_EACH (job, &request->jobs) {
        if (!job->parameters)
            continue;
        json_open_object(json, NULL, JSON_ONE_LINE);
        json_put(json, "job", cell_text(job->name));
        json_put(json, "parameters", cell_integer((int64_t)job->parameters));
        json_put(json, "state_bytes", cell_integer((int64_t)job->state_bytes));
        json_close(json);
    }
    json_close(json);
}

struct output_cell placement_seconds_cell(const struct plan_time *time, double seconds)
{
    return time->missing ? cell_null() : cell_real(seconds);
}

static void put_axis_time(struct json_writer *json, const struct placement *placement, size_t index)
{
    const struct plan_time *time = &placement->results.time;
    const struct axis_hops *hops = &placement->results.hops.items[index];
    struct axis_time axis = time->missing ? (struct axis_time){0} : time->axes.items[index];
    bool has_bytes = results_mesh_of(hops)->traffic_kind == TRAFFIC_BYTES;
    json_put(json, "bytes", has_bytes ? cell_integer((int64_t)hops->axis->bytes) : cell_null());
    json_put(json, "time", placement_seconds_cell(time, axis.seconds));
    json_put(json, "link", cell_text(bottleneck_name(placement->plan.cluster, axis.bottleneck)));
    json_put(json, "floor_time", placement_seconds_cell(time, axis.floor));
    json_put(json, "host_order_time", placement_seconds_cell(time, axis.host_order));
}

void placement_put_hops(struct json_writer *json, const struct placement *placement)
{
    const struct strings *levels = &placement->plan.cluster->levels;
    json_open_list(json, "hops", JSON_LINES);
    LIST_EACH (axis, &placement->results.hops) {
        const uint64_t *climbed = &axis->hops[TIER_SWITCH];
        json_open_object(json, NULL, JSON_ONE_LINE);
        json_put(json, "job", cell_text(axis->job->name));
        json_put(json, "axis", cell_text(axis->axis->name));
        json_put(json, "size", cell_integer(axis->axis->size));
        json_put(json, "nvlink", cell_integer((int64_t)axis->hops[TIER_NVLINK]));
        json_put(json, "host", cell_integer((int64_t)axis->hops[TIER_HOST]));
        json_open_object(json, "levels", JSON_ONE_LINE);
        for (size_t i = 0; i < levels->count; i++)
            json_put(json, levels->items[levels->count - 1 - i], cell_integer((int64_t)climbed[i]));
        json_close(json);
        json_put(json, "cluster", cell_integer((int64_t)climbed[levels->count]));
        json_put(json, "cost", cell_integer((int64_t)axis->cost));
        json_put(json, "host_order_cost", cell_integer((int64_t)axis->host_order_cost));
        put_axis_time(json, placement, (size_t)(axis - placement->results.hops.items));
        json_close(json);
    }
    json_close(json);
}

static void put_checks(struct json_writer *json, const struct device_checks *checks)
{
    json_open_list(json, "checks", JSON_LINES);
    LIST_EACH (check, checks) {
        json_open_object(json, NULL, JSON_ONE_LINE);
        json_put_device(json, check->device);
        json_put(json, "result", cell_text(verdict_name(check->verdict)));
        json_put(json, "reason", cell_text(check->reason));
        json_open_list(json, "tests", JSON_LINES);
        LIST_EACH (finding, &check->findings) {
            json_open_object(json, NULL, JSON_ONE_LINE);
            json_put(json, "test", cell_text(finding->test));
            json_put(json, "result", cell_text(finding->result));
            json_put(json, "value", finding->unit ? cell_real(finding->value) : cell_null());
            json_put(json, "unit", cell_text(finding->unit));
            json_put(json, "detail", cell_text(finding->detail));
            json_close(json);
        }
        json_close(json);
        json_close(json);
    }
    json_close(json);
}

void placement_put_totals(struct json_writer *json, const struct placement *placement)
{
    json_put(json, "cost", cell_integer((int64_t)placement->plan.cost));
    const struct plan_time *time = &placement->results.time;
    json_put(json, "time", placement_seconds_cell(time, time->seconds));
    json_put(json, "floor_time", placement_seconds_cell(time, time->floor));
    json_put(json, "host_order_time", placement_seconds_cell(time, time->host_order));
}

void placement_put_identity(struct json_writer *json, const struct placement *placement)
{
    json_put(json, "format", cell_integer(PLAN_FORMAT));
    json_put(json, "id", cell_integer_unless(placement->id, 0));
    json_put(json, "name", cell_text(placement->plan.request->name));
    placement_put_totals(json, placement);
}

void placement_put_outcome(struct json_writer *json, const struct placement *placement)
{
    const struct plan *plan = &placement->plan;
    placement_put_relaxations(json, &plan->relaxed);
    put_tensors(json, &placement->results);
    put_workloads(json, plan->request);
    json_put_strings(json, "notices", &plan->notices);
    placement_put_hops(json, placement);
    put_checks(json, &placement->checks);
    json_put(json, "replaces", cell_integer_unless(placement->replaced_id, 0));
    json_put_moves(json, "moves", &placement->moves);
}

void placement_write_json(struct arena *arena, FILE *file, const struct placement *placement)
{
    struct json_writer json = {.file = file, .pending.arena = arena};
    json_open_object(&json, NULL, JSON_LINES);
    placement_put_identity(&json, placement);
    add_assignments(arena, rows_begin_in(&json, "assignments", assignment_columns), FORM_JSON,
                    placement);
    placement_put_outcome(&json, placement);
    attempts_put_json(arena, &json, placement);
    json_close(&json);
}

void placement_write_run_json(struct arena *arena, FILE *file, const struct run_row *run)
{
    struct json_writer json = {.file = file, .pending.arena = arena};
    json_open_object(&json, NULL, JSON_LINES);
    json_put(&json, "format", cell_integer(PLAN_FORMAT));
    json_put(&json, "id", cell_integer(run->id));
    json_put(&json, "name", cell_text(run->name));
    if (!run->placement_id)
        json_put_strings(&json, "assignments", &(struct strings){0});
    json_put(&json, "run_id", cell_integer(run->id));
    run_put_json(&json, run);
    json_close(&json);
}

void placement_write_csv(struct arena *arena, FILE *file, const struct placement *placement)
{
    const struct sheet sheet = {.columns = columns_of(arena, FORM_CSV)};
    add_assignments(arena, rows_begin(arena, &(struct terminal){.file = file}, FORM_CSV, &sheet),
                    FORM_CSV, placement);
}

void placement_write_rank(struct arena *arena, const struct terminal *terminal, enum form form,
                          const struct placement *placement, const char *job, uint32_t rank)
{
    const struct request *request = placement->plan.request;
    const struct sheet sheet = {.columns = columns_of(arena, form)};
    struct assignment_writer list =
        assignments_begin(arena, rows_begin(arena, terminal, form, &sheet), form, placement);
    for (size_t j = 0; j < request->jobs.count; j++)
        if (!job || text_equal(job, request->jobs.items[j].name))
            add_ranks(&list, j, rank, rank + 1);
    rows_end(list.rows);
}
