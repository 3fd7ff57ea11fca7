#include "workflow/run/run.h"

#include <limits.h>
#include <unistd.h>

#include "os/clock.h"
#include "workflow/holds/run_identity.h"
#include "workflow/plan/acceptance.h"
#include "workflow/plan/attempts.h"
#include "workflow/run/command_text.h"
#include "workflow/run/multiplexers.h"
#include "workflow/run/orders.h"
#include "workflow/run/pairs.h"
#include "workflow/run/progress.h"
#include "workflow/run/recovery.h"
#include "workflow/run/run_log.h"
#include "workflow/slurm/step.h"

struct run {
    struct context *context;
    const struct run_options *options;
    struct planner *planner;
    const struct run_line *line; // NULL unless it is one of a sweep
    struct plan_run planning;
    struct waiting waiting;
    struct run_console console;
    const struct run_rules *rules;
    regex_t progress;
    struct unusable_hosts unusable;
    struct launch launch;
    struct run_outcome outcome;
    struct error failure; // from a callback that cannot fail; has a message if there is one
};

static void tell_of_overridden_variables(const struct run *run)
{
    const struct request *request = planner_request(run->planner);
    LIST_EACH (job, &request->jobs)
        LIST_EACH (pair, &job->env)
            if (variable_is_ours(pair->key, request->framework))
                context_notice(run->context, "job %s's %s is not used: the plan sets it", job->name,
                               pair->key);
}

static const char *identity_of(const struct run *run)
{
    return own_lease_current(run->planning.own_lease)->run_identity;
}

// Once the run has its place in the queue, or its devices.
static bool accept_run(void *owner, struct error *error)
{
    struct run *run = owner;
    struct run_detachment *detachment = run->options->detachment;
    if (!planner_accept(run->planner, &run->planning, error))
        return false;
    own_lease_describe(run->planning.own_lease, run->planning.id, NULL);
    return !detachment || run_detach(detachment, run->planning.id, run->planning.log_path, error);
}

// Whoever detaches a run does not wait for its checks.
static void on_reserved(void *owner)
{
    struct run *run = owner;
    run->planning.id = planner_run_id(run->planner);
    if (run->options->detachment && !run->failure.message)
        accept_run(run, &run->failure);
}

static bool on_placed(struct run *run, const struct placement *placement, struct error *error)
{
    run->console.run_id = run->planning.id = placement->run_id;
    if (run->failure.message) {
        *error = run->failure;
        return false;
    }
    return run->line || run->options->plan.dry_run || accept_run(run, error);
}

static void on_drain(void *run, const struct device_check *check)
{
    unusable_add_drain(&((struct run *)run)->unusable, check);
}

static bool check_by_route(void *context, struct arena *arena, const struct plan *plan,
                           const struct check_options *options, struct device_checks *results,
                           struct error *error)
{
    const struct route *route = &((struct run *)context)->launch.route;
    return route->check(route->context, arena, plan, options, results, error);
}

static enum launch_end open_launch(struct run *run, const struct placement *placement,
                                   struct error *error)
{
    struct arena *arena = run->context->arena;
    struct launch *launch = &run->launch;
    *launch = (struct launch){.context = run->context,
                              .own_lease = run->planning.own_lease,
                              .machine = planner_machine(run->planner),
                              .avoided = &run->planning.avoided,
                              .unfit = &run->planning.unfit,
                              .console = &run->console,
                              .rules = run->rules,
                              .progress = run->rules->progress ? &run->progress : NULL};
    launch->environment = (struct environment){.arena = arena,
                                               .tasks = &launch->tasks,
                                               .from_gpus_option = run->options->from_gpus_option,
                                               .attempt = placement->attempt,
                                               .given = run->options->env};
    if (!tasks_list(arena, placement, placement->plan.request->framework, &run->options->command,
                    &launch->tasks, error))
        return LAUNCH_FAILED;
    struct pair_faults faults = {0};
    if (run->rules->pairs && !pairs_before_run(launch, run->rules, &faults, error))
        return LAUNCH_FAILED;
    LIST_EACH (fault, &faults) {
        const char *host = placement->plan.cluster->hosts.items[fault->host].name;
        LIST_ADD(arena, &run->planning.avoided, (struct device){fault->host, NO_GPU, 0});
        unusable_add(&run->unusable, host);
        if (!planner_record_host_failure(run->planner, host, "pairs", fault->evidence, error))
            return LAUNCH_FAILED;
    }
    return faults.count ? LAUNCH_ELSEWHERE : launch_open(launch, error);
}

// If this fails the hold still ends, as soon as a command sees that the run is over. The tasks'
// exit status matters more.
static void record_end(struct run *run, struct attempt_end end, bool waits_again)
{
    struct error error = {.arena = run->context->arena};
    own_lease_empty(run->planning.own_lease); // the store may keep the record waiting
    if ((waits_again ? planner_wait_again : planner_end_run)(run->planner, &end, &error))
        return;
    error_note(&error, "how run %jd ended is not recorded", (intmax_t)run->planning.id);
    run->context->on_warning(&error);
}

// So that `logs` finds the files of --log-dir, where the run has no other log.
static void record_log_folder(struct run *run)
{
    const char *folder = run->console.logs ? task_logs_folder(run->console.logs) : NULL;
    if (!folder || run->planning.log_path || run->line)
        return;
    struct error error = {.arena = run->context->arena};
    char here[PATH_MAX];
    bool is_relative = *folder != '/' && getcwd(here, sizeof here);
    run->planning.log_path =
        text_format(error.arena, "%s%s%s", is_relative ? here : "", is_relative ? "/" : "", folder);
    if (!planner_record_log(run->planner, &run->planning, &error))
        run->context->on_warning(&error);
}

static void on_step(void *owner)
{
    struct run *run = owner;
    planner_keep_alive(run->planner);
    record_log_folder(run);
}

static void follow(struct run *run)
{
    if (run->line)
        run->line->on_started(run->line->owner);
    if (run->rules->time_seconds > 0)
        run->console.time_up_at = clock_seconds() + (double)run->rules->time_seconds;
    run->planning.check = check_by_route;
    struct attempt_end end = recovery_follow(
        &run->launch, (struct recovery_options){run->planner, &run->unusable,
                                                &run->options->command, on_step, run});
    run->planning.check = NULL;
    run->outcome = (struct run_outcome){end.exit_status, .outcome = end.outcome};
    if (run->line) {
        own_lease_empty(run->planning.own_lease);
        planner_end_run_later(run->planner, &end);
    } else {
        record_end(run, end, false);
        console_flush_logs(&run->console);
        record_log_folder(run);
    }
}

// Only the devices that are new are checked, so the others keep what they have passed.
static bool move_attempt(struct run *run, struct placement *placement, struct error *error)
{
    struct device_checks checks = {0};
    LIST_EACH (check, &placement->checks)
        if (check->verdict == VERDICT_PASSED)
            LIST_ADD(run->context->arena, &checks, *check);
    if (!planner_next_attempt(run->planner, NULL, NULL, placement, error))
        return false;
    checks_merge(run->context->arena, &checks, &placement->checks);
    placement->checks = checks;
    return true;
}

// Until its tasks start, the attempt moves off whatever is in their way.
static enum launch_end launch_placement(struct run *run, struct placement *placement,
                                        struct error *error)
{
    const struct run_listener *listener = &run->options->listener;
    enum launch_end end = LAUNCH_ELSEWHERE;
    do {
        if (!listener->on_placed(listener->context, placement, planner_usage(run->planner), error))
            return LAUNCH_FAILED;
        end = run->options->plan.dry_run ? LAUNCH_RAN : open_launch(run, placement, error);
        planner_end_logins(run->planner);
    } while (end == LAUNCH_ELSEWHERE && move_attempt(run, placement, error));
    return end;
}

static bool place_and_launch(struct run *run, struct error *error)
{
    for (;;) {
        struct placement placement;
        if (!waiting_place(&run->waiting, &placement, error))
            return false;
        enum launch_end end = on_placed(run, &placement, error)
                                  ? launch_placement(run, &placement, error)
                                  : LAUNCH_FAILED;
        if (run->options->plan.dry_run)
            return end == LAUNCH_RAN;
        if (end == LAUNCH_RAN) {
            follow(run);
            return true;
        }
        bool waits_again = end == LAUNCH_ELSEWHERE && error->status == STATUS_NO_PLAN &&
                           run->options->wait_seconds;
        record_end(run,
                   (struct attempt_end){ATTEMPT_FAILED, RUN_FAILED, .evidence = error->message},
                   waits_again);
        if (!waits_again)
            return false;
    }
}

static void tell_of_unusable_hosts(struct run *run, bool has_failed)
{
    const char *hosts = unusable_list(&run->unusable);
    if (!hosts || !(run->unusable.is_wanted || (has_failed && run->context->allocation)))
        return;
    const char *notice =
        text_format(run->context->arena,
                    "to keep the next job off these hosts, give sbatch --exclude=%s", hosts);
    if (run->console.output)
        console_notice(&run->console, notice);
    else
        context_notice(run->context, "%s", notice);
}

static bool prepare(struct run *run, struct error *error)
{
    struct arena *arena = run->context->arena;
    const struct request *request = planner_request(run->planner);
    if (!run->line || run->line->is_first)
        tell_of_overridden_variables(run);
    run->unusable = (struct unusable_hosts){&run->console, .on_drain = run->rules->on_drain};
    run->planning.on_drain = on_drain;
    run->planning.context = run;
    run->planning.given_command = run->options->command;
    run->planning.given_env = run->options->env;
    if (!orders_check_given(&run->options->env, request->framework, error))
        return false;
    if (run->options->plan.dry_run)
        return true;
    run->planning.command =
        run->line ? run->line->text
                  : command_text(arena, request, &run->options->command, &run->options->env, error);
    if (!run->planning.command ||
        !multiplexers_check(run->context, request, &run->options->command, error) ||
        !console_prepare(&run->console, request, run->rules, error) ||
        !(run->line || (run->planning.own_lease = own_lease_new(arena, error))))
        return false;
    run->console.cancel_value = console_cancel_value(run_identity_number(identity_of(run)));
    if (run->line || !run->options->detachment)
        return true;
    run_detach_warn(run->context, request, &run->options->command);
    return (run->planning.log_path = run_log_path(run->context, identity_of(run), error));
}

static bool run_to_end(struct run *run, struct error *error)
{
    int64_t seconds = run->options->wait_seconds;
    run->console =
        (struct run_console){run->context, &run->options->listener, .run_id = run->planning.id};
    run->waiting.context = run->context;
    run->waiting.planner = run->planner;
    run->waiting.planning = &run->planning;
    run->waiting.seconds = seconds;
    run->waiting.until = clock_seconds() + (double)seconds;
    run->rules = &planner_request(run->planner)->run;
    bool compiled =
        run->rules->progress && progress_compile(run->rules->progress, &run->progress, error);
    bool ok =
        (compiled || !run->rules->progress) && prepare(run, error) && place_and_launch(run, error);
    tell_of_unusable_hosts(run, !ok || run->outcome.status);
    if (compiled)
        regfree(&run->progress);
    if (!ok)
        run->outcome.outcome = ATTEMPT_FAILED;
    return ok;
}

bool run_request(struct context *context, const struct run_options *options,
                 struct run_outcome *outcome, struct error *error)
{
    bool runs = true;
    *outcome = (struct run_outcome){0};
    if (!options->from_gpus_option && !step_runs_request(context->arena, &runs, error))
        return false;
    if (!runs)
        return true;
    struct run run = {
        context,
        options,
        planner_open(context, &options->plan, error),
        .planning = {.on_reserved = on_reserved, .owner = &run},
        .waiting = {.records_signal = true, .on_queued = accept_run, .owner = &run},
        .failure.arena = context->arena,
    };
    if (!run.planner)
        return false;
    bool ok = run_to_end(&run, error);
    if (!ok && run.planning.id) {
        own_lease_empty(run.planning.own_lease);
        planner_end_waiting(run.planner, &run.planning, RUN_WAS_NOT_PLACED, RUN_FAILED,
                            error->message);
    }
    if (run.planning.own_lease)
        own_lease_drop(run.planning.own_lease);
    planner_close(run.planner);
    console_close(&run.console); // a slow reader keeps no device held
    *outcome = run.outcome;
    outcome->interrupted = run.console.interrupted;
    return ok;
}

bool run_one_line(struct context *context, const struct run_options *options,
                  const struct run_line *line, struct run_outcome *outcome, struct error *error)
{
    struct run run = {
        context,
        options,
        line->planner,
        line,
        .planning = {line->own_lease, line->id, .on_reserved = line->on_reserved,
                     .owner = line->owner},
        .waiting = {.is_quiet = true, .on_queued = line->on_queued, .owner = line->owner},
    };
    bool ok = run_to_end(&run, error);
    if (run.console.output && !output_queue_state(run.console.output, false).is_empty)
        planner_record_last_end(run.planner); // a slow reader keeps no device held
    console_close(&run.console);
    *outcome = run.outcome;
    outcome->interrupted = run.console.interrupted;
    return ok;
}
