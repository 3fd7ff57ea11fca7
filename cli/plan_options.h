// The options that `plan` and `run` share.
#pragma once

#include "cli/command.h"
#include "workflow/plan/plan.h"

// clang-format off
#define PLAN_OPTIONS                                                                            \
    {.name = "cluster", .argument = "FILE", .help = "use this cluster, not the request's"},     \
    {.name = "dry-run", .help = "show the plan, but check, record and hold nothing"},           \
    {.name = "no-check", .help = "do not test the chosen devices"},                             \
    {.name = "fresh", .help = "do not keep ranks where the placement that it replaces has them"}
// clang-format on

// The request is the first operand, if there is one.
static inline struct plan_options plan_options_of(const struct invocation *invocation)
{
    return (struct plan_options){
        .request_path = invocation->operands.count ? invocation->operands.items[0] : NULL,
        .cluster_path = invocation_option(invocation, "cluster"),
        .dry_run = invocation_option(invocation, "dry-run"),
        .no_check = invocation_option(invocation, "no-check"),
        .fresh = invocation_option(invocation, "fresh"),
    };
}
