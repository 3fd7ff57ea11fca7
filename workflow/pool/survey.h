// What one box says of itself at one moment: its GPUs, with their processes, leases, markers and
// queue. It opens no store, and never starts CUDA.
#pragma once

#include "cuda/machine_watch.h"
#include "workflow/context.h"
#include "workflow/holds/lease.h"
#include "workflow/pool/idle.h"

struct survey {
    const char *host;       // as the box names itself
    const char *machine_id; // NULL where unknown
    int64_t at;             // by the box's clock, like the leases' times; in milliseconds
    // Never NULL. Every GPU is visible, whatever CUDA_VISIBLE_DEVICES says.
    const struct machine *machine;
    const struct idle_time *idle; // by physical index
    const char *problem;          // why the driver has told nothing of the GPUs; or NULL
    // As lease_folder_read gives them: runs, queue entries, and markers of held plans and drains.
    struct leases leases;
};

// Of this machine, in the context's arena. A driver that does not work is no failure: see
// `problem`.
bool survey_take(const struct context *context, struct survey *survey, struct error *error);
// The same, for one who asks every few seconds. It waits for the driver for only two.
bool survey_take_again(const struct context *context, struct machine_watch *watch,
                       struct survey *survey, struct error *error);
// For planning: only the leases are read afresh, and nothing is measured.
bool survey_of_machine(const struct context *context, const struct machine *machine,
                       bool has_whole_queue, struct survey *survey, struct error *error);

// One line, without its end, for another box.
const char *survey_text(struct arena *arena, const struct survey *survey);
// Fails with STATUS_SYSTEM.
bool survey_parse(struct arena *arena, const char *text, struct survey *survey,
                  struct error *error);
