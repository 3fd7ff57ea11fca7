// A job's `workload`: its keys, and the meshes and memory that it stands for.
#include "engine/workload/workload.h"

#include <math.h>
#include <string.h>

#include "base/units.h"
#include "config/request/parts.h"
#include "config/request/workload_sizes.h"
#include "config/source.h"

#define MAX_WORKLOAD_BYTES 1e18

// Those of the experts' mesh differ from the others, so that a name is enough to find an axis.
static const char *const axis_names[WORKLOAD_AXIS_COUNT] = {
    "pp", "dp_replicate", "dp", "cp", "tp", "expert_pp", "expert_replicate", "edp", "ep", "etp"};

static const struct yaml_node *read_config_file(struct request_reader *reader, const char *path,
                                                struct place place)
{
    struct error *error = reader->error;
    const struct source *source = model_config_source(reader->arena, path, error);
    if (!source && !error->place.source) {
        error->place = place;
        error_help(error, "set `config` to the path of the model's config.json, relative to the "
                          "request; dpengine downloads nothing");
    }
    if (source && (reader->config_bytes += source->size) > MAX_FILE_SIZE) {
        error_at(error, place, "the request's `config` files are past the limit of 64 MiB");
        error_help(error, "check that this is the file you meant");
        return NULL;
    }
    return source ? yaml_read(reader->arena, source, error) : NULL;
}

static const struct model_config *read_config(struct request_reader *reader, struct field field)
{
    struct error *error = reader->error;
    const char *path = "";
    if (!field_require(field, error))
        return NULL;
    if (field.node->kind == NODE_MAPPING)
        return model_config_read(reader->arena, field.node, error);
    if (!field_word(field, &path, error))
        return NULL;
    struct model_files *files = reader->model_files;
    const struct model_config *config = model_files_find(files, path);
    if (config)
        return config;
    const struct yaml_node *root =
        read_config_file(reader, path_beside(reader->arena, field.node->place.source->path, path),
                         field.node->place);
    if (!root || !(config = model_config_read(reader->arena, root, error)))
        return NULL;
    map_add(reader->arena, &files->by_path, path, strlen(path), (uint32_t)files->configs.count);
    LIST_ADD(reader->arena, &files->configs, config);
    return config;
}

static bool read_keys(struct field field, union workload_keys *keys, struct error *error)
{
    if (!yaml_expect(field.node, NODE_MAPPING, "`workload`", error))
        return error_help(error,
                          "give it `config`, `trainer`, `parallel`, `sequence` and `global_batch`");
    return keys_read(field.node, &workload_key_set, keys->all, error);
}

bool read_workload_ranks(struct field field, uint32_t *ranks, struct error *error)
{
    union workload_keys keys;
    struct workload workload = {0};
    if (!read_keys(field, &keys, error) || !workload_read_parallel(&keys, &workload, error))
        return false;
    *ranks = 1;
    for (enum workload_axis axis = AXIS_PP; axis <= AXIS_TP; axis++)
        *ranks *= workload.sizes[axis];
    return true;
}

// Every axis of both meshes, as one list.
static struct mesh all_axes(struct arena *arena, const struct workload *workload,
                            const struct workload_needs *needs, struct place place)
{
    struct axis *axes = NEW_ARRAY(arena, struct axis, WORKLOAD_AXIS_COUNT);
    for (enum workload_axis i = AXIS_PP; i < WORKLOAD_AXIS_COUNT; i++) {
        axes[i] = (struct axis){.name = axis_names[i], .size = workload->sizes[i]};
        axis_set_bytes(&axes[i], (uint64_t)ceil(needs->bytes[i]));
    }
    axes[AXIS_PP].pipeline = axes[AXIS_EXPERT_PP].pipeline = true;
    axes[AXIS_PP].interleaved = workload->chunks > 1;
    axes[AXIS_EP].all_to_all = true;
    if (axes[AXIS_TP].size > 1)
        axes[AXIS_TP].within = (struct domain_rule){"nvlink", place};
    return (struct mesh){.axes = axes,
                         .axis_count =
                             workload->model->experts.count ? WORKLOAD_AXIS_COUNT : AXIS_EXPERT_PP,
                         .place = place,
                         .traffic_kind = TRAFFIC_BYTES};
}

// Axes of size 1 are left out, but for the three that every trainer speaks of.
static void add_mesh(struct arena *arena, const struct mesh *all, uint32_t first, uint32_t end,
                     struct job *job)
{
    struct mesh mesh = {.axes = NEW_ARRAY(arena, struct axis, end - first),
                        .size = job->ranks,
                        .place = all->place,
                        .traffic_kind = all->traffic_kind};
    for (uint32_t i = first; i < end; i++)
        if (all->axes[i].size > 1 || i == AXIS_PP || i == AXIS_DP || i == AXIS_TP)
            mesh.axes[mesh.axis_count++] = all->axes[i];
    if (mesh.axis_count)
        LIST_ADD(arena, &job->meshes, mesh);
}

static bool check_needs(const struct workload_needs *needs, struct place place, struct error *error)
{
    for (enum workload_axis i = AXIS_PP; i < WORKLOAD_AXIS_COUNT; i++) {
        if (needs->bytes[i] > MAX_WORKLOAD_BYTES) {
            error_at(error, place, "the workload's bytes on the axis %s overflow", axis_names[i]);
            return error_help(error, "check `sequence` and `global_batch`, which counts sequences");
        }
    }
    return true;
}

bool read_workload(struct request_reader *reader, struct field field, struct job *job)
{
    struct arena *arena = reader->arena;
    struct error *error = reader->error;
    union workload_keys keys;
    struct workload workload = {0};
    const struct model_config *config = NULL;
    if (!field.node)
        return true;
    if (!read_keys(field, &keys, error) || !(config = read_config(reader, keys.config)) ||
        !workload_read_sizes(&keys, config, &workload, error))
        return false;

    struct workload_needs needs = workload_needs(&workload);
    struct place place = (keys.parallel.key ? keys.parallel.key : field.key)->place;
    if (!check_needs(&needs, field.key->place, error))
        return false;
    struct mesh all = all_axes(arena, &workload, &needs, place);
    job->parameters = (uint64_t)transformer_parameters(workload.model);
    job->state_bytes = (uint64_t)ceil(needs.state_bytes);
    if (!read_mesh_rules(keys.within, keys.traffic, &all, error) ||
        !field_size(keys.state, &job->state_bytes, error))
        return false;
    add_mesh(arena, &all, AXIS_PP, AXIS_EXPERT_PP, job);
    add_mesh(arena, &all, AXIS_EXPERT_PP, all.axis_count, job);

    job->whole_hosts = !job->tasks_per_host;
    if (job->state_bytes > job->memory) {
        job->memory = job->state_bytes;
        job->gpu_place = keys.state.node ? keys.state.node->place : place;
    }
    return true;
}
