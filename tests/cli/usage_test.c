// Help, suggestions, and what is generated from the command tables.
#include <fcntl.h>
#include <unistd.h>

#include "tests/support/program.h"

static const char *const commands[] = {"plan",    "run",    "check",    "export",  "status",
                                       "history", "show",   "diff",     "release", "drain",
                                       "resume",  "import", "simulate", "name"};

static void every_help_leads_with_examples(void **state)
{
    struct scratch *scratch = *state;
    struct outcome overview = DPENGINE(scratch, "--help");
    assert_status(overview, 0);
    assert_null(strstr(overview.out, "worker"));
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        assert_contains(overview.out, text_format(scratch->arena, "\n  %s ", commands[i]));
        struct outcome help = DPENGINE(scratch, commands[i], "--help");
        assert_status(help, 0);
        assert_ptr_equal(strstr(help.out, "Examples:\n"), help.out);
        assert_contains(help.out, text_format(scratch->arena, "Usage: dpengine %s", commands[i]));
    }
    assert_string_equal(DPENGINE(scratch, "help", "plan").out, DPENGINE(scratch, "plan", "-h").out);
}

static void no_command_is_bad_usage(void **state)
{
    struct outcome outcome = program_run(*state, (struct start){0});
    assert_status(outcome, 2);
    assert_string_equal(outcome.out, "");
    assert_contains(outcome.err, "Commands:");
}

static void the_version_is_printed(void **state)
{
    assert_contains(DPENGINE(*state, "--version").out,
                    "dpengine " DPENGINE_VERSION "\nkernels: PTX 7.0 for compute_50, compute_75");
}

static void slips_get_a_suggestion(void **state)
{
    struct scratch *scratch = *state;
    static const struct {
        const char *words[6], *wanted;
    } slips[] = {
        {{"paln"}, "did you mean `dpengine plan`?"},
        {{"PLAN"}, "did you mean `dpengine plan`?"},
        {{"kill", "7"}, "did you mean `dpengine cancel`?"},
        {{"job.yaml"}, "`dpengine plan job.yaml`"},
        {{"xyzzy"}, "`dpengine --help`"},
        {{"--db", "x", "status"}, "options go after the command"},
        {{"help", "histroy"}, "did you mean `dpengine history`?"},
        {{"plan", "a", "--dryrun"}, "did you mean --dry-run?"},
        {{"plan", "a", "-dry-run"}, "did you mean --dry-run?"},
        {{"plan", "a", "--d"}, "did you mean --dry-run or --db?"},
        {{"plan", "a", "--json"}, "did you mean --output json?"},
        {{"plan", "a", "-z"}, "`dpengine plan --help`"},
        {{"plan", "a", "-o", "jsno"}, "did you mean \"json\"?"},
        {{"plan", "a", "-o", "yaml"}, "table, json, csv, html"},
        {{"plan", "a", "-o"}, "--output needs a value"},
        {{"plan", "a", "--db", ""}, "--db needs a value"},
        {{"plan", "a", "--db", "--dry-run"}, "--db needs a value"},
        {{"plan", "a", "--dry-run=no"}, "--dry-run takes no value"},
        {{"plan", "a", "--db=x", "--db=y"}, "--db is given twice"},
        {{"plan", "a", "\u2014dry-run"}, "type it with hyphens: --dry-run"},
        {{"plan", "a", "-o=jsno"}, "does not take \"jsno\""},
        {{"drain", "n1", "--reason", "caf\xe9"}, "is not UTF-8"},
        {{"status", "--db", "x.db\r"}, "CRLF"},
        {{"status", "--db=~bob/x.db"}, "no shell has expanded"},
        {{"status", "--db", ":memory:"}, "has to be a file"},
        {{"plan"}, "help: `dpengine plan job.yaml`, or"},
        {{"plan", "a", "b"}, "unexpected argument \"b\""},
        {{"run", "--gpus=1", "python", "train.py"}, "-- before"},
        {{"history", "--limit", "0"}, "--limit is the most rows to list"},
        {{"history", "--since", "soon"}, "\"soon\""},
        {{"history", "--usage", "--limit=3"}, "--limit cannot go with --usage"},
        {{"show", "1", "--request", "-o", "table"}, "--request does not go with --output"},
        {{"export", "1", "--to=env", "--task=one"}, "that is the value of --task"},
        {{"run", "--gpus=1", "--wait=5", "--", "true"}, "that is the value of --wait"},
        {{"run", "--gpus=1", "--wait", "5m"}, "write --wait=5m"},
        {{"import", "slrum"}, "did you mean \"slurm\"?"},
    };
    for (size_t i = 0; i < COUNT_OF(slips); i++) {
        struct outcome outcome = program_run(scratch, (struct start){.arguments = slips[i].words});
        assert_status(outcome, text_equal(slips[i].words[0], "run") ? 125 : 2);
        assert_string_equal(outcome.out, "");
        assert_contains(outcome.err, slips[i].wanted);
    }
    assert_null(scratch_read(scratch, scratch->store));
}

static void help_comes_before_a_bad_value(void **state)
{
    struct outcome outcome = DPENGINE(*state, "history", "--limit", "many", "--help");
    assert_status(outcome, 0);
    assert_contains(outcome.out, "Usage: dpengine history");
}

static void output_that_is_lost_is_a_failure(void **state)
{
    int full = open("/dev/full", O_WRONLY | O_CLOEXEC);
    struct outcome outcome =
        program_run(*state, (struct start){.arguments = ARGUMENTS("--help"), .output_fd = full});
    close(full);
    assert_status(outcome, 1);
    assert_contains(outcome.err, "cannot write the output: No space left on device");
}

static void names_merge(void **state)
{
    static const struct {
        const char *words[6];
        int status;
        const char *wanted;
    } cases[] = {
        {{"name", "/job:w/task:3", "cuda:1"}, 0, "/job:w/task:3/device:GPU:1\n"},
        {{"name", "/gpu:0", "--soft", "/gpu:1"}, 0, "/device:GPU:*\n"},
        {{"name", "--soft", "/gpu:0", "/cpu:0", "/gpu:0"}, 0, "/\n"},
        {{"name", "/gpu:0", "/gpu:1"}, 2, "incompatible ids"},
        {{"name", "--soft", "/job:a", "/job:b"}, 2, "incompatible jobs"},
        {{"name", "/job:a/"}, 2, "help:"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = program_run(*state, (struct start){.arguments = cases[i].words});
        assert_status(outcome, cases[i].status);
        if (cases[i].status)
            assert_contains(outcome.err, cases[i].wanted);
        else
            assert_string_equal(outcome.out, cases[i].wanted);
    }
}

static void the_reference_is_in_step_with_the_tables(void **state)
{
    const char *page = scratch_read(*state, source_path(*state, "docs/commands.md"));
    if (!text_equal(page, DPENGINE(*state, "generate", "markdown").out))
        fail_msg("docs/commands.md is out of date: run `make docs/commands.md`");
}

static void the_man_page_has_every_command(void **state)
{
    struct scratch *scratch = *state;
    const char *page = DPENGINE(scratch, "generate", "man").out;
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        assert_contains(page, text_format(scratch->arena, "\n.SS %s\n", commands[i]));
    assert_contains(page, "\\-\\-dry\\-run");
}

static void bash_completes(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "completion", DPENGINE(scratch, "generate", "bash").out);
    static const char *const names[] = {"llama", "$(echo hostile)"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *request = text_format(
            scratch->arena, "{name: '%s', cluster: {hosts: [{names: n}]}, jobs: [{name: w}]}",
            names[i]);
        assert_status(DPENGINE(scratch, "plan", scratch_write(scratch, "job.yaml", request)), 0);
    }
    static const char script[] = ". ./completion; compopt() { echo files; }\n"
                                 "COMP_WORDS=(dpengine \"$@\") COMP_CWORD=$#\n"
                                 "_dpengine \"$0\" \"${COMP_WORDS[-1]}\" \"${COMP_WORDS[-2]}\"\n"
                                 "echo -n ${COMPREPLY[*]}";
    static const struct {
        const char *words[4], *wanted;
    } cases[] = {
        {{"re"}, "release resume"},
        {{"plan", "--d"}, "--dry-run --db"},
        {{"plan", "-o", "h"}, "html"},
        {{"plan", "--output", "=", "j"}, "json"},
        {{"plan", ""}, "files\n"},
        {{"import", "k"}, "kubernetes"},
        {{"export", "7", "--to", "t"}, "torchrun tf-config"},
        {{"release", ""}, "llama"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *const *words = cases[i].words;
        const char *const *arguments =
            ARGUMENTS("-c", script, scratch->program, words[0], words[1], words[2], words[3]);
        struct outcome outcome =
            program_run(scratch, (struct start){.program = "bash", .arguments = arguments});
        assert_string_equal(outcome.err, "");
        assert_string_equal(outcome.out, cases[i].wanted);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_help_leads_with_examples),
        SCRATCH_TEST(no_command_is_bad_usage),
        SCRATCH_TEST(the_version_is_printed),
        SCRATCH_TEST(slips_get_a_suggestion),
        SCRATCH_TEST(help_comes_before_a_bad_value),
        SCRATCH_TEST(output_that_is_lost_is_a_failure),
        SCRATCH_TEST(names_merge),
        SCRATCH_TEST(the_reference_is_in_step_with_the_tables),
        SCRATCH_TEST(the_man_page_has_every_command),
        SCRATCH_TEST(bash_completes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
