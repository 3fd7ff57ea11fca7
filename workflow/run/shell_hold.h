// GPUs that `plan --gpus` holds for a shell, and the variables that send its programs to them.
#pragma once

#include "cuda/discover.h"
#include "workflow/plan/plan.h"
#include "workflow/run/gpus_request.h"

// In a shell that has those variables, puts this process's CUDA variables back as they were before.
// Otherwise dpengine would see only the held GPUs, and could neither add to them, nor find others
// once they had gone to someone else. It does nothing if the user has changed them since.
void shell_hold_restore_visibility(struct arena *arena);

// Completes `plan` with the request, which is for this machine unless `typed` or `plan` names
// hosts. It first waits for the user's other such commands to end.
bool shell_hold_prepare(const struct context *context, struct gpus_request typed,
                        struct plan_options *plan, struct error *error);
// `machine` is the placement's host if that is this machine and has a driver, and otherwise NULL.
struct pairs shell_hold_variables(struct arena *arena, const struct placement *placement,
                                  const struct machine *machine);
// Those that hide every GPU from a shell that has got none. There are none if its earlier hold
// stands in that store, which may be NULL.
struct pairs shell_hold_variables_of_failure(struct arena *arena, const char *store_path);
