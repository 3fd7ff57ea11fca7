#include "workflow/verdicts.h"

#include "store/checks.h"
#include "store/drains.h"

enum { CHECKS_REMEMBERED = 10 };

static bool read_device_history(struct arena *arena, struct store *store, struct device_ref device,
                                struct device_checks *history, struct error *error)
{
    struct measurements measurements = {0};
    if (!store_read_measurements(store, device, CHECKS_REMEMBERED, &measurements, error))
        return false;
    struct device_check past = {.device = device};
    LIST_EACH (measurement, &measurements)
        if (measurement->finding.unit && text_equal(measurement->finding.result, "passed"))
            LIST_ADD(arena, &past.findings, measurement->finding);
    if (past.findings.count)
        LIST_ADD(arena, history, past);
    return true;
}

bool verdicts_read_history(struct arena *arena, struct store *store, const struct plan *plan,
                           bool only_local, struct device_checks *history, struct error *error)
{
    struct usage *used = usage_new(arena, plan->cluster);
    plan_hold(plan, used, 0);
    for (uint32_t host = 0; host < plan->cluster->hosts.count; host++) {
        if (only_local && host != plan->cluster->local_host)
            continue;
        for (uint32_t gpu = 0; gpu < cluster_kind(plan->cluster, host)->gpus->count; gpu++) {
            struct device_ref device =
                cluster_device_ref(plan->cluster, (struct device){host, (int16_t)gpu, 0});
            if (usage_gpu(used, host, gpu).share &&
                !read_device_history(arena, store, device, history, error))
                return false;
        }
    }
    return true;
}

bool verdicts_drain(struct arena *arena, struct store *store, const struct device_checks *checks,
                    struct error *error)
{
    LIST_EACH (check, checks)
        if (check->verdict == VERDICT_FAILED &&
            !store_drain(store, check->device,
                         text_format(arena, "failed its check: %s", check->reason), error))
            return false;
    return true;
}

size_t verdicts_count(const struct device_checks *checks, enum verdict verdict)
{
    size_t count = 0;
    LIST_EACH (check, checks)
        count += check->verdict == verdict;
    return count;
}

const char *verdict_sentence(struct arena *arena, const struct device_check *check)
{
    struct device_ref device = check->device;
    const char *name = device.physical == NO_GPU
                           ? device.host
                           : text_format(arena, "%s:%d", device.host, device.physical);
    return text_format(arena, "%s %s: %s", name,
                       check->verdict == VERDICT_FAILED ? "failed its check" : "was passed over",
                       check->reason);
}
