// Hosts under a tree of switches.
#pragma once

#include "base/map.h"
#include "base/text.h"
#include "engine/device_ref.h"
#include "engine/gpus.h"

#define MAX_LEVELS 16
#define NO_HOST UINT32_MAX
#define NO_LIMIT UINT64_MAX
#define ROOT_DOMAIN 0
#define NOT_OVERSUBSCRIBED 1000

// Physical indices in logical order.
struct gpu_list {
    const uint8_t *physical;
    uint32_t count;
};

// A host's network cards, which are all alike.
struct nics {
    uint32_t count; // 0 where unknown
    uint64_t speed; // of one card, in bytes a second; 0 where unknown
};

// Everything about a host but its name and place; shared by the hosts that are alike.
struct host_kind {
    uint64_t cpus;   // in thousandths, or NO_LIMIT
    uint64_t memory; // or NO_LIMIT
    const struct gpu_set *gpus;
    struct gpu_list visible; // never includes a partitioned GPU
    struct pairs labels;
    struct nics nics;
};

struct host {
    const char *name;
    uint32_t kind;
    uint32_t domain; // the innermost
};

// A switch. The root has depth 0, and a domain of levels[i] has depth i + 1.
struct domain {
    const char *name;
    uint32_t parent, depth;
};

enum cluster_launcher { CLUSTER_LAUNCHER_UNSAID, CLUSTER_LAUNCHER_SSH, CLUSTER_LAUNCHER_MPIRUN };

struct cluster {
    const char *name;      // NULL if it has none
    struct strings levels; // outermost first; set before any domain is added
    uint32_t nvlink_depth; // of the `nvlink_level` domains; 0 if NVLink stays within hosts
    // For each level: the cards' bandwidth below a switch divided by its uplink, in thousandths.
    uint32_t oversubscription[MAX_LEVELS];
    bool rails;              // the innermost level has a switch for each card index
    const struct pods *pods; // what Kubernetes's pods take (pods.h); NULL if the file does not say
    LIST(struct domain) domains; // parents before their children
    LIST(struct host_kind) kinds;
    LIST(struct host) hosts;        // in the file's order
    enum cluster_launcher launcher; // outside Slurm; ssh makes the cluster a pool
    bool is_example;                // its hosts are made up, and are never reached
    uint32_t local_host;            // this machine, or NO_HOST
    struct map host_names, domain_paths, uuids;
    struct host_spellings *spellings;
};

// A device of one cluster.
struct device {
    uint32_t host;
    int16_t physical; // NO_GPU for the CPU
    uint16_t logical;
};

// Building. Names and lists are kept, not copied.
struct cluster *cluster_new(struct arena *arena);
// No limits and no labels, with every GPU visible.
struct host_kind host_kind_plain(struct arena *arena, const struct gpu_set *gpus);
uint32_t cluster_add_kind(struct arena *arena, struct cluster *cluster, struct host_kind kind);
// Finds or adds the innermost domain of a path that has a name for each level.
uint32_t cluster_add_domain(struct arena *arena, struct cluster *cluster, const char *const *path);
// Adds nothing and returns false if the name is taken.
bool cluster_add_host(struct arena *arena, struct cluster *cluster, struct host host);

// Clusters with different names share no host. One with no name, or NULL, may be any.
bool cluster_names_differ(const char *a, const char *b);
// Whether a cluster with that name and that `example` is another. A made-up host is no real one.
bool cluster_is_another(const struct cluster *cluster, const char *name, bool is_example);

// The first takes the name as the cluster spells it, and the second any spelling (host_name.h).
uint32_t cluster_find_host(const struct cluster *cluster, const char *name);
uint32_t cluster_match_host(const struct cluster *cluster, const char *name);
// The device that device_ref_same takes `ref` for. Its logical id is left 0, and its host is
// NO_HOST if the cluster has none.
struct device cluster_find_device(const struct cluster *cluster, struct device_ref ref);
struct device_ref cluster_device_ref(const struct cluster *cluster, struct device device);

static inline const struct host_kind *cluster_kind(const struct cluster *cluster, uint32_t host)
{
    return &cluster->kinds.items[cluster->hosts.items[host].kind];
}

static inline const struct gpu *cluster_gpu(const struct cluster *cluster, struct device device)
{
    return &cluster_kind(cluster, device.host)->gpus->gpus[device.physical];
}

// Whether it is a GPU that NVLink joins to other hosts.
static inline bool cluster_on_fabric(const struct cluster *cluster, struct device device)
{
    return cluster->nvlink_depth && device.physical != NO_GPU &&
           cluster_kind(cluster, device.host)->gpus->nvlink_all;
}

// The host's domain at a depth from 0 to the number of levels.
uint32_t cluster_domain_at(const struct cluster *cluster, uint32_t host, uint32_t depth);
// "p0/r3".
const char *cluster_domain_path(struct arena *arena, const struct cluster *cluster,
                                uint32_t domain);
