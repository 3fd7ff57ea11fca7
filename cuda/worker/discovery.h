// This machine's GPUs while they are being discovered.
#pragma once

#include "cuda/discover.h"
#include "cuda/driver.h"
#include "cuda/worker/worker.h"

struct gpu_discovery {
    struct arena *arena;
    struct nvml nvml;
    enum discovery_mode mode;
    bool is_repeated;      // this worker has answered before
    uint32_t count, whole; // the whole GPUs come first, then MIG instances
    struct gpu gpus[MAX_GPUS];
    nvml_device handles[MAX_GPUS];
    uint32_t indices[MAX_GPUS];
    const char *addresses[MAX_GPUS]; // on the PCI bus
    const char *faults[MAX_GPUS];
    struct nics nics;
    struct discovered_nvlinks {
        uint32_t live, to_switches, speed;
        bool switches_are_certain; // the driver calls them that, or they lead to another GPU
    } nvlinks[MAX_GPUS];
};

// "0000:3b:00.0".
const char *pci_address(struct arena *arena, const nvml_pci *pci);
// The link matrix. It fills in `nvlinks`, and tells whether NVSwitches join all of the GPUs.
const uint8_t *discovery_links(struct gpu_discovery *discovery, bool *switched);
struct gpu_activity discovery_activity(const struct gpu_discovery *discovery, uint32_t i,
                                       bool has_processes);
// Its words, with secrets withheld. NULL where the process is out of sight.
const char *process_command(struct arena *arena, unsigned pid);
// The NVLink domain that spans hosts, or NULL.
const char *discovery_fabric(const struct gpu_discovery *discovery);
