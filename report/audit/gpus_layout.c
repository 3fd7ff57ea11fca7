#include "report/audit/gpus_layout.h"

#include <string.h>

enum { LEAST_FOR_COMMAND = 18 };

static const struct {
    const char *heading;
    bool right;
    size_t narrowest; // 0 if it is never shortened
} columns[GPUS_COLUMNS] = {
    [GPUS_GPU] = {"GPU", true},    [GPUS_MODEL] = {"MODEL", .narrowest = 9},
    [GPUS_STATE] = {"STATE"},      [GPUS_USER] = {"USER", .narrowest = 8},
    [GPUS_ID] = {"ID", true},      [GPUS_SHARE] = {"SHARE", true},
    [GPUS_MEMORY] = {"GiB", true}, [GPUS_UTIL] = {"UTIL", true},
    [GPUS_IDLE] = {"IDLE", true},  [GPUS_COMMAND] = {"COMMAND"},
};

struct gpus_layout {
    struct arena *arena;
    size_t width, widths[GPUS_COLUMNS], gap; // a column of no width is left out
};

static size_t width_before_command(const struct gpus_layout *layout)
{
    size_t width = 0;
    for (int i = 0; i < GPUS_COMMAND; i++)
        width += layout->widths[i] ? layout->widths[i] + layout->gap : 0;
    return width;
}

static void fit_columns(struct gpus_layout *layout, const struct gpus_lines *lines)
{
    size_t *widths = layout->widths;
    LIST_EACH (line, lines)
        for (int i = 0; i < GPUS_COLUMNS; i++)
            if (line->cells[i])
                widths[i] = MAX(MAX(widths[i], strlen(columns[i].heading)),
                                terminal_text_width(line->cells[i]));
    // So that a watch's columns stay put as its figures change.
    if (widths[GPUS_UTIL]) {
        widths[GPUS_MEMORY] = MAX(widths[GPUS_MEMORY], strlen("0.5/80"));
        widths[GPUS_IDLE] = MAX(widths[GPUS_IDLE], strlen("3h 20m"));
    }
    size_t wanted = MIN(widths[GPUS_COMMAND], MAX(LEAST_FOR_COMMAND, layout->width / 4));
    layout->gap = 2;
    if (width_before_command(layout) + wanted > layout->width)
        layout->gap = 1;
    // The end of a model's name says less than that of a command.
    if (width_before_command(layout) + widths[GPUS_COMMAND] > layout->width)
        widths[GPUS_MODEL] = MIN(widths[GPUS_MODEL], strlen("A100-SXM4-80GB"));
    while (width_before_command(layout) + wanted > layout->width) {
        int widest = widths[GPUS_MODEL] > MAX(widths[GPUS_USER], columns[GPUS_MODEL].narrowest)
                         ? GPUS_MODEL
                         : GPUS_USER;
        if (widths[widest] <= columns[widest].narrowest)
            break;
        widths[widest]--;
    }
    static const enum gpus_column dispensable[] = {GPUS_MODEL, GPUS_ID, GPUS_SHARE, GPUS_MEMORY};
    for (size_t i = 0; i < COUNT_OF(dispensable); i++)
        if (width_before_command(layout) + MIN(wanted, strlen("COMMAND")) > layout->width)
            widths[dispensable[i]] = 0;
    widths[GPUS_COMMAND] =
        MIN(widths[GPUS_COMMAND], layout->width - MIN(layout->width, width_before_command(layout)));
}

static void print_line(const struct gpus_layout *layout, const struct terminal *terminal,
                       const struct gpus_line *line)
{
    if (line->heading)
        terminal_write(terminal, *line->styles,
                       terminal_fit(layout->arena, line->heading, layout->width));
    size_t spaces = 0, end = 0; // spaces are held back, so that no line ends in them
    for (int i = 0; i < GPUS_COLUMNS; i++) {
        size_t width = layout->widths[i];
        if (!width)
            continue;
        if (end + width > layout->width)
            break;
        end += width + layout->gap;
        const char *text = terminal_fit(layout->arena, line->cells[i] ? line->cells[i] : "", width);
        size_t padding = width - terminal_text_width(text);
        spaces += columns[i].right ? padding : 0;
        if (*text) {
            fprintf(terminal->file, "%*s", (int)spaces, "");
            terminal_write(terminal, line->styles[i], text);
            spaces = 0;
        }
        spaces += layout->gap + (columns[i].right ? 0 : padding);
    }
    fputc('\n', terminal->file);
}

void gpus_lines_print(struct arena *arena, const struct terminal *terminal,
                      const struct gpus_lines *lines, size_t width)
{
    struct gpus_layout layout = {arena, .width = width};
    fit_columns(&layout, lines);
    struct gpus_line headings = {0};
    for (int i = 0; i < GPUS_COLUMNS; i++) {
        headings.cells[i] = columns[i].heading;
        headings.styles[i] = STYLE_DIM;
    }
    if (layout.widths[GPUS_GPU])
        print_line(&layout, terminal, &headings);
    LIST_EACH (line, lines)
        print_line(&layout, terminal, line);
}
