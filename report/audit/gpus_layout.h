// Fitting the table of `gpus` to a width.
#pragma once

#include "report/terminal.h"

enum gpus_column {
    GPUS_GPU,
    GPUS_MODEL,
    GPUS_STATE,
    GPUS_USER,
    GPUS_ID,
    GPUS_SHARE,
    GPUS_MEMORY,
    GPUS_UTIL,
    GPUS_IDLE,
    GPUS_COMMAND,
    GPUS_COLUMNS
};

// A row's cells, or a heading. A cell is escaped, or NULL.
struct gpus_line {
    const char *heading;
    const char *cells[GPUS_COLUMNS];
    enum style styles[GPUS_COLUMNS]; // the first is a heading's
};

struct gpus_lines {
    LIST_FIELDS(struct gpus_line);
};

// With a first line of the columns' headings, if any line has cells.
void gpus_lines_print(struct arena *arena, const struct terminal *terminal,
                      const struct gpus_lines *lines, size_t width);
