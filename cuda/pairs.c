// Copies between GPUs, and what to blame when one goes wrong.
//
// A GPU that has made a good copy is cleared. One that has made none, and has failed with two
// partners of which one is cleared, is at fault. Any other bad copy is a finding about the host:
// its cause may be either GPU, the link between them or a setting. If just one of its ends is
// cleared, that one may still be used.
#include <string.h>

#include "cuda/worker_session.h"

#define NO_TARGET UINT32_MAX

struct bad_pair {
    struct gpu_pair pair;
    struct finding finding;
};

struct pair_checker {
    struct host_checker *checker;
    LIST(struct gpu_pair) waiting;
    size_t total;
    double fraction_before;
    bool pcie_is_staged;   // copies over PCIe go by way of the host's memory
    bool was_inconclusive; // so the driver may still be stalled
    bool cleared[MAX_GPUS + 1];
    LIST(struct bad_pair) bad;
};

// Where a worker stopped, and why. The finding has no result if it got through all its pairs.
struct pair_stop {
    size_t at;
    struct finding finding;
    bool inconclusive, direct, before_copying;
};

static bool can_copy(const struct host_checker *checker, uint32_t target)
{
    const struct check_target *found = &checker->found[target];
    const struct device_check *check = &checker->checks[target];
    bool passed = found->done ? found->passed && check->findings.count == 0
                              : check->verdict == VERDICT_PASSED;
    return found->physical != NO_GPU && passed && !found->in_use &&
           checker->machine->kind.gpus->gpus[checker->physical[target]].mig_parent == NO_GPU;
}

static void add_pair(struct pair_checker *pair_checker, uint32_t a, uint32_t b)
{
    struct host_checker *checker = pair_checker->checker;
    if (!can_copy(checker, a) || !can_copy(checker, b))
        return;
    const struct machine *machine = checker->machine;
    uint32_t one = checker->physical[a], other = checker->physical[b];
    uint8_t link = machine->kind.gpus->links[one * machine->kind.gpus->count + other];
    struct gpu_pair pair = {a, b, .lanes = link > LINK_NVLINK ? link - LINK_NVLINK : 0};
    pair.lane_speed = MIN(machine->states[one].nvlink_speed, machine->states[other].nvlink_speed);
    LIST_ADD(checker->arena, &pair_checker->waiting, pair);
    pair_checker->total++;
}

static bool has_end(struct gpu_pair pair, uint32_t target)
{
    return pair.a == target || pair.b == target;
}

static uint32_t other_end(struct gpu_pair pair, uint32_t target)
{
    return pair.a == target ? pair.b : pair.a;
}

static uint32_t count_failures(const struct pair_checker *pair_checker, uint32_t target,
                               bool with_cleared)
{
    uint32_t count = 0;
    LIST_EACH (bad, &pair_checker->bad)
        count += has_end(bad->pair, target) &&
                 (!with_cleared || pair_checker->cleared[other_end(bad->pair, target)]);
    return count;
}

static bool is_at_fault(const struct pair_checker *pair_checker, uint32_t target)
{
    return !pair_checker->cleared[target] && count_failures(pair_checker, target, false) >= 2 &&
           count_failures(pair_checker, target, true) >= 1;
}

static void show_pairs_done(struct worker_session *worker)
{
    const struct pair_checker *pair_checker = worker->context;
    size_t done = pair_checker->total - pair_checker->waiting.count + worker->pair;
    double before = pair_checker->fraction_before;
    worker->checker->progress(worker->checker->context,
                              before + (1 - before) * (double)done / (double)pair_checker->total);
}

static const char *uuids_of_pairs(struct arena *arena, const struct check_spec *spec)
{
    bool wanted[MAX_GPUS + 1] = {0};
    LIST_EACH (pair, &spec->pairs)
        wanted[pair->a] = wanted[pair->b] = true;
    struct strings uuids = {0};
    for (size_t i = 0; i < spec->targets.count; i++)
        if (wanted[i])
            LIST_ADD(arena, &uuids, spec->targets.items[i].uuid);
    return text_join(arena, &uuids, ",");
}

// Whether the driver answers again after an inconclusive worker.
static bool stall_is_over(struct pair_checker *pair_checker, struct gpu_pair next)
{
    struct host_checker *checker = pair_checker->checker;
    enum probe_priority priority[MAX_GPUS] = {0};
    priority[checker->physical[next.a]] = priority[checker->physical[next.b]] = PROBE_IF_NEEDED;
    return !pair_checker->was_inconclusive || driver_probe(checker, priority) != DRIVER_STALLED;
}

// Runs one worker, and takes the findings of the pairs that it got through.
static bool copy(struct pair_checker *pair_checker, const struct gpu_pair *pairs, size_t count,
                 bool staged, struct pair_stop *stop, struct error *error)
{
    struct host_checker *checker = pair_checker->checker;
    struct arena *arena = checker->arena;
    struct check_spec spec = {
        checker->spec->host, .pcie_is_staged = staged,
        .targets = {.items = checker->found, .count = checker->spec->targets.count},
        .pairs = {.items = COPY_ARRAY(arena, pairs, count), .count = count}};
    struct worker_session worker = {checker, show_pairs_done, .context = pair_checker};
    if (!stall_is_over(pair_checker, pairs[0]))
        worker.driver_error = "the driver has stopped answering";
    else if (!worker_session_run(&worker, "pairs", &spec, uuids_of_pairs(arena, &spec), error))
        return false;
    pair_checker->was_inconclusive = worker.inconclusive;

    *stop = (struct pair_stop){MIN(worker.pair, count), .direct = worker.direct,
                               .before_copying = worker.fraction < FRACTION_COPYING};
    if (worker.check.findings.count > 0)
        stop->finding = worker.check.findings.items[0];
    LIST_EACH (result, &worker.of_targets)
        if (!checker->found[result->target].done || text_equal(result->finding.result, "failed"))
            check_add_finding(arena, &checker->checks[result->target], result->finding);
    for (size_t i = 0; i < stop->at; i++)
        pair_checker->cleared[pairs[i].a] = pair_checker->cleared[pairs[i].b] = true;
    if (stop->at < count && !stop->finding.result) {
        stop->inconclusive = worker.inconclusive;
        stop->finding = (struct finding){
            gpu_pair_test(pairs[stop->at]),
            worker.inconclusive && !stop->before_copying ? "failed" : "unchecked",
            .detail = worker.inconclusive ? worker.inconclusive : worker.driver_error};
    }
    return true;
}

// One pair by itself. A hang counts only if it comes twice.
static bool copy_again(struct pair_checker *pair_checker, struct gpu_pair pair, bool staged,
                       bool has_hung, struct pair_stop *stop, struct error *error)
{
    return copy(pair_checker, &pair, 1, staged, stop, error) &&
           (has_hung || !stop->inconclusive || copy(pair_checker, &pair, 1, staged, stop, error));
}

static bool went_wrong(const struct pair_stop *stop)
{
    return text_equal(stop->finding.result, "failed");
}

static const char *evidence_of(const struct host_checker *checker, struct gpu_pair pair,
                               struct finding finding)
{
    return strstr(finding.detail, " to GPU ")
               ? finding.detail
               : text_format(checker->arena, "between GPUs %d and %d, %s",
                             checker->found[pair.a].physical, checker->found[pair.b].physical,
                             finding.detail);
}

// Where an IOMMU translates addresses, the driver offers peer access all the same, and the writes
// vanish or hang. NVLink does not pass through it.
static bool try_without_peer_access(struct pair_checker *pair_checker, struct gpu_pair pair,
                                    struct pair_stop *stop, struct error *error)
{
    struct host_checker *checker = pair_checker->checker;
    struct pair_stop staged;
    if (!copy_again(pair_checker, pair, true, false, &staged, error))
        return false;
    if (!staged.finding.result) {
        const char *advice = text_format(
            checker->arena,
            "NCCL needs %s here, since direct copies between GPUs over PCIe fail while those "
            "through the host's memory work. The usual cause is the host's IOMMU or ACS setting "
            "(%s)",
            checker->machine->kind.gpus->best_link > LINK_NVLINK ? "NCCL_P2P_LEVEL=NVL"
                                                                 : "NCCL_P2P_DISABLE=1",
            evidence_of(checker, pair, stop->finding));
        LIST_ADD(checker->arena, &checker->host.findings,
                 (struct finding){"peer-access", "warning", .detail = advice});
        pair_checker->pcie_is_staged = true;
    }
    if (!went_wrong(&staged))
        *stop = staged;
    return true;
}

// Each end has just passed by itself, so a copy that could not be tried is no verdict on it.
static void leave_unchecked(struct pair_checker *pair_checker, struct gpu_pair pair,
                            struct finding finding)
{
    struct host_checker *checker = pair_checker->checker;
    finding.result = "unchecked";
    check_add_finding(checker->arena,
                      &checker->checks[checker->found[pair.a].done ? pair.b : pair.a], finding);
}

static bool retry_pair(struct pair_checker *pair_checker, struct gpu_pair pair,
                       struct pair_stop stop, struct error *error)
{
    if (stop.inconclusive &&
        !copy_again(pair_checker, pair, pair_checker->pcie_is_staged, true, &stop, error))
        return false;
    if (went_wrong(&stop) && stop.direct && !pair.lanes &&
        !try_without_peer_access(pair_checker, pair, &stop, error))
        return false;
    if (went_wrong(&stop))
        LIST_ADD(pair_checker->checker->arena, &pair_checker->bad,
                 (struct bad_pair){pair, stop.finding});
    else if (stop.finding.result)
        leave_unchecked(pair_checker, pair, stop.finding);

    // A driver that does not start would keep each of the other pairs waiting as long.
    if (stop.finding.result && stop.before_copying &&
        (stop.inconclusive || pair_checker->was_inconclusive)) {
        LIST_EACH (other, &pair_checker->waiting)
            leave_unchecked(pair_checker, *other, stop.finding);
        pair_checker->waiting.count = 0;
    }
    return true;
}

static void drop_pairs(struct pair_checker *pair_checker, size_t settled)
{
    size_t kept = 0;
    for (size_t i = settled; i < pair_checker->waiting.count; i++) {
        struct gpu_pair pair = pair_checker->waiting.items[i];
        if (!is_at_fault(pair_checker, pair.a) && !is_at_fault(pair_checker, pair.b))
            pair_checker->waiting.items[kept++] = pair;
    }
    pair_checker->waiting.count = kept;
}

static bool copy_all(struct pair_checker *pair_checker, struct error *error)
{
    while (pair_checker->waiting.count > 0) {
        struct pair_stop stop;
        size_t count = pair_checker->waiting.count;
        if (!copy(pair_checker, pair_checker->waiting.items, count, pair_checker->pcie_is_staged,
                  &stop, error))
            return false;
        struct gpu_pair pair = pair_checker->waiting.items[MIN(stop.at, count - 1)];
        drop_pairs(pair_checker, stop.at + 1);
        if (stop.at < count && !retry_pair(pair_checker, pair, stop, error))
            return false;
        drop_pairs(pair_checker, 0);
    }
    return true;
}

// A GPU that the target has not failed with: a cleared one, or else one that has failed with none.
static uint32_t find_third_gpu(const struct pair_checker *pair_checker, uint32_t target)
{
    uint32_t found = NO_TARGET;
    for (uint32_t other = 0; other < pair_checker->checker->spec->targets.count; other++) {
        bool usable = other != target && can_copy(pair_checker->checker, other);
        LIST_EACH (bad, &pair_checker->bad)
            usable &= !has_end(bad->pair, other) ||
                      (pair_checker->cleared[other] && !has_end(bad->pair, target));
        if (usable &&
            (found == NO_TARGET || pair_checker->cleared[other] > pair_checker->cleared[found]))
            found = other;
    }
    return found;
}

static void add_pairs_with_third_gpus(struct pair_checker *pair_checker)
{
    for (uint32_t target = 0; target < pair_checker->checker->spec->targets.count; target++) {
        bool undecided = count_failures(pair_checker, target, false) &&
                         !pair_checker->cleared[target] && !is_at_fault(pair_checker, target);
        uint32_t third = undecided ? find_third_gpu(pair_checker, target) : NO_TARGET;
        if (third != NO_TARGET)
            add_pair(pair_checker, target, third);
    }
}

static void judge_bad_pairs(struct pair_checker *pair_checker)
{
    struct host_checker *checker = pair_checker->checker;
    struct arena *arena = checker->arena;
    struct finding unexplained = {0};
    size_t count = 0;
    LIST_EACH (bad, &pair_checker->bad) {
        const uint32_t ends[] = {bad->pair.a, bad->pair.b};
        bool explained = is_at_fault(pair_checker, ends[0]) || is_at_fault(pair_checker, ends[1]);
        bad->finding.detail = evidence_of(checker, bad->pair, bad->finding);
        for (int end = 0; end < 2; end++) {
            if (is_at_fault(pair_checker, ends[end]))
                check_add_finding(arena, &checker->checks[ends[end]], bad->finding);
            else if (!explained &&
                     pair_checker->cleared[ends[end]] <= pair_checker->cleared[ends[!end]])
                check_blame_host(&checker->checks[ends[end]]);
        }
        if (!explained && count++ == 0)
            unexplained = bad->finding;
    }
    if (count > 0) {
        unexplained.detail =
            text_format(arena,
                        "copies fail for %zu pair%s of GPUs, and no one GPU is shown to be the "
                        "cause (`dpengine check` tries all that are free): %s",
                        count, text_plural(count), unexplained.detail);
        LIST_ADD(arena, &checker->host.findings, unexplained);
    }
}

bool host_checker_test_pairs(struct host_checker *checker, double fraction_before,
                             struct error *error)
{
    struct pair_checker pair_checker = {checker, .fraction_before = fraction_before,
                                        .pcie_is_staged = checker->spec->pcie_is_staged};
    for (size_t i = 0; i < checker->spec->targets.count; i++)
        pair_checker.cleared[i] = checker->spec->targets.items[i].has_copied;
    LIST_EACH (pair, &checker->spec->pairs)
        add_pair(&pair_checker, pair->a, pair->b);
    if (!copy_all(&pair_checker, error))
        return false;
    add_pairs_with_third_gpus(&pair_checker);
    if (!copy_all(&pair_checker, error))
        return false;
    judge_bad_pairs(&pair_checker);
    return true;
}
