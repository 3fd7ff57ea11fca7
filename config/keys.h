// Every key of the request and cluster files. A test holds the schemas and the docs to these lists.
//
//     union rule_keys keys;
//     if (!keys_read(node, &rule_key_set, keys.all, error) || !field_require(keys.match, error))
#pragma once

#include "config/yaml.h"

// clang-format off
#define REQUEST_KEYS(KEY) \
    KEY(name) KEY(cluster) KEY(soft_placement) KEY(gpus) KEY(hold) KEY(within) KEY(framework) \
    KEY(jobs) KEY(rules) KEY(restarts) KEY(spares) KEY(hang_after) KEY(progress) KEY(log_dir) \
    KEY(on_drain) KEY(terminal_ranks) KEY(pairs) KEY(srun_options) KEY(time)
#define JOB_KEYS(KEY) \
    KEY(name) KEY(replicas) KEY(tasks) KEY(devices_per_task) KEY(device) KEY(model) KEY(memory) \
    KEY(share) KEY(cpus) KEY(host_memory) KEY(hosts) KEY(labels) KEY(max_tasks_per_host) \
    KEY(within) KEY(spread) KEY(near) KEY(mesh) KEY(colocate_with) KEY(time_shared) KEY(tensors) \
    KEY(command) KEY(env) KEY(service) KEY(tasks_per_host) KEY(workload)
#define NEAR_KEYS(KEY) KEY(job) KEY(within)
#define MESH_KEYS(KEY) \
    KEY(shape) KEY(ids) KEY(axes) KEY(within) KEY(traffic) KEY(all_to_all) KEY(pipeline) \
    KEY(interleaved)
#define WORKLOAD_KEYS(KEY) \
    KEY(config) KEY(trainer) KEY(parallel) KEY(sequence) KEY(global_batch) KEY(micro_batch) \
    KEY(chunks) KEY(within) KEY(traffic) KEY(state)
#define PARALLEL_KEYS(KEY) KEY(tp) KEY(pp) KEY(dp) KEY(cp) KEY(ep) KEY(etp) KEY(dp_replicate)
#define TENSOR_KEYS(KEY) KEY(name) KEY(shape) KEY(dtype) KEY(shard)
#define RULE_KEYS(KEY) KEY(match) KEY(device) KEY(hosts)
#define CLUSTER_KEYS(KEY) \
    KEY(name) KEY(levels) KEY(nvlink_level) KEY(oversubscription) KEY(rails) KEY(defaults) \
    KEY(hosts) KEY(in_use) KEY(finished_placements) KEY(launcher) KEY(example)
#define USE_KEYS(KEY) KEY(hosts) KEY(gpus) KEY(physical) KEY(cpus) KEY(memory) KEY(placement)
#define HOST_KEYS(KEY) \
    KEY(names) KEY(at) KEY(cpus) KEY(memory) KEY(gpus) KEY(nics) KEY(visible) KEY(labels)
#define NICS_KEYS(KEY) KEY(count) KEY(speed)
#define GPUS_KEYS(KEY) \
    KEY(count) KEY(model) KEY(memory) KEY(nvlink) KEY(links) KEY(uuids) KEY(numa) \
    KEY(cpu_affinity) KEY(nic) KEY(mig_parent) KEY(nvlink_speed) KEY(pcie_speed)

// Each set's name, its keys, what errors call it, and whether it is the top of a file.
#define KEY_SETS(SET) \
    SET(request, REQUEST_KEYS, "a request", true) \
    SET(job, JOB_KEYS, "a job", false) \
    SET(near, NEAR_KEYS, "`near`", false) \
    SET(mesh, MESH_KEYS, "a mesh", false) \
    SET(workload, WORKLOAD_KEYS, "a workload", false) \
    SET(parallel, PARALLEL_KEYS, "`parallel`", false) \
    SET(tensor, TENSOR_KEYS, "a tensor", false) \
    SET(rule, RULE_KEYS, "a rule", false) \
    SET(cluster, CLUSTER_KEYS, "a cluster", true) \
    SET(host, HOST_KEYS, "a host", false) \
    SET(gpus, GPUS_KEYS, "a host's `gpus`", false) \
    SET(nics, NICS_KEYS, "a host's `nics`", false) \
    SET(use, USE_KEYS, "an entry of `in_use`", false)
// clang-format on

struct key_set {
    const char *name, *noun;
    const char *const *keys;
    size_t count;
    bool top_level; // keys that begin `x-` are ignored
};

// One key of one mapping.
struct field {
    const char *name;
    const struct yaml_node *owner; // the mapping
    const struct yaml_node *key;   // NULL if the key is not there
    const struct yaml_node *node;  // NULL also if its value is written `null`
    bool inner;                    // `node` is a part of the value
};

// NOLINTBEGIN(bugprone-macro-parentheses)
#define KEY_FIELD(key) struct field key;
#define KEY_COUNT(key) +1
#define KEY_SET_DECLARATION(set, KEYS, noun, top_level) \
    union set##_keys {                                  \
        struct {                                        \
            KEYS(KEY_FIELD)                             \
        };                                              \
        struct field all[0 KEYS(KEY_COUNT)];            \
    };                                                  \
    extern const struct key_set set##_key_set;
// NOLINTEND(bugprone-macro-parentheses)
KEY_SETS(KEY_SET_DECLARATION)

// Ends with NULL.
extern const struct key_set *const key_sets[];

// Fills in a field for each key of the set, which may be written in any letter case. Fails unless
// `node` is a mapping of those keys alone.
bool keys_read(const struct yaml_node *node, const struct key_set *set, struct field *fields,
               struct error *error);
// Whether a top-level key is one that readers ignore.
bool key_is_extension(const char *key);
