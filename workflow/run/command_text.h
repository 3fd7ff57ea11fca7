// A run's commands as the store keeps them, with secrets withheld.
#pragma once

#include "engine/request.h"

// The one command, quoted as for a shell, or each job's after its name. `given` is what followed
// "--", and `given_env` each --env. Fails if a job has no command.
const char *command_text(struct arena *arena, const struct request *request,
                         const struct strings *given, const struct strings *given_env,
                         struct error *error);
