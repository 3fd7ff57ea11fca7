// Commands that hand their work to tmux or screen. tests/interop/ has the real programs.
#include "workflow/run/multiplexers.h"

#include "tests/launch/fixtures.h"

static void only_a_call_that_starts_a_program_counts(void **state)
{
    static const struct pair cases[] = {
        {"tmux new -d python train.py", "tmux"},
        {"cd x && TERM=xterm nohup /usr/bin/tmux -L a new-session -s b 'c; d'", "tmux"},
        {"if true; then\r\n  nice -n 5 tmux \\\n send-keys -t a 'python x.py' Enter\nfi", "tmux"},
        {"id=$(tmux neww -P x)", "tmux"},
        {"tmux", "tmux"},
        {"screen -dmS train python x.py", "screen"},
        {"screen -S a -p 0 -X stuff 'x\\n'", "screen"},
        {"screen python x.py -r", "screen"},
        {"python x.py --name tmux new", NULL},
        {"python x.py; tmux display-message 'new result'", NULL},
        {"tmux -L new wait-for -S done", NULL},
        {"echo 'a; tmux new' \"; screen x\" # ; tmux new", NULL},
        {"screen -Dm python x.py", NULL},
        {"screen -S a -X quit; screen -ls; tmux -V", NULL},
        {"./screen.py; python screen", NULL},
        {"echo \"tmux\\", NULL},
    };
    struct scratch *scratch = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (!text_equal(multiplexer_in_script(scratch->arena, cases[i].key), cases[i].value))
            fail_msg("%s", cases[i].key);
}

static void a_command_is_refused_and_a_script_file_gets_a_notice(void **state)
{
    struct scratch *scratch = *state;
    const char *const *refused[] = {
        ARGUMENTS("run", ON_BOX, "--gpus", "1", "--", "env", "A=1", "tmux", "new", "-d", "x"),
        ARGUMENTS("run", ON_BOX, "--gpus", "1", "--detach", "--", "bash", "-lc",
                  "cd; screen -dm x"),
        ARGUMENTS("run", ON_BOX, "job.yaml"),
    };
    scratch_write(scratch, "job.yaml", "name: job\njobs: [{name: w, command: tmux new -d x}]\n");
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        struct outcome outcome = program_run(scratch, (struct start){.arguments = refused[i]});
        assert_status(outcome, 125);
        assert_contains(outcome.err, "use `dpengine run --detach`");
    }
    assert_null(scratch_read(scratch, scratch->store));

    scratch_write(scratch, "start.sh", "if false; then tmux new -d tensorboard; fi\n");
    struct outcome outcome =
        DPENGINE(scratch, "run", ON_BOX, "--gpus", "1", "--", "sh", "start.sh");
    assert_status(outcome, 0);
    assert_contains(outcome.err, "start.sh starts a program in tmux");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(only_a_call_that_starts_a_program_counts),
        BOX_TEST(a_command_is_refused_and_a_script_file_gets_a_notice),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
