// Surveying this machine again and again, for `gpus --watch`. One worker keeps NVML open while CUDA
// is in use, since starting NVML can take seconds. An open NVML keeps GPUs awake and stops an
// administrator from resetting them, so while no program uses CUDA there is no worker, and the last
// answer stands.
#pragma once

#include "cuda/discover.h"

struct machine_watch;

struct machine_watch *machine_watch_new(struct arena *arena, struct error *error);
// Returns within seconds, and never NULL. If the driver has failed or not yet answered, it sets
// `*problem`, and the machine has the GPUs that were last seen, with no process or activity. The
// machine never has links.
const struct machine *machine_watch_look(struct machine_watch *watch, struct arena *arena,
                                         const char **problem);
void machine_watch_end(struct machine_watch *watch);
