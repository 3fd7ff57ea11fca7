// `drain` and `resume`.
#include <inttypes.h>
#include <string.h>

#include "base/hostlist.h"
#include "engine/rank_map.h"
#include "report/escape.h"
#include "report/rows.h"
#include "store/history.h"
#include "workflow/audit/drain_groups.h"
#include "workflow/audit/selection.h"

struct change {
    const struct context *context;
    struct store *store;
    LIST(struct target) targets;
    struct drains drains; // made or lifted
    struct strings notices;
};

#define ADD_NOTICE(change, ...)                            \
    LIST_ADD((change)->context->arena, &(change)->notices, \
             text_format((change)->context->arena, __VA_ARGS__))

static bool read_targets(struct change *change, const struct strings *typed, struct error *error)
{
    LIST_EACH (text, typed) {
        struct target target;
        if (!selection_read_target(change->context, *text, &target, error))
            return false;
        if (target.gpu.uuid && target.hosts.count > 1) {
            error_fail(error, STATUS_INPUT, "\"%s\" puts one GPU in several hosts", *text);
            return error_help(error, "name the one host that has it");
        }
        LIST_ADD(change->context->arena, &change->targets, target);
    }
    return true;
}

// An index that was recorded under another host would be some other GPU here.
static struct device_ref device_on(const struct target *target, const char *host)
{
    bool placed = !target->gpu.uuid || device_ref_is_on(target->gpu, host);
    return (struct device_ref){host, target->gpu.uuid, placed ? target->gpu.physical : UNKNOWN_GPU};
}

// The store has no list of all hosts, so a slip in a name can only be pointed out.
static bool tell_of_strangers(struct change *change, const struct target *target,
                              struct error *error)
{
    struct arena *arena = change->context->arena;
    const char *host = target->hosts.items[0];
    if (target->gpu.uuid) {
        if (!device_ref_is_on(target->gpu, host))
            ADD_NOTICE(change,
                       "the store has no record of %s in %s, so this drain counts only "
                       "where a cluster gives that whole UUID",
                       target->gpu.uuid, host);
        return true;
    }
    struct strings unseen;
    if (!store_find_unseen_hosts(change->store, &target->hosts, &unseen, error))
        return false;
    if (unseen.count && !(unseen.count == 1 && text_equal(unseen.items[0], change->context->host)))
        ADD_NOTICE(change,
                   "no placement has used %s yet; a drain counts only under the name that "
                   "the cluster file gives",
                   hostlist_fold(arena, unseen.items, unseen.count));
    return true;
}

static bool tell_of_holders(struct change *change, const struct target *target, struct error *error)
{
    struct filter filter = FILTER_ALL;
    filter.since = END_OF_TIME; // so only those that have not ended
    filter.devices = selection_devices(change->context->arena, target);
    struct entries entries;
    if (!store_list_placements(change->store, &filter, &entries, error))
        return false;
    LIST_EACH (entry, &entries)
        ADD_NOTICE(change, "placement %" PRId64 " (%s, of %s) stays on what is drained until it %s",
                   entry->id, entry->name, entry->user,
                   entry->running ? "ends" : "is planned again");
    return true;
}

static bool drain_all(struct change *change, const char *reason, struct error *error)
{
    const struct context *context = change->context;
    if (!store_begin_writing(change->store, error))
        return false;
    LIST_EACH (target, &change->targets) {
        if (!selection_locate(change->store, target, error) ||
            !tell_of_strangers(change, target, error) || !tell_of_holders(change, target, error))
            return false;
        LIST_EACH (host, &target->hosts) {
            struct drain drain = {device_on(target, *host), context->user, reason, context->now};
            if (!store_drain(change->store, drain.device, reason, error))
                return false;
            LIST_ADD(context->arena, &change->drains, drain);
        }
    }
    return store_commit(change->store, error);
}

static void print_change(const struct change *change, const char *verb, const char *before_reason)
{
    struct arena *arena = change->context->arena;
    struct terminal terminal = terminal_open(stdout);
    struct drain_groups groups = drain_groups(arena, &change->drains);
    LIST_EACH (group, &groups)
        terminal_print(&terminal, STYLE_PLAIN, "%s %s%s: %s\n", verb, group->devices, before_reason,
                       escape_terminal(arena, group->first->reason));
    if (!groups.count)
        terminal_print(&terminal, STYLE_PLAIN, "Nothing to resume.\n");
    fflush(stdout);
    for (size_t i = 0; i < MIN(change->notices.count, ROWS_SCREEN); i++)
        context_notice(change->context, "%s", change->notices.items[i]);
    if (change->notices.count > ROWS_SCREEN)
        context_notice(change->context, "and %zu more; see `dpengine status`",
                       change->notices.count - ROWS_SCREEN);
}

bool audit_drain(const struct context *context, const struct strings *targets, const char *reason,
                 struct error *error)
{
    if (!reason || !reason[strspn(reason, " \t\r\n")]) {
        error_fail(error, STATUS_INPUT, "a drain needs a reason");
        return error_help(error, "add one for whoever finds it later, such as --reason \"Xid 79\"");
    }
    struct change change = {.context = context, .store = context_store(context)};
    bool drained = read_targets(&change, targets, error) && drain_all(&change, reason, error);
    store_close(change.store);
    if (drained)
        print_change(&change, "Drained", "");
    return drained;
}

// After resuming one GPU, says what else keeps devices of its host out of service.
static bool tell_of_rest(struct change *change, struct error *error)
{
    struct arena *arena = change->context->arena;
    struct target named = {.gpu.physical = NO_GPU};
    LIST_EACH (target, &change->targets)
        LIST_EACH (host, &target->hosts)
            LIST_ADD(arena, &named.hosts, *host);
    struct device_filter hosts = selection_devices(arena, &named);
    struct drains all, rest = {0};
    if (!store_read_drains(change->store, &all, error))
        return false;
    LIST_EACH (drain, &all)
        if (device_filter_admits_host(&hosts, drain->device.host))
            LIST_ADD(arena, &rest, *drain);
    struct drain_groups groups = drain_groups(arena, &rest);
    LIST_EACH (group, &groups)
        ADD_NOTICE(change, "%s is still drained: %s", group->devices, group->first->reason);
    return true;
}

static bool resume_all(struct change *change, struct error *error)
{
    // It looks before it writes, so that it makes no store.
    struct drains drains;
    if (!store_begin_reading(change->store, error) ||
        !store_read_drains(change->store, &drains, error) || !store_commit(change->store, error))
        return false;
    if (!drains.count)
        return true;
    if (!store_begin_writing(change->store, error))
        return false;
    LIST_EACH (target, &change->targets) {
        if (!selection_locate(change->store, target, error))
            return false;
        LIST_EACH (host, &target->hosts)
            if (!store_resume(change->store, device_on(target, *host), &change->drains, error))
                return false;
    }
    return tell_of_rest(change, error) && store_commit(change->store, error);
}

bool audit_resume(const struct context *context, const struct strings *targets, struct error *error)
{
    struct change change = {.context = context, .store = context_store(context)};
    bool resumed = read_targets(&change, targets, error) && resume_all(&change, error);
    store_close(change.store);
    if (resumed)
        print_change(&change, "Resumed", ", drained for");
    return resumed;
}
