#include "cuda/worker/discovery.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/number_list.h"
#include "cuda/machine_message.h"
#include "cuda/message.h"
#include "cuda/network.h"
#include "cuda/sysfs.h"
#include "engine/gpu_speed.h"

enum { MASK_WORDS = 64, WORD_BITS = CHAR_BIT * sizeof(long) };

static struct number_list bits_set(struct arena *arena, const unsigned long *mask)
{
    struct number_list numbers = {0};
    for (uint32_t bit = 0; bit < MASK_WORDS * WORD_BITS; bit++)
        if (mask[bit / WORD_BITS] >> bit % WORD_BITS & 1)
            LIST_ADD(arena, &numbers, bit);
    return numbers;
}

static void find_place(struct gpu_discovery *discovery, uint32_t i)
{
    const struct nvml *nvml = &discovery->nvml;
    nvml_device device = discovery->handles[i];
    unsigned long cpu_mask[MASK_WORDS] = {0}, node_mask[MASK_WORDS] = {0};
    NVML(nvml, near_cpus, device, MASK_WORDS, cpu_mask);
    NVML(nvml, near_memory, device, MASK_WORDS, node_mask, NVML_NUMA_NODES);
    struct number_list cpus = bits_set(discovery->arena, cpu_mask);
    struct number_list nodes = bits_set(discovery->arena, node_mask);
    if (cpus.count > 0)
        discovery->gpus[i].cpu_affinity =
            hostlist_fold_numbers(discovery->arena, cpus.items, cpus.count);
    if (nodes.count > 0)
        discovery->gpus[i].numa = (int32_t)nodes.items[0];
    nvml_pci pci = {0};
    if (NVML(nvml, pci, device, &pci) == 0)
        discovery->addresses[i] = pci_address(discovery->arena, &pci);
    // An idle GPU slows and narrows its link, so ask for the best that it and this host can do.
    unsigned generation = 0, lanes = 0;
    NVML(nvml, best_pcie_generation, device, &generation);
    NVML(nvml, best_pcie_width, device, &lanes);
    discovery->gpus[i].pcie_speed = pcie_link_speed(generation, lanes);
}

// Under WSL2, some releases of NVML give garbage for a name.
static const char *readable_name(struct arena *arena, const char *name)
{
    const char *copy = text_printable(arena, name);
    return *name && text_equal(copy, name) ? copy : NULL;
}

// Adds a GPU or a MIG instance. `code` is what came of asking for its handle.
static uint32_t add_device(struct gpu_discovery *discovery, struct gpu gpu, nvml_device device,
                           unsigned code)
{
    const struct nvml *nvml = &discovery->nvml;
    char text[NVML_TEXT_SIZE + 1] = "";
    uint32_t i = discovery->count++;
    if (code == 0 && (code = NVML(nvml, uuid, device, text, sizeof text - 1)) == 0) {
        gpu.uuid = gpu_uuid_with_prefix(discovery->arena, text_printable(discovery->arena, text));
        if (NVML(nvml, name, device, text, sizeof text - 1) == 0)
            gpu.model = readable_name(discovery->arena, text);
        nvml_memory memory = {0};
        unsigned memory_code = NVML(nvml, memory, device, &memory);
        gpu.memory = memory_code == 0 ? memory.total : 0;
        // A GPU that has no memory of its own, such as GB10, uses the host's.
        if (memory_code == NVML_NOT_SUPPORTED)
            gpu.memory = sysfs_physical_memory();
        if (memory_code == NVML_LOST || memory_code == NVML_NEEDS_RESET)
            code = memory_code;
    }
    if (code != 0)
        discovery->faults[i] =
            text_format(discovery->arena, "the driver cannot reach it: %s", nvml->error_text(code));
    discovery->gpus[i] = gpu;
    discovery->handles[i] = device;
    return i;
}

static void add_instances(struct gpu_discovery *discovery, uint32_t parent)
{
    const struct nvml *nvml = &discovery->nvml;
    nvml_device device = discovery->handles[parent];
    unsigned enabled = 0, pending = 0, slots = 0;
    if (discovery->faults[parent] || NVML(nvml, mig_mode, device, &enabled, &pending) != 0 ||
        !enabled)
        return;

    struct gpu instance = discovery->gpus[parent];
    instance.mig_parent = (int32_t)parent;
    instance.uuid = NULL;
    discovery->gpus[parent].partitioned = true;
    NVML(nvml, mig_slots, device, &slots);
    for (unsigned slot = 0; slot < slots && discovery->count < MAX_GPUS; slot++) {
        nvml_device handle = NULL;
        if (NVML(nvml, mig_device, device, slot, &handle) == 0)
            discovery->indices[add_device(discovery, instance, handle, 0)] =
                discovery->indices[parent];
    }
}

static bool find_gpus(struct gpu_discovery *discovery, struct error *error)
{
    const struct nvml *nvml = &discovery->nvml;
    unsigned count = 0, code = NVML(nvml, count, &count);
    if (code != 0)
        return error_fail(error, STATUS_SYSTEM, "NVML cannot count the GPUs: %s",
                          nvml->error_text(code));
    for (unsigned index = 0; index < count && discovery->count < MAX_GPUS; index++) {
        message_send_step(text_format(discovery->arena, "reading GPU %u", index), 0, true);
        nvml_device device = NULL;
        code = NVML(nvml, device, index, &device);
        // A container or a control group keeps it from us, and nvidia-smi does not number it.
        if (code == NVML_NO_PERMISSION || code == NVML_BLOCKED)
            continue;
        uint32_t i = add_device(discovery, GPU_UNKNOWN, device, code);
        discovery->indices[i] = index;
        if (!discovery->faults[i] && discovery->mode != DISCOVERY_FOR_WATCH)
            find_place(discovery, i);
    }
    discovery->whole = discovery->count;
    if (discovery->mode != DISCOVERY_FOR_WATCH)
        discovery->nics =
            network_find_nics(discovery->arena, sysfs_hardware_root(), discovery->addresses,
                              discovery->gpus, discovery->whole);
    for (uint32_t i = 0; i < discovery->whole; i++)
        add_instances(discovery, i);
    return true;
}

struct nvml_processes {
    LIST_FIELDS(nvml_process);
};

static struct nvml_processes list_processes(struct arena *arena, nvml_device device,
                                            unsigned (*list)(nvml_device, unsigned *,
                                                             nvml_process *))
{
    unsigned code = NVML_TOO_SMALL, count = 32;
    nvml_process *items = NULL;
    for (int tries = 0; list && code == NVML_TOO_SMALL && tries < 8; tries++) {
        count *= 2;
        items = NEW_ARRAY(arena, nvml_process, count);
        code = list(device, &count, items);
    }
    return (struct nvml_processes){.items = items, .count = code == 0 ? count : 0};
}

static bool has_process(struct nvml_processes processes, unsigned pid)
{
    LIST_EACH (process, &processes)
        if (process->pid == pid)
            return true;
    return false;
}

static json_t *processes_message(const struct gpu_discovery *discovery, uint32_t i)
{
    const struct nvml *nvml = &discovery->nvml;
    nvml_device device = discovery->handles[i];
    json_t *message = json_array();
    if (discovery->faults[i] || discovery->gpus[i].partitioned)
        return message;

    struct nvml_processes drawing = list_processes(discovery->arena, device, nvml->drawing);
    struct nvml_processes lists[] = {list_processes(discovery->arena, device, nvml->computing),
                                     list_processes(discovery->arena, device, nvml->mps_clients)};
    for (size_t list = 0; list < COUNT_OF(lists); list++) {
        LIST_EACH (process, &lists[list]) {
            uint64_t memory = process->usedGpuMemory == ULLONG_MAX ? 0 : process->usedGpuMemory;
            if (list > 0 && has_process(lists[0], process->pid))
                continue;
            const char *command = discovery->mode == DISCOVERY_FOR_PLAN
                                      ? NULL
                                      : process_command(discovery->arena, process->pid);
            json_array_append_new(message, json_pack("{si sI sb so*}", "pid", (int)process->pid,
                                                     "memory", (json_int_t)memory, "draws",
                                                     has_process(drawing, process->pid), "command",
                                                     message_of_string(command)));
        }
    }
    return message;
}

static bool has_index(const char *list)
{
    for (const char *entry = list; entry; entry = strchr(entry + 1, ',')) {
        const char *first = entry + strspn(entry, ", \t");
        if (*first >= '0' && *first <= '9')
            return true;
        if (!*first)
            break;
    }
    return false;
}

// Whether CUDA's numbering could pick other GPUs from CUDA_VISIBLE_DEVICES than PCI order would.
static bool order_matters(const struct gpu_discovery *discovery)
{
    const char *visible = getenv("CUDA_VISIBLE_DEVICES");
    if (discovery->count < 2 || !has_index(visible))
        return false;
    if (discovery->count > discovery->whole)
        return true;
    if (text_equal(getenv("CUDA_DEVICE_ORDER"), "PCI_BUS_ID"))
        return false;

    // Slurm lists every GPU that it lets a job open. If they are alike, any order is as good.
    struct text all = {.arena = discovery->arena};
    for (uint32_t i = 0; i < discovery->count; i++) {
        if (!text_equal(discovery->gpus[i].model, discovery->gpus[0].model))
            return true;
        text_add_format(&all, "%s%u", i ? "," : "", i);
    }
    return !text_equal(visible, text_string(&all));
}

static bool lacks_a_name(const struct gpu_discovery *discovery)
{
    for (uint32_t i = 0; i < discovery->count; i++)
        if (!discovery->gpus[i].model && !discovery->faults[i])
            return true;
    return false;
}

// For its order of the GPUs, and the names that NVML has not given.
static bool ask_cuda(struct gpu_discovery *discovery, json_t *order, struct error *error)
{
    message_send_step("asking CUDA about the GPUs", 0, true);
    unsetenv("CUDA_VISIBLE_DEVICES");
    struct cuda cuda;
    if (!cuda_load(&cuda, error))
        return false;
    int count = 0;
    unsigned code = cuda.init(0);
    if (code == 0)
        code = cuda.device_count(&count);
    if (code != 0 && code != CUDA_NO_DEVICE)
        return error_fail(error, STATUS_SYSTEM, "CUDA does not start: %s",
                          cuda_describe(discovery->arena, &cuda, code));

    for (int number = 0; number < count; number++) {
        int device = 0;
        cuda.device(&device, number);
        uint32_t i = 0;
        while (i < discovery->count &&
               !cuda_device_is(discovery->arena, &cuda, device, discovery->gpus[i].uuid))
            i++;
        if (i == discovery->count)
            return error_fail(error, STATUS_SYSTEM, "CUDA's device %d is none of NVML's", number);
        json_array_append_new(order, json_integer(i));
        char name[NVML_TEXT_SIZE] = "";
        if (!discovery->gpus[i].model && cuda.name(name, sizeof name - 1, device) == 0)
            discovery->gpus[i].model = readable_name(discovery->arena, name);
    }
    return true;
}

static json_t *gpu_message(const struct gpu_discovery *discovery, uint32_t i)
{
    const struct gpu *gpu = &discovery->gpus[i];
    const struct discovered_nvlinks *nvlinks = &discovery->nvlinks[i];
    uint32_t whole = gpu->mig_parent == NO_GPU ? i : (uint32_t)gpu->mig_parent;
    json_t *processes = processes_message(discovery, i), *activity = NULL;
    if (discovery->mode != DISCOVERY_FOR_PLAN)
        activity =
            gpu_activity_message(discovery_activity(discovery, i, json_array_size(processes)));
    return json_pack("{ss* ss* ss* so* sI si si sb so* si ss* sb si si sI sI so so*}", "model",
                     gpu->model, "uuid", gpu->uuid, "cpus", gpu->cpu_affinity, "nic",
                     message_of_string(gpu->nic), "memory", (json_int_t)gpu->memory, "numa",
                     gpu->numa, "parent", gpu->mig_parent, "partitioned", gpu->partitioned, "fault",
                     message_of_string(discovery->faults[i]), "index", (int)discovery->indices[i],
                     "address", discovery->addresses[whole], "has_nvlink", nvlinks->live > 0,
                     "switch_links", nvlinks->switches_are_certain ? (int)nvlinks->to_switches : 0,
                     "link_speed", (int)nvlinks->speed, "nvlink_speed",
                     (json_int_t)nvlink_links_speed(nvlinks->live, nvlinks->speed), "pcie_speed",
                     (json_int_t)gpu->pcie_speed, "processes", processes, "activity", activity);
}

static bool describe(struct gpu_discovery *discovery, json_t *order, struct error *error)
{
    message_send_step("starting NVML", 0, true);
    if (!discovery->is_repeated && !nvml_start(&discovery->nvml, error)) {
        // One image often serves all of a cluster's nodes, with or without GPUs.
        if (!discovery->nvml.is_absent || sysfs_has_gpu(discovery->arena, sysfs_hardware_root()))
            return false;
        message_send(json_pack("{s[]}", "gpus"));
        discovery->nvml = (struct nvml){0};
        return true;
    }
    if (!find_gpus(discovery, error))
        return false;
    bool may_start_cuda = discovery->mode == DISCOVERY_FOR_PLAN;
    bool needs_order = may_start_cuda && order_matters(discovery);
    if ((needs_order || (may_start_cuda && lacks_a_name(discovery))) &&
        !ask_cuda(discovery, order, error) && needs_order)
        return false;
    if (!needs_order) {
        json_array_clear(order);
        for (uint32_t i = 0; i < discovery->whole; i++)
            json_array_append_new(order, json_integer(i));
    }

    message_send_step("reading the GPUs' links and processes", 0, true);
    char driver[NVML_TEXT_SIZE] = "unknown";
    NVML(&discovery->nvml, driver_version, driver, sizeof driver);
    bool switched = false;
    bool has_links = discovery->mode != DISCOVERY_FOR_WATCH;
    const uint8_t *matrix = has_links ? discovery_links(discovery, &switched) : NULL;
    json_t *gpus = json_array(), *links = json_array();
    for (uint32_t i = 0; i < discovery->count; i++)
        json_array_append_new(gpus, gpu_message(discovery, i));
    for (uint32_t i = 0; has_links && i < discovery->count * discovery->count; i++)
        json_array_append_new(links, json_integer(matrix[i]));
    message_send(json_pack("{so ss* so so sb sO si sI}", "driver", message_of_string(driver),
                           "fabric", has_links ? discovery_fabric(discovery) : NULL, "gpus", gpus,
                           "links", links, "switched", switched, "order", order, "nics",
                           (int)discovery->nics.count, "nic_speed",
                           (json_int_t)discovery->nics.speed));
    return true;
}

void worker_discover(enum discovery_mode mode)
{
    struct nvml nvml = {0};
    for (bool again = true; again && (mode != DISCOVERY_FOR_WATCH || getchar() != EOF);) {
        struct arena arena = {0};
        struct gpu_discovery *discovery = NEW(&arena, struct gpu_discovery);
        *discovery = (struct gpu_discovery){&arena, nvml, mode, .is_repeated = nvml.init};
        struct error error = {.arena = &arena};
        json_t *order = json_array();
        bool described = describe(discovery, order, &error);
        if (!described)
            message_send_string("error", error.message);
        again = described && mode == DISCOVERY_FOR_WATCH;
        nvml = discovery->nvml;
        json_decref(order);
        arena_free(&arena);
    }
}
