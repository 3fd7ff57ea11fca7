// What `init` prints is planned here with no other file in reach.
#include <glob.h>

#include "tests/support/program.h"

static struct outcome plan_printed(struct scratch *scratch, struct outcome init, const char *form)
{
    assert_status(init, 0);
    assert_true(init.out[0] == '#');
    struct outcome plan = program_run(
        scratch, (struct start){.arguments = ARGUMENTS("plan", "-", "--dry-run", "-o", form),
                                .input = init.out});
    assert_status(plan, 0);
    return plan;
}

static void each_sample_plans_as_its_file_does(void **state)
{
    struct scratch *scratch = *state;
    const char *list = DPENGINE(scratch, "init", "--list").out;
    glob_t files;
    assert_int_equal(glob(source_path(scratch, "samples/*.yaml"), 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        const char *path = files.gl_pathv[i], *file = strrchr(path, '/') + 1;
        const char *name = text_copy(scratch->arena, file, strlen(file) - strlen(".yaml"));
        assert_contains(list, name);
        assert_string_equal(plan_printed(scratch, DPENGINE(scratch, "init", name), "csv").out,
                            DPENGINE(scratch, "plan", path, "--dry-run", "-o", "csv").out);
    }
    globfree(&files);
}

static void other_files_are_printed_as_they_are(void **state)
{
    static const char *const names[] = {"all_reduce.py", "traces/two-days.csv",
                                        "clusters/mixed.yaml"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct scratch *scratch = *state;
        const char *path =
            source_path(scratch, text_format(scratch->arena, "samples/%s", names[i]));
        assert_string_equal(DPENGINE(scratch, "init", names[i]).out, scratch_read(scratch, path));
    }
}

static void the_default_runs_and_so_does_each_of_its_comments(void **state)
{
    struct scratch *scratch = *state;
    char *text = (char *)DPENGINE(scratch, "init").out;
    struct outcome ran = DPENGINE(scratch, "run", scratch_write(scratch, "job.yaml", text));
    assert_string_equal(ran.out, "rank 0 of 1 has GPU none\n");

    size_t keys = 0;
    for (char *at = strstr(text, "\nname:"); (at = strstr(at, "# ")); at++)
        if (at[-1] == '\n' || at[-5] == '\n') {
            memmove(at, at + 2, strlen(at + 1));
            keys++;
        }
    assert_int_equal(keys, 5);
    scratch_write(scratch, "cluster.yaml", DPENGINE(scratch, "init", "clusters/lab-box").out);
    assert_status(DPENGINE(scratch, "plan", scratch_write(scratch, "job.yaml", text)), 0);
}

// The counts are the published ones.
static void a_model_is_split_so_that_it_fits(void **state)
{
    static const struct {
        const char *model, *gpus;
        int64_t parameters, ranks;
    } cases[] = {
        {"llama-3.1-8b", NULL, 8030261248, 8},
        {"llama-3.1-8b", "--gpus=140", 8030261248, 140},
        {"llama-3.1-405b", NULL, 405853388800, 256},
        {"qwen3-235b-a22b", "--gpus=384", 235093634560, 384},
        {"deepseek-v3", NULL, 671026404352, 512},
    };
    struct scratch *scratch = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *path = source_path(
            scratch, text_format(scratch->arena, "samples/models/%s.json", cases[i].model));
        struct outcome init = DPENGINE(scratch, "init", path, cases[i].gpus);
        json_t *plan = outcome_json(scratch, plan_printed(scratch, init, "json"));
        assert_int_equal(json_integer_at(plan, "workloads.0.parameters"), cases[i].parameters);
        assert_in_range(json_integer_at(plan, "workloads.0.state_bytes"), 1, (int64_t)40 << 30);
        assert_int_equal(json_array_size(json_at(plan, "assignments")), cases[i].ranks);
        assert_true(json_number_value(json_at(plan, "time")) > 0);
    }
}

static void mistakes_print_no_request(void **state)
{
    struct scratch *scratch = *state;
    const char *large = source_path(scratch, "samples/models/llama-3.1-405b.json");
    const struct {
        const char *operand, *option, *said;
    } cases[] = {
        {"lama-405b", NULL, "dpengine init llama-405b"},
        {"job.yaml", NULL, "dpengine init > job.yaml"},
        {"dgx1", "--gpus=8", "goes with a model's config.json"},
        {large, "--gpus=8", "give --gpus 256"},
        {source_path(scratch, "samples/models/llama-3.1-8b.json"), "--gpus=1", "give --gpus 4"},
        {"meta-llama/Llama-3.1-8B", NULL, "download its config.json"},
        {scratch_write(scratch, "config.json", "{\"model_type\": \"bert\"}"), NULL, "bert"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct outcome outcome = DPENGINE(scratch, "init", cases[i].operand, cases[i].option);
        assert_status(outcome, 2);
        assert_string_equal(outcome.out, "");
        assert_contains(outcome.err, cases[i].said);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(each_sample_plans_as_its_file_does),
        SCRATCH_TEST(other_files_are_printed_as_they_are),
        SCRATCH_TEST(the_default_runs_and_so_does_each_of_its_comments),
        SCRATCH_TEST(a_model_is_split_so_that_it_fits),
        SCRATCH_TEST(mistakes_print_no_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
