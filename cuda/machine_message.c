#include "cuda/machine_message.h"

#include "cuda/message.h"

// Boxes may run different versions of the program, so keys may be added but never renamed.

json_t *gpu_activity_message(struct gpu_activity activity)
{
    return json_pack("{sI si sI sI sI sI}", "memory_used", (json_int_t)activity.memory_used,
                     "utilisation", activity.utilisation, "idle_ms", (json_int_t)activity.idle_ms,
                     "work_ago_ms", (json_int_t)activity.work_ago_ms, "energy",
                     (json_int_t)activity.millijoules, "power", (json_int_t)activity.milliwatts);
}

static int64_t number_within(const json_t *message, const char *key, int64_t least, int64_t most)
{
    int64_t number = message_integer(message, key);
    return MIN(MAX(number, least), most);
}

static uint64_t amount(const json_t *message, const char *key)
{
    return (uint64_t)number_within(message, key, 0, INT64_C(1) << 53);
}

static struct gpu_activity read_activity(const json_t *message)
{
    if (!message)
        return GPU_ACTIVITY_UNKNOWN;
    return (struct gpu_activity){
        .memory_used = number_within(message, "memory_used", NOT_MEASURED, INT64_C(1) << 53),
        .utilisation = (int32_t)number_within(message, "utilisation", NOT_MEASURED, 100),
        .idle_ms = (int64_t)amount(message, "idle_ms"),
        .work_ago_ms = (int64_t)amount(message, "work_ago_ms"),
        .millijoules = (int64_t)amount(message, "energy"),
        .milliwatts = (int64_t)amount(message, "power"),
    };
}

static json_t *processes_message(const struct gpu_state *state)
{
    json_t *message = json_array();
    LIST_EACH (process, &state->processes)
        json_array_append_new(message, json_pack("{si sI so* so* so*}", "pid", process->pid,
                                                 "memory", (json_int_t)process->memory, "user",
                                                 message_of_string(process->user), "name",
                                                 message_of_string(process->name), "command",
                                                 message_of_string(process->command)));
    return message;
}

static json_t *gpu_message(const struct gpu *gpu, const struct gpu_state *state)
{
    return json_pack("{ss* ss* ss* ss* sI si si sb sI sI ss* si ss* sb si si so so}", "model",
                     gpu->model, "uuid", gpu->uuid, "cpus", gpu->cpu_affinity, "nic", gpu->nic,
                     "memory", (json_int_t)gpu->memory, "numa", gpu->numa, "parent",
                     gpu->mig_parent, "partitioned", gpu->partitioned, "nvlink_speed",
                     (json_int_t)gpu->nvlink_speed, "pcie_speed", (json_int_t)gpu->pcie_speed,
                     "fault", state->fault, "index", (int)state->nvml_index, "address",
                     state->address, "has_nvlink", state->has_nvlink, "switch_links",
                     (int)state->switch_links, "link_speed", (int)state->nvlink_speed, "processes",
                     processes_message(state), "activity", gpu_activity_message(state->activity));
}

static void read_gpu(struct arena *arena, const json_t *message, struct gpu *gpu,
                     struct gpu_state *state)
{
    *gpu = (struct gpu){
        .model = message_string(arena, message, "model"),
        .uuid = message_string(arena, message, "uuid"),
        .cpu_affinity = message_string(arena, message, "cpus"),
        .nic = message_string(arena, message, "nic"),
        .memory = amount(message, "memory"),
        .numa = (int32_t)number_within(message, "numa", -1, INT16_MAX),
        .mig_parent = (int32_t)number_within(message, "parent", NO_GPU, MAX_GPUS),
        .partitioned = message_flag(message, "partitioned"),
        .nvlink_speed = amount(message, "nvlink_speed"),
        .pcie_speed = amount(message, "pcie_speed"),
    };
    state->fault = message_string(arena, message, "fault");
    state->nvml_index = message_integer(message, "index");
    state->address = message_string(arena, message, "address");
    state->has_nvlink = message_flag(message, "has_nvlink");
    state->switch_links = message_integer(message, "switch_links");
    state->nvlink_speed = message_integer(message, "link_speed");
    state->activity = read_activity(json_object_get(message, "activity"));
    const json_t *processes = json_object_get(message, "processes");
    for (size_t i = 0; i < json_array_size(processes); i++) {
        const json_t *entry = json_array_get(processes, i);
        LIST_ADD(arena, &state->processes,
                 (struct gpu_process){.pid = (int32_t)message_integer(entry, "pid"),
                                      .memory = amount(entry, "memory"),
                                      .user = message_string(arena, entry, "user"),
                                      .name = message_string(arena, entry, "name"),
                                      .command = message_string(arena, entry, "command"),
                                      .draws = message_flag(entry, "draws")});
    }
}

static json_t *bytes_message(const uint8_t *bytes, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; bytes && i < count; i++)
        json_array_append_new(array, json_integer(bytes[i]));
    return array;
}

static uint8_t *read_bytes(struct arena *arena, const json_t *array)
{
    uint8_t *bytes = NEW_ARRAY(arena, uint8_t, json_array_size(array));
    for (size_t i = 0; i < json_array_size(array); i++)
        bytes[i] = (uint8_t)json_integer_value(json_array_get(array, i));
    return bytes;
}

json_t *machine_message(const struct machine *machine)
{
    const struct host_kind *kind = &machine->kind;
    const struct gpu_set *set = kind->gpus;
    json_t *gpus = json_array();
    for (uint32_t i = 0; i < set->count; i++)
        json_array_append_new(gpus, gpu_message(&set->gpus[i], &machine->states[i]));
    return json_pack("{ss* ss* so so sb so si sI sI sI}", "driver", machine->driver, "fabric",
                     machine->fabric, "gpus", gpus, "links",
                     bytes_message(set->links, (size_t)set->count * set->count), "switched",
                     set->nvlink_all, "order",
                     bytes_message(machine->cuda_order.physical, machine->cuda_order.count), "nics",
                     (int)kind->nics.count, "nic_speed", (json_int_t)kind->nics.speed, "cpus",
                     (json_int_t)kind->cpus, "memory", (json_int_t)kind->memory);
}

struct machine *machine_from_message(struct arena *arena, const json_t *message)
{
    const json_t *gpus = json_object_get(message, "gpus");
    const json_t *links = json_object_get(message, "links");
    const json_t *order = json_object_get(message, "order");
    size_t count = json_array_size(gpus);
    if (count > MAX_GPUS || json_array_size(order) > count ||
        (json_array_size(links) && json_array_size(links) != count * count))
        return NULL;

    struct machine *machine = NEW(arena, struct machine);
    struct gpu_set *set = gpu_set_new(arena, count);
    machine->states = NEW_ARRAY(arena, struct gpu_state, count);
    machine->cuda_order = (struct gpu_list){read_bytes(arena, order), json_array_size(order)};
    for (uint32_t i = 0; i < count; i++) {
        read_gpu(arena, json_array_get(gpus, i), &set->gpus[i], &machine->states[i]);
        if (set->gpus[i].mig_parent >= (int32_t)i ||
            (i < machine->cuda_order.count && machine->cuda_order.physical[i] >= count))
            return NULL;
    }
    if (json_array_size(links))
        set->links = read_bytes(arena, links);
    set->nvlink_all = message_flag(message, "switched");
    gpu_set_finish(set);

    machine->kind = host_kind_plain(arena, set);
    machine->kind.cpus = amount(message, "cpus");
    machine->kind.memory = amount(message, "memory");
    machine->kind.nics = (struct nics){(uint32_t)number_within(message, "nics", 0, MAX_GPUS),
                                       amount(message, "nic_speed")};
    machine->fabric = message_string(arena, message, "fabric");
    machine->driver = message_string(arena, message, "driver");
    return machine;
}
