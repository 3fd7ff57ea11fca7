// `status`: what keeps devices from a new plan.
#pragma once

#include "engine/audit_rows.h"
#include "workflow/context.h"

// If this machine's GPUs or leases cannot be read, the context's `on_warning` is told why, and the
// rest is listed.
bool status_read(const struct context *context, struct status_listing *status, struct error *error);
