// Hugging Face's config.json. Of a model that has a `text_config`, only the language model is read.
#pragma once

#include "base/map.h"
#include "config/yaml.h"
#include "engine/workload/transformer.h"

struct model_config {
    struct transformer model;
    const struct yaml_node *used; // a mapping of only the keys that were read, which reads alike
    const char *mlp_key, *expert_key; // of the widths of an MLP and of an expert
};

// `path` is the file, or the model's folder.
const struct source *model_config_source(struct arena *arena, const char *path,
                                         struct error *error);
const struct model_config *model_config_read(struct arena *arena, const struct yaml_node *root,
                                             struct error *error);
// These take the usual name of a key. The first gives the file's spelling of it, and the second
// adds its line to an error.
const char *model_config_key(const struct model_config *config, const char *key);
void model_config_point_at(const struct model_config *config, const char *key, struct error *error);

// The files that a request names, each read once.
struct model_files {
    struct map by_path; // as it was typed
    LIST(const struct model_config *) configs;
};

// NULL if the file has not been read.
const struct model_config *model_files_find(const struct model_files *files, const char *path);
