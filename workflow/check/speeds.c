#include "workflow/check/speeds.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"
#include "base/units.h"

// The fractions of a baseline below which a speed is slow, and its GPU a last resort. Copies vary
// the most: GPUs share PCIe switches and the host's memory, and have neighbours at different
// distances. A test that is of the chip alone is the same in any slot, so the siblings' past counts
// as well, and a GPU that its worker has found slow against its peak is a last resort too.
static const struct speed_threshold {
    const char *test;
    double slow, last_resort;
    bool is_of_the_chip;
} thresholds[] = {
    {"memory-bandwidth", 0.8, 0.6, true},
    {"arithmetic-speed", 0.7, 0.6, true},
    {"clock", 0, 0, true},
    {"copy-from-host", 0.4, 0.2, false},
    {"copy-to-host", 0.4, 0.2, false},
    {"nvlink-copy", 0.4, 0, false},
    {"peer-copy", 0.3, 0, false},
    {"nvlinks", 1, 0.6, false},
    {TEST_NETWORK, 0.9, 0, false},
};

struct speed_samples {
    LIST_FIELDS(double);
    bool sorted;
};

// Lists of speeds, found by a test's name together with a model's or a GPU's.
struct speed_table {
    struct arena *arena;
    struct map keys;
    LIST(struct speed_samples) lists;
};

static struct speed_samples *samples_of(struct speed_table *table, const char *test,
                                        const char *whose)
{
    const char *key = text_format(table->arena, "%s %s", test, whose);
    uint32_t index = map_add(table->arena, &table->keys, key, strlen(key), table->lists.count);
    if (index == table->lists.count)
        LIST_ADD(table->arena, &table->lists, (struct speed_samples){0});
    return &table->lists.items[index];
}

static const struct speed_threshold *threshold_of(const struct finding *finding)
{
    for (size_t i = 0; i < COUNT_OF(thresholds) && finding->unit; i++)
        if (text_equal(finding->test, thresholds[i].test))
            return &thresholds[i];
    return NULL;
}

// A host's findings follow its GPUs', and it is compared with the hosts that have their model.
static const char *model_of(const struct device_checks *checks, size_t i)
{
    const struct device_check *check = &checks->items[i];
    if (check->verdict == VERDICT_HOST && i > 0 &&
        text_equal(check[-1].device.host, check->device.host))
        check--;
    const struct finding *identity = check_find(check, TEST_IDENTITY, "passed");
    return identity ? identity->detail : NULL;
}

static const char *name_of(struct arena *arena, const struct device_check *check)
{
    return check->device.uuid ? check->device.uuid : check_subject(arena, check);
}

enum speed_comparison { WITH_ITSELF, WITH_SIBLINGS, WITH_PAST_SIBLINGS };

static bool counts_for_baseline(const struct finding *finding, enum speed_comparison comparison)
{
    const struct speed_threshold *threshold = threshold_of(finding);
    if (!threshold || !text_equal(finding->result, "passed"))
        return false;
    // That one card has a bridge does not mean that its siblings should. Links to switches, which
    // have a detail, are a baseline for all.
    bool bridged = text_equal(finding->test, "nvlinks") && !finding->detail;
    return comparison == WITH_ITSELF ||
           (comparison == WITH_SIBLINGS ? !bridged : threshold->is_of_the_chip);
}

static void add_samples(struct speed_table *table, const struct device_checks *checks,
                        enum speed_comparison comparison)
{
    for (size_t i = 0; checks && i < checks->count; i++) {
        const char *owner = comparison == WITH_ITSELF ? name_of(table->arena, &checks->items[i])
                                                      : model_of(checks, i);
        LIST_EACH (finding, &checks->items[i].findings) {
            if (!owner || !counts_for_baseline(finding, comparison))
                continue;
            struct speed_samples *samples = samples_of(table, finding->test, owner);
            LIST_ADD(table->arena, samples, finding->value);
        }
    }
}

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// The upper median, so that of two GPUs the faster is the baseline. 0 if there are no samples.
static double median_of(struct speed_table *table, const char *test, const char *whose)
{
    struct speed_samples *samples = whose ? samples_of(table, test, whose) : NULL;
    if (!samples || samples->count == 0)
        return 0;
    if (!samples->sorted)
        qsort(samples->items, samples->count, sizeof *samples->items, ascending);
    samples->sorted = true;
    return samples->items[samples->count / 2];
}

static void compare(struct arena *arena, struct device_check *check, struct finding *finding,
                    double baseline, const char *whose)
{
    const struct speed_threshold *threshold = threshold_of(finding);
    check->last_resort |= finding->value < threshold->last_resort * baseline;
    if (!text_equal(finding->result, "passed") || finding->value >= threshold->slow * baseline)
        return;
    finding->result = "slow";
    finding->detail =
        text_format(arena, "%s%s%.0f%% of %s %s %s", finding->detail ? finding->detail : "",
                    finding->detail ? ": " : "", 100 * finding->value / baseline, whose,
                    units_real(arena, baseline, 6), finding->unit);
}

void speeds_judge(struct arena *arena, struct device_checks *results, size_t first,
                  const struct check_options *options)
{
    struct speed_table siblings = {.arena = arena}, past = {.arena = arena};
    add_samples(&siblings, results, WITH_SIBLINGS);
    add_samples(&siblings, options->done, WITH_SIBLINGS);
    add_samples(&siblings, options->history ? &options->history->siblings : NULL,
                WITH_PAST_SIBLINGS);
    add_samples(&past, options->history ? &options->history->own : NULL, WITH_ITSELF);
    for (size_t i = first; i < results->count; i++) {
        struct device_check *check = &results->items[i];
        const char *model = model_of(results, i), *name = name_of(arena, check);
        check->last_resort = check_find(check, TEST_XID, "warning");
        LIST_EACH (finding, &check->findings) {
            const struct speed_threshold *threshold = threshold_of(finding);
            if (!threshold)
                continue;
            check->last_resort |= threshold->is_of_the_chip && text_equal(finding->result, "slow");
            compare(arena, check, finding, median_of(&siblings, finding->test, model),
                    "its siblings'");
            compare(arena, check, finding, median_of(&past, finding->test, name), "its own usual");
        }
        check->last_resort &= check->verdict == VERDICT_PASSED;
    }
}
