// The first line is a host's check spec, and the others are that host's answers.
#include <string.h>

#include "cuda/check_spec.h"
#include "cuda/kernels/host.h"
#include "tests/fuzz/fuzz.h"
#include "workflow/check/check.h"

static void fill_and_verify(const struct shard_view *shard)
{
    struct memory_cell memory[8];
    struct kernel_report report = {0};
    struct kernel_args args = {kernel_reports_of(&report, 1),
                               .memory = cells_of(memory, COUNT_OF(memory)), .shard = *shard};
    kernel_run_block(KERNEL_FILL_SHARD, &args, (struct thread_position){.threads = 1});
    kernel_run_block(KERNEL_VERIFY_SHARD, &args, (struct thread_position){.threads = 1});
    FUZZ_CHECK(report.blocks_finished == 2 && report.wrong == 0);
}

static void follow(struct arena *arena, const struct check_spec *spec, const char *answers)
{
    struct error error = {.arena = arena};
    struct check_spec again;
    const char *text = check_spec_text(arena, spec);
    FUZZ_CHECK(check_spec_parse(arena, text, &again, &error) &&
               text_equal(check_spec_text(arena, &again), text));
    LIST_EACH (target, &spec->targets)
        LIST_EACH (shard, &target->shards)
            fill_and_verify(shard);

    struct remote_checks remote = {.items = &(struct remote_check){0, text, spec}, .count = 1};
    struct device_checks results = {0};
    check_collect(arena, &remote, answers, &(struct check_options){0}, &results, &error);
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
    const char *spec_text = strsep(&answers, "\n");
    struct check_spec spec;
    if (check_spec_parse(&arena, spec_text, &spec, &(struct error){.arena = &arena}))
        follow(&arena, &spec, answers ? answers : "");
    arena_free(&arena);
    return 0;
}
