// Asking boxes what they have, for `import ssh`.
#pragma once

#include "config/import/import.h"
#include "cuda/discover.h"

// Surveys the hosts at once, and makes a pool of them. It fails if any gives no answer, and says
// why for each that did not. `localhost` gets this machine's name.
bool import_hosts_ask(struct arena *arena, const struct strings *names, struct imported *imported,
                      struct error *error);

// Offers only the GPUs that work, and tells of the rest. `where` is "" or "lab2: ".
struct host_kind import_hosts_kind(struct arena *arena, const struct machine *machine,
                                   const char *where, struct imported *imported);
