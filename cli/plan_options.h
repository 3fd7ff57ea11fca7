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

// What goes with --gpus. `typed` is a struct gpus_request.
#define GPUS_OPTIONS(typed)                                                      \
    {"name", OPTION_TEXT((typed).name, "NAME"),                                  \
     .help = "with --gpus, give the placement this name"},                       \
    {"memory", OPTION_TEXT((typed).memory, "SIZE"),                              \
     .help = "with --gpus, ask for this much memory on each GPU"},               \
    {"share", OPTION_TEXT((typed).share, "FRACTION"),                            \
     .help = "with --gpus, hold only this fraction of each GPU"},                \
    {"model", OPTION_TEXT((typed).model, "MODEL"),                               \
     .help = "with --gpus, use only this model of GPU, such as A100"},           \
    {"host", OPTION_TEXT((typed).host, "HOSTS"),                                 \
     .help = "with --gpus, use only these boxes of a pool; localhost is this one"}
// clang-format on
