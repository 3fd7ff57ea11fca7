#include "report/sweep.h"

#include "base/units.h"
#include "engine/secrets.h"
#include "report/rows.h"

static void add_count(struct text *text, size_t count, const char *words)
{
    if (count)
        text_add_format(text, ", %s %s", units_count(text->arena, count), words);
}

const char *report_sweep_progress(struct arena *arena, const char *name, struct sweep_counts counts,
                                  bool waits_for_room, int64_t seconds)
{
    struct text text = {.arena = arena};
    text_add_format(&text, "%s: %s of %s finished", name, units_count(arena, counts.finished),
                    units_count(arena, counts.all));
    add_count(&text, counts.failed, "failed");
    add_count(&text, counts.stopped, "stopped");
    add_count(&text, counts.not_started, "not started");
    add_count(&text, counts.running, "running");
    if (waits_for_room && !counts.running)
        text_add_string(&text, ", waiting for room");
    text_add_format(&text, " (%s)", units_duration(arena, seconds));
    return text_string(&text);
}

static const char *result_of(struct arena *arena, const struct sweep_line *line)
{
    return line->state == RUN_HAS_FAILED && line->exit_status != NO_EXIT_STATUS
               ? text_format(arena, "status %d", line->exit_status)
               : run_state_words(line->state);
}

const char *report_sweep_failure(struct arena *arena, const struct sweep_line *line)
{
    return text_format(arena, "line %u (run %jd) failed: %s", line->number, (intmax_t)line->id,
                       result_of(arena, line));
}

static void report_failures(struct arena *arena, const struct terminal *terminal,
                            const struct sweep_summary *summary)
{
    static const struct column columns[] = {
        {.name = "line"}, {.name = "run"}, {.name = "result"}, {.name = "command"}, {0}};
    const char *more =
        text_format(arena, "`%s history%s --failed --sweep %jd` lists them", summary->program,
                    summary->store_option, (intmax_t)summary->lines->items->id);
    terminal_write(terminal, STYLE_PLAIN, "\n");
    struct rows *rows =
        rows_begin(arena, terminal, FORM_TABLE, &(struct sheet){columns, .more = more});
    int64_t first = 0;
    LIST_EACH (line, summary->lines) {
        if (!sweep_line_has_failed(line))
            continue;
        first = first ? first : line->id;
        if (rows_full(rows))
            rows_skip(rows, 1);
        else
            rows_add(rows, (struct output_cell[]){
                               cell_integer(line->number), cell_integer(line->id),
                               cell_styled(cell_text(result_of(arena, line)), STYLE_BAD),
                               cell_text(secrets_withhold_in_text(arena, line->command))});
    }
    rows_end(rows);
    terminal_print(terminal, STYLE_DIM, "`%s logs%s %jd` shows what the first of them printed.\n",
                   summary->program, summary->store_option, (intmax_t)first);
}

void report_sweep_summary(const struct terminal *terminal, const struct sweep_summary *summary)
{
    struct arena arena = {0};
    struct sweep_counts counts = summary->counts;
    size_t left = counts.all - counts.finished;
    terminal_print(terminal, left ? STYLE_BOLD : STYLE_GOOD, "%s\n",
                   report_sweep_progress(&arena, summary->name, counts, false, summary->seconds));
    if (counts.failed)
        report_failures(&arena, terminal, summary);
    if (summary->command_again) {
        terminal_print(terminal, STYLE_PLAIN, "\nTo run just the %s that %s:\n",
                       left == 1 ? "line"
                                 : text_format(&arena, "%s lines", units_count(&arena, left)),
                       left == counts.failed ? "failed" : "did not finish");
        // Escaping would change what the shell reads.
        fprintf(terminal->file, "  %s\n", summary->command_again);
    }
    arena_free(&arena);
}
