#include "report/audit/run_ends.h"

#include "base/units.h"
#include "report/error.h"
#include "report/escape.h"

enum { MOST_LISTED = 10 };

static const char *id_and_name(struct arena *arena, const struct run_row *run)
{
    return text_format(arena, "%jd (%s)", (intmax_t)run->id, escape_terminal(arena, run->name));
}

void report_cancelled(struct arena *arena, const struct terminal *terminal,
                      const struct run_rows *cancelled, const struct run_rows *had_ended)
{
    size_t waiting = 0;
    LIST_EACH (run, cancelled) {
        waiting += run->state == RUN_IS_WAITING;
        if (cancelled->count <= MOST_LISTED)
            terminal_print(terminal, STYLE_PLAIN, "Cancelled run %s%s.\n", id_and_name(arena, run),
                           run->state == RUN_IS_WAITING ? ", which had not started" : "");
    }
    if (cancelled->count > MOST_LISTED)
        terminal_print(terminal, STYLE_PLAIN, "Cancelled %s runs, of which %s had not started.\n",
                       units_count(arena, cancelled->count), units_count(arena, waiting));
    if (had_ended->count > MOST_LISTED)
        terminal_print(terminal, STYLE_PLAIN, "%s runs have already ended.\n",
                       units_count(arena, had_ended->count));
    else
        LIST_EACH (run, had_ended)
            terminal_print(terminal, STYLE_PLAIN, "Run %s has already ended: %s.\n",
                           id_and_name(arena, run), run_state_words(run->state));
}

static const char *how_it_ended(struct arena *arena, const struct run_row *run)
{
    switch (run->state) {
    case RUN_WAS_ABANDONED:
        return run->identity ? text_format(arena,
                                           "has lost its dpengine process, so its exit status is "
                                           "unknown; its tasks go on until they end, or until "
                                           "`dpengine cancel %jd`",
                                           (intmax_t)run->id)
                             : "lost its dpengine process, so its exit status is unknown";
    case RUN_WAS_CANCELLED:
        return run->cancelled_by ? text_format(arena, "was cancelled by %s", run->cancelled_by)
                                 : "was cancelled";
    case RUN_WAS_NOT_PLACED:
        return text_format(arena, "never started: %s", run->reason ? run->reason : "no room came");
    default:
        return text_format(arena, "ended with status %d: %s", run->exit_status,
                           run_state_words(run->state));
    }
}

void report_unfinished_runs(struct arena *arena, const struct terminal *terminal,
                            const struct run_rows *runs)
{
    size_t count = 0;
    LIST_EACH (run, runs)
        if (run->exit_status && ++count <= MOST_LISTED)
            report_notice(terminal, "run %s %s", id_and_name(arena, run), how_it_ended(arena, run));
    if (count > MOST_LISTED)
        report_notice(terminal, "%s more did not succeed; `dpengine history --runs` lists them",
                      units_count(arena, count - MOST_LISTED));
}
