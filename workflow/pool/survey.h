// What one box says of itself at one moment: its GPUs, with their processes, leases, markers and
// queue. It opens no store, and never starts CUDA.
#pragma once

#include "cuda/discover.h"
#include "workflow/context.h"
#include "workflow/holds/lease.h"

struct survey {
    const char *host;       // as the box names itself
    const char *machine_id; // NULL where unknown
    int64_t at;             // by the box's clock, like the leases' times; in milliseconds
    // Never NULL. Every GPU is visible, whatever CUDA_VISIBLE_DEVICES says.
    const struct machine *machine;
    const char *problem; // why the driver does not work, so that `machine` has no GPUs; or NULL
    // As lease_folder_read gives them: runs, queue entries, and markers of held plans and drains.
    struct leases leases;
};

// Of this machine. A driver that does not work is no failure: see `problem`.
bool survey_take(const struct context *context, struct survey *survey, struct error *error);

// One line, without its end, as `dpengine survey` prints it.
const char *survey_text(struct arena *arena, const struct survey *survey);
// `text` is all that `dpengine survey` printed. Other lines, such as a login script's, are passed
// over. Fails with STATUS_SYSTEM.
bool survey_parse(struct arena *arena, const char *text, struct survey *survey,
                  struct error *error);
