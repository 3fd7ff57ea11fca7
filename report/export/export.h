// A placement in the form that another launcher takes.
#pragma once

#include <stdio.h>

#include "engine/placement.h"

#define EXPORT_KINDS "env|torchrun|tf-config|slurm|mpi|deepspeed|kubernetes"
#define EXPORT_ALL UINT32_MAX

struct export_options {
    const char *kind;       // one of EXPORT_KINDS
    const char *job;        // NULL for all
    uint32_t replica, task; // or EXPORT_ALL
    bool json;              // env
    bool cluster_spec;      // tf-config
    const char *image;      // kubernetes; may be NULL
    struct strings command; // torchrun and kubernetes: as `run` takes it
};

// Writes nothing if it fails. `notices` gains what the user must know to use the result.
bool export_write(struct arena *arena, FILE *file, const struct placement *placement,
                  const struct export_options *options, struct strings *notices,
                  struct error *error);
