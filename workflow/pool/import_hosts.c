#include "workflow/pool/import_hosts.h"

#include <strings.h>

#include "base/hostlist.h"
#include "config/import/inventory.h"
#include "engine/host_name.h"
#include "workflow/pool/pool.h"

enum { MOST_HOSTS_ASKED = 512 };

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

static bool check_answers(struct arena *arena, const struct boxes *boxes, struct error *error)
{
    size_t count = boxes->count;
    struct strings answered = {0}, reasons = {0};
    LIST_EACH (box, boxes) {
        const char *why = box->survey ? box->survey->problem : box->why_silent;
        if (why)
            LIST_ADD(arena, &reasons,
                     text_format(arena, "%s: %s", box->name, text_printable(arena, why)));
        else
            LIST_ADD(arena, &answered, box->name);
    }
    if (!reasons.count)
        return true;
    error_fail(error, STATUS_SYSTEM,
               "%zu of %zu host%s could not be read, so there is no cluster file", reasons.count,
               count, text_plural(count));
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

static bool check_distinct(const struct box *hosts, size_t count, struct error *error)
{
    for (size_t i = 0; i < count; i++)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (are_one_machine(hosts[earlier].survey, hosts[i].survey)) {
                error_fail(error, STATUS_INPUT, "%s and %s are one machine", hosts[earlier].name,
                           hosts[i].name);
                return error_help(error, "leave one of them out");
            }
    return true;
}

// The survey's own memory goes with the pool.
static const struct machine *machine_of(struct arena *arena, const struct box *box,
                                        struct error *error)
{
    struct survey copy;
    return survey_parse(arena, survey_text(arena, box->survey), &copy, error) ? copy.machine : NULL;
}

static bool describe(struct arena *arena, const struct boxes *boxes, struct imported *imported,
                     struct error *error)
{
    struct inventory inventory = inventory_new(arena, (struct strings){0});
    inventory.cluster->launcher = CLUSTER_LAUNCHER_SSH;
    struct strings aliases = {0}, without_gpus = {0};
    LIST_EACH (box, boxes) {
        const char *name = box->name, *where = text_format(arena, "%s: ", name);
        const struct machine *machine = machine_of(arena, box, error);
        if (!machine)
            return false;
        struct host_description host = {name,
                                        .kind = import_hosts_kind(arena, machine, where, imported)};
        inventory_add_alike(&inventory, &host, &(struct strings){&name, 1, 1}, imported);
        if (!host_names_match(name, box->survey->host))
            LIST_ADD(arena, &aliases, name);
        if (!machine->kind.gpus->count)
            LIST_ADD(arena, &without_gpus, name);
    }
    if (without_gpus.count)
        import_notice(arena, imported, "no GPU was found on %s",
                      import_names(arena, &without_gpus));
    if (aliases.count)
        import_notice(arena, imported,
                      "these are not the hosts' own names, so the ssh of everyone who uses this "
                      "file must know them: %s",
                      import_names(arena, &aliases));
    return inventory_finish(&inventory, imported, error);
}

static struct cluster *cluster_of_names(const struct context *context, const struct strings *names)
{
    struct arena *arena = context->arena;
    struct cluster *cluster = cluster_new(arena);
    uint32_t kind = cluster_add_kind(arena, cluster, host_kind_plain(arena, gpu_set_new(arena, 0)));
    LIST_EACH (given, names) {
        const char *name = strcasecmp(*given, "localhost") == 0 ? context->host : *given;
        if (cluster_add_host(arena, cluster, (struct host){name, kind, ROOT_DOMAIN}) &&
            host_names_match(context->host, name))
            cluster->local_host = (uint32_t)cluster->hosts.count - 1;
    }
    return cluster;
}

bool import_hosts_ask(struct arena *arena, const struct strings *names, struct imported *imported,
                      struct error *error)
{
    if (names->count > MOST_HOSTS_ASKED) {
        error_fail(error, STATUS_INPUT, "import ssh asks at most %d hosts, and these are %zu",
                   MOST_HOSTS_ASKED, names->count);
        return error_help(error, "import them in parts, each --into the file of those before");
    }
    const struct context *context = context_new(arena, NULL, error);
    struct pool *pool =
        context ? pool_open(context, cluster_of_names(context, names), error) : NULL;
    if (!pool)
        return false;
    pool_survey(pool);
    const struct boxes *boxes = pool_boxes(pool);
    bool is_whole = check_answers(arena, boxes, error) &&
                    check_distinct(boxes->items, boxes->count, error) &&
                    describe(arena, boxes, imported, error);
    pool_close(pool);
    return is_whole;
}
