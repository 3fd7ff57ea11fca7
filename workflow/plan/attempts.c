#include "workflow/plan/attempts.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/utf8.h"
#include "engine/known_secrets.h"
#include "os/clock.h"
#include "store/attempts.h"
#include "store/checks.h"
#include "workflow/check/verdicts.h"
#include "workflow/plan/boxes.h"

enum { LONGEST_RECORD = 8192 };
enum { ALIVE_SECONDS = 60, ALIVE_RETRY_SECONDS = 5 };

// Tasks inherit this process's variables too.
static struct known_secrets secrets_of_tasks(struct arena *arena, const struct planner *planner)
{
    struct known_secrets secrets = {0};
    LIST_EACH (job, &planner->inputs.request->jobs) {
        known_secrets_add_command(arena, &secrets, &job->command);
        LIST_EACH (variable, &job->env) {
            const char *value = variable->value ? variable->value : getenv(variable->key);
            if (value)
                known_secrets_add(arena, &secrets, value);
        }
    }
    known_secrets_add_command(arena, &secrets, &planner->run->given_command);
    LIST_EACH (given, &planner->run->given_env) {
        const char *equals = strchr(*given, '='), *value = equals ? equals + 1 : getenv(*given);
        if (value)
            known_secrets_add(arena, &secrets, value);
    }
    for (char **variable = environ; *variable; variable++)
        known_secrets_add_command(arena, &secrets,
                                  &(struct strings){(const char *[]){*variable}, 1, 0});
    return secrets;
}

// Some of SQLite's clients refuse a whole query over one byte that is not UTF-8.
static const char *as_utf8(struct arena *arena, const char *text)
{
    struct text valid = {.arena = arena};
    for (struct utf8_character next; *text; text += next.length) {
        next = utf8_first(text);
        if (next.code == UTF8_INVALID)
            text_add_string(&valid, "\uFFFD");
        else
            text_add(&valid, text, next.length);
    }
    return text_string(&valid);
}

// A task may have printed its secrets. Of a long text the end is kept, from a whole character on.
static const char *text_to_record(struct arena *arena, const struct planner *planner,
                                  const char *text)
{
    if (!text)
        return NULL;
    struct known_secrets secrets = secrets_of_tasks(arena, planner);
    text = as_utf8(arena, known_secrets_withhold_in_text(arena, &secrets, text));
    size_t length = strlen(text);
    const char *start = text + length - MIN(length, LONGEST_RECORD);
    while (start > text && (*start & 0xc0) == 0x80)
        start++;
    return start;
}

static struct attempt_end end_to_record(struct arena *arena, const struct planner *planner,
                                        struct attempt_end end)
{
    end.evidence = text_to_record(arena, planner, end.evidence);
    end.last_lines = text_to_record(arena, planner, end.last_lines);
    return end;
}

typedef bool end_writer(struct store *, int64_t, const struct attempt_end *, struct error *);

static bool write_end(struct planner *planner, end_writer *write, const struct attempt_end *end,
                      struct error *error)
{
    struct arena scratch = {0};
    struct attempt_end recorded = end_to_record(&scratch, planner, *end);
    bool written = store_begin_writing(planner->store, error) &&
                   write(planner->store, planner->current.id, &recorded, error) &&
                   store_commit(planner->store, error);
    store_rollback(planner->store);
    arena_free(&scratch);
    return written;
}

bool planner_end_attempt(struct planner *planner, const struct attempt_end *end,
                         struct error *error)
{
    return write_end(planner, store_end_attempt, end, error);
}

bool planner_end_run(struct planner *planner, const struct attempt_end *end, struct error *error)
{
    return write_end(planner, store_end_run, end, error);
}

void planner_end_run_later(struct planner *planner, const struct attempt_end *end)
{
    planner->ended_placement = planner->current.id;
    planner->ended_as = end_to_record(planner->context->arena, planner, *end);
    if (!planner->options.no_check || planner->inputs.cluster->hosts.count > 1)
        planner_record_last_end(planner);
}

bool planner_owes_end(const struct planner *planner)
{
    return planner->ended_placement;
}

void planner_record_last_end(struct planner *planner)
{
    struct error error = {.arena = planner->context->arena};
    int64_t id = planner->ended_placement;
    planner->ended_placement = 0;
    if (!id || (store_begin_writing(planner->store, &error) &&
                store_end_run(planner->store, id, &planner->ended_as, &error) &&
                store_commit(planner->store, &error)))
        return;
    store_rollback(planner->store);
    error_note(&error, "how run %jd ended is not recorded", (intmax_t)planner->current.run_id);
    planner->context->on_warning(&error);
}

void planner_keep_alive(struct planner *planner)
{
    double now = clock_seconds();
    if (!planner->note_alive_at)
        planner->note_alive_at = now + ALIVE_SECONDS;
    if (now >= planner->note_alive_at)
        planner->note_alive_at =
            now + (store_keep_run_alive(planner->store, planner->current.id) ? ALIVE_SECONDS
                                                                             : ALIVE_RETRY_SECONDS);
}

// Empties the planner's arena for a step between attempts. What a placement is in is kept.
static void begin_step(struct planner *planner)
{
    if (planner->arena_has_placement)
        LIST_ADD(planner->context->arena, &planner->kept_arenas, planner->arena);
    else
        arena_free(&planner->arena);
    planner->arena = (struct arena){0};
    planner->arena_has_placement = false;
    struct placing *placing = &planner->placing;
    *placing = (struct placing){.run = *planner->run,
                                .lease = planner->run->own_lease,
                                .plan = planner->current.plan,
                                .kept_spares = planner->current.plan.spares,
                                // Without a check, only this tells of others' processes.
                                .unusable = planner->options.no_check ? placing->unusable
                                                                      : (struct device_checks){0},
                                .knows_unusable = true};
    placing->run.id = planner->current.run_id;
    placing->run.will_retry = false;
}

// Leaves out the spares, what is avoided, and what only other tasks have. Tells whether any GPU
// that is to be checked is shared with one of those.
static bool list_unchecked(struct planner *planner, const bool *tasks, struct device_checks *done)
{
    struct arena *arena = &planner->arena;
    const struct plan *plan = &planner->current.plan;
    struct usage *wanted = usage_new(arena, plan->cluster);
    bool *wants_cpu = NEW_ARRAY(arena, bool, plan->cluster->hosts.count), is_shared = false;
    struct device_list own = restart_devices(arena, plan, tasks, true);
    LIST_EACH (device, &own) {
        if (device->physical == NO_GPU)
            wants_cpu[device->host] = true;
        else
            usage_take_gpu(wanted, *device, (struct gpu_amount){.share = 1}, 0);
    }
    LIST_EACH (device, &planner->run->avoided)
        usage_block(wanted, *device, BLOCK_BUSY);

    struct device_list others = restart_devices(arena, plan, tasks, false);
    LIST_EACH (device, &others)
        is_shared |=
            device->physical != NO_GPU && usage_gpu(wanted, device->host, device->physical).share;
    struct device_list all = restart_devices(arena, plan, NULL, true);
    LIST_EACH (device, &all) {
        struct gpu_use use = device->physical == NO_GPU
                                 ? (struct gpu_use){.share = wants_cpu[device->host],
                                                    .block = wanted->hosts[device->host].block}
                                 : usage_gpu(wanted, device->host, device->physical);
        if (!use.share || use.block)
            LIST_ADD(arena, done,
                     (struct device_check){.device = cluster_device_ref(plan->cluster, *device)});
    }
    LIST_EACH (spare, &plan->spares)
        checks_add_spare(arena, plan->cluster, spare, done);
    return is_shared;
}

static bool is_unusable(const struct device_check *check)
{
    return check->verdict == VERDICT_FAILED || check->verdict == VERDICT_BUSY ||
           (check->verdict == VERDICT_HOST && check_find(check, NULL, "failed"));
}

static bool record_checks(struct planner *planner, struct error *error)
{
    struct device_checks *checks = &planner->placing.checks;
    struct device_checks to_drain =
        check_lay_blame_again(&planner->arena, planner->inputs.cluster, checks);
    return store_begin_writing(planner->store, error) &&
           store_add_checks(planner->store, planner->current.id, checks, error) &&
           planner_commit_drains(planner, &to_drain, error);
}

bool planner_check_again(struct planner *planner, const bool *tasks, struct device_checks *bad,
                         struct error *error)
{
    *bad = planner->bad = (struct device_checks){0};
    arena_free(&planner->bad_arena);
    if (planner->options.no_check)
        return true;
    begin_step(planner);
    struct arena *arena = &planner->arena;
    struct placing *placing = &planner->placing;
    struct device_checks done = {0};
    struct check_history history = {0};
    struct check_options options = {.level = CHECK_QUICK, .done = &done, .history = &history};
    options.in_use = list_unchecked(planner, tasks, &done);
    bool checked =
        store_begin_reading(planner->store, error) &&
        verdicts_read_history(arena, planner->store, &placing->plan, false, &history, error) &&
        store_commit(planner->store, error) &&
        (planner_run_checks(planner, &options, &placing->checks, error) ||
         error->status == STATUS_CHECK_FAILED) &&
        record_checks(planner, error);
    store_rollback(planner->store);
    if (!checked)
        return false;
    planner_remember_host_faults(planner);
    LIST_EACH (check, &placing->checks)
        if (is_unusable(check))
            LIST_ADD(arena, &planner->bad, *check);
    *bad = planner->bad;
    planner->bad_arena = planner->arena;
    planner->arena = (struct arena){0};
    placing->checks = (struct device_checks){0};
    return true;
}

bool planner_record_host_failure(struct planner *planner, const char *host, const char *test,
                                 const char *evidence, struct error *error)
{
    struct arena scratch = {0};
    struct device_check check = {{host, NULL, NO_GPU}, .verdict = VERDICT_HOST};
    LIST_ADD(
        &scratch, &check.findings,
        (struct finding){test, "failed", .detail = text_to_record(&scratch, planner, evidence)});
    bool written = store_begin_writing(planner->store, error) &&
                   store_add_checks(planner->store, planner->current.id,
                                    &(struct device_checks){&check, 1, 1}, error) &&
                   store_commit(planner->store, error);
    store_rollback(planner->store);
    arena_free(&scratch);
    return written;
}

// Inside a writing transaction, which it ends if the placement can stay as it is.
static bool restart_in_place(struct planner *planner, bool *restarted, struct error *error)
{
    struct placing *placing = &planner->placing;
    const struct attempt_end *end = placing->restart->end;
    struct placement *current = &planner->current;
    if (!planner_read_occupancy(planner, error))
        return false;
    if (!plan_fits(&current->plan, placing->usage) ||
        !restart_keeps_off_closed(planner, &current->plan))
        return true;
    if (!own_lease_hold(placing->lease, &current->plan, error))
        return false;
    uint32_t number = current->attempt;
    *restarted = (!end || (store_end_attempt(planner->store, current->id, end, error) &&
                           store_start_attempt(planner->store, current->id, &number, error))) &&
                 store_commit(planner->store, error);
    if (*restarted)
        current->attempt = number;
    return *restarted;
}

static bool find_other_plan(struct planner *planner, struct error *error)
{
    if (!planner->boxes)
        return planner_solve(planner, error);
    own_lease_unlock(planner->placing.lease);
    boxes_ask_those_in_use(planner);
    return boxes_choose(planner, planner_find_plan(planner, error), error);
}

static bool step(struct planner *planner, struct placement *placement, struct error *error)
{
    bool restarted = false;
    if (!store_begin_writing(planner->store, error) ||
        !restart_in_place(planner, &restarted, error))
        return false;
    if (restarted) {
        *placement = planner->current;
        return true;
    }
    // As at first, a large plan is found without locking the store.
    return store_commit(planner->store, error) && find_other_plan(planner, error) &&
           planner_check_and_record(planner, placement, error);
}

bool planner_next_attempt(struct planner *planner, const struct attempt_end *end, const bool *tasks,
                          struct placement *placement, struct error *error)
{
    begin_step(planner);
    struct arena *arena = &planner->arena;
    struct attempt_end recorded =
        end ? end_to_record(arena, planner, *end) : (struct attempt_end){0};
    struct restart restart = {COPY_ARRAY(arena, &planner->current.plan, 1), tasks,
                              .end = end ? &recorded : NULL};
    planner->placing.restart = &restart;
    struct placement next;
    bool started = step(planner, &next, error);
    if (started) {
        *placement = next;
        planner->bad = (struct device_checks){0};
    } else {
        planner_give_up(planner, error);
        own_lease_hold(planner->run->own_lease, &planner->current.plan,
                       &(struct error){.arena = arena});
    }
    planner_remember_host_faults(planner);
    planner->placing.restart = NULL;
    boxes_close(planner);
    return started;
}
