// A sweep: a run for each line of a file.
#pragma once

#include "base/arena.h"
#include "engine/run_row.h"

enum { MAX_LINES_AT_ONCE = 1024 };

struct sweep_line {
    uint32_t number; // in the file, from 1; of its first line if it is continued
    const char *command;
    const char *written; // as it stands in the file, with its line ends and no NUL
    size_t written_length;

    // As far as the sweep knows.
    int64_t id;
    enum run_state state;
    int exit_status;
    bool has_started;
};

struct sweep_lines {
    LIST_FIELDS(struct sweep_line);
};

// What is in none of the others is waiting.
struct sweep_counts {
    size_t all, running, finished, failed;
    size_t stopped;     // cancelled after they had started
    size_t not_started; // and never will be
};

static inline size_t sweep_count_ended(struct sweep_counts counts)
{
    return counts.finished + counts.failed + counts.stopped + counts.not_started;
}

static inline bool sweep_line_has_failed(const struct sweep_line *line)
{
    struct run_row run = {.state = line->state};
    return run_is_failure(&run) && line->state != RUN_WAS_NOT_PLACED;
}
