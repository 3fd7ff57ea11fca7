#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "os/timed_child.h"
#include "tests/support/program.h"

enum { LONG_MS = 60000 };

static struct timed_child shell(struct scratch *scratch, const char *script, uint32_t deadline_ms)
{
    struct timed_child timed = {.deadline_ms = deadline_ms};
    CHILD_ADD_WORDS(scratch->arena, &timed.child, "sh", "-c", script, scratch->folder);
    return timed;
}

static void children_run_side_by_side(void **state)
{
    struct scratch *scratch = *state;
    struct text large = {.arena = scratch->arena};
    for (int i = 0; i < 40000; i++)
        text_add_format(&large, "%d\n", i);
    assert_int_equal(mkfifo(scratch_path(scratch, "pipe"), 0600), 0);
    struct timed_child children[] = {
        shell(scratch, "cat \"$0/pipe\"", LONG_MS),
        shell(scratch, "echo sent >\"$0/pipe\"", LONG_MS),
        shell(scratch, "cat; echo one >&2; echo two >&2; exit 3", LONG_MS),
    };
    children[2].child.input = text_string(&large);
    timed_children_run(scratch->arena, children, COUNT_OF(children));
    assert_true(timed_child_succeeded(&children[0]) && timed_child_succeeded(&children[1]));
    assert_string_equal(text_string(&children[0].output), "sent\n");
    assert_string_equal(text_string(&children[2].output), text_string(&large));
    assert_string_equal(timed_child_outcome(scratch->arena, &children[2]),
                        "exited with status 3: two");
}

static void every_end_is_told_apart(void **state)
{
    struct scratch *scratch = *state;
    struct timed_child children[] = {
        shell(scratch, "", LONG_MS),
        shell(scratch, "kill -KILL $$", LONG_MS),
        shell(scratch, "exec sleep 600", 20),
        shell(scratch, "trap '' TERM; exec sleep 600", 50),
    };
    children[0].child.program = "no-such-program-anywhere";
    children[3].grace_ms = 20;
    timed_children_run(scratch->arena, children, COUNT_OF(children));
    static const char *const outcomes[] = {
        "could not be started: No such file or directory",
        "died of signal 9 (Killed)",
        "gave no answer in 0.02 s, and was killed",
        "gave no answer in 0.05 s, and was killed",
    };
    for (size_t i = 0; i < COUNT_OF(children); i++) {
        assert_string_equal(timed_child_outcome(scratch->arena, &children[i]), outcomes[i]);
        assert_false(timed_child_succeeded(&children[i]));
        assert_int_equal(timed_child_timed_out(&children[i]), i >= 2);
    }
    assert_true(kill(children[3].child.pid, 0) == -1 && errno == ESRCH);
}

static void what_a_child_leaves_behind_is_not_waited_for(void **state)
{
    struct scratch *scratch = *state;
    struct timed_child timed = shell(scratch, "sleep 600 & echo $!", LONG_MS);
    timed_children_run(scratch->arena, &timed, 1);
    assert_true(timed_child_succeeded(&timed));
    assert_int_equal(kill((pid_t)strtol(text_string(&timed.output), NULL, 10), SIGKILL), 0);
}

static void shorten_deadline(void *context, const char *line)
{
    struct timed_child *timed = context;
    if (text_equal(line, "second"))
        timed->deadline_ms = 20;
}

static void run_until_second_line(struct scratch *scratch, struct timed_child *timed)
{
    timed->deadline_per_line = true;
    timed->on_line = shorten_deadline;
    timed->context = timed;
    timed_children_run(scratch->arena, timed, 1);
}

static void each_line_starts_the_deadline_afresh(void **state)
{
    struct scratch *scratch = *state;
    struct timed_child timed =
        shell(scratch, "printf 'first\\nsec'; printf 'ond\\n'; exec sleep 50", LONG_MS);
    run_until_second_line(scratch, &timed);
    assert_string_equal(timed_child_outcome(scratch->arena, &timed),
                        "gave no answer in 0.02 s, and was killed");
}

static void a_clean_exit_after_the_deadline_is_no_success(void **state)
{
    struct timed_child timed =
        shell(*state, "trap 'exit 0' TERM; echo second; while :; do sleep 0.01; done", LONG_MS);
    timed.grace_ms = LONG_MS;
    run_until_second_line(*state, &timed);
    assert_int_equal(child_shell_status(&timed.child), 0);
    assert_false(timed_child_succeeded(&timed));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(children_run_side_by_side),
        SCRATCH_TEST(every_end_is_told_apart),
        SCRATCH_TEST(what_a_child_leaves_behind_is_not_waited_for),
        SCRATCH_TEST(each_line_starts_the_deadline_afresh),
        SCRATCH_TEST(a_clean_exit_after_the_deadline_is_no_success),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
