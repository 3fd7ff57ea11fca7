// `status`: what keeps devices from a new plan.
#pragma once

#include "engine/audit_rows.h"
#include "workflow/context.h"

// If this machine's GPUs or leases cannot be read, `on_warning` is told why, and the rest is
// listed.
bool status_read(const struct context *context, void (*on_warning)(const struct error *warning),
                 struct status_listing *status, struct error *error);
