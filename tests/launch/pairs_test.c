// `check --pairs` and `run --pairs`, through the double of mpirun.
#include "config/nccl_tests.h"
#include "tests/launch/fixtures.h"

// In its racks' order, the hosts are n0 n2 n4 n1 n3.
#define RACKS                                                                      \
    "cluster: {levels: [rack], defaults: {gpus: {count: 2}}, hosts: [{names: 'n0," \
    "n2,n4', at: {rack: a}}, {names: 'n1,n3', at: {rack: b}}]}\n"
#define SLOW_ON(host) \
    "case $DPENGINE_HOSTS in *" host "*) b=9;; *) b=40;; esac; echo \"# Avg bus bandwidth : $b \""
#define PAIRS(scratch, script, ...) \
    DPENGINE(scratch, "check", "job", "--pairs", __VA_ARGS__, "--", "sh", "-c", (script))

static void write_request(struct scratch *scratch, int tasks)
{
    scratch_write(scratch, "job.yaml",
                  text_format(scratch->arena,
                              "name: job\n" RACKS "jobs: [{name: w, tasks: %d, tasks_per_host: 2, "
                              "env: {NCCL_ALGO: ring}, command: 'echo trains on $TEST_HOST'}]\n",
                              tasks));
}

static void plan(struct scratch *scratch, int tasks)
{
    write_request(scratch, tasks);
    assert_status(DPENGINE(scratch, "plan", "job.yaml"), 0);
}

static void a_host_that_fails_is_named_with_its_last_words(void **state)
{
    struct scratch *scratch = *state;
    plan(scratch, 10);
    struct outcome outcome =
        PAIRS(scratch,
              "echo $WORLD_SIZE $CUDA_VISIBLE_DEVICES $DPENGINE_HOSTS >>seen;"
              "[ $TEST_HOST != n2 ] || { sleep 0.1; printf 'no \\033route\\n\\n' >&2; exit 3; }",
              "-o", "table");
    assert_status(outcome, 4);
    assert_contains(outcome.out, "n2: with n0: status 3 on n2 (no ?route); with ");
    assert_contains(outcome.out, "The test fails with n2; 4 hosts passed, in 3 rounds.\n");
    // The first round's pairs. The partner of n2 may be stopped before it has written its line.
    assert_string_equal(shell(scratch, "awk '!had[$0]++' seen | head -2 | sort").out,
                        "2 0,1 n0,n2\n2 0,1 n4,n1\n");
    assert_null(strstr(outcome.err, "route"));
    assert_status(DPENGINE(scratch, "plan", "job.yaml"), 0); // so nothing is drained
}

static void slow_is_judged_by_the_printed_bandwidth(void **state)
{
    struct scratch *scratch = *state;
    plan(scratch, 10);
    struct outcome outcome = PAIRS(scratch, SLOW_ON("n3"), "-o", "csv");
    assert_status(outcome, 4);
    assert_contains(outcome.out, "evidence\nn3,slow,9");
    assert_contains(outcome.out, "with n1: 9 GB/s, where 40 GB/s is usual; with n4: 9 GB/s");
    assert_status(PAIRS(scratch, SLOW_ON("none"), "-o", "csv"), 0);
}

static void a_test_that_fails_everywhere_blames_nobody(void **state)
{
    struct scratch *scratch = *state;
    plan(scratch, 4);
    static const struct pair cases[] = {
        {"echo '# Avg bus bandwidth    : 0 '", "it printed a bandwidth of 0"},
        {"no-such-test", "status 127 on n"},
        {"trap 'exit 0' TERM; sleep 600 & wait", "not ended after 1s"},
        {"echo '#  Rank  0 Group  0 Pid 7 on n device  0'", "each host ran nccl-tests alone"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = PAIRS(scratch, cases[i].key, "--timeout", i == 2 ? "1s" : "1m");
        assert_status(outcome, 4);
        assert_contains(outcome.out, cases[i].value);
        assert_contains(outcome.out, "Cannot tell which of two hosts is at fault");
    }
}

static void the_others_are_tested_without_a_dead_host(void **state)
{
    struct scratch *scratch = *state;
    plan(scratch, 10);
    scratch_write(scratch, "n2.dead", "");
    struct outcome outcome = PAIRS(scratch, "true", "-o", "table");
    assert_status(outcome, 4);
    assert_contains(outcome.out, "No test could start on n2; 4 hosts passed, in 1 round.");
}

static void what_cannot_be_tested_is_refused(void **state)
{
    struct scratch *scratch = *state;
    plan(scratch, 2);
    assert_contains(PAIRS(scratch, "true", "-o", "table").err, "is on one host");
    assert_contains(DPENGINE(scratch, "check", "job", "--pairs").err, "needs a command");
    assert_contains(DPENGINE(scratch, "check", "--pairs", "--", "true").err, "needs a placement");
    assert_contains(DPENGINE(scratch, "check", "job", "--", "true").err, "go with --pairs");
    assert_status(PAIRS(scratch, "true", "--timeout", "0s"), 2);

    plan(scratch, 10);
    assert_status(DPENGINE(scratch, "release", "job"), 0);
    assert_status(shell(scratch, "sed -i 's/^name: job/name: other/' job.yaml"), 0);
    assert_status(DPENGINE(scratch, "plan", "job.yaml"), 0);
    struct outcome outcome = PAIRS(scratch, "touch ran", "-o", "table");
    assert_status(outcome, 3);
    assert_contains(outcome.err, "is not free to be tested: placement 3 holds it");
    assert_null(scratch_read(scratch, "ran"));
}

static void a_run_starts_without_the_host_that_its_test_blames(void **state)
{
    struct scratch *scratch = *state;
    write_request(scratch, 6);
    struct outcome outcome = DPENGINE(scratch, "run", "job.yaml", "--no-check", "--pairs",
                                      ("[ $NCCL_ALGO = ring ] || exit; " SLOW_ON("n2")));
    assert_status(outcome, 0);
    assert_contains(outcome.err, "the test is slow with n2");
    assert_contains(outcome.err, "n2 is set aside: in the test of pairs, with n0: 9 GB/s, where");
    assert_contains(outcome.out, "trains on n0");
    assert_null(strstr(outcome.out, "n2"));

    outcome = DPENGINE(scratch, "run", "job.yaml", "--no-check", "--pairs", "false");
    assert_status(outcome, 125);
    assert_contains(outcome.err, "cannot tell: the test failed on every pair");
    assert_string_equal(outcome.out, "");
}

static void the_lines_of_nccl_tests_are_read(void **state)
{
    (void)state;
    double bandwidth = -1;
    assert_false(nccl_tests_read_bandwidth("# Avg bus bandwidth    : -nan ", &bandwidth));
    assert_false(nccl_tests_read_bandwidth("# Avg bus bandwidth    :", &bandwidth));
    assert_false(nccl_tests_read_bandwidth("# Out of bounds values : 0 OK", &bandwidth));
    assert_true(
        nccl_tests_read_bandwidth("[1,0]<stdout>:# Avg bus bandwidth    : 2.5e-1 ", &bandwidth));
    assert_true(bandwidth == 0.25);
    assert_true(nccl_tests_lists_rank_zero("#   Rank  0 Pid  81 on a device  0 [0x07] A100"));
    assert_false(nccl_tests_lists_rank_zero("#  Rank 10 Group  0 Pid 81 on b device  2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_host_that_fails_is_named_with_its_last_words),
        SCRATCH_TEST(slow_is_judged_by_the_printed_bandwidth),
        SCRATCH_TEST(a_test_that_fails_everywhere_blames_nobody),
        SCRATCH_TEST(the_others_are_tested_without_a_dead_host),
        SCRATCH_TEST(what_cannot_be_tested_is_refused),
        SCRATCH_TEST(a_run_starts_without_the_host_that_its_test_blames),
        cmocka_unit_test(the_lines_of_nccl_tests_are_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
