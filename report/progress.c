#include "report/progress.h"

#include <inttypes.h>

#include "report/escape.h"

static const double FIRST_DRAW_SECONDS = 0.25, REDRAW_SECONDS = 0.1;
enum { BAR_WIDTH = 24 };

struct progress progress_start(FILE *file, const char *label, uint64_t total, double (*clock)(void))
{
    return (struct progress){.terminal = terminal_open(file),
                             .label = label,
                             .total = total,
                             .clock = clock,
                             .due = clock() + FIRST_DRAW_SECONDS};
}

void progress_update(struct progress *progress, uint64_t done)
{
    const struct terminal *terminal = &progress->terminal;
    if (!terminal->interactive || progress->clock() < progress->due)
        return;
    progress->due = progress->clock() + REDRAW_SECONDS;
    progress->drawn = true;

    struct arena scratch = {0};
    struct text line = {.arena = &scratch};
    text_add_format(&line, "%s ", escape_terminal(&scratch, progress->label));
    for (uint64_t i = 1; progress->total && i <= BAR_WIDTH; i++)
        text_add_string(&line, i * progress->total <= done * BAR_WIDTH ? "█" : "░");
    if (progress->total)
        text_add_format(&line, " %" PRIu64 "/%" PRIu64, done, progress->total);
    else if (done)
        text_add_format(&line, "%" PRIu64, done);
    // A line that wrapped could not be wiped.
    fprintf(terminal->file, "\r%s\033[K", terminal_fit(&scratch, line.bytes, terminal->width - 1));
    fflush(terminal->file);
    arena_free(&scratch);
}

void progress_clear(struct progress *progress)
{
    if (!progress->drawn)
        return;
    fputs("\r\033[K", progress->terminal.file);
    fflush(progress->terminal.file);
    progress->drawn = false;
}
