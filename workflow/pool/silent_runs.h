// Runs whose leader has died on another box, or with it. Their holds would keep the store's users
// off idle GPUs until someone typed a command on that box.
#pragma once

#include "workflow/pool/pool.h"

// Ends those that have long been silent, and have no lease on any of their hosts. It asks only
// boxes that have sent a survey. Call it outside any transaction. It tells whether it ended any,
// and leaves what fails to the next command.
bool silent_runs_abandon(const struct pool_store *both);
