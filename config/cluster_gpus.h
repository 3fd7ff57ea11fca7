// A host's `gpus` in a cluster file.
#pragma once

#include "config/field.h"

// A field that is absent gives a set of no GPUs.
const struct gpu_set *cluster_read_gpus(struct arena *arena, struct field field,
                                        struct error *error);
// Where the UUID of one GPU of a set that was read from `field` is written.
struct place cluster_uuid_place(struct field field, uint32_t physical, struct error *error);
