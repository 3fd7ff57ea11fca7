// All the runs are marked in one transaction before any is stopped, so the devices that one frees
// cannot start another of them.
#include "workflow/run/cancel.h"

#include "base/map.h"
#include "store/attempts.h"
#include "store/runs.h"
#include "workflow/holds/queue_wake.h"
#include "workflow/run/remote_command.h"
#include "workflow/run/stop.h"
#include "workflow/run/whereabouts.h"

// The runs that are led from one host.
struct host_runs {
    const char *host; // NULL for this one
    struct stop_orders orders;
    struct run_rows runs;  // one for each order
    const char *silence;   // why it cannot be reached; NULL if it can
    struct run_rows stuck; // those that could not be stopped for that reason
};

struct cancelling {
    const struct context *context;
    struct store *store;
    struct run_origin here;
    struct run_rows runs;
    LIST(struct host_runs) hosts;
    struct cancel_result *result;
};

static bool may_cancel(const struct cancelling *cancelling, const struct run_row *run,
                       struct error *error)
{
    const struct context *context = cancelling->context;
    if (!text_equal(run->user, context->user)) {
        error_fail(error, STATUS_INPUT, "%s belongs to %s", run_subject(context->arena, run),
                   run->user);
        return error_help(error,
                          "ask them; an administrator can type `sudo -u %s dpengine cancel %jd`",
                          run->user, (intmax_t)run->id);
    }
    if (!run->allocation || !run_is_elsewhere(context, &cancelling->here, run))
        return true;
    error_fail(error, STATUS_INPUT, "%s is led from %s, in Slurm job %s",
               run_subject(context->arena, run), run->host, run->allocation);
    return error_help(error, "type `scancel %s`, or `dpengine cancel %jd` on that host",
                      run->allocation, (intmax_t)run->id);
}

// Leaves `runs` with those that are live.
static bool find_live(struct cancelling *cancelling, const struct strings *refs,
                      struct error *error)
{
    struct arena *arena = cancelling->context->arena;
    struct run_rows found;
    if (!runs_find(arena, cancelling->store, refs, false, &found, error))
        return false;
    cancelling->runs.count = cancelling->result->had_ended.count = 0;
    LIST_EACH (run, &found) {
        if (run_is_live(run) && !may_cancel(cancelling, run, error))
            return false;
        struct run_rows *list =
            run_is_live(run) ? &cancelling->runs : &cancelling->result->had_ended;
        LIST_ADD(arena, list, *run);
    }
    return true;
}

static struct host_runs *host_of(struct cancelling *cancelling, const struct run_row *run)
{
    const char *name =
        run_is_elsewhere(cancelling->context, &cancelling->here, run) ? run->host : NULL;
    LIST_EACH (host, &cancelling->hosts)
        if (text_equal(host->host, name))
            return host;
    LIST_ADD(cancelling->context->arena, &cancelling->hosts, (struct host_runs){.host = name});
    return &cancelling->hosts.items[cancelling->hosts.count - 1];
}

static void carry_out(struct arena *arena, struct host_runs *host)
{
    if (!host->host) {
        runs_stop(arena, &host->orders);
        return;
    }
    struct error error = {.arena = arena};
    struct remote_command command = {host->host, .input = stop_orders_text(arena, &host->orders)};
    LIST_ADD(arena, &command.words, "local-stop");
    if (!remote_command_run(arena, &command, &error))
        host->silence = error.message;
    else if (command.status)
        host->silence =
            text_format(arena, "dpengine on %s exited with status %d", host->host, command.status);
    else
        stop_orders_take_answer(arena, &host->orders, command.output);
}

// A run that goes on must not be recorded as cancelled, so its host is tried first, with no orders.
static void try_hosts(struct cancelling *cancelling)
{
    LIST_EACH (run, &cancelling->runs)
        if (run->state == RUN_IS_RUNNING)
            host_of(cancelling, run);
    LIST_EACH (host, &cancelling->hosts)
        carry_out(cancelling->context->arena, host);
}

static void add_order(struct arena *arena, struct host_runs *host, const struct run_row *run)
{
    bool waits = run->state == RUN_IS_WAITING;
    enum stop_kind kind =
        run->sweep ? (waits ? STOP_SWEEP : STOP_LINE) : (waits ? STOP_WAITING : STOP_RUNNING);
    // The waiting lines of a sweep have one process between them.
    if (host->orders.count &&
        text_equal(host->orders.items[host->orders.count - 1].identity, run->identity))
        return;
    LIST_ADD(arena, &host->orders, (struct stop_order){run->identity, .kind = kind});
    LIST_ADD(arena, &host->runs, *run);
}

static bool mark_all(struct cancelling *cancelling, struct error *error)
{
    struct arena *arena = cancelling->context->arena;
    LIST_EACH (run, &cancelling->runs) {
        struct host_runs *host = host_of(cancelling, run);
        if (host->silence && run->state == RUN_IS_RUNNING) {
            LIST_ADD(arena, &host->stuck, *run);
            continue;
        }
        if (!store_cancel_run(cancelling->store, run->id, error))
            return false;
        add_order(arena, host, run);
    }
    return store_commit(cancelling->store, error);
}

// The store cannot tell from here that a run of another host has died.
static bool record_ends(struct cancelling *cancelling, struct error *error)
{
    struct store *store = cancelling->store;
    const struct attempt_end end = {ATTEMPT_CANCELLED, CANCELLED_EXIT_STATUS,
                                    .evidence = "`dpengine cancel` stopped what was left of it"};
    if (!store_begin_writing(store, error))
        return false;
    LIST_EACH (host, &cancelling->hosts)
        for (size_t i = 0; i < host->runs.count; i++) {
            struct run_row run;
            if (host->runs.items[i].state != RUN_IS_RUNNING)
                continue;
            if (host->silence)
                LIST_ADD(cancelling->context->arena, &host->stuck, host->runs.items[i]);
            else if (!host->orders.items[i].failure &&
                     (!store_read_run(store, host->runs.items[i].id, &run, error) ||
                      (run.state == RUN_IS_RUNNING &&
                       !store_end_run(store, run.placement_id, &end, error))))
                return false;
        }
    return store_commit(store, error);
}

static bool explain_silence(const struct context *context, const struct host_runs *host,
                            struct error *error)
{
    struct arena *arena = context->arena;
    struct remote_command command = remote_command_new(context, host->host, "cancel");
    LIST_EACH (run, &host->stuck)
        LIST_ADD(arena, &command.words, text_format(arena, "%jd", (intmax_t)run->id));
    error_fail(error, STATUS_SYSTEM, "%s%s cannot be stopped from here",
               run_subject(arena, host->stuck.items),
               host->stuck.count > 1 ? text_format(arena, " and %zu more", host->stuck.count - 1)
                                     : "");
    error_note(error, "%s", host->silence);
    error_note(error, "if that host is down for good, `dpengine release --force` ends the hold");
    return error_help(error, "on %s, type `%s`", host->host, remote_command_text(arena, &command));
}

// Fails for the first run of which something is left.
static bool sum_up(struct cancelling *cancelling, struct error *error)
{
    struct arena *arena = cancelling->context->arena;
    struct map left = {0};
    bool ok = true;
    LIST_EACH (host, &cancelling->hosts) {
        LIST_EACH (run, &host->stuck)
            map_add(arena, &left, &run->id, sizeof run->id, 0);
        ok = ok && (!host->stuck.count || explain_silence(cancelling->context, host, error));
        for (size_t i = 0; i < host->runs.count; i++) {
            const struct run_row *run = &host->runs.items[i];
            const char *failure = host->orders.items[i].failure;
            if (!failure || run->state != RUN_IS_RUNNING)
                continue;
            map_add(arena, &left, &run->id, sizeof run->id, 0);
            ok = ok && error_fail(error, STATUS_SYSTEM, "%s keeps its devices, since %s",
                                  run_subject(arena, run), failure);
        }
    }
    LIST_EACH (run, &cancelling->runs)
        if (map_find(&left, &run->id, sizeof run->id) == MAP_ABSENT)
            LIST_ADD(arena, &cancelling->result->cancelled, *run);
    return ok;
}

// It reads before it writes, since writing would create a store even for a mistyped REF.
static bool cancel(struct cancelling *cancelling, const struct strings *refs, struct error *error)
{
    struct store *store = cancelling->store;
    if (!store_begin_auditing(store, error) || !find_live(cancelling, refs, error) ||
        !store_commit(store, error))
        return false;
    if (!cancelling->runs.count)
        return true;
    try_hosts(cancelling);
    if (!store_begin_writing(store, error) || !find_live(cancelling, refs, error) ||
        !mark_all(cancelling, error))
        return false;
    LIST_EACH (host, &cancelling->hosts)
        if (!host->silence && host->orders.count)
            carry_out(cancelling->context->arena, host);
    bool recorded = record_ends(cancelling, error);
    queue_wake();
    return recorded && sum_up(cancelling, error);
}

bool runs_cancel(const struct context *context, const struct strings *refs,
                 struct cancel_result *result, struct error *error)
{
    *result = (struct cancel_result){0};
    struct cancelling cancelling = {context, context_store(context),
                                    run_origin_here(context->arena), .result = result};
    bool ok = cancel(&cancelling, refs, error);
    store_close(cancelling.store);
    return ok;
}
