// Judging a GPU's figures by those of its siblings, and by its own past.
#include <stdlib.h>
#include <string.h>

#include "cuda/inspect.h"
#include "workflow/check/parts.h"

// How far a figure may fall. Copies vary the most: GPUs share PCIe switches and the host's memory,
// and have neighbours at different distances.
static const struct yardstick {
    const char *test;
    double least;
} yardsticks[] = {
    {"memory-bandwidth", 0.8}, {"copy-from-host", 0.4}, {"copy-to-host", 0.4},
    {"nvlink-copy", 0.4},      {"peer-copy", 0.3},      {"nvlinks", 1},
};

struct figures {
    LIST_FIELDS(double);
    bool sorted;
};

// Lists of figures, found by a test's name together with a model's or a GPU's.
struct records {
    struct arena *arena;
    struct map keys;
    LIST(struct figures) lists;
};

static struct figures *figures_of(struct records *records, const char *test, const char *whose)
{
    const char *key = text_format(records->arena, "%s %s", test, whose);
    uint32_t index =
        map_add(records->arena, &records->keys, key, strlen(key), records->lists.count);
    if (index == records->lists.count)
        LIST_ADD(records->arena, &records->lists, (struct figures){0});
    return &records->lists.items[index];
}

static const struct yardstick *yardstick_of(const struct finding *finding)
{
    for (size_t i = 0; i < COUNT_OF(yardsticks); i++)
        if (text_equal(finding->test, yardsticks[i].test) &&
            text_equal(finding->result, "passed") && finding->unit)
            return &yardsticks[i];
    return NULL;
}

static const char *model_of(struct arena *arena, const struct device_check *check)
{
    (void)arena;
    LIST_EACH (finding, &check->findings)
        if (text_equal(finding->test, TEST_IDENTITY))
            return finding->detail;
    return NULL;
}

static const char *name_of(struct arena *arena, const struct device_check *check)
{
    return check->device.uuid
               ? check->device.uuid
               : text_format(arena, "%s:%d", check->device.host, check->device.physical);
}

static void record(struct records *records, const struct device_checks *checks,
                   const char *(*whose)(struct arena *, const struct device_check *))
{
    for (size_t i = 0; checks && i < checks->count; i++) {
        const char *owner = whose(records->arena, &checks->items[i]);
        LIST_EACH (finding, &checks->items[i].findings) {
            // That one card has a bridge does not mean that its siblings should. Links to switches,
            // which say so, set a mark for all.
            bool bridged = text_equal(finding->test, "nvlinks") && !finding->detail;
            if (!owner || !yardstick_of(finding) || (bridged && whose == model_of))
                continue;
            struct figures *figures = figures_of(records, finding->test, owner);
            LIST_ADD(records->arena, figures, finding->value);
        }
    }
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The upper median, so that of two GPUs the faster sets the mark. 0 if there are no figures.
static double usual(struct records *records, const char *test, const char *whose)
{
    struct figures *figures = whose ? figures_of(records, test, whose) : NULL;
    if (!figures || figures->count == 0)
        return 0;
    if (!figures->sorted)
        qsort(figures->items, figures->count, sizeof *figures->items, ascending);
    figures->sorted = true;
    return figures->items[figures->count / 2];
}

static bool mark_if_slow(struct arena *arena, struct finding *finding, double least, double mark,
                         const char *whose)
{
    if (finding->value >= least * mark)
        return false;
    finding->result = "slow";
    finding->detail = text_format(
        arena, "%s%s%.0f%% of %s %g %s", finding->detail ? finding->detail : "",
        finding->detail ? ": " : "", 100 * finding->value / mark, whose, mark, finding->unit);
    return true;
}

void judge_speeds(struct arena *arena, struct device_checks *results, size_t first,
                  const struct check_options *options)
{
    struct records siblings = {.arena = arena}, past = {.arena = arena};
    record(&siblings, results, model_of);
    record(&siblings, options->done, model_of);
    record(&past, options->history, name_of);
    for (size_t i = first; i < results->count; i++) {
        struct device_check *check = &results->items[i];
        LIST_EACH (finding, &check->findings) {
            const struct yardstick *yardstick = yardstick_of(finding);
            if (!yardstick)
                continue;
            double others = usual(&siblings, finding->test, model_of(arena, check));
            double own = usual(&past, finding->test, name_of(arena, check));
            if (!mark_if_slow(arena, finding, yardstick->least, others, "its siblings'"))
                mark_if_slow(arena, finding, yardstick->least, own, "its own usual");
        }
    }
}
