// Request files.
#pragma once

#include "config/yaml.h"
#include "engine/request.h"

struct request_file {
    struct request request;
    // `cluster:` is one of these, or neither for this machine.
    const char *cluster_path;               // ready to open: joined to the request's folder
    const struct yaml_node *inline_cluster; // for cluster_read_node
    struct place cluster_place;
    const struct yaml_node *root;
};

// Checks all that needs no cluster. An `env` name that has no value gets NULL: the task inherits
// it.
struct request_file *request_read(struct arena *arena, const struct source *source,
                                  struct error *error);

// The text to store, which reads back as the same request but with every `env` value NULL. A file
// that nowhere mentions `env:` is kept as typed. Any other is written afresh, without its comments
// and `x-` keys, since those may hold secrets too.
const char *request_stored_text(struct arena *arena, const struct request_file *file,
                                struct error *error);
