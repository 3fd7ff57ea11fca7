#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "os/child.h"
#include "tests/support/program.h"

#define SHELL(script, ...) ((struct child){ARGUMENTS("sh", "-c", script), __VA_ARGS__})
#define PATIENT .deadline_ms = 60000

static void children_run_side_by_side(void **state)
{
    struct scratch *scratch = *state;
    struct text large = {.arena = scratch->arena};
    for (int i = 0; i < 40000; i++)
        text_add_format(&large, "%d\n", i);
    const char *pipe = text_format(scratch->arena, "PIPE=%s", scratch_path(scratch, "pipe"));
    assert_int_equal(mkfifo(strchr(pipe, '=') + 1, 0600), 0);
    struct strings changes = {.items = (const char *[]){pipe, "TEST_BUILD"}, .count = 2};
    struct child children[] = {
        SHELL("cat \"$PIPE\"", PATIENT, .environment = changes),
        SHELL("echo \"${TEST_BUILD-unset}\" >\"$PIPE\"", PATIENT, .environment = changes),
        SHELL("cat; echo one >&2; echo two >&2; exit 3", PATIENT, .input = text_string(&large)),
    };
    children_run(scratch->arena, children, COUNT_OF(children));
    assert_true(child_succeeded(&children[0]) && child_succeeded(&children[1]));
    assert_string_equal(text_string(&children[0].output), "unset\n");
    assert_string_equal(text_string(&children[2].output), text_string(&large));
    assert_string_equal(child_outcome(scratch->arena, &children[2]), "exited with status 3: two");
}

static void every_end_is_told_apart(void **state)
{
    struct scratch *scratch = *state;
    struct child children[] = {
        {ARGUMENTS("no-such-program-anywhere"), PATIENT},
        SHELL("kill -USR1 $$", PATIENT),
        SHELL("exec sleep 600", .deadline_ms = 20),
        SHELL("trap '' TERM; exec sleep 600", .deadline_ms = 50, .grace_ms = 20),
    };
    children_run(scratch->arena, children, COUNT_OF(children));
    assert_true(children[0].end == CHILD_NOT_STARTED && children[0].code == ENOENT);
    assert_true(children[1].end == CHILD_SIGNALLED && children[1].code == SIGUSR1);
    assert_int_equal(children[2].end, CHILD_TIMED_OUT);
    assert_int_equal(children[3].end, CHILD_TIMED_OUT);
    assert_int_equal(kill(children[3].pid, 0), -1);
}

static void what_a_child_leaves_behind_is_not_waited_for(void **state)
{
    struct scratch *scratch = *state;
    struct child child = SHELL("sleep 600 & echo $!", PATIENT);
    children_run(scratch->arena, &child, 1);
    assert_true(child_succeeded(&child));
    assert_int_equal(kill((pid_t)strtol(text_string(&child.output), NULL, 10), SIGKILL), 0);
}

static void shorten_deadline(void *context, const char *line)
{
    struct child *child = context;
    if (text_equal(line, "second"))
        child->deadline_ms = 20;
}

static void each_line_starts_the_deadline_afresh(void **state)
{
    struct scratch *scratch = *state;
    struct child child = SHELL("printf 'first\\nsec'; printf 'ond\\n'; exec sleep 50", PATIENT,
                               .deadline_per_line = true, .on_line = shorten_deadline);
    child.context = &child;
    children_run(scratch->arena, &child, 1);
    assert_string_equal(child_outcome(scratch->arena, &child),
                        "gave no answer in 0.02 s, and was killed");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(children_run_side_by_side),
        SCRATCH_TEST(every_end_is_told_apart),
        SCRATCH_TEST(what_a_child_leaves_behind_is_not_waited_for),
        SCRATCH_TEST(each_line_starts_the_deadline_afresh),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
