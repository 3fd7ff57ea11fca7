// How the plan's devices fared, with a line for each that is slow, failed or was replaced.
#include "base/units.h"
#include "report/summary/screen.h"

static bool is_slow(const struct finding *finding)
{
    return text_equal(finding->result, "slow");
}

static bool is_troubled(const struct device_check *check)
{
    LIST_EACH (finding, &check->findings)
        if (is_slow(finding))
            return true;
    return check->verdict == VERDICT_FAILED || check->verdict == VERDICT_BUSY;
}

size_t screen_count_troubles(const struct screen *screen)
{
    size_t count = 0;
    LIST_EACH (check, &screen->placement->checks)
        count += is_troubled(check);
    return count;
}

static bool is_planned(const struct screen *screen, const struct device_check *check)
{
    struct device device = cluster_find_device(screen->plan->cluster, check->device);
    return device.host != NO_HOST &&
           screen->survey.states[survey_slot(&screen->survey, device)] == SLOT_PLANNED;
}

static void print_trouble(const struct screen *screen, const struct device_check *check)
{
    struct text text = {.arena = screen->arena};
    if (check->device.physical == NO_GPU)
        text_add_format(&text, "%s CPU ", check->device.host);
    else
        text_add_format(&text, "%s:%d ", check->device.host, check->device.physical);
    text_add_string(&text, check->verdict == VERDICT_FAILED ? "failed"
                           : check->verdict == VERDICT_BUSY ? "was unavailable"
                                                            : "is slow");
    text_add_string(&text, is_planned(screen, check) ? "" : " and was replaced");
    const char *separator = ": ";
    if (check->reason) {
        text_add_format(&text, ": %s", check->reason);
        separator = "; ";
    }
    const char *last_test = NULL; // one that ran against each peer is told of once
    LIST_EACH (finding, &check->findings) {
        if (!is_slow(finding) || text_equal(finding->test, last_test))
            continue;
        last_test = finding->test;
        text_add_format(&text, "%s%s", separator, finding->test);
        if (finding->unit) {
            struct cell value = cell_real(finding->value);
            text_add_string(&text, " ");
            cell_spell(&text, &value, FORM_TABLE);
            text_add_format(&text, " %s", finding->unit);
        }
        if (finding->detail)
            text_add_format(&text, " (%s)", finding->detail);
        separator = "; ";
    }
    screen_paragraph(screen, STYLE_PLAIN, "", "%s", text.bytes);
}

static const char *why_unchecked(const struct screen *screen, const uint8_t *verdicts)
{
    const struct placement *placement = screen->placement;
    const struct survey *survey = &screen->survey;
    uint32_t local = survey->cluster->local_host;
    if (!placement->id)
        return " (a dry run checks nothing)";
    LIST_EACH (check, &placement->checks)
        if (check->verdict == VERDICT_UNCHECKED && check->reason)
            return text_format(screen->arena, " (%s)", check->reason);
    if (local != NO_HOST)
        for (uint32_t slot = survey->first_slot[local]; slot < survey->first_slot[local + 1];
             slot++)
            if (survey->states[slot] == SLOT_PLANNED && verdicts[slot] == VERDICT_UNCHECKED)
                return "";
    return " (on other hosts)";
}

static void print_total(const struct screen *screen, size_t troubles)
{
    const struct survey *survey = &screen->survey;
    const uint8_t *verdicts = survey_verdicts(screen->arena, survey, &screen->placement->checks);
    uint32_t counts[VERDICT_BUSY + 1] = {0};
    for (uint32_t slot = 0; slot < survey->first_slot[survey->cluster->hosts.count]; slot++)
        if (survey->states[slot] == SLOT_PLANNED)
            counts[verdicts[slot]]++;

    const uint32_t totals[] = {counts[VERDICT_FAILED], counts[VERDICT_PASSED],
                               counts[VERDICT_UNCHECKED] + counts[VERDICT_BUSY]};
    const char *const words[] = {"failed", "passed", "unchecked"};
    struct strings parts = {0};
    for (size_t i = 0; i < COUNT_OF(totals); i++)
        if (totals[i])
            LIST_ADD(screen->arena, &parts,
                     text_format(screen->arena, "%s %s",
                                 parts.count ? units_count(screen->arena, totals[i])
                                             : screen_count(screen, totals[i], "device"),
                                 words[i]));
    enum style style = totals[0] ? STYLE_BAD : troubles ? STYLE_WARNING : STYLE_BOLD;
    screen_paragraph(screen, style, "Checks", "%s%s", text_join(screen->arena, &parts, ", "),
                     totals[2] ? why_unchecked(screen, verdicts) : "");
}

void screen_print_checks(const struct screen *screen, size_t lines)
{
    size_t troubles = screen_count_troubles(screen), shown = 0;
    print_total(screen, troubles);
    LIST_EACH (check, &screen->placement->checks) {
        if (shown < lines && is_troubled(check)) {
            print_trouble(screen, check);
            shown++;
        }
    }
    if (shown < troubles)
        screen_paragraph(screen, STYLE_PLAIN, "", "… and %zu more; -o json lists every check",
                         troubles - shown);
}
