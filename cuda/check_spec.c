#include "cuda/check_spec.h"

#include "cuda/message.h"

// Hosts may run different builds, which must not misread each other.
#define SPEC_FORMAT 2

static json_t *shard_message(const struct shard_view *shard)
{
    json_t *dimensions = json_array();
    for (uint32_t d = 0; d < shard->layout.dimensions; d++)
        json_array_append_new(dimensions, json_pack("[II]", (json_int_t)shard->layout.sizes[d],
                                                    (json_int_t)shard->layout.strides[d]));
    return json_pack("{so sI si}", "dimensions", dimensions, "offset", (json_int_t)shard->offset,
                     "element_size", (int)shard->element_size);
}

static json_t *target_message(const struct check_target *target)
{
    json_t *shards = json_array();
    LIST_EACH (shard, &target->shards)
        json_array_append_new(shards, shard_message(shard));
    return json_pack("{si ss* ss* sI si sI sI so sb sb sb si si sb sb}", "physical",
                     target->physical, "uuid", target->uuid, "model", target->model, "size",
                     (json_int_t)target->size, "share", (int)target->share, "claimed",
                     (json_int_t)target->held_memory, "asked", (json_int_t)target->needed_memory,
                     "shards", shards, "done", target->done, "passed", target->passed, "has_copied",
                     target->has_copied, "nvml_index", (int)target->nvml_index, "switch_links",
                     (int)target->switch_links, "needs_nvlink", target->needs_nvlink, "in_use",
                     target->in_use);
}

const char *check_spec_text(struct arena *arena, const struct check_spec *spec)
{
    json_t *targets = json_array(), *pairs = json_array();
    LIST_EACH (target, &spec->targets)
        json_array_append_new(targets, target_message(target));
    LIST_EACH (pair, &spec->pairs)
        json_array_append_new(pairs, json_pack("[iiii]", (int)pair->a, (int)pair->b,
                                               (int)pair->lanes, (int)pair->lane_speed));
    return message_text(
        arena, json_pack("{si ss sb sb sb sb sb sb sb so so}", "format", SPEC_FORMAT, "host",
                         spec->host, "full", spec->full, "in_use", spec->in_use, "running",
                         spec->running, "processes_are_known", spec->processes_are_known,
                         "pcie_is_staged", spec->pcie_is_staged, "spans_hosts", spec->spans_hosts,
                         "lists_ports", spec->lists_ports, "targets", targets, "pairs", pairs));
}

static uint64_t integer_at(const json_t *array, size_t index)
{
    return (uint64_t)json_integer_value(json_array_get(array, index));
}

static bool read_shard(const json_t *message, struct shard_view *shard)
{
    const json_t *dimensions = json_object_get(message, "dimensions");
    size_t count = json_array_size(dimensions);
    int64_t size = message_integer(message, "element_size");
    if (count < 1 || count > MAX_DIMENSIONS || size < 1 || size > 16 || (size & (size - 1)))
        return false;
    *shard = (struct shard_view){.layout.dimensions = count,
                                 .offset = message_integer(message, "offset"),
                                 .elements = 1,
                                 .element_size = size};
    for (size_t d = 0; d < count; d++) {
        shard->layout.sizes[d] = integer_at(json_array_get(dimensions, d), 0);
        shard->layout.strides[d] = integer_at(json_array_get(dimensions, d), 1);
        if (__builtin_mul_overflow(shard->elements, shard->layout.sizes[d], &shard->elements))
            return false;
    }
    return shard->elements > 0 && shard->elements <= (uint64_t)(INT64_MAX / size);
}

static bool read_target(struct arena *arena, const json_t *message, struct check_target *target)
{
    *target = (struct check_target){
        .physical = message_integer(message, "physical"),
        .uuid = message_string(arena, message, "uuid"),
        .model = message_string(arena, message, "model"),
        .size = message_integer(message, "size"),
        .share = message_integer(message, "share"),
        .held_memory = message_integer(message, "claimed"),
        .needed_memory = message_integer(message, "asked"),
        .done = message_flag(message, "done"),
        .passed = message_flag(message, "passed"),
        .has_copied = message_flag(message, "has_copied"),
        .needs_nvlink = message_flag(message, "needs_nvlink"),
        .nvml_index = message_integer(message, "nvml_index"),
        .switch_links = message_integer(message, "switch_links"),
        .in_use = message_flag(message, "in_use"),
    };
    const json_t *shards = json_object_get(message, "shards");
    for (size_t i = 0; i < json_array_size(shards); i++) {
        struct shard_view shard;
        if (!read_shard(json_array_get(shards, i), &shard))
            return false;
        LIST_ADD(arena, &target->shards, shard);
    }
    return target->physical >= NO_GPU && target->physical < MAX_GPUS;
}

static bool read_spec(struct arena *arena, const json_t *message, struct check_spec *spec)
{
    *spec = (struct check_spec){
        .host = message_string(arena, message, "host"),
        .full = message_flag(message, "full"),
        .in_use = message_flag(message, "in_use"),
        .running = message_flag(message, "running"),
        .processes_are_known = message_flag(message, "processes_are_known"),
        .pcie_is_staged = message_flag(message, "pcie_is_staged"),
        .spans_hosts = message_flag(message, "spans_hosts"),
        .lists_ports = message_flag(message, "lists_ports"),
    };
    const json_t *targets = json_object_get(message, "targets");
    size_t count = json_array_size(targets);
    if (message_integer(message, "format") != SPEC_FORMAT || !spec->host || count < 1 ||
        count > MAX_GPUS + 1)
        return false;
    for (size_t i = 0; i < count; i++) {
        struct check_target target;
        if (!read_target(arena, json_array_get(targets, i), &target))
            return false;
        LIST_ADD(arena, &spec->targets, target);
    }
    const json_t *pairs = json_object_get(message, "pairs");
    for (size_t i = 0; i < json_array_size(pairs); i++) {
        const json_t *ends = json_array_get(pairs, i);
        struct gpu_pair pair = {integer_at(ends, 0), integer_at(ends, 1), integer_at(ends, 2),
                                integer_at(ends, 3)};
        if (pair.a >= count || pair.b >= count || pair.a == pair.b)
            return false;
        LIST_ADD(arena, &spec->pairs, pair);
    }
    return true;
}

bool check_spec_parse(struct arena *arena, const char *text, struct check_spec *spec,
                      struct error *error)
{
    json_t *message = json_loads(text, 0, NULL);
    bool understood = read_spec(arena, message, spec);
    json_decref(message);
    if (understood)
        return true;
    error_fail(error, STATUS_SYSTEM, "the order to check devices makes no sense here");
    return error_help(error, "install the same version of dpengine on every host");
}
