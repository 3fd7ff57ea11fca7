#include "workflow/holds/lease.h"

#include <jansson.h>
#include <string.h>

#include "report/escape.h"
#include "workflow/holds/run_identity.h"

struct lease *leases_of_plan(struct arena *arena, const struct plan *plan)
{
    const struct cluster *cluster = plan->cluster;
    struct usage *taken = usage_new(arena, cluster);
    plan_hold(plan, taken, 0);
    struct lease *leases = NEW_ARRAY(arena, struct lease, cluster->hosts.count);
    for (uint32_t host = 0; host < cluster->hosts.count; host++) {
        const struct gpu_use *uses = taken->hosts[host].gpus;
        for (uint32_t i = 0; uses && i < cluster_kind(cluster, host)->gpus->count; i++) {
            struct device gpu = {host, (int16_t)i, 0};
            if (uses[i].share)
                LIST_ADD(arena, &leases[host].gpus,
                         (struct leased_gpu){cluster_device_ref(cluster, gpu),
                                             {uses[i].share, uses[i].memory},
                                             cluster_gpu(cluster, gpu)->memory});
        }
    }
    return leases;
}

static void add_text(struct text *json, const char *key, const char *value)
{
    if (value)
        text_add_format(json, "\"%s\":\"%s\",", key, escape_json(json->arena, value));
}

// Other users may run other versions of the program, so keys may be added but never renamed.
const char *lease_text(struct arena *arena, const struct lease *lease)
{
    struct text json = {.arena = arena};
    text_add_string(&json, "{");
    add_text(&json, "mark", lease->run_identity);
    add_text(&json, "name", lease->name);
    add_text(&json, "queue", lease->queue);
    text_add_format(&json, "\"since\":%jd,\"waiting\":%s,\"gpus\":[", (intmax_t)lease->since,
                    lease->waiting ? "true" : "false");
    LIST_EACH (gpu, &lease->gpus) {
        text_add_string(&json, gpu == lease->gpus.items ? "{" : ",{");
        add_text(&json, "host", gpu->device.host);
        add_text(&json, "uuid", gpu->device.uuid);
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

static bool parse_gpu(struct arena *arena, json_t *json, struct lease *lease)
{
    const char *host, *uuid = NULL;
    json_int_t physical, share, memory, whole;
    if (json_unpack(json, "{s:s, s?s, s:I, s:I, s:I, s:I}", "host", &host, "uuid", &uuid,
                    "physical", &physical, "share", &share, "memory", &memory, "of", &whole) != 0 ||
        physical < 0 || physical >= MAX_GPUS || share < 0 || share > WHOLE_GPU || memory < 0 ||
        whole < 0)
        return false;
    struct device_ref device = {copy_of(arena, host), copy_of(arena, uuid), (int32_t)physical};
    LIST_ADD(arena, &lease->gpus, (struct leased_gpu){device, {(uint32_t)share, memory}, whole});
    return true;
}

bool lease_parse(struct arena *arena, const char *text, struct lease *lease)
{
    json_t *json = json_loads(text, 0, NULL), *gpus = NULL, *ports = NULL;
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
                                .since = since,
                                .waiting = waiting};
    for (size_t i = 0; ok && i < json_array_size(gpus); i++)
        ok = parse_gpu(arena, json_array_get(gpus, i), lease);
    for (size_t i = 0; ok && i < json_array_size(ports); i++)
        LIST_ADD(arena, &lease->ports, (uint16_t)json_integer_value(json_array_get(ports, i)));
    json_decref(json);
    return ok && run_identity_number(lease->run_identity);
}
