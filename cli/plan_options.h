// The options that `plan` and `run` share.
#pragma once

#include "cli/command.h"
#include "workflow/plan/plan.h"

// `plan` is a struct plan_options.
// clang-format off
#define PLAN_OPTIONS(plan)                                                       \
    {"cluster", OPTION_TEXT((plan).cluster_path, "FILE"),                        \
     .help = "use this cluster file instead of the request's cluster"},          \
    {"dry-run", OPTION_FLAG((plan).dry_run),                                     \
     .help = "show the plan without checking, recording or holding anything"},   \
    {"no-check", OPTION_FLAG((plan).no_check),                                   \
     .help = "do not check the chosen devices"},                                 \
    {"fresh", OPTION_FLAG((plan).fresh),                                         \
     .help = "when replacing a placement, do not try to keep ranks where they are"}
// clang-format on
