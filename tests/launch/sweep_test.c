// `run --each`: a run for each line of a file.
#include "tests/launch/fixtures.h"
#include "tests/support/standin.h"

#define EACH(...) "run", __VA_ARGS__, ON_BOX, "--each", "lines.txt"
#define STATES "SELECT group_concat(state, ' ') FROM (SELECT * FROM runs ORDER BY id)"

static void write_lines(struct scratch *scratch, const char *line, int count)
{
    struct text text = {.arena = scratch->arena};
    for (int i = 0; i < count; i++)
        text_add_format(&text, "%s\n", line);
    scratch_write(scratch, "lines.txt", text.bytes);
}

static bool states_are(struct scratch *scratch, const char *states)
{
    return text_equal(scratch_sql(scratch, STATES), text_format(scratch->arena, "%s\n", states));
}

// The summary's last line, through a shell.
static struct outcome run_again(struct scratch *scratch, const char *summary)
{
    assert_contains(summary, "To run just the ");
    return shell(scratch, strchr(strstr(summary, "To run just the "), '\n'));
}

static void lines_are_recorded_before_they_start_and_run_in_order(void **state)
{
    struct scratch *scratch = *state;
    write_lines(scratch,
                "sqlite3 -cmd '.timeout 9000' $DPENGINE_DB \"SELECT id, state, (SELECT count(*) "
                "FROM runs WHERE ended_at NOT NULL) FROM runs WHERE id = $DPENGINE_PLACEMENT\"",
                3);
    struct outcome outcome = DPENGINE(scratch, EACH("--gpus", "1", "--max", "1"));
    assert_status(outcome, 0);
    assert_string_equal(outcome.out,
                        "[line 1] 1|running|0\n[line 2] 2|running|1\n[line 3] 3|running|2\n");
    assert_contains(outcome.err, "the 3 lines of \"lines\" are runs 1 to 3\n");
    assert_contains(outcome.err, "lines: 3 of 3 finished (");
    assert_null(strstr(strstr(outcome.err, "unchecked") + 1, "unchecked"));
    assert_null(strstr(outcome.err, "To run"));
    assert_true(states_are(scratch, "finished finished finished"));
    assert_string_equal(DPENGINE(scratch, "logs", "2").out, "2|running|1\n");
}

// A folder for each GPU is its lock.
static void two_sweeps_never_share_a_gpu(void **state)
{
    struct scratch *scratch = *state;
    write_lines(scratch, "mkdir gpu$CUDA_VISIBLE_DEVICES && rmdir gpu$CUDA_VISIBLE_DEVICES", 30);
    struct process other = DPENGINE_START(scratch, EACH("--gpus", "1", "--db", "other.db"));
    assert_status(DPENGINE(scratch, EACH("--gpus", "1", "--max", "3")), 0);
    assert_status(program_wait(scratch, other), 0);
    assert_string_equal(scratch_sql(scratch, "SELECT count(*) FROM events a JOIN events b ON"
                                             " a.placement_id + 1 = b.placement_id WHERE a.kind ="
                                             " 'placed' AND b.kind = 'placed' AND a.at <= b.at"),
                        "29\n");
}

static void the_printed_command_runs_just_the_failures_again(void **state)
{
    struct scratch *scratch = *state;
    const char *input = "echo 1 >> ran\r\n# two\r\nHF_TOKEN=hunter2 \\\r\n sh -c 'echo \"$HF_TOKEN "
                        "$A $B\"; [ -e ok ] || exit 7'\r\ncat\r\n[ -e ok ]\r\n";
    struct outcome outcome = program_run(
        scratch,
        (struct start){.arguments = ARGUMENTS("run", "--gpus", "2", ON_BOX, "--wait=1h", "--env",
                                              "A=it's $x", "--env=B=-", "--each=-"),
                       .input = input});
    assert_status(outcome, 7);
    assert_string_equal(outcome.out, "[line 3] hunter2 it's $x -\n");
    assert_contains(outcome.err, "sweep: 2 of 4 finished, 2 failed");
    assert_contains(outcome.err, "   3    2  status 7  HF_TOKEN=<withheld>");
    assert_null(strstr(outcome.err, "hunter2"));
    assert_status(shell(scratch, "grep -q hunter2 $DPENGINE_DB"), 1);
    assert_string_equal(shell(scratch, "find . -name '*.again' -printf %m").out, "600");

    scratch_write(scratch, "ok", "");
    outcome = run_again(scratch, outcome.err);
    assert_status(outcome, 0);
    assert_string_equal(outcome.out, "[line 3] hunter2 it's $x -\n");
    assert_string_equal(scratch_read(scratch, "ran"), "1\n");
    assert_string_equal(scratch_sql(scratch, "SELECT name, line FROM runs WHERE id > 4"),
                        "sweep|3\nsweep|6\n");
}

static void ctrl_c_stops_the_running_lines_and_starts_no_more(void **state)
{
    struct scratch *scratch = *state;
    // Without a trap, bash drops a SIGINT that comes just as its child exits.
    write_lines(scratch, "trap 'exit 130' INT; echo $DPENGINE_PLACEMENT >> started; " HOLD_TEXT, 4);
    struct process sweep = DPENGINE_START(scratch, EACH("--gpus", "2"));
    scratch_await(scratch, sweep.out_path, "[line 1] got");
    scratch_await(scratch, sweep.out_path, "[line 2] got");
    kill(-sweep.pid, SIGINT);
    struct outcome outcome = program_wait(scratch, sweep);
    assert_status(outcome, 128 + SIGINT);
    assert_contains(outcome.err, "0 of 4 finished, 2 stopped, 2 not started");
    assert_true(states_are(scratch, "cancelled cancelled cancelled cancelled"));
    assert_int_equal(strlen(scratch_read(scratch, "started")), 4);
    scratch_write(scratch, "end", "");
    assert_contains(run_again(scratch, outcome.err).err, "4 of 4 finished");
}

static void lines_keep_their_gpus_and_logs_if_the_sweep_is_killed(void **state)
{
    struct scratch *scratch = *state;
    write_lines(scratch, HOLD_TEXT "; echo done", 3);
    struct process sweep = DPENGINE_START(scratch, EACH("--gpus", "4"));
    scratch_await(scratch, sweep.out_path, "got");
    kill(-sweep.pid, SIGKILL);
    program_wait(scratch, sweep);
    assert_status(DPENGINE(scratch, "run", "--gpus", "1", ON_BOX, "--db", "b.db", "--", "true"),
                  125);
    scratch_write(scratch, "end", "");
    assert_status(DPENGINE(scratch, "wait", "1"), 0);
    assert_contains(DPENGINE(scratch, "logs", "1").out, ".\ndone\n");
    assert_eventually(DPENGINE(scratch, "history", "--runs").status == 0 &&
                      states_are(scratch, "finished abandoned abandoned"));
}

static void users_of_other_stores_see_the_line_without_its_secrets(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, "gpus 1 23034 none NVIDIA L4\n");
    write_lines(scratch, "HF_TOKEN=hunter2 sh -c 'echo got; exec sleep 600'", 1);
    struct process sweep =
        DPENGINE_START(scratch, "run", "--gpus", "1", "--no-check", "--each", "lines.txt");
    scratch_await(scratch, sweep.out_path, "got");
    assert_contains(DPENGINE(scratch, "gpus", "--db", "other.db", "-o", "csv").out,
                    ",\"HF_TOKEN=<withheld> sh -c 'echo got;");
    kill(sweep.pid, SIGTERM);
    assert_status(program_wait(scratch, sweep), 128 + SIGTERM);
}

static void cancel_takes_one_line_or_all(void **state)
{
    struct scratch *scratch = *state;
    write_lines(scratch, HOLD_TEXT, 6);
    struct process sweep = DPENGINE_START(scratch, EACH("--gpus", "4"));
    scratch_await(scratch, sweep.out_path, "[line 1] got");
    assert_status(DPENGINE(scratch, "cancel", "2", "3"), 0);
    assert_status(DPENGINE(scratch, "cancel", "1"), 0);
    scratch_await(scratch, sweep.out_path, "[line 4] got");
    assert_true(states_are(scratch, "cancelled cancelled cancelled running waiting waiting"));
    assert_status(DPENGINE(scratch, "cancel", "lines"), 0);
    struct outcome outcome = program_wait(scratch, sweep);
    assert_status(outcome, 128 + SIGTERM);
    assert_contains(outcome.err, "0 of 6 finished, 2 stopped, 4 not started");
    assert_null(strstr(outcome.err, "error"));
}

static void a_waiting_sweep_ends_when_it_is_cancelled_or_gives_up(void **state)
{
    struct scratch *scratch = *state;
    struct process holder =
        DPENGINE_START(scratch, "run", "--gpus", "4", ON_BOX, "--", "sh", "-c", HOLD);
    scratch_await(scratch, holder.out_path, "got");
    write_lines(scratch, "touch ran", 2);
    struct process sweep = DPENGINE_START(scratch, EACH("--gpus", "1"));
    scratch_await(scratch, sweep.err_path, "0 of 2 finished, waiting for room");
    assert_status(DPENGINE(scratch, "cancel", "lines"), 0);
    assert_status(program_wait(scratch, sweep), 128 + SIGTERM);

    struct outcome outcome = DPENGINE(scratch, EACH("--gpus", "1", "--wait=0s"));
    assert_status(outcome, 125);
    assert_contains(outcome.err, "no more lines are started, since line 1 could not start");
    assert_true(states_are(scratch, "running cancelled cancelled not_placed not_placed"));
    assert_null(scratch_read(scratch, "ran"));
}

static void a_sweep_whose_line_is_being_checked_does_not_say_that_it_waits(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, "gpus 1 81920 none NVIDIA A100 80GB PCIe\n");
    write_lines(scratch, "true", 2);
    struct outcome outcome = DPENGINE(scratch, "run", "--gpus", "1", "--each", "lines.txt");
    assert_status(outcome, 0);
    assert_null(strstr(outcome.err, "0 of 2 finished, waiting for room"));
}

static void another_run_does_not_wait_for_the_whole_sweep(void **state)
{
    struct scratch *scratch = *state;
    write_lines(scratch, "echo line >> order; " HOLD_TEXT, 4);
    struct process sweep = DPENGINE_START(scratch, EACH("--gpus", "4", "--max", "1"));
    scratch_await(scratch, sweep.out_path, "got");
    struct process other = DPENGINE_START(scratch, "run", "--gpus", "1", ON_BOX, "--wait", "--",
                                          "sh", "-c", "echo other >> order");
    scratch_await(scratch, other.err_path, "waiting for room");
    scratch_write(scratch, "end", "");
    assert_status(program_wait(scratch, sweep), 0);
    assert_string_equal(scratch_read(scratch, "order"), "line\nother\nline\nline\nline\n");
}

static void a_detached_sweep_of_a_request_restarts_its_lines(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "job.yaml", "name: pair\njobs: [{name: w, tasks: 2}]\n");
    scratch_write(scratch, "lines.txt", "echo rank $RANK\n[ $DPENGINE_ATTEMPT = 1 ]\nexit 5\n");
    struct outcome outcome = DPENGINE(scratch, EACH("job.yaml", "--detach", "--restarts", "1"));
    assert_status(outcome, 0);
    assert_string_equal(outcome.out, "1\n2\n3\n");
    assert_status(DPENGINE(scratch, "wait", "pair"), 5);
    assert_true(states_are(scratch, "finished finished failed"));
    assert_contains(DPENGINE(scratch, "logs", "1").out, "[w:1] rank 1\n");
    const char *log = DPENGINE(scratch, "logs", "-f", "pair").out;
    assert_contains(log, "pair: 2 of 3 finished, 1 failed");
    assert_contains(log, text_format(scratch->arena, "  cd %s && ", scratch->folder));
    assert_null(strstr(log, "rank 1"));
}

// The first line spoils its GPU, which only a kernel that runs afterwards can find.
static void each_line_is_checked_and_a_bad_gpu_is_never_used(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, "gpus 2 23034 none NVIDIA L4\n");
    write_lines(scratch, "echo $CUDA_VISIBLE_DEVICES; echo gpu 0 flipped-bit >> standin", 2);
    struct outcome outcome =
        DPENGINE(scratch, "run", "--gpus", "1", "--max", "1", "--each", "lines.txt");
    assert_status(outcome, 0);
    assert_string_equal(outcome.out, "[line 1] 0\n[line 2] 1\n");
    assert_string_equal(scratch_sql(scratch, "SELECT placement_id, physical, result FROM checks"
                                             " WHERE test = 'memory' ORDER BY 1, 2"),
                        "1|0|passed\n2|0|failed\n2|1|passed\n");
}

static void output_is_labelled_and_lines_mean_what_they_do_in_bash(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "lines.txt",
                  "printf '\\r1%%\\r2%%\\r3%%\\n\\na\\r\\nb'\necho e >&2\nfalse &> log\n"
                  "echo  a=1  b\necho {1,2}\nabsent\n");
    struct outcome outcome = DPENGINE(scratch, EACH("--gpus", "0", "--max", "1"));
    assert_string_equal(outcome.out, "[line 1] 1%\n[line 1] 3%\n[line 1] \n[line 1] a\n[line 1] b\n"
                                     "[line 4] a=1 b\n[line 5] 1 2\n");
    assert_contains(outcome.err, "[line 2] e\n");
    assert_contains(outcome.err, "line 3 (run 3) failed: status 1\n");
    assert_contains(outcome.err, "line 6 (run 6) failed: status 127\n");
    assert_string_equal(DPENGINE(scratch, "logs", "1").out, "\r1%\r2%\r3%\n\na\r\nb");
}

static void a_plain_line_finds_the_program_that_bash_would(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "lines.txt", "basename  /a/b\n");
    scratch_write(scratch, "basename", "[[ $1 ]] && echo mine\n");
    assert_status(shell(scratch, "chmod +x basename"), 0);
    assert_string_equal(DPENGINE(scratch, EACH("--gpus", "0")).out, "[line 1] b\n");
    assert_string_equal(DPENGINE(scratch, EACH("--gpus", "0", "--env", "PATH=.")).out,
                        "[line 1] mine\n");
    assert_string_equal(scratch_sql(scratch, "SELECT DISTINCT command FROM runs"),
                        "basename  /a/b\n");
}

static void what_is_wrong_with_every_line_accepts_none(void **state)
{
    struct scratch *scratch = *state;
    write_lines(scratch, "true", 2);
    scratch_write(scratch, "tmux.txt", "true\ntmux new -d python a.py\n");
    const struct {
        const char *const *arguments;
        const char *message;
    } cases[] = {
        {ARGUMENTS(EACH("--gpus", "5")), "5 GPUs"},
        {ARGUMENTS(EACH("--gpus", "1"), "--", "python"), "the commands are the file's lines"},
        {ARGUMENTS(EACH("--gpus", "1", "-o", "json")), "takes no -o"},
        {ARGUMENTS(EACH("--gpus", "1", "--terminal-ranks", "9")), "no job has any of the ranks"},
        {ARGUMENTS(EACH("-")), "request cannot come from a pipe"},
        {ARGUMENTS("run", "--each", "lines.txt"), "--gpus 1 --each lines.txt"},
        {ARGUMENTS("run", "--gpus", "0", "--max", "2", "--", "true"), "--max goes with --each"},
        {ARGUMENTS("run", "--gpus", "0", "--each", "tmux.txt"), "2 | tmux new"},
        {ARGUMENTS("run", "--gpus", "0", "--each", "absent.txt"), "cannot read \"absent.txt\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome =
            program_run(scratch, (struct start){.arguments = cases[i].arguments});
        assert_status(outcome, 125);
        assert_contains(outcome.err, cases[i].message);
    }
    assert_contains(DPENGINE(scratch, EACH("--gpus", "1", "--dry-run")).err, "has 2 lines to run");
    assert_string_equal(scratch_sql(scratch, "SELECT count(*) FROM runs"), "0\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOX_TEST(lines_are_recorded_before_they_start_and_run_in_order),
        BOX_TEST(two_sweeps_never_share_a_gpu),
        BOX_TEST(the_printed_command_runs_just_the_failures_again),
        BOX_TEST(ctrl_c_stops_the_running_lines_and_starts_no_more),
        BOX_TEST(lines_keep_their_gpus_and_logs_if_the_sweep_is_killed),
        BOX_TEST(users_of_other_stores_see_the_line_without_its_secrets),
        BOX_TEST(cancel_takes_one_line_or_all),
        BOX_TEST(a_waiting_sweep_ends_when_it_is_cancelled_or_gives_up),
        BOX_TEST(a_sweep_whose_line_is_being_checked_does_not_say_that_it_waits),
        BOX_TEST(another_run_does_not_wait_for_the_whole_sweep),
        BOX_TEST(a_detached_sweep_of_a_request_restarts_its_lines),
        BOX_TEST(each_line_is_checked_and_a_bad_gpu_is_never_used),
        BOX_TEST(output_is_labelled_and_lines_mean_what_they_do_in_bash),
        BOX_TEST(a_plain_line_finds_the_program_that_bash_would),
        BOX_TEST(what_is_wrong_with_every_line_accepts_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
