#include "report/summary/attempts.h"

#include <string.h>

#include "base/hostlist.h"
#include "base/units.h"
#include "report/attempts.h"
#include "report/escape.h"

enum { MOST_ATTEMPTS = 5, MOST_LAST_LINES = 4 };

void screen_print_spares(const struct screen *screen)
{
    const struct plan *plan = screen->plan;
    size_t count = plan->spares.count, counts[VERDICT_FAILED + 1] = {0};
    if (!count)
        return;
    const enum verdict *verdicts = spares_verdicts(screen->arena, screen->placement);
    uint32_t *hosts = NEW_ARRAY(screen->arena, uint32_t, count);
    const char **names = NEW_ARRAY(screen->arena, const char *, count);
    for (size_t i = 0; i < count; i++) {
        hosts[i] = plan->spares.items[i].host;
        names[i] = plan->cluster->hosts.items[hosts[i]].name;
        counts[verdicts[i]]++;
    }
    struct text checks = {.arena = screen->arena};
    for (enum verdict verdict = VERDICT_UNCHECKED; verdict <= VERDICT_FAILED; verdict++) {
        const char *word = verdict == VERDICT_PASSED ? "checked" : verdict_name(verdict);
        if (counts[verdict] == count)
            text_add_format(&checks, ", %s", word);
        else if (counts[verdict])
            text_add_format(&checks, ", %zu %s", counts[verdict], word);
    }
    const char *list = hostlist_fold(screen->arena, names, count);
    screen_paragraph(screen, STYLE_BOLD, "Spares", "%s: %s%s",
                     terminal_fit_list(screen->arena, list, screen->width / 2),
                     screen_extent(screen, hosts, count), text_string(&checks));
}

static struct output_cell device_cell(const struct screen *screen, struct device_ref device)
{
    if (!device.host || device.physical == NO_GPU)
        return cell_text(device.host);
    return cell_text(text_format(screen->arena, "%s:%d", device.host, device.physical));
}

static void print_table(const struct screen *screen, const struct attempt *first, size_t count)
{
    static const struct column columns[] = {
        {.name = "attempt"},
        {.name = "placement"},
        {.name = "for", .right = true},
        {.name = "outcome"},
        {.name = "blamed"},
        {.name = "suspected"},
        {0},
    };
    struct rows *rows = screen_table(screen, (struct sheet){columns, .most_rows = count});
    for (const struct attempt *attempt = first; attempt < first + count; attempt++) {
        const struct attempt_end *end = &attempt->end;
        int64_t seconds = MAX(attempt->ended_at - attempt->started_at, 0);
        const struct output_cell cells[] = {
            cell_integer(attempt->number),
            cell_integer(attempt->placement_id),
            cell_text(attempt->ended_at ? units_duration(screen->arena, seconds) : NULL),
            cell_styled(cell_text(attempt->has_ended ? attempt_end_text(screen->arena, end->outcome,
                                                                        end->exit_status)
                                                     : "running"),
                        attempt_has_failed(attempt) ? STYLE_BAD : STYLE_PLAIN),
            device_cell(screen, end->blamed),
            device_cell(screen, end->suspected),
        };
        rows_add(rows, cells);
    }
    rows_end(rows);
}

static void print_last_lines(const struct screen *screen, const char *text)
{
    struct strings lines = {0};
    for (const char *line = text; line && *line; line += *line == '\n') {
        size_t length = strcspn(line, "\n");
        if (length)
            LIST_ADD(screen->arena, &lines, text_copy(screen->arena, line, length));
        line += length;
    }
    for (size_t i = lines.count - MIN(lines.count, MOST_LAST_LINES); i < lines.count; i++)
        screen_paragraph(screen, STYLE_PLAIN, "", "│ %s",
                         terminal_fit(screen->arena, escape_terminal(screen->arena, lines.items[i]),
                                      screen->width - 2));
}

static bool has_news(const struct attempts *attempts)
{
    return attempts->count > 1 ||
           (attempts->count && attempts->items->end.outcome != ATTEMPT_FINISHED);
}

size_t screen_count_attempt_lines(const struct screen *screen)
{
    const struct attempts *attempts = &screen->placement->attempts;
    return has_news(attempts) ? 3 + MIN(attempts->count, MOST_ATTEMPTS) + MOST_LAST_LINES : 0;
}

void screen_print_attempts(const struct screen *screen)
{
    const struct placement *placement = screen->placement;
    const struct attempts *attempts = &placement->attempts;
    if (!has_news(attempts))
        return;
    size_t shown = MIN(attempts->count, MOST_ATTEMPTS);
    screen_paragraph(screen, STYLE_BOLD, "Attempts", "%s%s",
                     units_count(screen->arena, attempts->count),
                     shown < attempts->count ? "; -o json lists them all" : "");
    print_table(screen, attempts->items + attempts->count - shown, shown);

    // The latest failure, leaving out those that came after this placement's time.
    const struct attempt *told = NULL;
    LIST_EACH (attempt, attempts)
        if (attempt_has_failed(attempt) && (!told || attempt->placement_id <= placement->id))
            told = attempt;
    if (!told || !(told->end.evidence || told->end.first_failed_task))
        return;
    if (told->end.evidence)
        screen_paragraph(screen, STYLE_BOLD, "Evidence", "attempt %u: %s", told->number,
                         told->end.evidence);
    else
        screen_paragraph(screen, STYLE_BOLD, "Evidence", "attempt %u: %s failed first",
                         told->number, told->end.first_failed_task);
    print_last_lines(screen, told->end.last_lines);
}

const char *screen_count_devices(const struct screen *screen, const uint32_t totals[3],
                                 const char *const words[3])
{
    struct strings parts = {0};
    for (size_t i = 0; i < 3; i++)
        if (totals[i])
            LIST_ADD(screen->arena, &parts,
                     text_format(screen->arena, "%s %s",
                                 parts.count ? units_count(screen->arena, totals[i])
                                             : screen_count(screen, totals[i], "device"),
                                 words[i]));
    return text_join(screen->arena, &parts, ", ");
}

bool screen_print_checks_since_failure(const struct screen *screen, uint32_t devices,
                                       uint32_t failed)
{
    const struct attempt *last = attempts_last_ended(screen->placement);
    if (!last || !attempt_has_failed(last))
        return false;
    uint32_t sound = MIN(last->devices_found_sound, devices - failed);
    const uint32_t totals[] = {failed, sound, devices - failed - sound};
    const char *const words[] = {"failed", "showed no fault", "went unchecked"};
    screen_paragraph(screen, failed ? STYLE_BAD : STYLE_BOLD, "Checks", "after the failure, %s",
                     screen_count_devices(screen, totals, words));
    return true;
}
