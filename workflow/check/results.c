// Running a host's check, here or for another host, and collecting its results.
#include <string.h>

#include "cuda/host_checker.h"
#include "cuda/message.h"
#include "workflow/check/specs.h"
#include "workflow/check/speeds.h"

// Enough for a few steps to wait out their deadlines.
enum { QUICK_TIMEOUTS = 6, FULL_TIMEOUTS = 20 };

static void add_results(struct arena *arena, const struct check_spec *spec,
                        struct device_check *checks, struct device_check host,
                        struct device_checks *results)
{
    for (size_t i = 0; i < spec->targets.count; i++) {
        const struct check_target *target = &spec->targets.items[i];
        checks[i].device = (struct device_ref){spec->host, target->uuid, target->physical};
        if (!target->done || checks[i].verdict == VERDICT_FAILED)
            LIST_ADD(arena, results, checks[i]);
    }
    host.device = (struct device_ref){spec->host, NULL, NO_GPU};
    if (host.findings.count > 0)
        LIST_ADD(arena, results, host);
}

struct device_check check_unusable_host(struct arena *arena, const char *host, const char *test,
                                        const char *reason)
{
    struct device_check check = {.device = {host, NULL, NO_GPU}};
    check_add_finding(arena, &check, (struct finding){test, "busy", .detail = reason});
    return check;
}

static bool conclude(struct arena *arena, struct device_checks *results, size_t first,
                     const struct check_options *options, struct error *error)
{
    for (const struct device_check *check = results->items + first;
         first < results->count && check < results->items + results->count; check++) {
        if (!check_is_of_another_gpu(check))
            continue;
        error_fail(error, STATUS_CHECK_FAILED,
                   "GPU %d of %s is not as the cluster describes it: %s", check->device.physical,
                   check->device.host, check->reason);
        return error_help(error, "`dpengine import local` describes a host as it is; to plan for "
                                 "GPUs that are not there, add --no-check or --dry-run");
    }
    speeds_judge(arena, results, first, options);
    return true;
}

bool check_plan(struct arena *arena, const struct plan *plan, const struct check_options *options,
                struct device_checks *results, struct error *error)
{
    uint32_t host = plan->cluster->local_host;
    const struct check_spec *spec =
        host == NO_HOST ? NULL : check_specs_of_plan(arena, plan, options, host)[host];
    if (!spec)
        return true;
    struct host_checker checker = {arena, spec, options->machine, options->progress,
                                   .context = options->context};
    if (!host_checker_run(&checker, error))
        return false;
    size_t first = results->count;
    add_results(arena, spec, checker.checks, checker.host, results);
    return conclude(arena, results, first, options, error);
}

static void add_answer(struct text *answer, const char *host, json_t *message)
{
    json_object_set_new(message, "host", json_string(host));
    text_add_format(answer, "%s\n", message_text(answer->arena, message));
}

// A device's findings are followed by their count, so that an answer cut short passes nothing. The
// host's own findings come last, as those of one more target.
const char *check_serve(struct arena *arena, const char *spec_text)
{
    struct error error = {.arena = arena};
    struct check_spec spec = {0};
    struct host_checker checker = {.arena = arena, .spec = &spec};
    struct text answer = {.arena = arena};
    if (!check_spec_parse(arena, spec_text, &spec, &error) || !host_checker_run(&checker, &error)) {
        add_answer(&answer, spec.host ? spec.host : "",
                   json_pack("{so}", "error", message_of_string(error.message)));
        return text_string(&answer);
    }
    for (int i = 0; i <= (int)spec.targets.count; i++) {
        const struct device_check *check =
            i < (int)spec.targets.count ? &checker.checks[i] : &checker.host;
        LIST_EACH (finding, &check->findings) {
            json_t *message = message_of_finding(*finding);
            json_object_set_new(message, "target", json_integer(i));
            add_answer(&answer, spec.host, message);
        }
        add_answer(&answer, spec.host,
                   json_pack("{si si sb}", "target", i, "findings", (int)check->findings.count,
                             "blames_host", check_blames_host(check)));
    }
    return text_string(&answer);
}

struct host_answer {
    struct device_check *checks;
    bool *complete;
    const char *error;
};

static void read_answer(struct arena *arena, const json_t *message, const struct check_spec *spec,
                        struct host_answer *answer)
{
    uint64_t target = message_integer(message, "target");
    struct finding finding;
    if (json_object_get(message, "error"))
        answer->error = message_string(arena, message, "error");
    else if (target > spec->targets.count)
        return;
    else if (message_read_finding(arena, message, &finding))
        check_add_finding(arena, &answer->checks[target], finding);
    else if (json_object_get(message, "findings"))
        answer->complete[target] =
            (uint64_t)message_integer(message, "findings") == answer->checks[target].findings.count;
    if (target < spec->targets.count && message_flag(message, "blames_host"))
        check_blame_host(&answer->checks[target]);
}

static struct host_answer *read_answers(struct arena *arena, const struct remote_checks *remote,
                                        const char *answers)
{
    struct host_answer *all = NEW_ARRAY(arena, struct host_answer, remote->count);
    struct map hosts = {0};
    for (uint32_t i = 0; i < remote->count; i++) {
        const struct check_spec *spec = remote->items[i].spec;
        map_add(arena, &hosts, spec->host, strlen(spec->host), i);
        all[i].checks = NEW_ARRAY(arena, struct device_check, spec->targets.count + 1);
        all[i].checks[spec->targets.count].verdict = VERDICT_HOST;
        all[i].complete = NEW_ARRAY(arena, bool, spec->targets.count + 1);
    }
    for (const char *line = answers, *end; (end = strchr(line, '\n')); line = end + 1) {
        json_t *message = json_loadb(line, end - line, 0, NULL);
        const char *host = json_string_value(json_object_get(message, "host"));
        uint32_t i = host ? map_find(&hosts, host, strlen(host)) : MAP_ABSENT;
        if (i != MAP_ABSENT)
            read_answer(arena, message, remote->items[i].spec, &all[i]);
        json_decref(message);
    }
    return all;
}

bool check_collect(struct arena *arena, const struct remote_checks *remote, const char *answers,
                   const struct check_options *options, struct device_checks *results,
                   struct error *error)
{
    struct host_answer *all = read_answers(arena, remote, answers);
    size_t first = results->count;
    for (size_t i = 0; i < remote->count; i++) {
        const struct check_spec *spec = remote->items[i].spec;
        // One host's broken driver must not stop a job that has other hosts to go to.
        if (all[i].error) {
            LIST_ADD(arena, results,
                     check_unusable_host(arena, spec->host, "driver", all[i].error));
            continue;
        }
        struct finding unfinished = {"worker", "unchecked",
                                     .detail = "its host did not finish the check"};
        size_t count = spec->targets.count;
        for (size_t target = 0; target < count; target++) {
            struct device_check *check = &all[i].checks[target];
            if (!(all[i].complete[target] && all[i].complete[count]) &&
                check->verdict != VERDICT_FAILED) {
                *check = (struct device_check){0};
                check_add_finding(arena, check, unfinished);
            }
        }
        add_results(arena, spec, all[i].checks, all[i].checks[count], results);
    }
    return conclude(arena, results, first, options, error);
}

uint32_t check_deadline_ms(enum check_level level)
{
    struct arena arena = {0};
    struct worker_timeouts timeouts;
    // A bad setting leaves the default, and is reported by the check itself.
    worker_timeouts_read(&timeouts, &(struct error){.arena = &arena});
    arena_free(&arena);
    return timeouts.starting_ms * (level == CHECK_FULL ? FULL_TIMEOUTS : QUICK_TIMEOUTS);
}
