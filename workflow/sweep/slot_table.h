// A sweep's side of its slots: their processes, how far each has come with its line, and their
// output.
#pragma once

#include <poll.h>

#include "os/child.h"
#include "workflow/sweep/display.h"

enum slot_stage {
    STAGE_GONE, // there is no process, so the entry can be used again
    STAGE_LEAVING,
    STAGE_IDLE,
    STAGE_LOOKING, // from here on it has a line
    STAGE_QUEUED,
    STAGE_HAS_DEVICES,
    STAGE_RUNNING,
    STAGE_COUNT,
};

struct slot_process {
    enum slot_stage stage;
    struct child child;
    int socket;
    struct sweep_line *line; // its latest
    bool may_start, may_owe_end;
    bool has_message; // set by slot_table_await; so has one that has exited
    struct labelled_output output[TASK_ERRORS + 1];
};

// Set `arena` and `display`, and leave the rest zero.
struct slot_table {
    struct arena *arena;
    struct sweep_display *display;
    LIST_FIELDS(struct slot_process);
    size_t in_stage[STAGE_COUNT];
    LIST(struct pollfd) watched;
};

static inline bool slot_has_line(const struct slot_process *slot)
{
    return slot->stage >= STAGE_LOOKING;
}

// Returns in both processes, as process_copy_start does. It may move the other slots' entries.
struct slot_process *slot_table_add(struct slot_table *table, struct error *error);
// For a slot whose process has been waited for.
void slot_table_remove(struct slot_table *table, struct slot_process *slot);

void slot_table_set_stage(struct slot_table *table, struct slot_process *slot,
                          enum slot_stage stage);
// How many are in this stage or a later one.
size_t slot_table_count_from(const struct slot_table *table, enum slot_stage least);
// NULL if none is. One that may owe an end comes first, since its next line saves a commit.
struct slot_process *slot_table_find_idle(const struct slot_table *table);
void slot_table_signal_from(const struct slot_table *table, enum slot_stage least, int signal);

// Sleeps until a slot has a message or output, `other_file` is readable, or clock_seconds() is
// `until`. Output is shown.
void slot_table_await(struct slot_table *table, bool takes_output, int other_file, double until);
// Shows all that the slot has written so far.
void slot_table_flush(struct slot_table *table, struct slot_process *slot);
