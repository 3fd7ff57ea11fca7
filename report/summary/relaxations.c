// What soft placement gave up. Jobs that gave up the same thing share a line, and whatever has no
// line of its own is still counted under its rule.
#include <string.h>

#include "base/hostlist.h"
#include "base/units.h"
#include "report/summary/screen.h"

enum { WIDEST_JOB_LIST = 30 };

struct group {
    const struct relaxation *first;
    struct strings jobs;
};

static bool alike(const struct relaxation *a, const struct relaxation *b)
{
    return text_equal(a->rule, b->rule) && text_equal(a->asked, b->asked) &&
           text_equal(a->got, b->got) && text_equal(a->why, b->why);
}

static void print_group(const struct screen *screen, const char *label, const struct group *group)
{
    const struct relaxation *relaxation = group->first;
    const char *jobs = relaxation->job ? relaxation->job : "the request";
    if (group->jobs.count > 1) {
        jobs = hostlist_fold(screen->arena, group->jobs.items, group->jobs.count);
        jobs = text_format(screen->arena, "%s (%s)",
                           terminal_fit_list(screen->arena, jobs, WIDEST_JOB_LIST),
                           screen_count(screen, group->jobs.count, "job"));
    }
    screen_paragraph(screen, STYLE_WARNING, label, "%s, %s: asked for %s, got %s: %s", jobs,
                     relaxation->rule, relaxation->asked, relaxation->got, relaxation->why);
}

void screen_print_relaxations(const struct screen *screen, size_t lines)
{
    static const char *const rules[] = {"device", "spread", "within"};
    uint64_t unlisted[COUNT_OF(rules)] = {0};
    struct group *groups = NEW_ARRAY(screen->arena, struct group, lines);
    size_t count = 0;
    LIST_EACH (relaxation, &screen->plan->relaxed) {
        size_t g = 0, rule = 0;
        while (g < count && !alike(groups[g].first, relaxation))
            g++;
        if (g == lines) {
            while (rule + 1 < COUNT_OF(rules) && !text_equal(rules[rule], relaxation->rule))
                rule++;
            unlisted[rule]++;
            continue;
        }
        if (g == count)
            groups[count++].first = relaxation;
        if (relaxation->job)
            LIST_ADD(screen->arena, &groups[g].jobs, relaxation->job);
    }

    for (size_t g = 0; g < count; g++)
        print_group(screen, g ? "" : "Relaxed", &groups[g]);
    struct strings rest = {0};
    for (size_t rule = 0; rule < COUNT_OF(rules); rule++)
        if (unlisted[rule])
            LIST_ADD(screen->arena, &rest,
                     text_format(screen->arena, "%s more of %s",
                                 units_count(screen->arena, unlisted[rule]), rules[rule]));
    if (rest.count)
        screen_paragraph(screen, STYLE_WARNING, "", "… and %s; -o json lists every one",
                         text_join(screen->arena, &rest, ", "));
}
