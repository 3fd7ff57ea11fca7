// Asking the kernel and the GPU driver about this machine.
#pragma once

#include <jansson.h>

#include "base/error.h"
#include "cuda/machine.h"

// With no driver this takes microseconds. With one, the driver is asked in a worker process under
// a deadline, so only the dpengine program may call this. A driver that does not work fails
// with STATUS_SYSTEM, unless the machine has no GPU for it.
const struct machine *machine_discover(struct arena *arena, struct error *error);
// The same with each GPU's activity. It never starts CUDA, so `cuda_order` is PCI order.
const struct machine *machine_survey(struct arena *arena, struct error *error);
// This machine, from a worker's answer. With NULL, it has no GPU.
struct machine *machine_of_worker(struct arena *arena, const json_t *answer);
// A cluster whose one host, the local one, is the machine.
struct cluster *machine_cluster(struct arena *arena, const struct machine *machine,
                                const char *name);
// A holder's job may run in a container, as root or out of sight.
bool gpu_process_may_be_of(const struct gpu_process *process, const char *user);
// "it is in use by process 4242 (python) of ada".
const char *gpu_process_text(struct arena *arena, const struct gpu_process *process);
#define DRIVER_IS_BROKEN "the NVIDIA driver does not work: "
// Fails with STATUS_SYSTEM, saying so.
bool driver_is_broken(struct error *error, const char *problem);
