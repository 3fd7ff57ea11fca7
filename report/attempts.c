#include "report/attempts.h"

#include "report/device_slots.h"
#include "report/run_rows.h"

const struct attempt *attempts_last_ended(const struct placement *placement)
{
    const struct attempt *last = NULL;
    LIST_EACH (attempt, &placement->attempts)
        if (attempt->placement_id == placement->id)
            last = attempt;
    return last && last->has_ended ? last : NULL;
}

const char *attempt_end_text(struct arena *arena, enum attempt_outcome outcome, int exit_status)
{
    return run_state_text(arena, (enum run_state)outcome, exit_status, false);
}

const char *placement_end_text(struct arena *arena, const struct placement *placement)
{
    const struct attempt *last = attempts_last_ended(placement);
    if (last && text_equal(placement->end_reason, "finished"))
        return attempt_end_text(arena, last->end.outcome, last->end.exit_status);
    return placement->end_reason ? placement->end_reason : "no reason given";
}

enum verdict *spares_verdicts(struct arena *arena, const struct placement *placement)
{
    const struct spares *spares = &placement->plan.spares;
    enum verdict *verdicts = NEW_ARRAY(arena, enum verdict, spares->count);
    if (!spares->count)
        return verdicts;
    struct device_slots slots = device_slots_new(arena, &placement->plan, NULL);
    const uint8_t *of_slot = device_slots_verdicts(arena, &slots, &placement->checks);
    LIST_EACH (spare, spares) {
        uint32_t count = MAX(spare->gpus.count, 1), passed = 0, failed = 0;
        for (uint32_t i = 0; i < count; i++) {
            struct device device = {spare->host,
                                    spare->gpus.count ? spare->gpus.physical[i] : NO_GPU, 0};
            passed += of_slot[device_slots_index(&slots, device)] == VERDICT_PASSED;
            failed += of_slot[device_slots_index(&slots, device)] == VERDICT_FAILED;
        }
        verdicts[spare - spares->items] = failed            ? VERDICT_FAILED
                                          : passed == count ? VERDICT_PASSED
                                                            : VERDICT_UNCHECKED;
    }
    return verdicts;
}

static void put_spares(struct arena *arena, struct json_writer *json,
                       const struct placement *placement)
{
    const struct plan *plan = &placement->plan;
    const enum verdict *verdict = spares_verdicts(arena, placement);
    json_open_list(json, "spares", JSON_LINES);
    LIST_EACH (spare, &plan->spares) {
        json_open_object(json, NULL, JSON_ONE_LINE);
        json_put(json, "host", cell_text(plan->cluster->hosts.items[spare->host].name));
        json_open_list(json, "physical", JSON_ONE_LINE);
        for (uint32_t i = 0; i < spare->gpus.count; i++)
            json_put(json, NULL, cell_integer(spare->gpus.physical[i]));
        json_close(json);
        json_put(json, "check", cell_text(verdict_name(*verdict++)));
        json_close(json);
    }
    json_close(json);
}

static struct output_cell physical_cell(struct device_ref device)
{
    return cell_integer_unless(device.host ? device.physical : NO_GPU, NO_GPU);
}

static void put_attempt(struct json_writer *json, const struct attempt *attempt)
{
    const struct attempt_end *end = &attempt->end;
    json_open_object(json, NULL, JSON_ONE_LINE);
    json_put(json, "number", cell_integer(attempt->number));
    json_put(json, "placement_id", cell_integer(attempt->placement_id));
    json_put(json, "started_at", cell_time(attempt->started_at));
    json_put(json, "ended_at", cell_time(attempt->ended_at));
    json_put(json, "outcome",
             cell_text(attempt->has_ended ? attempt_outcome_name(end->outcome) : NULL));
    json_put(json, "exit_status",
             attempt->has_ended ? cell_integer_unless(end->exit_status, NO_EXIT_STATUS)
                                : cell_null());
    json_put(json, "blamed_host", cell_text(end->blamed.host));
    json_put(json, "blamed_physical", physical_cell(end->blamed));
    json_put(json, "evidence", cell_text(end->evidence));
    json_put(json, "blamed_uuid", cell_text(end->blamed.uuid));
    json_put(json, "suspected_host", cell_text(end->suspected.host));
    json_put(json, "suspected_physical", physical_cell(end->suspected));
    json_put(json, "first_failed_task", cell_text(end->first_failed_task));
    json_put(json, "last_lines", cell_text(end->last_lines));
    json_close(json);
}

void attempts_put_json(struct arena *arena, struct json_writer *json,
                       const struct placement *placement)
{
    put_spares(arena, json, placement);
    json_put(json, "run_id", cell_integer_unless(placement->run_id, 0));
    run_put_json(json, &placement->run);
    json_open_list(json, "attempts", JSON_LINES);
    LIST_EACH (attempt, &placement->attempts)
        put_attempt(json, attempt);
    json_close(json);
}
