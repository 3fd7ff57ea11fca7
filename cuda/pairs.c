// Copies between GPUs, and which end to blame when one goes wrong.
#include <string.h>

#include "cuda/inspect.h"

struct bad_pair {
    struct neighbours pair;
    struct finding finding;
    bool explained;
};

struct pairing {
    struct inspection *inspection;
    struct host_work work; // with the pairs that are left
    size_t total;
    double fraction_before;
    LIST(struct bad_pair) bad;
};

static bool can_copy(const struct inspection *inspection, uint32_t target)
{
    const struct target *found = &inspection->found[target];
    const struct device_check *check = &inspection->checks[target];
    bool passed = found->done ? found->passed && check->findings.count == 0
                              : check->verdict == VERDICT_PASSED;
    return found->physical != NO_GPU && passed && !found->in_use &&
           inspection->machine->kind.gpus->gpus[inspection->physical[target]].mig_parent == NO_GPU;
}

static uint32_t nvlink_lanes(const struct inspection *inspection, struct neighbours pair)
{
    const struct gpu_set *set = inspection->machine->kind.gpus;
    uint8_t link =
        set->links[inspection->physical[pair.a] * set->count + inspection->physical[pair.b]];
    return link > LINK_NVLINK ? link - LINK_NVLINK : 0;
}

static uint32_t unexplained(const struct pairing *pairing, uint32_t target)
{
    uint32_t count = 0;
    LIST_EACH (bad, &pairing->bad)
        count += !bad->explained && (bad->pair.a == target || bad->pair.b == target);
    return count;
}

// The GPU that fails with the most neighbours is to blame for all those failures, and so on with
// what is left. So one bad GPU in a ring spares its neighbours, while a pair that fails only with
// each other both fail.
static void lay_blame(struct pairing *pairing)
{
    struct inspection *inspection = pairing->inspection;
    for (;;) {
        uint32_t counts[MAX_GPUS + 1] = {0}, most = 0;
        for (uint32_t i = 0; i < pairing->work.targets.count; i++) {
            counts[i] = unexplained(pairing, i);
            most = MAX(most, counts[i]);
        }
        if (most == 0)
            return;
        LIST_EACH (bad, &pairing->bad) {
            bool open = !bad->explained;
            const uint32_t ends[] = {bad->pair.a, bad->pair.b};
            for (int end = 0; end < 2 && open; end++) {
                if (counts[ends[end]] != most)
                    continue;
                struct finding finding = bad->finding;
                if (!strstr(finding.detail, " to GPU "))
                    finding.detail =
                        text_format(inspection->arena, "with GPU %d, %s",
                                    inspection->found[ends[!end]].physical, finding.detail);
                check_add_finding(inspection->arena, &inspection->checks[ends[end]], finding);
                bad->explained = true;
            }
        }
    }
}

static void show_pairs_done(struct hearing *hearing)
{
    const struct pairing *pairing = hearing->context;
    size_t done = pairing->total - pairing->work.pairs.count + hearing->findings.count / 2;
    double before = pairing->fraction_before;
    hearing->inspection->progress(hearing->inspection->context,
                                  before + (1 - before) * (double)done / (double)pairing->total);
}

static const char *uuids_of_pairs(const struct pairing *pairing)
{
    struct arena *arena = pairing->inspection->arena;
    bool wanted[MAX_GPUS + 1] = {0};
    LIST_EACH (pair, &pairing->work.pairs)
        wanted[pair->a] = wanted[pair->b] = true;
    struct strings uuids = {0};
    for (size_t i = 0; i < pairing->work.targets.count; i++)
        if (wanted[i])
            LIST_ADD(arena, &uuids, pairing->work.targets.items[i].uuid);
    return text_join(arena, &uuids, ",");
}

// Takes off the first `settled` pairs, and those of a GPU whose guilt is plain already.
static void drop_pairs(struct pairing *pairing, size_t settled)
{
    size_t kept = 0;
    for (size_t i = settled; i < pairing->work.pairs.count; i++) {
        struct neighbours pair = pairing->work.pairs.items[i];
        if (unexplained(pairing, pair.a) < 2 && unexplained(pairing, pair.b) < 2)
            pairing->work.pairs.items[kept++] = pair;
    }
    pairing->work.pairs.count = kept;
}

// Runs one worker, which settles one pair at least.
static bool copy_until_trouble(struct pairing *pairing, struct error *error)
{
    struct inspection *inspection = pairing->inspection;
    struct arena *arena = inspection->arena;
    struct child child;
    struct hearing hearing = {inspection, &child, show_pairs_done, .context = pairing};
    hearing_prepare(&hearing, "pairs", &pairing->work, uuids_of_pairs(pairing));
    children_run(arena, &child, 1);
    if (!hearing_close(&hearing, "peer-copy", error))
        return false;
    struct finding refused = {"peer-copy", "unchecked", .detail = hearing.broken};
    if (hearing.broken && hearing.fraction == 0 && hearing.findings.count == 0) {
        // CUDA did not start, and would keep each of the other pairs waiting as long.
        LIST_EACH (pair, &pairing->work.pairs)
            check_add_finding(
                arena, &inspection->checks[inspection->found[pair->a].done ? pair->b : pair->a],
                refused);
        pairing->work.pairs.count = 0;
        return true;
    }
    if (hearing.broken)
        LIST_ADD(arena, &hearing.findings, refused);

    size_t settled = pairing->work.pairs.count;
    for (size_t i = 0; i < hearing.findings.count; i++) {
        size_t at = MIN(i / 2, pairing->work.pairs.count - 1);
        struct neighbours pair = pairing->work.pairs.items[at];
        struct finding finding = hearing.findings.items[i];
        bool copied = text_equal(finding.result, "passed") || text_equal(finding.result, "slow");
        uint32_t source = i % 2 ? pair.b : pair.a;
        if (text_equal(finding.result, "failed")) {
            LIST_ADD(arena, &pairing->bad, (struct bad_pair){.pair = pair, .finding = finding});
        } else if (!inspection->found[source].done) {
            // Each end has just passed by itself, so being busy now is no verdict on it.
            finding.result = copied ? finding.result : "unchecked";
            check_add_finding(arena, &inspection->checks[source], finding);
        }
        if (!copied) {
            settled = at + 1;
            break;
        }
    }
    drop_pairs(pairing, settled);
    return true;
}

static void add_pair(struct pairing *pairing, uint32_t a, uint32_t b)
{
    struct inspection *inspection = pairing->inspection;
    if (!can_copy(inspection, a) || !can_copy(inspection, b))
        return;
    struct neighbours pair = {.a = a, .b = b};
    pair.lanes = nvlink_lanes(inspection, pair);
    LIST_ADD(inspection->arena, &pairing->work.pairs, pair);
    pairing->total++;
}

// Where one bad pair is all that speaks against either end, each is tried with a GPU above
// suspicion.
static void add_second_opinions(struct pairing *pairing)
{
    uint32_t count = pairing->work.targets.count, judge = 0;
    while (judge < count && (!can_copy(pairing->inspection, judge) || unexplained(pairing, judge)))
        judge++;
    LIST_EACH (bad, &pairing->bad) {
        if (judge < count && unexplained(pairing, bad->pair.a) == 1 &&
            unexplained(pairing, bad->pair.b) == 1) {
            add_pair(pairing, bad->pair.a, judge);
            add_pair(pairing, bad->pair.b, judge);
        }
    }
}

static bool copy_all(struct pairing *pairing, struct error *error)
{
    while (pairing->work.pairs.count > 0)
        if (!copy_until_trouble(pairing, error))
            return false;
    return true;
}

bool inspect_pairs(struct inspection *inspection, double fraction_before, struct error *error)
{
    const struct host_work *work = inspection->work;
    struct pairing pairing = {
        inspection,
        .work = {work->host, .targets = {.items = inspection->found, .count = work->targets.count}},
        .fraction_before = fraction_before};
    LIST_EACH (pair, &work->pairs)
        add_pair(&pairing, pair->a, pair->b);
    if (!copy_all(&pairing, error))
        return false;
    add_second_opinions(&pairing);
    if (!copy_all(&pairing, error))
        return false;
    lay_blame(&pairing);
    return true;
}
