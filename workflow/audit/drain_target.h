// What `drain` and `resume` are asked about, set against what this machine and the store know.
#pragma once

#include "cuda/discover.h"
#include "workflow/audit/device_selector.h"

struct drain_target {
    const char *typed;
    struct device_selector selector; // with no hosts until a bare UUID has been located
    bool says_this_machine;          // as `localhost`, or by naming no host
    const char *alias;               // the one of its hosts that a pool's file calls this machine
    const struct machine *machine; // NULL unless it is about a GPU here, and the driver shows some
};

// HOSTS[:GPU], or a GPU alone: this machine's by its index, or any by its UUID.
bool drain_target_parse(const struct context *context, const char *text,
                        struct drain_target *target, struct error *error);
// Inside a transaction: finds a GPU that was given by UUID.
bool drain_target_locate(const struct context *context, struct store *store,
                         struct drain_target *target, struct error *error);
// Fails with STATUS_INPUT if the GPU is known not to exist.
bool drain_target_exists(const struct context *context, struct store *store,
                         const struct drain_target *target, struct error *error);
// Adds the UUID to an index of this machine, so that the drain follows the GPU when indices shift.
void drain_target_identify(const struct context *context, struct drain_target *target);
