// The line that `plan --gpus` prints for a shell to evaluate. Nothing else goes to standard output.
#pragma once

#include "cuda/machine.h"
#include "engine/placement.h"
#include "workflow/context.h"

// `machine` is this one, or NULL if its driver was not asked. `db` is the value of --db.
void shell_line_print(const struct context *context, const struct placement *placement,
                      const struct machine *machine, const char *db);
// Evaluating nothing succeeds, and the shell's next program would use GPUs that nobody gave it. So
// this line fails, and hides every GPU unless the shell's earlier hold stands. `store_path` may be
// NULL.
void shell_line_print_failure(struct arena *arena, const char *store_path);
