// Telling a GPU's own fault from one that all of a host's GPUs share.
//
// GPUs seldom break together. If every one that was tested fails the same test, the cause is nearly
// always the host's: its driver, fabric, power or memory. Draining them would take a host out of
// service GPU by GPU, and each would have to be resumed by hand after one repair.
#include <string.h>

#include "cuda/inspect.h"
#include "workflow/check/check.h"

// The GPUs of one host whose first failure is in one test.
struct failures {
    const char *host;
    struct finding first;
    uint32_t count;         // of whole GPUs, whose MIG instances fail together
    bool counted[MAX_GPUS]; // by physical index
    bool has_witness;       // another GPU of the host has passed that test
};

struct failures_of_host {
    LIST_FIELDS(struct failures);
};

struct causes {
    struct arena *arena;
    struct map hosts; // to an index of `of_host`
    LIST(struct failures_of_host) of_host;
};

// These count what has happened inside the card.
static bool is_of_the_card(const char *test)
{
    static const char *const tests[] = {TEST_ECC, TEST_ROW_REMAPPING, TEST_PAGE_RETIREMENT,
                                        TEST_SRAM, TEST_REPAIRS};
    for (size_t i = 0; i < COUNT_OF(tests); i++)
        if (text_equal(test, tests[i]))
            return true;
    return false;
}

// The driver itself says that a reboot is for the host. The fabric is the fabric manager's, unless
// another GPU has joined it.
static bool host_is_at_fault(const struct failures *failures)
{
    const char *test = failures->first.test;
    return text_equal(test, TEST_REBOOT) ||
           (!failures->has_witness && (failures->count > 1 || text_equal(test, TEST_FABRIC)));
}

static bool is_witness(const struct device_check *check, const char *test)
{
    // Some tests have no finding where they pass. NVLink errors come only with copies.
    static const char *const shown_by[][2] = {{"start", "memory"},
                                              {"worker", "memory"},
                                              {"health", NULL},
                                              {"nvlink-errors", "nvlink-copy"}};
    const char *passed = test;
    for (size_t i = 0; i < COUNT_OF(shown_by); i++)
        if (text_equal(test, shown_by[i][0]))
            passed = shown_by[i][1];
    return check->device.physical != NO_GPU && check_find(check, passed, "passed") &&
           !check_find(check, test, "failed");
}

// NULL unless it is a GPU that has failed and may have its host to blame.
static const struct finding *open_failure(const struct device_check *check)
{
    if (check->verdict != VERDICT_FAILED || check->device.physical == NO_GPU || check->drained ||
        check_is_of_another_gpu(check))
        return NULL;
    LIST_EACH (finding, &check->findings)
        if (text_equal(finding->result, "failed") && is_of_the_card(finding->test))
            return NULL;
    return check_find(check, NULL, "failed");
}

static struct failures_of_host *failures_on(const struct causes *causes, const char *host)
{
    uint32_t index = map_find(&causes->hosts, host, strlen(host));
    return index == MAP_ABSENT ? NULL : &causes->of_host.items[index];
}

static struct failures *failures_like(struct causes *causes, const char *host,
                                      struct finding finding)
{
    if (map_add(causes->arena, &causes->hosts, host, strlen(host), causes->of_host.count) ==
        causes->of_host.count)
        LIST_ADD(causes->arena, &causes->of_host, (struct failures_of_host){0});
    struct failures_of_host *all = failures_on(causes, host);
    LIST_EACH (failures, all)
        if (text_equal(failures->first.test, finding.test))
            return failures;
    LIST_ADD(causes->arena, all, (struct failures){host, .first = finding});
    return &all->items[all->count - 1];
}

static struct causes find_causes(struct arena *arena, const struct cluster *cluster,
                                 const struct device_checks *checks)
{
    struct causes causes = {.arena = arena};
    LIST_EACH (check, checks) {
        if (!open_failure(check))
            continue;
        struct failures *failures =
            failures_like(&causes, check->device.host, *open_failure(check));
        struct device gpu = cluster_find_device(cluster, check->device);
        int32_t parent = cluster_gpu(cluster, gpu)->mig_parent;
        bool *counted = &failures->counted[parent == NO_GPU ? gpu.physical : parent];
        failures->count += !*counted;
        *counted = true;
    }
    LIST_EACH (check, checks) {
        struct failures_of_host *all = failures_on(&causes, check->device.host);
        for (size_t i = 0; all && i < all->count; i++)
            all->items[i].has_witness |= is_witness(check, all->items[i].first.test);
    }
    return causes;
}

static void move_blame_to_host(struct device_check *check)
{
    size_t kept = 0;
    LIST_EACH (finding, &check->findings)
        if (!text_equal(finding->result, "failed"))
            check->findings.items[kept++] = *finding;
    check->findings.count = kept;
    check_blame_host(check);
}

static struct device_checks host_findings(const struct causes *causes)
{
    struct device_checks hosts = {0};
    LIST_EACH (all, &causes->of_host) {
        struct device_check host = {{all->items[0].host, NULL, NO_GPU}, .verdict = VERDICT_HOST};
        LIST_EACH (failures, all) {
            const struct finding *first = &failures->first;
            if (!host_is_at_fault(failures))
                continue;
            const char *detail = first->detail ? first->detail : first->test;
            if (failures->count > 1 && !text_equal(first->test, TEST_REBOOT))
                detail = text_format(
                    causes->arena,
                    "%u GPUs fail alike and none passes, so the host is the likely cause: %s",
                    failures->count, detail);
            LIST_ADD(causes->arena, &host.findings,
                     (struct finding){first->test, "failed", .detail = detail});
        }
        if (host.findings.count > 0)
            LIST_ADD(causes->arena, &hosts, host);
    }
    return hosts;
}

struct device_checks check_lay_blame(struct arena *arena, const struct cluster *cluster,
                                     struct device_checks *checks, bool is_final)
{
    struct causes causes = find_causes(arena, cluster, checks);
    struct device_checks to_drain = {0};
    LIST_EACH (check, checks) {
        if (check->verdict != VERDICT_FAILED || check->drained || check_blames_host(check) ||
            check_is_of_another_gpu(check))
            continue;
        const struct finding *failure = open_failure(check);
        const struct failures *alike =
            failure ? failures_like(&causes, check->device.host, *failure) : NULL;
        if (!alike || (!host_is_at_fault(alike) && (alike->has_witness || is_final))) {
            check->drained = true;
            LIST_ADD(arena, &to_drain, *check);
        } else if (is_final) {
            move_blame_to_host(check);
        }
    }
    if (is_final) {
        struct device_checks hosts = host_findings(&causes);
        checks_merge(arena, checks, &hosts);
    }
    return to_drain;
}
