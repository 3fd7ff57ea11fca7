// What a run with restarts writes to the store, and what it must not.
#include "tests/launch/fixtures.h"
#include "tests/support/standin.h"

#define TWO_GPUS "gpus 2 81920 none NVIDIA A100 80GB PCIe\n"
#define RUN_ON_GPUS(scratch, count, ...) DPENGINE(scratch, "run", "--gpus", count, __VA_ARGS__)

static void last_lines_are_utf8_and_hold_no_secret_that_the_task_was_given(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, TWO_GPUS);
    scratch_setenv(scratch, "WANDB_API_KEY", "inherited");
    scratch_write(scratch, "task",
                  "printf 'bad %s, %s, \\377 in /%s\\n' $2 $WANDB_API_KEY $3; exit 1");
    assert_status(RUN_ON_GPUS(scratch, "1", "--hang-after=1h", "--", "sh", "task", "--api-key",
                              "typed-out", "folder"),
                  1);
    assert_string_equal(scratch_sql(scratch, "select last_lines from attempts"),
                        "bad <withheld>, <withheld>, \uFFFD in /folder\n\n");
}

static void last_lines_hold_no_value_of_the_env_option(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, TWO_GPUS);
    scratch_setenv(scratch, "NAMED", "inherited");
    assert_status(RUN_ON_GPUS(scratch, "1", "--hang-after=1h", "--env", "NAMED", "--env",
                              "TYPED=typed-out", "--", "sh", "-c", "echo $NAMED, $TYPED; exit 1"),
                  1);
    assert_string_equal(scratch_sql(scratch, "select last_lines from attempts"),
                        "<withheld>, <withheld>\n\n");
}

static void no_gpu_is_drained_when_the_host_shows_none(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, TWO_GPUS);
    assert_status(RUN_ON_GPUS(scratch, "2", "--restarts=1", "--", "sh", "-c",
                              "echo gpu all hidden >>$STANDIN_MACHINE; exit 3"),
                  3);
    assert_string_equal(scratch_sql(scratch, "select count(*) from events where kind = 'drained'"),
                        "0\n");
    assert_string_equal(
        scratch_sql(scratch, "select blamed_host is not null, blamed_physical from attempts"),
        "1|\n");
    assert_contains(scratch_sql(scratch, "select evidence from attempts"), "shows no GPU");
}

static void a_signal_between_attempts_starts_nothing(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, TWO_GPUS);
    struct outcome outcome =
        RUN_ON_GPUS(scratch, "1", "--restarts=1", "--on-drain", "kill $PPID", "--", "sh", "-c",
                    "echo gpu 0 flipped-bit >>$STANDIN_MACHINE; exit 3");
    assert_status(outcome, 3);
    assert_string_equal(scratch_sql(scratch, "select number, outcome from attempts"), "0|failed\n");
}

static void the_evidence_from_pairs_is_stored(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(
        scratch, "job.yaml",
        "name: job\nspares: 1\ncluster: {hosts: [{names: 'n[0-3]', gpus: {count: 1}}]}\n"
        "pairs: '[ $TEST_HOST != n1 ] || { printf \"no link for $KEY %0175d$KEY\"; exit 1; }'\n"
        "jobs: [{name: w, tasks: 3, "
        "env: {KEY: open-sesame}, command: 'true'}]\n");
    standin_present(scratch, TWO_GPUS);
    shell(scratch, "for n in 0 1 2 3; do mkdir -p leases$n; echo export "
                   "DPENGINE_CLAIMS_DIR=$PWD/leases$n >n$n.env; done");
    struct outcome outcome = DPENGINE(scratch, "run", "job.yaml");
    assert_status(outcome, 0);
    assert_null(strstr(outcome.err, "unchecked"));
    const char *stored =
        scratch_sql(scratch, "select host, result, detail from checks where test = 'pairs'");
    assert_contains(stored, "n1|failed|");
    assert_contains(stored, "(no link for <withheld> )");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOX_TEST(last_lines_are_utf8_and_hold_no_secret_that_the_task_was_given),
        BOX_TEST(last_lines_hold_no_value_of_the_env_option),
        BOX_TEST(no_gpu_is_drained_when_the_host_shows_none),
        BOX_TEST(a_signal_between_attempts_starts_nothing),
        BOX_TEST(the_evidence_from_pairs_is_stored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
