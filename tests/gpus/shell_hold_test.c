// `plan --gpus`, through a real shell's eval.
#include "tests/support/standin.h"

#define FOUR "gpus 4 1024 none NVIDIA A100\n"

// In the script, `hold OPTION...` evaluates the line and prints what CUDA would be shown.
static struct outcome in_shell(struct scratch *scratch, const char *script)
{
    const char *whole = text_format(scratch->arena,
                                    "dp='%s'; hold() { eval \"$(\"$dp\" plan --no-check \"$@\")\"; "
                                    "echo \"$?:${CUDA_VISIBLE_DEVICES-unset}\"; }; %s",
                                    scratch->program, script);
    return program_run(scratch, (struct start){"sh", .arguments = ARGUMENTS("-c", whole)});
}

static const char *standing(struct scratch *scratch)
{
    return scratch_sql(scratch,
                       "SELECT gpus, round((julianday(expires_at) - julianday(created_at)) "
                       "* 24) FROM placements WHERE ended_at IS NULL");
}

static void the_line_sets_only_what_a_notebook_needs(void **state)
{
    standin_present(*state, "gpus 1 4 none NVIDIA A100\n");
    struct outcome outcome = DPENGINE(*state, "plan", "--gpus", "1", "--hold", "4h", "--name=nb");
    assert_status(outcome, 0);
    assert_string_equal(outcome.out, "export CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_ORDER=PCI_BUS_ID "
                                     "DPENGINE_PLACEMENT=1 DPENGINE_SHELL_HOLD='0;'\n");
    assert_contains(outcome.err, "for 4h");
    assert_contains(outcome.err, "the same command extends it, and `dpengine release nb` ends it");
    assert_string_equal(
        json_text_at(DPENGINE_JSON(*state, "show", "nb", "-ojson"), "assignments.0.check"),
        "passed");
    assert_int_equal(
        json_integer_at(DPENGINE_JSON(*state, "plan", "--gpus=1", "--name=nb", "-ojson"), "id"), 2);
}

static void a_failure_hides_every_gpu_and_fails_the_eval(void **state)
{
    standin_present(*state, FOUR);
    struct outcome outcome = in_shell(
        *state, "for how in '--gpus 5' '--gpus 0' '--gpus 1 --hold 4' '--gpus 1 --model H100' "
                "'--gpus 1 x.yaml' '--hodl 4h --gpus 1' '--gpus' '--gpus 1 --db :memory:' "
                "'--gpus 1 --dry-run'; do (hold $how); done");
    assert_string_equal(outcome.out, "1:-1\n1:-1\n1:-1\n1:-1\n1:-1\n1:-1\n1:-1\n1:-1\n1:unset\n");
    assert_null(strstr(outcome.err, "<options>"));
    assert_status(DPENGINE(*state, "plan", "--gpus=5"), 3);
    assert_status(DPENGINE(*state, "plan", "x.yaml", "--hold=4h"), 2);
    assert_string_equal(standing(*state), "");
}

static void doing_it_again_extends_or_resizes_the_hold(void **state)
{
    standin_present(*state, FOUR);
    assert_string_equal(in_shell(*state, "hold --gpus 1 --hold 1h; hold --gpus 1 --hold 2h; "
                                         "hold --gpus 2 --hold 4h; hold --gpus 9")
                            .out,
                        "0:0\n0:0\n0:0,1\n1:0,1\n");
    assert_string_equal(standing(*state), "2.0|4.0\n");
    assert_string_equal(in_shell(*state, "hold --gpus 1 --name more").out, "0:2\n");
}

// The checks give them time to overlap.
static void shells_that_open_together_share_one_gpu(void **state)
{
    standin_present(*state, "gpus 4 4 none NVIDIA A100\n");
    assert_string_equal(in_shell(*state, "for n in 1 2 3; do (eval \"$($dp plan --gpus 1)\"; echo "
                                         "$CUDA_VISIBLE_DEVICES) & done; wait")
                            .out,
                        "0\n0\n0\n");
}

static void the_shells_own_visibility_still_binds(void **state)
{
    standin_present(*state, FOUR);
    assert_string_equal(
        in_shell(*state, "export CUDA_VISIBLE_DEVICES=3,2; hold --gpus 1; "
                         "$dp run --gpus 1 --no-check -- sh -c "
                         "'echo $CUDA_VISIBLE_DEVICES ${DPENGINE_SHELL_HOLD-clean}'; "
                         "hold --gpus 2; hold --gpus 3; CUDA_VISIBLE_DEVICES=0; hold --gpus 1")
            .out,
        "0:3\n2 clean\n0:3,2\n1:3,2\n0:0\n");
}

static void a_notebook_that_outlives_its_hold_gets_its_gpu_back(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, FOUR);
    assert_string_equal(
        in_shell(scratch, "export CUDA_VISIBLE_DEVICES=2; hold --gpus 1; $dp release 1 >&2").out,
        "0:2\n");
    struct process notebook =
        program_start(scratch, (struct start){"sleep", .arguments = ARGUMENTS("600")});
    standin_present(scratch,
                    text_format(scratch->arena, FOUR "process 2 %d 9 compute\n", notebook.pid));
    assert_string_equal(json_text_at(DPENGINE_JSON(scratch, "gpus", "-ojson"), "2.state"), "busy");
    assert_status(DPENGINE(scratch, "plan", "--gpus=4", "--no-check", "--name=other"), 3);
    assert_string_equal(in_shell(scratch, "hold --gpus 1; hold --gpus 1").out, "0:2\n0:2\n");
    json_t *rows = DPENGINE_JSON(scratch, "gpus", "-ojson");
    assert_string_equal(json_text_at(rows, "2.state"), "held");
    assert_string_equal(json_text_at(rows, "2.command"), "sleep 600");
}

static void a_lapsed_gpu_that_another_holds_is_not_taken_back(void **state)
{
    standin_present(*state, FOUR);
    assert_string_equal(in_shell(*state, "hold --gpus 1; $dp release 1 >&2; "
                                         "(hold --gpus 1 --db bo.db); hold --gpus 1")
                            .out,
                        "0:0\n0:0\n0:1\n");
}

static void a_failure_takes_away_a_gpu_that_is_now_anothers(void **state)
{
    standin_present(*state, "gpus 1 1024 none NVIDIA A100\n");
    assert_string_equal(in_shell(*state, "hold --gpus 1; hold --gpus 1 --typo; $dp release 1 >&2; "
                                         "(hold --gpus 1 --db bo.db --name bo) >&2; "
                                         "hold --gpus 1; hold --gpus 1; "
                                         "$dp release bo --db bo.db >&2; hold --gpus 1")
                            .out,
                        "0:0\n1:0\n1:-1\n1:-1\n0:0\n");
}

static void in_a_pool_it_holds_this_machine(void **state)
{
    standin_present(*state, FOUR);
    scratch_setenv(*state, "DPENGINE_CLUSTER",
                   scratch_write(*state, "pool.yaml",
                                 "hosts: [{names: lab1, gpus: {count: 1, uuids: "
                                 "[GPU-11111111-1111-1111-1111-111111111111]}}]"));
    assert_string_equal(in_shell(*state, "hold --gpus 1").out, "0:0\n");
    scratch_write(*state, "pool.yaml",
                  "hosts: [{names: lab1, gpus: {count: 4}}, "
                  "{names: localhost, visible: '3', gpus: {count: 4}}]");
    assert_string_equal(in_shell(*state, "hold --gpus 1 --name b; hold --gpus 1 --name c").out,
                        "0:3\n1:3\n");
    assert_null(scratch_read(*state, "launches"));
    struct outcome elsewhere = in_shell(*state, "hold --gpus 1 --host lab1");
    assert_string_equal(elsewhere.out, "1:-1\n");
    assert_contains(elsewhere.err, "type there: export CUDA_VISIBLE_DEVICES=");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(the_line_sets_only_what_a_notebook_needs),
        SCRATCH_TEST(a_failure_hides_every_gpu_and_fails_the_eval),
        SCRATCH_TEST(doing_it_again_extends_or_resizes_the_hold),
        SCRATCH_TEST(shells_that_open_together_share_one_gpu),
        SCRATCH_TEST(the_shells_own_visibility_still_binds),
        SCRATCH_TEST(a_notebook_that_outlives_its_hold_gets_its_gpu_back),
        SCRATCH_TEST(a_lapsed_gpu_that_another_holds_is_not_taken_back),
        SCRATCH_TEST(a_failure_takes_away_a_gpu_that_is_now_anothers),
        SCRATCH_TEST(in_a_pool_it_holds_this_machine),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
