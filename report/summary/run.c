#include "report/summary/run.h"

#include "base/units.h"
#include "report/escape.h"

static void add_period(struct text *text, const char *words, int64_t from, int64_t to)
{
    if (from && to)
        text_add_format(text, "%s %s", words, units_duration(text->arena, MAX(to - from, 0)));
}

// "12 failed with exit status 3 after 2h, having waited 5m; line 7 of sweep 5"
static const char *story_of(struct arena *arena, const struct run_row *run, int64_t now)
{
    bool is_live = run_is_live(run);
    bool is_passive = run->state == RUN_WAS_CANCELLED || run->state == RUN_WAS_NOT_PLACED ||
                      run->state == RUN_WAS_ABANDONED;
    struct text text = {.arena = arena};
    text_add_format(&text, "%jd %s%s", (intmax_t)run->id,
                    is_live      ? "has been "
                    : is_passive ? "was "
                                 : "",
                    run_state_words(run->state));
    if (run->cancelled_by && run->state == RUN_WAS_CANCELLED)
        text_add_format(&text, " by %s", run->cancelled_by);
    add_period(&text,
               is_live           ? " for"
               : run->started_at ? " after"
                                 : " after waiting",
               run->started_at ? run->started_at : run->accepted_at, is_live ? now : run->ended_at);
    if (run->exit_status != NO_EXIT_STATUS)
        text_add_format(&text, ", with exit status %d", run->exit_status);
    if (run->started_at > run->accepted_at + 1)
        add_period(&text, "; it waited", run->accepted_at, run->started_at);
    if (run->cancelled_by && is_live)
        text_add_format(&text, "; %s has cancelled it", run->cancelled_by);
    if (run->sweep)
        text_add_format(&text, "; it is line %u of sweep %jd", run->line, (intmax_t)run->sweep);
    return text_string(&text);
}

// Whole and on one line, so that it can be copied.
static void print_whole(const struct screen *screen, const char *label, const char *text)
{
    enum { LONGEST = 2000 };
    if (!text)
        return;
    screen_label(screen, STYLE_BOLD, label);
    terminal_print(screen->terminal, STYLE_PLAIN, "%s\n",
                   terminal_fit(screen->arena, escape_terminal(screen->arena, text), LONGEST));
}

void screen_print_run(const struct screen *screen, const struct run_row *run, int64_t now)
{
    print_whole(screen, "Command", run->command);
    screen_paragraph(screen, run_is_failure(run) ? STYLE_BAD : STYLE_BOLD, "Run", "%s",
                     story_of(screen->arena, run, now));
    screen_remark(screen, "Reason", run->reason);
    print_whole(screen, "Log", run->log_path);
}
