#include "config/import/hwloc.h"

#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "config/import/hwloc_xml.h"

enum {
    VENDOR_NVIDIA = 0x10de,
    VENDOR_AMD = 0x1002,
    CLASS_DISPLAY = 0x03, // the upper byte of a class
    CLASS_ACCELERATOR = 0x12,
    MOST_NICS = 1024,
    MOST_LINKED = 4 * MAX_GPUS,
};

// Where a GPU or NIC sits.
struct seat {
    uint32_t device;   // its PCI object
    uint32_t locality; // the nearest object above that has CPUs
    int32_t numa;      // -1 where unknown
    uint64_t address;
};

struct seats {
    LIST_FIELDS(struct seat);
};

struct machine_view {
    struct arena *arena, *scratch;
    const struct source *source;
    struct imported *imported;
    struct hwloc_topology topology;
    const struct hwloc_object *objects;
    struct map numa_by_cpuset;
    size_t numa_count;
    struct seats gpus;
    uint32_t *gpu_of; // for each object: the GPU that it is or belongs to, or HWLOC_NONE
};

static struct place place_at(const struct machine_view *view, uint32_t line)
{
    return (struct place){view->source, line, 1, 0};
}

static void find_numa_nodes(struct machine_view *view)
{
    LIST_EACH (object, &view->topology.objects) {
        if (object->type != HWLOC_NUMA_NODE || !object->cpuset)
            continue;
        map_add(view->scratch, &view->numa_by_cpuset, object->cpuset, strlen(object->cpuset),
                MIN(object->os_index, MAX_LISTED_NUMBER));
        view->numa_count++;
    }
}

static struct seat seat_of(const struct machine_view *view, uint32_t device)
{
    struct seat seat = {device, device, -1, view->objects[device].pci_address};
    while (!view->objects[seat.locality].cpuset &&
           view->objects[seat.locality].parent != HWLOC_NONE)
        seat.locality = view->objects[seat.locality].parent;
    const char *cpuset = view->objects[seat.locality].cpuset;
    uint32_t numa = cpuset ? map_find(&view->numa_by_cpuset, cpuset, strlen(cpuset)) : MAP_ABSENT;
    seat.numa = numa == MAP_ABSENT ? -1 : (int32_t)numa;
    return seat;
}

// A PCIe switch shows as two bridges, one for its upstream port and one for each downstream port.
static uint8_t pcie_link(const struct machine_view *view, const struct seat *a,
                         const struct seat *b)
{
    uint32_t p = a->device, q = b->device, p_steps = 0, q_steps = 0;
    while (p != q && p != HWLOC_NONE && q != HWLOC_NONE) {
        if (p > q)
            p = view->objects[p].parent, p_steps++;
        else
            q = view->objects[q].parent, q_steps++;
    }
    if (p == q && p != HWLOC_NONE && view->objects[p].type == HWLOC_BRIDGE) {
        if (view->objects[p].is_host_bridge)
            return LINK_PHB;
        return MAX(p_steps, q_steps) <= 2 ? LINK_PIX : LINK_PXB;
    }
    bool same_place = a->locality == b->locality && (a->locality != 0 || view->numa_count < 2);
    return same_place || (a->numa >= 0 && a->numa == b->numa) ? LINK_NODE : LINK_SYS;
}

// "0x0000ffff,,0xff000000" has 32 CPUs in each part, the highest first. NULL if it is empty.
static const char *cpu_list(struct arena *arena, const char *cpuset)
{
    struct arena scratch = {0};
    struct number_list cpus = {0};
    const char *part = strchr(cpuset, '\0');
    for (uint32_t first = 0; first < MAX_LISTED_NUMBER; first += 32, part--) {
        while (part > cpuset && part[-1] != ',')
            part--;
        unsigned long bits = strtoul(part, NULL, 16);
        for (uint32_t bit = 0; bit < 32; bit++)
            if (bits >> bit & 1)
                LIST_ADD(&scratch, &cpus, first + bit);
        if (part == cpuset)
            break;
    }
    const char *list = cpus.count ? hostlist_fold_numbers(arena, cpus.items, cpus.count) : NULL;
    arena_free(&scratch);
    return list;
}

// GPUs

static int compare_seats(const void *a, const void *b)
{
    const struct seat *p = a, *q = b;
    if (p->address != q->address)
        return p->address < q->address ? -1 : 1;
    return p->device < q->device ? -1 : p->device > q->device;
}

static bool is_named(const struct hwloc_object *object, const char *stem)
{
    return object->type == HWLOC_OS_DEVICE && object->name &&
           strncmp(object->name, stem, strlen(stem)) == 0;
}

static bool find_gpus(struct machine_view *view, struct error *error)
{
    size_t count = view->topology.objects.count, foreign = 0, devices = 0;
    view->gpu_of = NEW_ARRAY(view->scratch, uint32_t, count);
    for (uint32_t i = 0; i < count; i++) {
        const struct hwloc_object *object = &view->objects[i];
        uint32_t class = object->type == HWLOC_PCI_DEVICE ? object->pci_class >> 8 : 0;
        view->gpu_of[i] = HWLOC_NONE;
        devices += object->type == HWLOC_PCI_DEVICE;
        foreign += object->pci_vendor == VENDOR_AMD &&
                   (class == CLASS_DISPLAY || class == CLASS_ACCELERATOR);
        if (class == CLASS_DISPLAY && object->pci_vendor == VENDOR_NVIDIA)
            LIST_ADD(view->arena, &view->gpus, seat_of(view, i));
        if (view->gpus.count > MAX_GPUS)
            return error_at(error, place_at(view, object->line), "a host may have at most %d GPUs",
                            MAX_GPUS);
    }
    if (view->gpus.count)
        qsort(view->gpus.items, view->gpus.count, sizeof *view->gpus.items, compare_seats);
    for (uint32_t i = 0; i < view->gpus.count; i++)
        view->gpu_of[view->gpus.items[i].device] = i;
    for (uint32_t i = 1; i < count; i++) {
        const struct hwloc_object *object = &view->objects[i];
        if (object->type == HWLOC_OS_DEVICE && object->parent != HWLOC_NONE)
            view->gpu_of[i] = view->gpu_of[object->parent];
        if ((is_named(object, "cuda") || is_named(object, "nvml")) &&
            view->gpu_of[i] == HWLOC_NONE) {
            error_at(error, place_at(view, object->line),
                     "this GPU has no PCI device, so its place in nvidia-smi's order is unknown");
            return error_help(error, "save it with: lstopo --whole-io --of xml > host.xml");
        }
    }
    if (foreign)
        import_notice(view->arena, view->imported, "%s: only NVIDIA's GPUs are read, not AMD's %zu",
                      view->source->path, foreign);
    if (!devices)
        import_notice(view->arena, view->imported,
                      "%s shows no PCI device, and so no GPU; lstopo omits them under --no-io",
                      view->source->path);
    return true;
}

// The PCI database says "GV100GL [Tesla V100 SXM2 16GB]"; version 1 has that as the name.
static const char *pci_model(struct arena *arena, const struct hwloc_object *device)
{
    const char *name = device->info[HWLOC_PCI_NAME] ? device->info[HWLOC_PCI_NAME] : device->name;
    const char *bracket = name ? strchr(name, '[') : NULL;
    size_t length = bracket ? strcspn(bracket + 1, "]") : 0;
    return length ? text_copy(arena, bracket + 1, length) : name;
}

// Under MIG, CUDA describes one instance.
static bool is_mig_instance(const struct hwloc_object *device)
{
    return device->info[HWLOC_GPU_MODEL] && strstr(device->info[HWLOC_GPU_MODEL], " MIG ");
}

// CUDA, NVML and OpenCL may each have a device under the one PCI device.
static void add_device_facts(const struct hwloc_object *device, struct gpu *gpu)
{
    const char *const *info = device->info;
    if (info[HWLOC_UUID])
        gpu->uuid = info[HWLOC_UUID];
    if (is_mig_instance(device))
        return;
    if (info[HWLOC_GPU_MODEL] && (!gpu->model || is_named(device, "nvml")))
        gpu->model = info[HWLOC_GPU_MODEL];
    const char *kibibytes = info[HWLOC_CUDA_MEMORY] || gpu->memory ? info[HWLOC_CUDA_MEMORY]
                                                                   : info[HWLOC_OPENCL_MEMORY];
    if (kibibytes)
        gpu->memory = MIN(strtoull(kibibytes, NULL, 10), INT64_MAX >> 10) >> 10 << 20;
}

static void describe_gpus(const struct machine_view *view, struct gpu_set *set)
{
    bool driven[MAX_GPUS] = {0}, mig = false;
    for (size_t i = 0; i < view->topology.objects.count; i++) {
        const struct hwloc_object *object = &view->objects[i];
        if (object->type == HWLOC_OS_DEVICE && view->gpu_of[i] != HWLOC_NONE) {
            add_device_facts(object, &set->gpus[view->gpu_of[i]]);
            driven[view->gpu_of[i]] |= is_named(object, "cuda") || is_named(object, "nvml");
            mig |= is_mig_instance(object);
        }
    }
    if (mig)
        import_notice(
            view->arena, view->imported,
            "%s shows MIG in use but not the instances, so its GPUs are listed whole; add "
            "them with `import nvidia-smi` of `nvidia-smi -L` and --into",
            view->source->path);
    struct number_list undriven = {0};
    for (uint32_t i = 0; i < set->count; i++) {
        const struct seat *seat = &view->gpus.items[i];
        const char *cpuset = view->objects[seat->locality].cpuset;
        struct gpu *gpu = &set->gpus[i];
        gpu->model = gpu->model ? gpu->model : pci_model(view->arena, &view->objects[seat->device]);
        gpu->numa = seat->numa;
        gpu->cpu_affinity = cpuset ? cpu_list(view->arena, cpuset) : NULL;
        if (!driven[i])
            LIST_ADD(view->arena, &undriven, i);
    }
    if (undriven.count && undriven.count < set->count)
        import_notice(view->arena, view->imported,
                      "%s: GPU %s is on the PCI bus, but the driver did not show it; check the "
                      "count against nvidia-smi",
                      view->source->path,
                      hostlist_fold_numbers(view->arena, undriven.items, undriven.count));
}

// RDMA devices whose port is up, or where there is none, network interfaces.
static void choose_nics(const struct machine_view *view, struct gpu_set *set)
{
    struct strings names = {0};
    struct seats seats = {0};
    for (int pass = 0; pass < 2 && !names.count; pass++) {
        for (uint32_t i = 0; i < view->topology.objects.count && names.count < MOST_NICS; i++) {
            const struct hwloc_object *object = &view->objects[i];
            const char *state = object->info[HWLOC_PORT_STATE];
            if (object->type != HWLOC_OS_DEVICE || !object->name || object->parent == HWLOC_NONE ||
                view->objects[object->parent].type != HWLOC_PCI_DEVICE ||
                !(pass ? object->is_network : object->is_rdma) ||
                (state && strcmp(state, "4") != 0))
                continue;
            LIST_ADD(view->arena, &names, object->name);
            LIST_ADD(view->arena, &seats, seat_of(view, object->parent));
        }
    }
    uint8_t *links = arena_alloc(view->arena, set->count * names.count, 1);
    for (size_t i = 0; i < set->count * names.count; i++)
        links[i] =
            pcie_link(view, &view->gpus.items[i / names.count], &seats.items[i % names.count]);
    import_choose_nics(set->gpus, set->count, &names, links);
}

// NVLink

// hwloc counts 20 GB/s a link on Pascal, and 25 since.
static uint8_t nvlink_of(uint64_t bandwidth)
{
    uint64_t lane = bandwidth % 25000 && bandwidth % 20000 == 0 ? 20000 : 25000;
    return (uint8_t)(LINK_NVLINK + MIN(MAX(bandwidth / lane, 1), UINT8_MAX - LINK_NVLINK));
}

// The object of each of the matrix's rows; NULL after an error.
static const uint32_t *linked_objects(struct machine_view *view, struct error *error)
{
    const struct strings *linked = &view->topology.linked;
    struct map ids = {0};
    for (uint32_t i = 0; i < view->topology.objects.count; i++)
        if (view->objects[i].id)
            map_add(view->scratch, &ids, view->objects[i].id, strlen(view->objects[i].id), i);
    uint32_t *objects = NEW_ARRAY(view->scratch, uint32_t, linked->count);
    for (size_t i = 0; i < linked->count; i++) {
        objects[i] = map_find(&ids, linked->items[i], strlen(linked->items[i]));
        if (objects[i] == MAP_ABSENT || i == MOST_LINKED) {
            error_at(error, place_at(view, view->topology.bandwidth_line),
                     "this matrix names object %s, which %s", linked->items[i],
                     i == MOST_LINKED ? "is past the limit of 1,024" : "is not in the file");
            return NULL;
        }
    }
    return objects;
}

struct fabric {
    uint64_t bandwidths[MAX_GPUS]; // of each GPU to all the NVSwitches
    uint32_t first_switch[MAX_GPUS];
};

// A machine's NVSwitches are one fabric, though hwloc sees only their links to the GPUs.
static void join_fabric(const struct machine_view *view, const struct fabric *fabric,
                        uint8_t *links)
{
    size_t count = view->gpus.count;
    bool assumed = false;
    for (size_t a = 0; a < count; a++) {
        for (size_t b = 0; b < count; b++) {
            uint64_t bandwidth = MIN(fabric->bandwidths[a], fabric->bandwidths[b]);
            if (a == b || !bandwidth || links[a * count + b] >= LINK_NVLINK)
                continue;
            links[a * count + b] = nvlink_of(bandwidth);
            assumed |= fabric->first_switch[a] != fabric->first_switch[b];
        }
    }
    if (assumed)
        import_notice(view->arena, view->imported,
                      "%s does not show the links between NVSwitches; they are taken to be one "
                      "fabric, which `nvidia-smi topo -m` can confirm",
                      view->source->path);
}

static bool add_nvlinks(struct machine_view *view, uint8_t *links, struct error *error)
{
    const uint32_t *objects = linked_objects(view, error);
    if (!objects)
        return false;
    const uint64_t *bandwidths = view->topology.bandwidths.items;
    size_t size = view->topology.linked.count, count = view->gpus.count;
    struct fabric fabric = {0};
    for (size_t row = 0; row < size; row++) {
        uint32_t a = view->gpu_of[objects[row]];
        for (size_t column = 0; column < size && a != HWLOC_NONE; column++) {
            uint32_t b = view->gpu_of[objects[column]];
            uint64_t bandwidth = bandwidths[row * size + column];
            if (b != HWLOC_NONE && bandwidth != bandwidths[column * size + row])
                return error_at(error, place_at(view, view->topology.bandwidth_line),
                                "this matrix is not symmetric between GPUs %u and %u", a, b);
            if (!bandwidth || a == b)
                continue;
            if (b != HWLOC_NONE) {
                links[a * count + b] = nvlink_of(bandwidth);
            } else if (view->objects[objects[column]].type == HWLOC_PCI_DEVICE) {
                if (!fabric.bandwidths[a])
                    fabric.first_switch[a] = objects[column];
                fabric.bandwidths[a] += bandwidth;
            }
        }
    }
    join_fabric(view, &fabric, links);
    return true;
}

static const char *host_name(const struct machine_view *view)
{
    const char *whole = view->objects[0].info[HWLOC_HOST_NAME];
    const char *name = whole ? text_copy(view->arena, whole, strcspn(whole, ".")) : "";
    return hostlist_is_name(name) ? name : NULL;
}

// The objects, and so their texts, last only while the file is read.
static const char *keep(struct arena *arena, const char *text)
{
    return text ? text_copy(arena, text, strlen(text)) : NULL;
}

static bool describe_host(struct machine_view *view, struct host_description *host,
                          struct error *error)
{
    struct arena *arena = view->arena;
    view->objects = view->topology.objects.items;
    find_numa_nodes(view);
    if (!find_gpus(view, error))
        return false;

    uint32_t count = (uint32_t)view->gpus.count;
    uint8_t *links = arena_alloc(arena, count * count, 1);
    for (uint32_t a = 0; a < count; a++)
        for (uint32_t b = 0; b < a; b++)
            links[a * count + b] = links[b * count + a] =
                pcie_link(view, &view->gpus.items[a], &view->gpus.items[b]);
    if (!add_nvlinks(view, links, error))
        return false;
    struct gpu_set *set = gpu_set_new(arena, count);
    set->links = links;
    describe_gpus(view, set);
    choose_nics(view, set);
    for (struct gpu *gpu = set->gpus; gpu < set->gpus + count; gpu++) {
        gpu->model = keep(arena, gpu->model);
        gpu->uuid = keep(arena, gpu->uuid);
        gpu->nic = keep(arena, gpu->nic);
    }
    gpu_set_finish(set);

    *host = (struct host_description){
        .name = host_name(view),
        .kind = host_kind_plain(arena, set),
        .pcie_only = !view->topology.bandwidth_line,
        .place = place_at(view, view->objects[count ? view->gpus.items[0].device : 0].line)};
    if (view->topology.cpus)
        host->kind.cpus = 1000 * view->topology.cpus;
    if (view->topology.memory >> 20)
        host->kind.memory = view->topology.memory >> 20 << 20;
    return true;
}

bool hwloc_import(struct arena *arena, const struct source *source, struct host_description *host,
                  struct imported *imported, struct error *error)
{
    struct arena scratch = {0};
    struct machine_view view = {arena, &scratch, .source = source, .imported = imported};
    bool read = hwloc_xml_read(&scratch, source, &view.topology, error) &&
                describe_host(&view, host, error);
    arena_free(&scratch);
    return read;
}
