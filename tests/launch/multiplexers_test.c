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
        {"bash -euo pipefail -c \"timeout 5 sh -c 'tmux new -d x'\"", "tmux"},
        {"cat <<'END'\nit's\nEND\ntmux new x", "tmux"},
        {"screen -dmS train python x.py", "screen"},
        {"screen -S a -p 0 -X stuff 'x\\n'", "screen"},
        {"screen -L python x.py -r", "screen"},
        {"case $TERM in tmux|screen) ;; esac; needs=(screen git)", NULL},
        {"command -v tmux >/dev/null && command -v screen >/dev/null", NULL},
        {"cat << END\nUse it so:\n  tmux new -s a\nEND\n", NULL},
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

static void a_command_or_its_script_is_refused(void **state)
{
    struct scratch *scratch = *state;
    const char *const *refused[] = {
        ARGUMENTS("run", ON_BOX, "--gpus", "1", "--", "env", "A=1", "tmux", "new", "-d", "x"),
        ARGUMENTS("run", ON_BOX, "--gpus", "1", "--detach", "--", "bash", "-lc",
                  "cd; screen -dm x"),
        ARGUMENTS("run", ON_BOX, "job.yaml"),
        ARGUMENTS("run", ON_BOX, "--gpus", "1", "--", "screen", "python", "x.py"),
        ARGUMENTS("run", ON_BOX, "--gpus", "1", "--", "bash", "-e", "start"),
        ARGUMENTS("run", ON_BOX, "--gpus", "1", "--", "./start"),
        ARGUMENTS("run", ON_BOX, "--gpus", "1", "--", "sh", "-c", "true && ./outer.sh"),
    };
    scratch_write(scratch, "start", "#!/usr/bin/env bash\r\ntmux new -d x\r\n");
    scratch_write(scratch, "outer.sh", "sh start\n");
    scratch_write(scratch, "job.yaml", "name: job\njobs: [{name: w, command: tmux new -d x}]\n");
    for (size_t i = 0; i < COUNT_OF(refused); i++) {
        struct outcome outcome = program_run(scratch, (struct start){.arguments = refused[i]});
        assert_status(outcome, 125);
        assert_contains(outcome.err, "use `dpengine run --detach`");
    }
    assert_null(scratch_read(scratch, scratch->store));

    assert_contains(DPENGINE(scratch, "run", ON_BOX, "--gpus", "1", "--", "./outer.sh").err,
                    "the call of tmux is in \"start\"");

    scratch_write(scratch, "again.sh", "[ $1 ] || sh again.sh last\n");
    assert_status(DPENGINE(scratch, "run", ON_BOX, "--gpus", "1", "--", "sh", "again.sh"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(only_a_call_that_starts_a_program_counts),
        BOX_TEST(a_command_or_its_script_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
