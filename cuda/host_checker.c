#include "cuda/host_checker.h"

#include "cuda/network.h"
#include "cuda/sysfs.h"
#include "cuda/xid.h"

bool check_is_of_another_gpu(const struct device_check *check)
{
    return check_find(check, TEST_IDENTITY, "failed");
}

// The log does not say whether the GPU has been reset since, so it cannot fail one.
static void add_logged_xids(struct host_checker *checker, const uint32_t *targets, size_t count)
{
    struct arena *arena = checker->arena;
    const char **addresses = NEW_ARRAY(arena, const char *, count);
    struct finding *warnings = NEW_ARRAY(arena, struct finding, count);
    for (size_t i = 0; i < count; i++)
        if (checker->found[targets[i]].physical != NO_GPU)
            addresses[i] = checker->machine->states[checker->physical[targets[i]]].address;
    xid_read_log(arena, sysfs_hardware_root(), addresses, count, warnings);
    for (size_t i = 0; i < count; i++)
        if (warnings[i].test)
            check_add_finding(arena, &checker->checks[targets[i]], warnings[i]);
}

static void check_log_and_network(struct host_checker *checker, const uint32_t *targets,
                                  size_t count)
{
    const struct check_spec *spec = checker->spec;
    add_logged_xids(checker, targets, count);
    if (spec->spans_hosts || spec->lists_ports)
        network_check(checker->arena, sysfs_hardware_root(), spec->spans_hosts, &checker->host);
}

bool host_checker_run(struct host_checker *checker, struct error *error)
{
    struct arena *arena = checker->arena;
    const struct check_spec *spec = checker->spec;
    size_t count = spec->targets.count, tested = 0;
    checker->checks = NEW_ARRAY(arena, struct device_check, count);
    checker->found = COPY_ARRAY(arena, spec->targets.items, count);
    checker->host = (struct device_check){.verdict = VERDICT_HOST};
    if (!worker_timeouts_read(&checker->timeouts, error))
        return false;

    uint32_t *targets = NEW_ARRAY(arena, uint32_t, count);
    bool misdescribed = false;
    for (uint32_t i = 0; i < count; i++) {
        const struct check_target *target = &spec->targets.items[i];
        bool is_gpu = target->physical != NO_GPU;
        if (target->done && !target->passed)
            continue;
        if (is_gpu && !checker->machine && !(checker->machine = machine_discover(arena, error)))
            return false;
        if ((!is_gpu || host_checker_identify(checker, i)) && !target->done)
            targets[tested++] = i;
        misdescribed |= check_is_of_another_gpu(&checker->checks[i]);
    }
    // The plan is void, so it is no use keeping its user waiting.
    if (misdescribed)
        return true;
    double weight = spec->pairs.count > 0 ? 0.7 : 1;
    if (!host_checker_test_devices(checker, targets, tested, weight, error) ||
        !host_checker_test_pairs(checker, weight, error))
        return false;
    if (checker->machine && checker->machine->kind.gpus->count > 0)
        check_log_and_network(checker, targets, tested);
    return true;
}
