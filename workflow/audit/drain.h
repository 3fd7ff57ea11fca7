// `drain` and `resume`: taking devices out of service by hand, and putting them back.
#pragma once

#include "engine/audit_rows.h"
#include "workflow/context.h"

struct drain_result {
    struct drain_rows drains; // made or lifted
    struct strings notices;   // to be shown after them
};

// Each of `devices` is HOSTS[:GPU]. These change all of them, or none.
bool drain_devices(const struct context *context, const struct strings *devices, const char *reason,
                   struct drain_result *result, struct error *error);
bool resume_devices(const struct context *context, const struct strings *devices,
                    struct drain_result *result, struct error *error);
