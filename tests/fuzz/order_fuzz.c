// The first line is an order to check a host, and the others are that host's answers.
#include <string.h>

#include "cuda/kernels/host.h"
#include "cuda/work.h"
#include "tests/fuzz/fuzz.h"
#include "workflow/check/check.h"

static void fill_and_verify(const struct shard_view *shard)
{
    struct cell memory[8];
    struct tally tally = {0};
    struct kernel_task task = {tallies_of(&tally, 1), .memory = cells_of(memory, COUNT_OF(memory)),
                               .shard = *shard};
    kernel_run_block(KERNEL_FILL_SHARD, &task, (struct position){.threads = 1});
    kernel_run_block(KERNEL_VERIFY_SHARD, &task, (struct position){.threads = 1});
    FUZZ_CHECK(tally.blocks_finished == 2 && tally.wrong == 0);
}

static void follow(struct arena *arena, const struct host_work *work, const char *answers)
{
    struct error error = {.arena = arena};
    struct host_work again;
    const char *text = work_text(arena, work);
    FUZZ_CHECK(work_parse(arena, text, &again, &error) &&
               text_equal(work_text(arena, &again), text));
    LIST_EACH (target, &work->targets)
        LIST_EACH (shard, &target->shards)
            fill_and_verify(shard);

    struct check_orders orders = {.items = &(struct check_order){0, text, work}, .count = 1};
    struct device_checks results = {0};
    check_collect(arena, &orders, answers, &(struct check_options){0}, &results, &error);
    LIST_EACH (check, &results)
        FUZZ_CHECK(check->verdict == VERDICT_PASSED
                       ? strstr(answers, "findings") || strchr(answers, '\\')
                       : check->verdict == VERDICT_UNCHECKED || check->verdict == VERDICT_HOST ||
                             check->reason);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    char *answers = text_copy(&arena, (const char *)data, size);
    const char *order = strsep(&answers, "\n");
    struct host_work work;
    if (work_parse(&arena, order, &work, &(struct error){.arena = &arena}))
        follow(&arena, &work, answers ? answers : "");
    arena_free(&arena);
    return 0;
}
