#include "workflow/holds/lease.h"

#include <jansson.h>
#include <string.h>

#include "engine/held.h"
#include "os/clock.h"
#include "report/escape.h"
#include "workflow/holds/run_identity.h"

struct leased_gpu leased_gpu_of(const struct cluster *cluster, struct device gpu)
{
    const struct gpu *described = cluster_gpu(cluster, gpu);
    struct device parent = {gpu.host, (int16_t)described->mig_parent, 0};
    return (struct leased_gpu){cluster_device_ref(cluster, gpu),
                               cluster_device_ref(cluster, parent), .memory = described->memory};
}

struct lease *leases_of_plan(struct arena *arena, const struct plan *plan)
{
    const struct cluster *cluster = plan->cluster;
    struct usage *taken = usage_new(arena, cluster);
    plan_hold(plan, taken, 0);
    struct lease *leases = NEW_ARRAY(arena, struct lease, cluster->hosts.count);
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        const struct gpu_use *uses = taken->hosts[host].gpus;
        for (uint32_t i = 0; uses && i < cluster_kind(cluster, host)->gpus->count; i++) {
            if (!uses[i].share)
                continue;
            struct leased_gpu gpu = leased_gpu_of(cluster, (struct device){host, (int16_t)i, 0});
            gpu.amount = (struct gpu_amount){uses[i].share, uses[i].memory};
            LIST_ADD(arena, &leases[host].gpus, gpu);
        }
    }
    return leases;
}

bool lease_keeps_all(const struct lease *entry)
{
    LIST_EACH (gpu, &entry->gpus)
        if (gpu->is_ceded)
            return false;
    return entry->waiting && !entry->place.is_stuck;
}

void lease_note_waking(struct lease *entry)
{
    entry->place.is_woken = true;
    entry->place.may_cede_again |= !lease_keeps_all(entry);
    entry->place.is_stuck = false;
    LIST_EACH (gpu, &entry->gpus)
        gpu->is_ceded = false;
}

int64_t leases_next_time(const struct leases *leases)
{
    int64_t now = clock_now_ns();
    return MAX(now, MIN(leases->latest, INT64_MAX - 1) + 1);
}

void lease_add_to_usage(const struct lease *lease, struct usage *usage, int64_t holder)
{
    LIST_EACH (gpu, &lease->gpus) {
        struct held_gpu held = {gpu->device.uuid, gpu->parent.uuid, gpu->device.physical,
                                gpu->parent.physical, gpu->amount};
        held_host_add_to_usage(&(struct held_host){gpu->device.host, .gpus = &held, 1, HOST_HERE},
                               usage, holder);
    }
}

const char *lease_subject(struct arena *arena, const struct lease *lease)
{
    return text_format(arena, "%s's %s \"%s\"", lease->user, lease->marker ? "held plan" : "run",
                       text_printable(arena, lease->name));
}

struct cluster *lease_cluster(struct arena *arena, const struct lease *lease)
{
    int32_t last = NO_GPU;
    LIST_EACH (gpu, &lease->gpus)
        last = MAX(last, MAX(gpu->device.physical, gpu->parent.physical));
    struct gpu_set *set = gpu_set_new(arena, (uint32_t)(last + 1));
    LIST_EACH (gpu, &lease->gpus) {
        struct gpu *described = &set->gpus[gpu->device.physical];
        described->uuid = gpu->device.uuid;
        described->memory = gpu->memory;
        described->mig_parent = gpu->parent.physical;
        if (gpu->parent.physical != NO_GPU) {
            set->gpus[gpu->parent.physical].uuid = gpu->parent.uuid;
            set->gpus[gpu->parent.physical].partitioned = true;
        }
    }
    gpu_set_finish(set);
    struct cluster *cluster = cluster_new(arena);
    uint32_t kind = cluster_add_kind(arena, cluster, host_kind_plain(arena, set));
    cluster_add_host(arena, cluster,
                     (struct host){lease->gpus.items->device.host, kind, ROOT_DOMAIN});
    return cluster;
}

static void add_text(struct text *json, const char *key, const char *value)
{
    if (value)
        text_add_format(json, "\"%s\":\"%s\",", key, escape_json(json->arena, value));
}

static void add_number(struct text *json, const char *key, int64_t value)
{
    if (value)
        text_add_format(json, "\"%s\":%jd,", key, (intmax_t)value);
}

static void add_place(struct text *json, const struct queue_place *place)
{
    add_number(json, "turn", place->turn);
    add_number(json, "spans", place->spans);
    add_number(json, "held_plan", place->has_held_plan);
    add_number(json, "stuck", place->is_stuck);
    add_number(json, "asleep", place->is_asleep);
    add_number(json, "wants", place->wanted_shares);
    add_number(json, "pid", place->pid);
    add_number(json, "pid_namespace", place->pid_namespace);
    add_number(json, "shape", (int64_t)(place->shape & INT64_MAX));
    add_number(json, "behind", (int64_t)place->behind);
}

// Other users may run other versions of the program, so keys may be added but never renamed.
const char *lease_text(struct arena *arena, const struct lease *lease)
{
    struct text json = {.arena = arena};
    text_add_string(&json, "{");
    add_text(&json, "mark", lease->run_identity);
    add_text(&json, "name", lease->name);
    add_text(&json, "queue", lease->queue);
    add_text(&json, "store", lease->store);
    add_text(&json, "command", lease->command);
    add_number(&json, "id", lease->id);
    if (lease->waiting || lease->queue)
        add_place(&json, &lease->place);
    text_add_format(&json, "\"since\":%jd,\"waiting\":%s,\"gpus\":[", (intmax_t)lease->since,
                    lease->waiting ? "true" : "false");
    LIST_EACH (gpu, &lease->gpus) {
        text_add_string(&json, gpu == lease->gpus.items ? "{" : ",{");
        add_text(&json, "host", gpu->device.host);
        add_text(&json, "uuid", gpu->device.uuid);
        add_text(&json, "parent_uuid", gpu->parent.uuid);
        add_number(&json, "ceded", gpu->is_ceded);
        if (gpu->parent.physical != NO_GPU)
            text_add_format(&json, "\"parent\":%d,", gpu->parent.physical);
        text_add_format(&json, "\"physical\":%d,\"share\":%u,\"memory\":%ju,\"of\":%ju}",
                        gpu->device.physical, gpu->amount.share,
                        (uintmax_t)MIN(gpu->amount.memory, INT64_MAX), (uintmax_t)gpu->memory);
    }
    text_add_string(&json, "],\"ports\":[");
    LIST_EACH (port, &lease->ports)
        text_add_format(&json, "%s%u", port == lease->ports.items ? "" : ",", *port);
    text_add_string(&json, "]}");
    return text_string(&json);
}

static const char *copy_of(struct arena *arena, const char *text)
{
    return text ? text_copy(arena, text, strlen(text)) : NULL;
}

// For keys that a lease need not have.
static const char *text_at(struct arena *arena, const json_t *json, const char *key)
{
    return copy_of(arena, json_string_value(json_object_get(json, key)));
}

static int64_t number_at(const json_t *json, const char *key)
{
    return MAX(json_integer_value(json_object_get(json, key)), 0);
}

static bool parse_gpu(struct arena *arena, json_t *json, struct lease *lease)
{
    const char *host, *uuid = NULL, *parent_uuid = NULL;
    json_int_t physical, parent = NO_GPU, share, memory, whole;
    if (json_unpack(json, "{s:s, s?s, s?s, s:I, s?I, s:I, s:I, s:I}", "host", &host, "uuid", &uuid,
                    "parent_uuid", &parent_uuid, "physical", &physical, "parent", &parent, "share",
                    &share, "memory", &memory, "of", &whole) != 0)
        return false;
    if (physical < 0 || physical >= MAX_GPUS || parent < NO_GPU || parent >= MAX_GPUS ||
        share < 0 || share > WHOLE_GPU || memory < 0 || whole < 0 || lease->gpus.count == MAX_GPUS)
        return false;
    host = copy_of(arena, host);
    LIST_ADD(arena, &lease->gpus,
             (struct leased_gpu){{host, copy_of(arena, uuid), (int32_t)physical},
                                 {host, copy_of(arena, parent_uuid), (int32_t)parent},
                                 {(uint32_t)share, memory},
                                 whole,
                                 number_at(json, "ceded")});
    return true;
}

static struct queue_place parse_place(const json_t *json)
{
    return (struct queue_place){.turn = number_at(json, "turn"),
                                .shape = (uint64_t)number_at(json, "shape"),
                                .spans = number_at(json, "spans"),
                                .has_held_plan = number_at(json, "held_plan"),
                                .is_stuck = number_at(json, "stuck"),
                                .is_asleep = number_at(json, "asleep"),
                                .wanted_shares = number_at(json, "wants"),
                                .pid = number_at(json, "pid"),
                                .pid_namespace = number_at(json, "pid_namespace"),
                                .behind = (size_t)MIN(number_at(json, "behind"), INT32_MAX)};
}

// The end of a longer lease may follow, for a moment after a file is rewritten.
bool lease_parse(struct arena *arena, const char *text, struct lease *lease)
{
    json_t *json = json_loads(text, JSON_DISABLE_EOF_CHECK, NULL), *gpus = NULL, *ports = NULL;
    const char *run_identity, *name, *queue = NULL;
    json_int_t since;
    int waiting;
    bool ok = json && json_unpack(json, "{s:s, s:s, s?s, s:I, s:b, s:o, s:o}", "mark",
                                  &run_identity, "name", &name, "queue", &queue, "since", &since,
                                  "waiting", &waiting, "gpus", &gpus, "ports", &ports) == 0;
    if (ok)
        *lease = (struct lease){.run_identity = copy_of(arena, run_identity),
                                .name = copy_of(arena, name),
                                .queue = copy_of(arena, queue),
                                .store = text_at(arena, json, "store"),
                                .id = number_at(json, "id"),
                                .command = text_at(arena, json, "command"),
                                .since = since,
                                .waiting = waiting,
                                .place = parse_place(json)};
    for (size_t i = 0; ok && i < json_array_size(gpus); i++)
        ok = parse_gpu(arena, json_array_get(gpus, i), lease);
    for (size_t i = 0; ok && i < json_array_size(ports); i++)
        LIST_ADD(arena, &lease->ports, (uint16_t)json_integer_value(json_array_get(ports, i)));
    json_decref(json);
    return ok && run_identity_number(lease->run_identity);
}
