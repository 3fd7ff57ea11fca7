#include "workflow/run/run.h"

#include <string.h>

#include "base/units.h"
#include "config/source.h"
#include "os/clock.h"
#include "report/error.h"
#include "report/escape.h"
#include "report/yaml_text.h"
#include "store/placements.h"
#include "workflow/holds/queue.h"
#include "workflow/run/launch.h"

// How long a run that waits keeps off a host that was in its way.
enum { AVOIDANCE_SECONDS = 60 };

static void add_key(struct text *yaml, const char *key, const char *value)
{
    if (value)
        text_add_format(yaml, "%s: \"%s\"\n", key, escape_yaml(yaml->arena, value));
}

// "V100,A100" and "V100|A100" are alternatives.
static void add_models(struct text *yaml, const char *models)
{
    char *rest = text_format(yaml->arena, "%s", models);
    text_add_string(yaml, "    model:\n");
    for (const char *model; (model = strsep(&rest, ",|"));)
        text_add_format(yaml, "      - \"%s\"\n", escape_yaml(yaml->arena, model));
}

static bool read_numbers(const struct quick_request *quick, uint64_t *gpus, struct error *error)
{
    const struct place nowhere = {0};
    uint64_t unused;
    if (!units_parse_count(quick->gpus, nowhere, 0, MAX_GPUS, gpus, error))
        return error_note(error, "that is the value of --gpus");
    if (quick->memory && !units_parse_size(quick->memory, nowhere, &unused, error))
        return error_note(error, "that is the value of --memory");
    if (quick->share && !units_parse_thousandths(quick->share, nowhere, &unused, error))
        return error_note(error, "that is the value of --share");
    if (!*gpus && (quick->memory || quick->share || quick->model))
        return error_fail(
            error, STATUS_INPUT,
            "--memory, --share and --model describe GPUs, so mean nothing with --gpus 0");
    return true;
}

const struct source *run_quick_request(struct arena *arena, const struct quick_request *quick,
                                       struct error *error)
{
    uint64_t gpus;
    if (!read_numbers(quick, &gpus, error))
        return NULL;
    struct text yaml = {.arena = arena};
    add_key(&yaml, "name", quick->name ? quick->name : "run");
    text_add_string(&yaml, "jobs:\n  - name: main\n");
    if (gpus)
        text_add_format(&yaml, "    device: gpu\n    devices_per_task: %u\n", (unsigned)gpus);
    else
        text_add_string(&yaml, "    device: cpu\n");
    add_key(&yaml, "    memory", quick->memory);
    add_key(&yaml, "    share", quick->share);
    if (quick->model)
        add_models(&yaml, quick->model);
    return source_from_bytes(arena, "<options>", yaml.bytes, yaml.length, error);
}

struct run {
    struct context *context;
    const struct run_options *options;
    struct planner *planner;
    struct plan_attempt attempt;
    double wait_until;
    struct run_outcome outcome;
};

// The addresses of the values under `env`. A YAML alias of one is that very string.
static struct map find_secrets(struct arena *arena, const struct request *request)
{
    struct map secrets = {0};
    LIST_EACH (job, &request->jobs)
        LIST_EACH (pair, &job->env)
            map_add(arena, &secrets, &pair->value, sizeof pair->value, 0);
    return secrets;
}

static void add_command(struct text *text, const struct strings *command, const struct map *secrets)
{
    bool after_env = false; // `env NAME=VALUE program` is how a command sets variables for itself
    LIST_EACH (word, command) {
        const char *shown = *word, *equals = strchr(*word, '=');
        if (map_find(secrets, word, sizeof *word) != MAP_ABSENT)
            shown = WITHHELD;
        else if (after_env && equals && **word != '-')
            shown = text_format(text->arena, "%.*s=" WITHHELD, (int)(equals - *word), *word);
        after_env = text_equal(basename(*word), "env") || (after_env && (equals || **word == '-'));
        text_add_string(text, word == command->items ? "" : " ");
        text_add_string(text, escape_shell(text->arena, shown));
    }
}

// As the store has it: the one command, or each job's after its name. Fails if a job has none.
static const char *describe_commands(const struct run *run, struct error *error)
{
    const struct request *request = planner_request(run->planner);
    const struct strings **commands =
        commands_choose(run->context->arena, request, &run->options->command);
    struct text text = {.arena = run->context->arena};
    bool all_alike = true;
    for (size_t i = 0; i < request->jobs.count; i++) {
        const struct job *job = &request->jobs.items[i];
        if (!commands[i]->count) {
            error_at(error, job->place, "job %s has no command to run", job->name);
            error_help(error, "add `command: [python, train.py]`, or give one after --");
            return NULL;
        }
        all_alike &= commands[i] == commands[0];
    }
    struct map secrets = find_secrets(text.arena, request);
    for (size_t i = 0; i < (all_alike ? 1 : request->jobs.count); i++) {
        if (!all_alike)
            text_add_format(&text, "%s%s: ", i ? "; " : "", request->jobs.items[i].name);
        add_command(&text, commands[i], &secrets);
    }
    return text_string(&text);
}

static void tell_of_overridden_variables(const struct run *run)
{
    const struct request *request = planner_request(run->planner);
    LIST_EACH (job, &request->jobs)
        LIST_EACH (pair, &job->env)
            if (variable_is_ours(pair->key, request->framework))
                context_notice(run->context, "job %s's %s is not used: the plan sets it", job->name,
                               pair->key);
}

static bool place_once(struct run *run, bool will_retry, struct placement *placement,
                       struct error *error)
{
    context_update_time(run->context);
    run->attempt.will_retry = will_retry;
    return planner_place(run->planner, &run->attempt, placement, error);
}

static const char *runs_ahead(const struct run *run)
{
    size_t count = run->attempt.own_lease ? own_lease_runs_ahead(run->attempt.own_lease) : 0;
    return count ? text_format(run->context->arena, "%zu earlier run%s", count, text_plural(count))
                 : NULL;
}

// False if it was not placed, which is an error unless `error->status` is STATUS_NO_PLAN.
static bool place_when_there_is_room(struct run *run, struct placement *placement,
                                     struct error *error)
{
    if (place_once(run, true, placement, error))
        return true;
    if (error->status != STATUS_NO_PLAN || !planner_could_ever_fit(run->planner))
        return false;
    const char *ahead = runs_ahead(run);
    context_notice(run->context, "waiting for room%s%s", ahead ? ", behind " : "",
                   ahead ? ahead : "");

    struct own_lease *own_lease = run->attempt.own_lease;
    struct vigil vigil = {0};
    bool placed = false;
    double forgive_at = clock_seconds() + AVOIDANCE_SECONDS;
    while (!placed && error->status == STATUS_NO_PLAN &&
           vigil_sleep(&vigil, run->context, own_lease_mark(own_lease), run->wait_until)) {
        size_t undrained = planner_count_undrained(run->planner);
        placed = place_once(run, true, placement, error);
        if (planner_count_undrained(run->planner) > undrained &&
            !planner_could_ever_fit(run->planner))
            break;
        if (clock_seconds() >= forgive_at)
            own_lease_forgive(own_lease);
    }
    vigil_end(&vigil);
    return placed;
}

static bool place(struct run *run, struct placement *placement, struct error *error)
{
    bool waits = run->attempt.own_lease && run->options->wait_seconds;
    if (waits && place_when_there_is_room(run, placement, error))
        return true;
    if (waits && error->status != STATUS_NO_PLAN)
        return false;
    if (place_once(run, false, placement, error))
        return true;
    if (error->status != STATUS_NO_PLAN)
        return false;
    if (runs_ahead(run))
        error_note(error, "what this run could use is kept for %s in the queue", runs_ahead(run));
    if (waits && clock_seconds() >= run->wait_until)
        error_note(error, "no room came within %s",
                   units_duration(error->arena, run->options->wait_seconds));
    else if (!waits && planner_could_ever_fit(run->planner))
        error_note(error, "with --wait, it starts when there is room");
    return false;
}

static enum launch_end launch(struct run *run, const struct placement *placement,
                              struct run_result *result, struct error *error)
{
    struct arena *arena = run->context->arena;
    const struct plan *plan = &placement->plan;
    struct launch launch = {.context = run->context, .own_lease = run->attempt.own_lease};
    launch.environment =
        (struct environment){.arena = arena, .tasks = &launch.tasks, .bare = run->options->bare};
    if (!tasks_list(arena, placement, plan->request->framework, &run->options->command,
                    &launch.tasks, error) ||
        !environment_fits(&launch.environment, error))
        return LAUNCH_FAILED;

    bool all_here = true;
    for (uint32_t i = 0; i < launch.tasks.count; i++)
        all_here &= launch.tasks.items[i].host == plan->cluster->local_host;
    enum launch_end end = (all_here ? launch_here : launch_through_agents)(&launch, result, error);
    run->outcome = (struct run_outcome){result->status, launch.interrupted};
    return end;
}

// If this fails the hold still ends, as soon as a command sees that the run is over. The tasks'
// exit status matters more.
static void record_end(const struct run *run, int64_t id, struct run_result result)
{
    struct store *store = planner_store(run->planner);
    struct error error = {.arena = run->context->arena};
    if (store_begin_writing(store, &error) &&
        store_finish_run(store, id, result.status, result.first_failed, &error) &&
        store_commit(store, &error))
        return;
    store_rollback(store);
    struct terminal terminal = terminal_open(stderr);
    error_note(&error, "how placement %jd ended is not recorded", (intmax_t)id);
    report_warning(&terminal, &error);
}

static bool place_and_launch(struct run *run, struct error *error)
{
    const struct run_options *options = run->options;
    enum launch_end end = LAUNCH_ELSEWHERE;
    while (end == LAUNCH_ELSEWHERE) {
        struct placement placement;
        if (!place(run, &placement, error))
            return false;
        bool told =
            options->on_placed(options->context, &placement, planner_usage(run->planner), error);
        if (options->plan.dry_run)
            return told;
        struct run_result result = {.status = RUN_FAILED};
        end = told ? launch(run, &placement, &result, error) : LAUNCH_FAILED;
        record_end(run, placement.id, result);
    }
    return end == LAUNCH_RAN;
}

bool run_request(struct context *context, const struct run_options *options,
                 struct run_outcome *outcome, struct error *error)
{
    struct run run = {context, options, planner_open(context, &options->plan, error),
                      .wait_until = clock_seconds() + (double)options->wait_seconds};
    if (!run.planner)
        return false;
    tell_of_overridden_variables(&run);
    bool ok = options->plan.dry_run ||
              ((run.attempt.command = describe_commands(&run, error)) &&
               (run.attempt.own_lease = own_lease_new(context, options->wait_seconds > 0, error)));
    ok = ok && place_and_launch(&run, error);
    *outcome = run.outcome;
    if (run.attempt.own_lease)
        own_lease_close(run.attempt.own_lease);
    planner_close(run.planner);
    return ok;
}
