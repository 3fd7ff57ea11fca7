// Reads a trace, and replays it on a small cluster.
#include <string.h>

#include "config/cluster.h"
#include "config/source.h"
#include "config/trace.h"
#include "engine/simulation/simulate.h"
#include "tests/fuzz/fuzz.h"

static const char yaml[] =
    "levels: [rack]\n"
    "hosts:\n"
    "- {names: 'a[1-2]', at: {rack: r0}, cpus: 16, memory: 64GiB,\n"
    "   gpus: {count: 4, model: A100, memory: 40GiB, nvlink: [[0, 1], [2, 3]]}}\n"
    "- {names: t, at: {rack: r1}, gpus: {count: 2, model: T4}}\n";

static void replay(struct arena *arena, const struct trace *trace, bool drop)
{
    struct source source = {"cluster.yaml", yaml, strlen(yaml)};
    const struct cluster *cluster =
        cluster_read(arena, &source, NULL, &(struct error){.arena = arena});
    FUZZ_CHECK(cluster);
    struct simulation result =
        simulate(arena, trace, cluster, &(struct simulate_options){.drop = drop});
    FUZZ_CHECK(result.peak.allocated <= 1 && result.peak.stranded <= 1);
    FUZZ_CHECK(!result.fates[drop ? FATE_WAITING : FATE_DROPPED]);
    for (size_t i = 0; i < trace->jobs.count; i++)
        FUZZ_CHECK(result.jobs[i].fate != FATE_PLACED ||
                   result.jobs[i].start >= trace->jobs.items[i].submit);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    struct trace trace;
    const struct source *source = source_from_bytes(&arena, "trace.csv", data, size, &error);
    if (source && trace_read(&arena, source, &trace, &error))
        replay(&arena, &trace, size % 2);
    else
        fuzz_check_refusal(&error);
    arena_free(&arena);
    return 0;
}
