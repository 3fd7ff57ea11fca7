// Reading what `gpus` shows. It starts no CUDA, and only reads the store.
#pragma once

#include "engine/gpu_rows.h"
#include "workflow/context.h"

struct gpu_viewer;

// Of the cluster at `cluster_path`, or else the default cluster, or else this machine. One that
// `watches` keeps its logins and its worker from one reading to the next.
struct gpu_viewer *gpu_viewer_open(const struct context *context, const char *cluster_path,
                                   bool watches, struct error *error);
// The listing is in `arena`, and is valid until the next call.
bool gpu_viewer_read(struct gpu_viewer *viewer, struct arena *arena, struct gpu_listing *listing,
                     struct error *error);
void gpu_viewer_close(struct gpu_viewer *viewer);
