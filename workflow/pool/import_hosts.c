#include "workflow/pool/import_hosts.h"

#include <strings.h>

#include "base/hostlist.h"
#include "engine/host_name.h"
#include "workflow/agents/launcher.h"
#include "workflow/agents/ssh.h"
#include "workflow/pool/survey.h"

enum { MOST_HOSTS_ASKED = 512 };

struct asked_host {
    const char *name;
    bool is_this_machine;
    struct survey survey;
};

struct host_kind import_hosts_kind(struct arena *arena, const struct machine *machine,
                                   const char *where, struct imported *imported)
{
    struct host_kind kind = machine->kind;
    uint8_t *visible = NEW_ARRAY(arena, uint8_t, kind.visible.count);
    kind.visible = (struct gpu_list){visible, 0};
    for (uint32_t i = 0; i < machine->kind.visible.count; i++) {
        uint8_t gpu = machine->kind.visible.physical[i];
        if (machine->states[gpu].fault)
            import_notice(arena, imported, "%sGPU %u is not offered: %s", where, gpu,
                          machine->states[gpu].fault);
        else
            visible[kind.visible.count++] = gpu;
    }
    if (machine->fabric)
        import_notice(
            arena, imported,
            "%sthis host is in the NVLink domain %s; to use NVLink between its hosts, put "
            "them in one domain, name its level in nvlink_level, and write \"nvlink: all\"",
            where, machine->fabric);
    return kind;
}

static bool prepare(struct arena *arena, const char *name, struct asked_host *host,
                    struct child *child, struct error *error)
{
    const char *own = this_host_name(arena);
    host->name = strcasecmp(name, "localhost") == 0 ? own : name;
    host->is_this_machine = host_names_match(own, host->name);
    if (!host->is_this_machine)
        return ssh_prepare(arena, name, (const char *[]){"survey", NULL}, child, error);
    CHILD_ADD_WORDS(arena, child, THIS_PROGRAM, "survey");
    return true;
}

// NULL if the host has given its survey.
static const char *read_answer(struct arena *arena, struct asked_host *host,
                               const struct timed_child *timed)
{
    struct error error = {.arena = arena};
    if (!timed_child_succeeded(timed) || (!host->is_this_machine && !ssh_output(&timed->output)))
        return host->is_this_machine
                   ? text_format(arena, "its survey %s", timed_child_outcome(arena, timed))
                   : ssh_failure(arena, host->name, timed);
    if (!survey_parse(arena, text_string(&timed->output), &host->survey, &error))
        return error.message;
    return host->survey.problem ? text_printable(arena, host->survey.problem) : NULL;
}

static bool read_answers(struct arena *arena, struct asked_host *hosts,
                         const struct timed_child *children, size_t count, struct error *error)
{
    struct strings answered = {0}, reasons = {0};
    for (size_t i = 0; i < count; i++) {
        const char *why = read_answer(arena, &hosts[i], &children[i]);
        if (why)
            LIST_ADD(arena, &reasons, text_format(arena, "%s: %s", hosts[i].name, why));
        else
            LIST_ADD(arena, &answered, hosts[i].name);
    }
    if (!reasons.count)
        return true;
    error_fail(error, STATUS_SYSTEM, "%zu of %zu host%s could not be read, so there is no cluster file",
               reasons.count, count, text_plural(count));
    LIST_EACH (reason, &reasons)
        error_note(error, "%s", *reason);
    return answered.count && error_help(error, "to do without %s: dpengine import ssh '%s'",
                      reasons.count > 1 ? "them" : "it",
                      hostlist_fold(arena, answered.items, answered.count));
}

static bool are_one_machine(const struct survey *a, const struct survey *b)
{
    const struct gpu_set *ours = a->machine->kind.gpus, *theirs = b->machine->kind.gpus;
    if (ours->count && theirs->count && ours->gpus[0].uuid)
        return text_equal(ours->gpus[0].uuid, theirs->gpus[0].uuid);
    return a->machine_id && text_equal(a->machine_id, b->machine_id);
}

static bool check_distinct(const struct asked_host *hosts, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (are_one_machine(&hosts[earlier].survey, &hosts[i].survey)) {
                error_fail(error, STATUS_INPUT, "%s and %s are one machine", hosts[earlier].name,
                           hosts[i].name);
                return error_help(error, "leave one of them out");
            }
    return true;
}

static struct host_description *describe(struct arena *arena, const struct asked_host *hosts,
                                         size_t count, struct imported *imported)
{
    struct host_description *descriptions = NEW_ARRAY(arena, struct host_description, count);
    struct strings aliases = {0}, without_gpus = {0};
    for (size_t i = 0; i < count; i++) {
        const struct asked_host *host = &hosts[i];
        descriptions[i] = (struct host_description){
            host->name, .kind = import_hosts_kind(arena, host->survey.machine,
                                          text_format(arena, "%s: ", host->name), imported)};
        if (!host_names_match(host->name, host->survey.host))
            LIST_ADD(arena, &aliases, host->name);
        if (!host->survey.machine->kind.gpus->count)
            LIST_ADD(arena, &without_gpus, host->name);
    }
    if (without_gpus.count)
        import_notice(arena, imported, "no GPU was found on %s", import_names(arena, &without_gpus));
    if (aliases.count)
        import_notice(arena, imported,
                      "these are not the hosts' own names, so the ssh of everyone who uses this "
                      "file must know them: %s",
                      import_names(arena, &aliases));
    return descriptions;
}

struct host_description *import_hosts_ask(struct arena *arena, const struct strings *names,
                                          struct imported *imported, struct error *error)
{
    size_t count = names->count;
    int64_t seconds;
    if (count > MOST_HOSTS_ASKED) {
        error_fail(error, STATUS_INPUT, "import ssh asks at most %d hosts, and these are %zu",
                   MOST_HOSTS_ASKED, count);
        error_help(error, "import them in parts, each --into the file of those before");
        return NULL;
    }
    if (!launcher_timeout(&seconds, error))
        return NULL;
    struct asked_host *hosts = NEW_ARRAY(arena, struct asked_host, count);
    struct timed_child *children = NEW_ARRAY(arena, struct timed_child, count);
    for (size_t i = 0; i < count; i++) {
        children[i].deadline_ms = (uint32_t)seconds * 1000;
        if (!prepare(arena, names->items[i], &hosts[i], &children[i].child, error))
            return NULL;
    }
    timed_children_run(arena, children, count);
    return read_answers(arena, hosts, children, count, error) && check_distinct(hosts, count, error)
               ? describe(arena, hosts, count, imported)
               : NULL;
}
