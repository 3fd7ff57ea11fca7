#include <string.h>

#include "cuda/worker/discovery.h"
#include "cuda/worker/nvlink.h"

const char *pci_address(struct arena *arena, const nvml_pci *pci)
{
    return text_format(arena, "%04x:%02x:%02x.0", pci->domain, pci->bus, pci->device);
}

// Counts a GPU's live NVLinks to each other GPU in `direct`.
static struct discovered_nvlinks count_lanes(const struct gpu_discovery *discovery, uint32_t gpu,
                                             uint8_t *direct)
{
    const struct nvml *nvml = &discovery->nvml;
    nvml_device device = discovery->handles[gpu];
    struct discovered_nvlinks links = {0};
    for (unsigned link = 0; link < MAX_NVLINKS && !discovery->faults[gpu]; link++) {
        if (nvlink_state(nvml, device, link) != NVLINK_LIVE)
            continue;
        links.live++;
        links.speed = links.speed ? links.speed : nvlink_speed(nvml, device, link);
        nvml_pci end = {0};
        const char *address = NVML(nvml, link_end, device, link, &end) == 0
                                  ? pci_address(discovery->arena, &end)
                                  : "";
        uint32_t other = 0;
        while (other < discovery->whole && !text_equal(discovery->addresses[other], address))
            other++;
        // A switch that is outside the host, or hidden from a virtual machine, may have no type.
        unsigned type = NVML_TO_UNKNOWN;
        if (other < discovery->whole)
            direct[other]++;
        else if (NVML(nvml, link_end_type, device, link, &type) != 0 || type == NVML_TO_SWITCH ||
                 type == NVML_TO_UNKNOWN)
            links.to_switches++;
        links.switches_are_certain |= type == NVML_TO_SWITCH;
    }
    return links;
}

static bool switches_join(const struct gpu_discovery *discovery, uint32_t a, uint32_t b)
{
    unsigned refusal = 0;
    return NVML(&discovery->nvml, peer_status, discovery->handles[a], discovery->handles[b],
                NVML_OVER_NVLINK, &refusal) != 0 ||
           refusal == 0;
}

static uint8_t pci_link(const struct gpu_discovery *discovery, uint32_t a, uint32_t b)
{
    unsigned path = 0;
    if (a == b)
        return LINK_PIX;
    if (discovery->faults[a] || discovery->faults[b] ||
        NVML(&discovery->nvml, pci_path, discovery->handles[a], discovery->handles[b], &path) != 0)
        return LINK_SYS;
    return path <= NVML_ONE_SWITCH   ? LINK_PIX
           : path <= NVML_SWITCHES   ? LINK_PXB
           : path <= NVML_ONE_BRIDGE ? LINK_PHB
           : path <= NVML_ONE_NODE   ? LINK_NODE
                                     : LINK_SYS;
}

static uint32_t whole_gpu(const struct gpu_discovery *discovery, uint32_t gpu)
{
    return gpu < discovery->whole ? gpu : (uint32_t)discovery->gpus[gpu].mig_parent;
}

const uint8_t *discovery_links(struct gpu_discovery *discovery, bool *switched)
{
    uint32_t count = discovery->count;
    uint8_t *direct = NEW_ARRAY(discovery->arena, uint8_t, count * count);
    uint8_t *links = NEW_ARRAY(discovery->arena, uint8_t, count * count);
    struct discovered_nvlinks *nvlinks = discovery->nvlinks;
    // MIG does without NVLink.
    for (uint32_t a = 0; a < discovery->whole; a++)
        if (!discovery->gpus[a].partitioned)
            nvlinks[a] = count_lanes(discovery, a, &direct[a * count]);

    *switched = count > 0;
    for (uint32_t a = 0; a < count; a++) {
        *switched &= nvlinks[a].to_switches > 0;
        for (uint32_t b = 0; b < a; b++) {
            uint32_t lanes = MIN(nvlinks[a].to_switches, nvlinks[b].to_switches);
            if (lanes == 0 || !switches_join(discovery, a, b)) {
                lanes = MIN(direct[a * count + b], direct[b * count + a]);
                *switched = false;
            } else {
                nvlinks[a].switches_are_certain = nvlinks[b].switches_are_certain = true;
            }
            links[a * count + b] = links[b * count + a] =
                lanes ? LINK_NVLINK + lanes
                      : pci_link(discovery, whole_gpu(discovery, a), whole_gpu(discovery, b));
        }
    }
    return links;
}

// A host with switches of its own is on a fabric too, but its cluster's UUID is all zeros.
const char *discovery_fabric(const struct gpu_discovery *discovery)
{
    static const unsigned char zeros[16];
    const char *domain = NULL;
    for (uint32_t i = 0; i < discovery->whole; i++) {
        nvml_fabric fabric = {.version = NVML_FABRIC_VERSION};
        if (discovery->faults[i])
            continue;
        if (NVML(&discovery->nvml, fabric, discovery->handles[i], &fabric) != 0 ||
            fabric.state != NVML_FABRIC_READY || fabric.status != 0 ||
            memcmp(fabric.clusterUuid, zeros, sizeof zeros) == 0)
            return NULL;
        const char *own =
            text_format(discovery->arena, "%s.%u", uuid_text(discovery->arena, fabric.clusterUuid),
                        fabric.cliqueId);
        if (domain && !text_equal(domain, own))
            return NULL;
        domain = own;
    }
    return domain;
}
