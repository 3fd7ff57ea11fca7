// Specs for other hosts, and how their answers are read.
#include "tests/support/standin.h"
#include "workflow/check/check.h"

struct exchange {
    struct scratch *scratch;
    struct remote_checks remote;
    struct error error;
};

// One job of four ranks, on both GPUs of hosts "a" and "b".
static struct exchange new_exchange(struct scratch *scratch)
{
    struct arena *arena = scratch->arena;
    struct cluster *cluster = cluster_new(arena);
    uint32_t kind = cluster_add_kind(arena, cluster, host_kind_plain(arena, gpu_set_new(arena, 2)));
    cluster_add_host(arena, cluster, (struct host){"a", kind, ROOT_DOMAIN});
    cluster_add_host(arena, cluster, (struct host){"b", kind, ROOT_DOMAIN});
    struct request *request = NEW(arena, struct request);
    LIST_ADD(arena, &request->jobs, job_plain(arena, "w", 4, 1));
    struct plan plan = plan_new(arena, request, cluster);
    for (uint16_t rank = 0; rank < 4; rank++)
        plan.jobs[0].devices[rank] = (struct device){rank / 2, rank % 2, rank % 2};
    return (struct exchange){
        scratch, remote_checks_of_plan(arena, &plan, &(struct check_options){0}), {.arena = arena}};
}

static const char *answer(struct exchange *exchange, size_t host, const char *machine)
{
    standin_present(exchange->scratch, machine);
    struct start start = {.arguments = ARGUMENTS("worker", "host"),
                          .input = exchange->remote.items[host].text};
    struct outcome outcome = program_run(exchange->scratch, start);
    assert_status(outcome, 0);
    return outcome.out;
}

// A letter for each device's verdict, in capitals if it was slow; "!" on an error.
static const char *verdicts(struct exchange *exchange, const char *first, const char *second)
{
    struct arena *arena = exchange->scratch->arena;
    struct device_checks results = {0};
    if (!check_collect(arena, &exchange->remote,
                       text_format(arena, "srun: noise\n%s{}\n%s", first, second),
                       &(struct check_options){0}, &results, &exchange->error))
        return "!";
    struct text text = {.arena = arena};
    LIST_EACH (check, &results) {
        const char *letters = "upfbh";
        LIST_EACH (finding, &check->findings)
            if (text_equal(finding->result, "slow"))
                letters = "UPFBH";
        text_add(&text, &letters[check->verdict], 1);
    }
    return text_string(&text);
}

static void answers_become_verdicts(void **state)
{
    struct exchange exchange = new_exchange(*state);
    const char *sound = answer(&exchange, 1, "gpus 2 8 none L4\n");
    assert_string_equal(
        verdicts(&exchange, sound, answer(&exchange, 0, "gpus 2 8 none L4\ngpu 1 trap\n")), "pfpp");
    assert_string_equal(
        verdicts(&exchange, sound,
                 answer(&exchange, 0, "gpus 2 8 none L4\ngpu 0 pace 75\ngpu 1 pace 75\n")),
        "PPpp");
    assert_string_equal(verdicts(&exchange, sound,
                                 answer(&exchange, 0, "gpus 2 8 none L4\nprocess 0 1 1 compute\n")),
                        "bppp");
    assert_string_equal(verdicts(&exchange, sound, answer(&exchange, 0, "nvml-error 18\n")), "bpp");
    assert_string_equal(verdicts(&exchange, sound, answer(&exchange, 0, "gpus 1 8 none L4\n")),
                        "!");
    assert_int_equal(exchange.error.status, STATUS_CHECK_FAILED);
    assert_contains(exchange.error.message, "GPU 1 of a");
}

static void an_answer_with_a_line_missing_passes_nothing(void **state)
{
    struct exchange exchange = new_exchange(*state);
    struct arena *arena = exchange.scratch->arena;
    const char *complete = answer(&exchange, 0, "gpus 2 8 none L4\n");
    assert_string_equal(verdicts(&exchange, complete, ""), "ppuu");
    for (const char *line = complete, *end; (end = strchr(line, '\n')); line = end + 1) {
        const char *got = verdicts(&exchange, text_copy(arena, complete, line - complete), end + 1);
        assert_true(text_equal(got, "upuu") || text_equal(got, "puuu") || text_equal(got, "uuuu"));
    }
}

static void a_failure_without_evidence_still_has_a_reason(void **state)
{
    struct exchange exchange = new_exchange(*state);
    const char *bare =
        "{\"host\":\"a\",\"target\":0,\"test\":\"identity\",\"result\":\"failed\"}\n";
    assert_string_equal(verdicts(&exchange, bare, bare), "!");
    assert_null(strstr(exchange.error.message, "(null)"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(answers_become_verdicts),
        SCRATCH_TEST(an_answer_with_a_line_missing_passes_nothing),
        SCRATCH_TEST(a_failure_without_evidence_still_has_a_reason),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
