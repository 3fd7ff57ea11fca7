// What srun and mpirun start on each host. It takes messages (wire.h) from its standard input,
// answers on its standard error, and never touches the store.
#pragma once

#include "base/error.h"

// `host` is the name that the leader knows this machine by; NULL under srun, which says it.
bool agent_serve(struct arena *arena, const char *host, struct error *error);
