// A site's default limits, and the request's `time`.
#include <sys/stat.h>
#include <unistd.h>

#include "config/limits.h"
#include "tests/support/program.h"
#include "tests/support/reading.h"
#include "workflow/plan/default_limits.h"

#define HELD_FOR                                                                     \
    "SELECT strftime('%s', expires_at) - strftime('%s', created_at) FROM placements" \
    " ORDER BY id DESC LIMIT 1"

static void the_file_is_read_as_people_save_it(void **state)
{
    static const struct {
        const char *text;
        struct site_limits limits;
    } cases[] = {
        {"time: 24h\nhold: 8h\n", {86400, 28800}},
        {"\xef\xbb\xbfTime: 1 day\r\nHOLD: '90m' # short\r\n", {86400, 5400}},
        {"time: None\nhold: 1h30m", {0, 5400}},
        {"# time: 24h\n", {0, 0}},
        {"", {0, 0}},
    };
    struct error *error = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct site_limits limits = {-2, -2};
        assert_true(
            limits_read(error->arena, reading_source(error, cases[i].text), &limits, error));
        assert_memory_equal(&limits, &cases[i].limits, sizeof limits);
    }
}

static void a_mistake_is_refused_with_its_line(void **state)
{
    static const struct refusal cases[] = {
        {"time: 1h\nhold: 8", "2:7: the duration \"8\" needs a unit"},
        {"time: 1h\nholds: 8h", "did you mean \"hold\"?"},
        {"time: 0", "for no limit, write none"},
        {"time: unlimited", "for no limit, write none"},
        {"time: 24:00:00", "1:7: "},
        {"time:\nhold: 1h", "`time`"},
        {"time: 1h\ntime: 2h", "2:1: "},
        {"time=24h", "1:1: "},
    };
    struct error *error = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct site_limits limits;
        assert_refused(
            limits_read(error->arena, reading_source(error, cases[i].input), &limits, error), error,
            cases[i]);
    }
}

static int site_setup(void **state)
{
    scratch_setup(state);
    scratch_write(*state, "site/limits.yaml", "time: 36h\nhold: 8h\n");
    scratch_setenv(*state, "DPENGINE_SITE", scratch_path(*state, "site"));
    return 0;
}

#define SITE_TEST(test) cmocka_unit_test_setup_teardown(test, site_setup, scratch_teardown)

static struct outcome plan(struct scratch *scratch, const char *keys, const char *cluster_keys)
{
    scratch_write(scratch, "job.yaml",
                  text_format(scratch->arena,
                              "{name: a, %s cluster: {%s hosts: [{names: n1, gpus: {count: 1}}]},"
                              " jobs: [{name: j}]}",
                              keys, cluster_keys));
    return DPENGINE(scratch, "plan", "job.yaml");
}

static void a_plan_with_no_hold_gets_the_sites_and_is_told(void **state)
{
    static const struct {
        const char *keys, *cluster_keys, *held_for, *note;
    } cases[] = {
        {"", "", "28800\n",
         "note: this site ends holds after 8h; put `hold: TIME` or `hold: none` in the request\n"},
        {"hold: 2d,", "", "172800\n", ""},
        {"hold: none,", "", "\n", ""},
        {"hold: none,", "example: true,", "600\n",
         "note: this cluster is an example, so the plan is held for only 10m\n"},
        {"hold: 1m,", "example: true,", "60\n", ""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_string_equal(plan(*state, cases[i].keys, cases[i].cluster_keys).err, cases[i].note);
        assert_string_equal(scratch_sql(*state, HELD_FOR), cases[i].held_for);
    }
}

static void an_example_neither_takes_nor_replaces_a_real_host_of_the_same_name(void **state)
{
    for (int round = 0; round < 2; round++) {
        assert_status(plan(*state, "", ""), 0);
        assert_status(plan(*state, "", "example: true,"), 0);
    }
    assert_string_equal(scratch_sql(*state, "SELECT id, replaced_id FROM placements"
                                            " WHERE ended_at IS NULL"),
                        "3|1\n4|2\n");
}

static int notices;

static void count_notice(const char *notice)
{
    assert_string_equal(notice,
                        "this site stops runs after 1d12h; give --time TIME or --time none");
    notices++;
}

static void a_run_with_no_time_gets_the_sites_outside_slurm(void **state)
{
    static const struct {
        int64_t given;
        const char *allocation;
        int64_t applied;
        int notices;
    } cases[] = {
        {0, NULL, 129600, 1}, {200000, NULL, 200000, 0}, {-1, NULL, 0, 0}, {0, "41", 0, 0}};
    struct scratch *scratch = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct context context = {.arena = scratch->arena,
                                  .site_folder = scratch_path(scratch, "site"),
                                  .allocation = cases[i].allocation,
                                  .on_notice = count_notice};
        struct inputs inputs = {.request = &(struct request){.run.time_seconds = cases[i].given}};
        notices = 0;
        assert_true(default_limits_apply(&context, &(struct plan_options){.is_for_run = true},
                                         &inputs, &(struct error){.arena = scratch->arena}));
        assert_int_equal(inputs.request->run.time_seconds, cases[i].applied);
        assert_int_equal(inputs.request->hold_seconds, 0);
        assert_int_equal(notices, cases[i].notices);
    }
}

static void assert_plan_is_refused(struct scratch *scratch, const char *said)
{
    struct outcome outcome = plan(scratch, "", "");
    assert_status(outcome, 2);
    assert_contains(outcome.err, said);
    assert_null(scratch_read(scratch, scratch->store));
}

static void a_file_that_cannot_be_used_is_never_taken_for_no_limits(void **state)
{
    struct scratch *scratch = *state;
    const char *path = scratch_write(scratch, "site/limits.yaml", "time: 1h\nhold: 8\n");
    assert_plan_is_refused(scratch, "site/limits.yaml:2:7");
    assert_int_equal(rename(path, scratch_path(scratch, "site/limits.yml")), 0);
    assert_plan_is_refused(scratch, "rename it to limits.yaml");
    assert_int_equal(symlink("gone", path), 0);
    assert_plan_is_refused(scratch, "site/limits.yaml");
    assert_int_equal(unlink(path) | mkfifo(path, 0600), 0);
    assert_plan_is_refused(scratch, "is not a plain file");
    assert_status(plan(scratch, "hold: 1h,", ""), 0);
}

static void the_sites_folder_has_the_store_and_must_exist(void **state)
{
    struct scratch *scratch = *state;
    scratch_setenv(scratch, "DPENGINE_DB", NULL);
    assert_status(plan(scratch, "", ""), 0);
    assert_non_null(scratch_read(scratch, "site/placements.db"));
    scratch_setenv(scratch, "DPENGINE_SITE", scratch_path(scratch, "sight"));
    assert_plan_is_refused(scratch, "DPENGINE_SITE is");
}

static void a_linked_store_is_shared_as_the_folder_that_it_is_in(void **state)
{
    struct scratch *scratch = *state;
    scratch_setenv(scratch, "DPENGINE_DB", NULL);
    scratch_write(scratch, "site/store/other", "");
    assert_int_equal(chmod(scratch_path(scratch, "site"), 0755), 0);
    assert_int_equal(chmod(scratch_path(scratch, "site/store"), 02770), 0);
    assert_int_equal(symlink("store/placements.db", scratch_path(scratch, "site/placements.db")),
                     0);
    assert_status(plan(scratch, "", ""), 0);
    struct stat journal;
    assert_int_equal(stat(scratch_path(scratch, "site/store/placements.db-journal"), &journal), 0);
    assert_int_equal(journal.st_mode & 0777, 0660);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        READING_TEST(the_file_is_read_as_people_save_it),
        READING_TEST(a_mistake_is_refused_with_its_line),
        SITE_TEST(a_plan_with_no_hold_gets_the_sites_and_is_told),
        SITE_TEST(an_example_neither_takes_nor_replaces_a_real_host_of_the_same_name),
        SITE_TEST(a_run_with_no_time_gets_the_sites_outside_slurm),
        SITE_TEST(a_file_that_cannot_be_used_is_never_taken_for_no_limits),
        SITE_TEST(the_sites_folder_has_the_store_and_must_exist),
        SITE_TEST(a_linked_store_is_shared_as_the_folder_that_it_is_in),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
