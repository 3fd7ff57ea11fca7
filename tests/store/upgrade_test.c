// From formats 1 and 2 to the newest. tests/faults/ interrupts the upgrade at every step.
#include <fcntl.h>
#include <unistd.h>

#include "store/history.h"
#include "store/runs.h"
#include "tests/support/store_fixture.h"
#include "tests/support/test_store.h"
#include "workflow/stored_inputs.h"

#define N2 "hosts: [{names: n2, gpus: {count: 4}}]"
#define UNRESOLVED "SELECT id FROM placement WHERE results IS NULL"

static int setup_format(void **state, int format)
{
    int result = test_store_setup(state);
    test_store_world.milliseconds = 1798890000000; // after all that the fixture has
    store_fixture_restore(*state, format);
    return result;
}

static int setup_1(void **state)
{
    return setup_format(state, 1);
}

static int setup_2(void **state)
{
    return setup_format(state, 2);
}
#define UPGRADE_TEST(test) cmocka_unit_test_setup_teardown(test, setup_1, scratch_teardown)
#define FORMAT_2_TEST(test) cmocka_unit_test_setup_teardown(test, setup_2, scratch_teardown)

static void upgrade(struct scratch *scratch)
{
    struct store *store = test_store_open(scratch, "root", NULL);
    SUCCEED(store_begin_writing, store);
    SUCCEED(store_commit, store);
    store_close(store);
    assert_string_equal(scratch_sql(scratch, "PRAGMA user_version"), "3\n");
}

static const char *checksum(struct scratch *scratch)
{
    struct start start = {.program = "sh", .arguments = ARGUMENTS("-c", "cksum placements.db")};
    return program_run(scratch, start).out;
}

// Placement 2's own files.
static void write_inputs(struct scratch *scratch)
{
    scratch_write(scratch, "job.yaml", DPENGINE(scratch, "show", "2", "--request").out);
    const char *cluster =
        scratch_sql(scratch, "SELECT rtrim(text, char(10)) FROM clusters LIMIT 1");
    scratch_write(scratch, "cluster.yaml", cluster);
}

static void questions_and_dry_runs_leave_the_file_alone(void **state)
{
    struct scratch *scratch = *state;
    scratch_sql(scratch, "UPDATE hold SET expires_at = 1 WHERE id = 3"); // an end to record
    const char *before = checksum(scratch);
    write_inputs(scratch);
    assert_null(strstr(DPENGINE(scratch, "status").out, "notebook"));
    assert_status(DPENGINE(scratch, "show", "7"), 0);
    assert_status(DPENGINE(scratch, "export", "2", "--to", "env"), 0);
    assert_status(DPENGINE(scratch, "history", "--trace"), 0);
    scratch_write(scratch, "job.yaml", "name: p\ncluster: cluster.yaml\njobs: [{name: j}]");
    json_t *plan = DPENGINE_JSON(scratch, "plan", "job.yaml", "--dry-run", "-o", "json");
    assert_string_not_equal(json_text_at(plan, "assignments.0.host"), "n1"); // which is drained
    assert_string_equal(checksum(scratch), before);
}

static void a_write_that_is_rolled_back_leaves_format_1(void **state)
{
    const char *before = checksum(*state);
    struct store *store = test_store_open(*state, "root", NULL);
    SUCCEED(store_begin_writing, store);
    store_close(store);
    assert_string_equal(checksum(*state), before);
}

static void a_users_view_with_a_new_tables_name_is_named_and_kept(void **state)
{
    struct scratch *scratch = *state;
    scratch_sql(scratch, "CREATE VIEW Run AS SELECT * FROM placements");
    const char *before = checksum(scratch);
    struct outcome refused = DPENGINE(scratch, "drain", "n1", "--reason", "fan");
    assert_status(refused, 1);
    assert_contains(refused.err, "DROP VIEW Run;");
    assert_string_equal(checksum(scratch), before);
    scratch_sql(scratch, "DROP VIEW Run");
    assert_status(DPENGINE(scratch, "drain", "n1", "--reason", "fan"), 0);
}

static void later_placements_share_what_was_upgraded(void **state)
{
    struct scratch *scratch = *state;
    write_inputs(scratch);
    scratch_sql(scratch, "DELETE FROM hold");
    assert_int_equal(
        json_integer_at(DPENGINE_JSON(scratch, "plan", "job.yaml", "-o", "json"), "id"), 8);
    assert_string_equal(scratch_sql(scratch, UNRESOLVED), "");
    assert_string_equal(scratch_sql(scratch,
                                    "SELECT count(*) FROM (SELECT DISTINCT request, cluster,"
                                    " host_list, resolved_request, resolved_cluster"
                                    " FROM placement WHERE id IN (1, 2, 8))"),
                        "1\n");
}

static void a_placement_that_cannot_be_read_spoils_no_other(void **state)
{
    struct scratch *scratch = *state;
    const char *shown = DPENGINE(scratch, "show", "5", "-o", "json").out;
    scratch_sql(scratch, "UPDATE document SET text = text || 'colour: red' WHERE id IN (3, 6);"
                         "UPDATE seats SET digits = x'39' WHERE placement = 1;"
                         "UPDATE placement SET request = 99 WHERE id = 4");
    const char *views = store_fixture_views(scratch);
    upgrade(scratch);
    assert_string_equal(scratch_sql(scratch, UNRESOLVED), "1\n3\n4\n6\n");
    assert_string_equal(store_fixture_views(scratch), views);
    assert_string_equal(DPENGINE(scratch, "show", "5", "-o", "json").out, shown);

    struct outcome refused = DPENGINE(scratch, "show", "3");
    assert_status(refused, 2);
    assert_contains(refused.err, "<request of placement 3>");
    assert_contains(DPENGINE(scratch, "show", "6").err, "<cluster of placement 6>");
    assert_contains(DPENGINE(scratch, "show", "1").err, "is damaged");
    assert_contains(DPENGINE(scratch, "show", "3", "--request").out, "colour: red");
    assert_contains(DPENGINE(scratch, "status").out, "notebook");
    assert_status(DPENGINE(scratch, "release", "3", "--force"), 0);
}

static int clusters_read;

static bool parse_and_count(struct arena *arena, int64_t id, const struct placement_inputs *inputs,
                            const struct request **request, const struct cluster **cluster,
                            struct error *error)
{
    clusters_read += cluster != NULL;
    return stored_inputs_parse(arena, id, inputs, request, cluster, error);
}

static void each_cluster_is_read_once_even_if_it_is_refused(void **state)
{
    struct scratch *scratch = *state;
    struct store_setup counting = test_store_setup_for(scratch, "root");
    counting.parse_inputs = parse_and_count;
    for (int refused = 0; refused <= 1; refused++) {
        if (refused)
            scratch_sql(scratch, "UPDATE document SET text = '[' WHERE id = 2");
        clusters_read = 0;
        struct store *store = store_new(scratch->arena, &counting);
        SUCCEED(store_begin_writing, store);
        store_close(store);
        assert_int_equal(clusters_read, 3);
    }
    upgrade(scratch);
    assert_string_equal(scratch_sql(scratch, UNRESOLVED), "1\n2\n3\n4\n5\n");
}

static void a_users_own_view_survives(void **state)
{
    scratch_sql(*state, "CREATE VIEW mine AS SELECT count(*) FROM placements, assignments"
                        " WHERE id = placement_id AND name = 'train'");
    upgrade(*state);
    assert_string_equal(scratch_sql(*state, "SELECT * FROM mine"), "10\n");
}

static void a_finished_run_becomes_a_run_with_one_attempt(void **state)
{
    upgrade(*state);
    assert_string_equal(scratch_sql(*state, "SELECT * FROM runs; SELECT * FROM attempts"),
                        "6|probe|root|vm|sh -c 'exit 3'|failed|3|2027-01-02T09:20:22Z|"
                        "2027-01-02T09:20:22Z|2027-01-02T09:20:22Z|6||||||\n"
                        "6|0|6|2027-01-02T09:20:22Z|2027-01-02T09:20:22Z|failed|3|||||||"
                        "/job:main/replica:0/task:0|\n");
}

static void a_live_run_keeps_its_gpus_until_its_processes_end(void **state)
{
    struct scratch *scratch = *state;
    scratch_sql(scratch, "UPDATE hold SET stands = 0, run_token = 'old' WHERE id = 2;"
                         "UPDATE placement SET command = 'train' WHERE id = 2");
    upgrade(scratch);
    struct store *store = test_store_open(scratch, "root", NULL);
    assert_string_equal(test_store_taken(scratch, store, N2), "n2:1=1000 n2:2=1000");
    assert_true(test_store_entry(store, "2").running);
    test_store_world.dead_run = "old";
    assert_string_equal(test_store_taken(scratch, store, N2), "");
    store_close(store);
    upgrade(scratch);
    assert_string_equal(scratch_sql(scratch, "SELECT end_reason FROM placements WHERE id = 2;"
                                             "SELECT outcome FROM attempt WHERE run = 2"),
                        "abandoned\nfailed\n");
}

static void a_run_that_was_released_by_force_is_still_known(void **state)
{
    struct scratch *scratch = *state;
    scratch_sql(scratch, "INSERT INTO hold VALUES(7, 'x', 'root', NULL, 1, NULL, 0, 'old', NULL)");
    upgrade(scratch);
    struct store *store = test_store_open(scratch, "root", NULL);
    struct run_row run;
    READ(store_read_run, store, 7, &run);
    assert_string_equal(run.identity, "old");
    store_close(store);
}

static void a_reservation_lasts_as_long_as_its_lock(void **state)
{
    struct scratch *scratch = *state;
    scratch_sql(scratch, "UPDATE hold SET id = -5, stands = NULL, run_token = 'old' WHERE id = 2");
    int file = open(scratch->store, O_RDONLY | O_CLOEXEC);
    struct flock lock = {.l_type = F_RDLCK, .l_start = ((off_t)1 << 32) + 5, .l_len = 1};
    assert_int_equal(fcntl(file, F_OFD_SETLK, &lock), 0);
    upgrade(scratch);
    struct store *store = test_store_open(scratch, "root", NULL);
    struct holds holds;
    READ(store_list_holds, store, &holds);
    assert_int_equal(holds.items[0].state, HOLD_RESERVED);
    assert_string_equal(scratch_sql(scratch, "SELECT reserved_for FROM hold WHERE id < 0"),
                        "old\n");
    close(file);
    assert_string_equal(test_store_taken(scratch, store, N2), "");
    store_close(store);
}

static void many_processes_may_upgrade_at_once(void **state)
{
    enum { WRITERS = 12 };
    struct scratch *scratch = *state;
    const char *shown = DPENGINE(scratch, "show", "7", "-o", "json").out;
    struct process writers[WRITERS], readers[WRITERS];
    for (int i = 0; i < WRITERS; i++) {
        writers[i] = DPENGINE_START(scratch, "drain", text_format(scratch->arena, "x%d", i),
                                    "--reason", "race");
        readers[i] = DPENGINE_START(scratch, "show", "7", "-o", "json");
    }
    for (int i = 0; i < WRITERS; i++) {
        assert_status(program_wait(scratch, writers[i]), 0);
        assert_string_equal(program_wait(scratch, readers[i]).out, shown);
    }
    assert_string_equal(scratch_sql(scratch, "SELECT count(*) FROM drain WHERE reason = 'race';"
                                             "SELECT count(*) FROM placement WHERE results"),
                        "12\n7\n");
}

// Beside the fixture's run 4: 5 moved and finished, 6 was killed in an attempt and 7 after one, and
// 8 is between two.
static void runs_of_format_2_end_as_their_last_attempts_did(void **state)
{
    struct scratch *scratch = *state;
    scratch_sql(
        scratch,
        "INSERT INTO run(id, name, user, accepted_at, identity) VALUES (5, 'a', 'ann', 1, "
        "NULL), (6, 'a', 'ann', 1, NULL), (7, 'a', 'ann', 1, NULL), (8, 'a', 'ann', 1, 'x');"
        "INSERT INTO placement(id, name, user, created_at, machine, end_reason)"
        " VALUES (5, 'a', 'ann', 1, 'login', 'replaced'), (7, 'a', 'ann', 1, NULL,"
        " 'abandoned');"
        "INSERT INTO attempt(run, number, placement, started_at, outcome, exit_status,"
        " evidence) VALUES (5, 0, 5, 1, 'hung', 9, NULL), (5, 1, 9, 1, 'finished', 0, NULL),"
        " (6, 0, 6, 1, 'failed', NULL, 'dpengine was killed, or its host went down,"
        " before it could record the end'), (7, 0, 7, 1, 'failed', 2, NULL),"
        " (8, 0, 8, 1, 'failed', 2, NULL)");
    upgrade(scratch);
    assert_string_equal(scratch_sql(scratch, "SELECT id, state, exit_status, placement_id FROM runs"
                                             " WHERE started_at = accepted_at;"
                                             "SELECT host FROM runs WHERE id = 5"),
                        "4|failed|3|4\n5|finished|0|9\n6|abandoned||6\n7|abandoned||7\n"
                        "8|running||8\nlogin\n");
}

static void format_2_lists_its_failures_and_is_left_alone(void **state)
{
    struct scratch *scratch = *state;
    const char *before = checksum(scratch);
    json_t *failed = DPENGINE_JSON(scratch, "history", "--failed", "-o", "json");
    assert_int_equal(json_array_size(failed), 1);
    assert_int_equal(json_integer_at(failed, "0.exit_status"), 3);
    assert_string_equal(checksum(scratch), before);
}

static void a_users_own_view_survives_format_2(void **state)
{
    scratch_sql(*state, "CREATE VIEW mine AS SELECT count(*) FROM placements");
    upgrade(*state);
    assert_string_equal(scratch_sql(*state, "SELECT * FROM mine"), "4\n");
}

static void a_users_view_called_runs_is_not_taken_for_ours(void **state)
{
    scratch_sql(*state, "CREATE VIEW runs AS SELECT * FROM attempts");
    assert_contains(DPENGINE(*state, "drain", "n1", "--reason", "fan").err, "DROP VIEW runs;");
    assert_string_equal(scratch_sql(*state, "PRAGMA user_version"), "2\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        UPGRADE_TEST(questions_and_dry_runs_leave_the_file_alone),
        UPGRADE_TEST(a_write_that_is_rolled_back_leaves_format_1),
        UPGRADE_TEST(later_placements_share_what_was_upgraded),
        UPGRADE_TEST(a_users_view_with_a_new_tables_name_is_named_and_kept),
        UPGRADE_TEST(a_placement_that_cannot_be_read_spoils_no_other),
        UPGRADE_TEST(each_cluster_is_read_once_even_if_it_is_refused),
        UPGRADE_TEST(a_users_own_view_survives),
        UPGRADE_TEST(a_finished_run_becomes_a_run_with_one_attempt),
        UPGRADE_TEST(a_live_run_keeps_its_gpus_until_its_processes_end),
        UPGRADE_TEST(a_run_that_was_released_by_force_is_still_known),
        UPGRADE_TEST(a_reservation_lasts_as_long_as_its_lock),
        UPGRADE_TEST(many_processes_may_upgrade_at_once),
        FORMAT_2_TEST(runs_of_format_2_end_as_their_last_attempts_did),
        FORMAT_2_TEST(format_2_lists_its_failures_and_is_left_alone),
        FORMAT_2_TEST(a_users_own_view_survives_format_2),
        FORMAT_2_TEST(a_users_view_called_runs_is_not_taken_for_ours),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
