// What soft placement gave up. Jobs that gave up the same thing share a line, and whatever has no
// line of its own is still counted under its rule.
#include <stdlib.h>
#include <string.h>

#include "base/hostlist.h"
#include "base/units.h"
#include "report/summary/screen.h"

enum { WIDEST_JOB_LIST = 30 };

static const char *const rules[] = {"device", "spread", "within"};

struct relaxation_group {
    const struct relaxation *first;
    struct strings jobs;
    bool reasons_differ;
};

struct relaxation_groups {
    LIST(struct relaxation_group) groups;
    uint64_t unlisted[COUNT_OF(rules)];
    bool complete;
};

static bool alike(const struct relaxation *a, const struct relaxation *b, bool by_reason)
{
    return text_equal(a->rule, b->rule) && text_equal(a->asked, b->asked) &&
           text_equal(a->got, b->got) && (!by_reason || text_equal(a->why, b->why));
}

static struct relaxation_groups group_relaxations(const struct screen *screen, size_t most,
                                                  bool by_reason)
{
    struct relaxation_groups grouping = {.complete = true};
    LIST_EACH (relaxation, &screen->plan->relaxed) {
        size_t g = 0, rule = 0;
        while (g < grouping.groups.count &&
               !alike(grouping.groups.items[g].first, relaxation, by_reason))
            g++;
        if (g == most) {
            while (rule + 1 < COUNT_OF(rules) && !text_equal(rules[rule], relaxation->rule))
                rule++;
            grouping.unlisted[rule]++;
            grouping.complete = false;
            continue;
        }
        if (g == grouping.groups.count)
            LIST_ADD(screen->arena, &grouping.groups,
                     (struct relaxation_group){.first = relaxation});
        struct relaxation_group *group = &grouping.groups.items[g];
        group->reasons_differ |= !text_equal(group->first->why, relaxation->why);
        if (!group->jobs.count ||
            !text_equal(group->jobs.items[group->jobs.count - 1], relaxation->job))
            LIST_ADD(screen->arena, &group->jobs, relaxation->job);
    }
    return grouping;
}

static int by_name(const void *a, const void *b)
{
    return strverscmp(*(const char *const *)a, *(const char *const *)b);
}

static void print_group(const struct screen *screen, const char *label,
                        const struct relaxation_group *group)
{
    const struct relaxation *relaxation = group->first;
    const char *jobs = relaxation->job;
    if (group->jobs.count > 1) {
        qsort(group->jobs.items, group->jobs.count, sizeof *group->jobs.items, by_name);
        jobs = hostlist_fold(screen->arena, group->jobs.items, group->jobs.count);
        jobs = text_format(screen->arena, "%s (%s)",
                           terminal_fit_list(screen->arena, jobs, WIDEST_JOB_LIST),
                           screen_count(screen, group->jobs.count, "job"));
    }
    screen_paragraph(screen, STYLE_WARNING, label, "%s asked for \"%s\" and got %s; %s%s", jobs,
                     relaxation->asked, relaxation->got, group->reasons_differ ? "for one, " : "",
                     relaxation->why);
}

void screen_print_relaxations(const struct screen *screen, size_t lines)
{
    struct relaxation_groups grouping = group_relaxations(screen, lines, true);
    if (!grouping.complete)
        grouping = group_relaxations(screen, lines, false);
    LIST_EACH (group, &grouping.groups)
        print_group(screen, group == grouping.groups.items ? "Relaxed" : "", group);

    struct strings rest = {0};
    for (size_t rule = 0; rule < COUNT_OF(rules); rule++)
        if (grouping.unlisted[rule])
            LIST_ADD(screen->arena, &rest,
                     text_format(screen->arena, "%s more of %s",
                                 units_count(screen->arena, grouping.unlisted[rule]), rules[rule]));
    if (rest.count)
        screen_paragraph(screen, STYLE_WARNING, "", "… and %s; -o json lists every one",
                         text_join(screen->arena, &rest, ", "));
}
