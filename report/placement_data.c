#include "report/placement_data.h"

#include "engine/cost.h"
#include "report/rows.h"
#include "report/survey.h"

enum { PLAN_FORMAT = 1 };

static const struct column assignment_columns[] = {
    {.name = "job"},
    {.name = "replica"},
    {.name = "task"},
    {.name = "rank"},
    {.name = "host"},
    {.name = "device"},
    {.name = "type"},
    {.name = "physical"},
    {.name = "uuid"},
    {.name = "check"},
    {0},
};

static const char *const verdict_names[] = {
    [VERDICT_UNCHECKED] = "unchecked",
    [VERDICT_PASSED] = "passed",
    [VERDICT_FAILED] = "failed",
    [VERDICT_BUSY] = "busy",
};

static void append_field(struct text *name, const char *label, uint32_t number)
{
    struct cell cell = cell_integer(number);
    text_add_string(name, label);
    cell_spell(name, &cell, FORM_CSV);
}

static void add_assignments(struct arena *arena, struct rows *rows,
                            const struct placement *placement)
{
    const struct plan *plan = &placement->plan;
    struct survey survey = survey_take(arena, plan, NULL);
    const uint8_t *verdicts = survey_verdicts(arena, &survey, &placement->checks);
    struct text name = {.arena = arena};
    size_t replica_name_length = 0;

    for (size_t j = 0; j < plan->request->jobs.count; j++) {
        const struct job *job = &plan->request->jobs.items[j];
        for (uint32_t i = 0; i < job->replicas * job->ranks; i++) {
            uint32_t replica = i / job->ranks, rank = i % job->ranks;
            uint32_t task = rank / job->devices_per_task;
            struct device device = plan->jobs[j].devices[i];
            struct device_ref ref = cluster_device_ref(plan->cluster, device);
            bool on_cpu = device.physical == NO_GPU;
            enum verdict verdict = verdicts[survey_slot(&survey, device)];

            if (rank == 0) {
                name.length = 0;
                text_add_string(&name, "/job:");
                text_add_string(&name, job->name);
                append_field(&name, "/replica:", replica);
                replica_name_length = name.length;
            }
            name.length = replica_name_length;
            append_field(&name, "/task:", task);
            append_field(&name, on_cpu ? "/device:CPU:" : "/device:GPU:", device.logical);

            const struct cell cells[] = {
                cell_text(job->name),
                cell_integer(replica),
                cell_integer(task),
                cell_integer(rank),
                cell_text(ref.host),
                cell_text(name.bytes),
                cell_text(on_cpu ? "CPU" : "GPU"),
                cell_integer_unless(ref.physical, NO_GPU),
                cell_text(ref.uuid),
                cell_text(verdict_names[verdict == VERDICT_BUSY ? VERDICT_UNCHECKED : verdict]),
            };
            rows_add(rows, cells);
        }
    }
    rows_end(rows);
}

static void put_relaxations(struct json_writer *json, const struct relaxations *relaxed)
{
    json_open_list(json, "relaxed", JSON_LINES);
    LIST_EACH (relaxation, relaxed) {
        json_open_object(json, NULL, JSON_INLINE);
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
    json_open_list(json, key, JSON_INLINE);
    for (uint32_t i = 0; i < count; i++)
        json_put(json, NULL, cell_integer((int64_t)numbers[i]));
    json_close(json);
}

static void put_tensors(struct json_writer *json, const struct request *request)
{
    json_open_list(json, "tensors", JSON_LINES);
    LIST_EACH (job, &request->jobs) {
        LIST_EACH (tensor, &job->tensors) {
            struct shard shard = tensor_shard(tensor, &job->meshes.items[0], 0);
            json_open_object(json, NULL, JSON_INLINE);
            json_put(json, "job", cell_text(job->name));
            json_put(json, "name", cell_text(tensor->name));
            put_numbers(json, "shard_shape", shard.shape, tensor->dimensions);
            json_put(json, "bytes", cell_integer((int64_t)shard.bytes));
            json_open_object(json, "layout", JSON_INLINE);
            put_numbers(json, "sizes", shard.layout.sizes, shard.layout.dimensions);
            put_numbers(json, "strides", shard.layout.strides, shard.layout.dimensions);
            json_close(json);
            json_close(json);
        }
    }
    json_close(json);
}

static void put_hops(struct json_writer *json, const struct plan *plan)
{
    const struct strings *levels = &plan->cluster->levels;
    struct plan_hops axes = cost_hops(json->pending.arena, plan);
    json_open_list(json, "hops", JSON_LINES);
    LIST_EACH (axis, &axes) {
        const uint64_t *climbed = &axis->hops[TIER_SWITCH];
        json_open_object(json, NULL, JSON_INLINE);
        json_put(json, "job", cell_text(axis->job->name));
        json_put(json, "axis", cell_text(axis->axis->name));
        json_put(json, "size", cell_integer(axis->axis->size));
        json_put(json, "nvlink", cell_integer((int64_t)axis->hops[TIER_NVLINK]));
        json_put(json, "host", cell_integer((int64_t)axis->hops[TIER_HOST]));
        json_open_object(json, "levels", JSON_INLINE);
        for (size_t i = 0; i < levels->count; i++)
            json_put(json, levels->items[levels->count - 1 - i], cell_integer((int64_t)climbed[i]));
        json_close(json);
        json_put(json, "cluster", cell_integer((int64_t)climbed[levels->count]));
        json_put(json, "cost", cell_integer((int64_t)axis->cost));
        json_put(json, "host_order_cost", cell_integer((int64_t)axis->host_order_cost));
        json_close(json);
    }
    json_close(json);
}

static void put_device_fields(struct json_writer *json, struct device_ref device)
{
    json_put(json, "host", cell_text(device.host));
    json_put(json, "physical", cell_integer_unless(device.physical, NO_GPU));
    json_put(json, "uuid", cell_text(device.uuid));
}

static void put_checks(struct json_writer *json, const struct device_checks *checks)
{
    json_open_list(json, "checks", JSON_LINES);
    LIST_EACH (check, checks) {
        json_open_object(json, NULL, JSON_INLINE);
        put_device_fields(json, check->device);
        json_put(json, "result", cell_text(verdict_names[check->verdict]));
        json_put(json, "reason", cell_text(check->reason));
        json_open_list(json, "tests", JSON_LINES);
        LIST_EACH (finding, &check->findings) {
            json_open_object(json, NULL, JSON_INLINE);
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

static void put_end_of_move(struct json_writer *json, const char *key, struct device_ref device)
{
    if (!device.host) {
        json_put(json, key, cell_null());
        return;
    }
    json_open_object(json, key, JSON_INLINE);
    put_device_fields(json, device);
    json_close(json);
}

static void put_moves(struct json_writer *json, const struct moves *moves)
{
    json_open_list(json, "moves", JSON_LINES);
    LIST_EACH (move, moves) {
        json_open_object(json, NULL, JSON_INLINE);
        json_put(json, "job", cell_text(move->job));
        json_put(json, "replica", cell_integer(move->replica));
        json_put(json, "rank", cell_integer(move->rank));
        put_end_of_move(json, "from", move->from);
        put_end_of_move(json, "to", move->to);
        json_close(json);
    }
    json_close(json);
}

void placement_put_identity(struct json_writer *json, const struct placement *placement)
{
    json_put(json, "format", cell_integer(PLAN_FORMAT));
    json_put(json, "id", cell_integer_unless(placement->id, 0));
    json_put(json, "name", cell_text(placement->plan.request->name));
    json_put(json, "cost", cell_integer((int64_t)placement->plan.cost));
}

void placement_put_outcome(struct json_writer *json, const struct placement *placement)
{
    const struct plan *plan = &placement->plan;
    put_relaxations(json, &plan->relaxed);
    put_tensors(json, plan->request);
    json_open_list(json, "notices", JSON_LINES);
    LIST_EACH (notice, &plan->notices)
        json_put(json, NULL, cell_text(*notice));
    json_close(json);
    put_hops(json, plan);
    put_checks(json, &placement->checks);
    json_put(json, "replaces", cell_integer_unless(placement->replaced_id, 0));
    put_moves(json, &placement->moves);
}

void placement_write_json(struct arena *arena, FILE *file, const struct placement *placement)
{
    struct json_writer json = {.file = file, .pending.arena = arena};
    json_open_object(&json, NULL, JSON_LINES);
    placement_put_identity(&json, placement);
    add_assignments(arena, rows_begin_in(&json, "assignments", assignment_columns), placement);
    placement_put_outcome(&json, placement);
    json_close(&json);
}

void placement_write_csv(struct arena *arena, FILE *file, const struct placement *placement)
{
    const struct sheet sheet = {.columns = assignment_columns};
    add_assignments(arena, rows_begin(arena, &(struct terminal){.file = file}, FORM_CSV, &sheet),
                    placement);
}
