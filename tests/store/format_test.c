// A store of each released format opens whole.
#include <unistd.h>

#include "store/private/schema.h"
#include "tests/support/ledger.h"

#define SCHEMA "SELECT sql FROM sqlite_master ORDER BY name"

// Every column that format 1 promised.
#define VIEWS_1                                                                                \
    "SELECT id, name, user, created_at, ended_at, end_reason, cost, request, exit_status,"     \
    " first_failed_task, slurm_job_id, expires_at, replaced_id, ranks, hosts, gpus, command,"  \
    " machine, visibility, version, cluster_id FROM placements ORDER BY id;"                   \
    "SELECT placement_id, job, replica, task, rank, host, device, type, physical, uuid"        \
    " FROM assignments ORDER BY 1, 2, 3, 5;"                                                   \
    "SELECT placement_id, host, physical, uuid, test, result, value, unit, checked_at, detail" \
    " FROM checks ORDER BY 1, 5;"                                                              \
    "SELECT at, user, kind, placement_id, detail, name, host, physical, uuid, id FROM events"  \
    " ORDER BY id;"                                                                            \
    "SELECT id, text FROM clusters ORDER BY id"

static const char *fixture(struct scratch *scratch, int format, const char *ending)
{
    const char *name =
        text_format(scratch->arena, "tests/store/fixtures/format-%d.%s", format, ending);
    const char *text = scratch_read(scratch, source_path(scratch, name));
    assert_non_null(text);
    return text;
}

static void restore(struct scratch *scratch, int format)
{
    struct start shell = {.program = "sqlite3",
                          .arguments = ARGUMENTS("-bail", scratch->store),
                          .input = fixture(scratch, format, "sql")};
    assert_status(program_run(scratch, shell), 0);
}

static void a_new_store_has_the_newest_fixtures_schema(void **state)
{
    struct scratch *scratch = *state;
    restore(scratch, SCHEMA_VERSION);
    const char *released = scratch_sql(scratch, SCHEMA);
    unlink(scratch->store);
    assert_status(DPENGINE(scratch, "drain", "a", "--reason", "x"), 0);
    assert_string_equal(scratch_sql(scratch, SCHEMA), released);
}

static void format_1_keeps_its_views_once_written(void **state)
{
    struct scratch *scratch = *state;
    restore(scratch, 1);
    struct store *store = ledger_open(scratch, "root", NULL);
    SUCCEED(store_begin_writing, store);
    SUCCEED(store_commit, store);
    store_close(store);
    assert_string_equal(scratch_sql(scratch, VIEWS_1), fixture(scratch, 1, "views"));
}

static void format_1_shows_each_placement(void **state)
{
    struct scratch *scratch = *state;
    restore(scratch, 1);
    assert_int_equal(json_array_size(DPENGINE_JSON(scratch, "history", "-o", "json")), 7);
    json_t *shown[8];
    for (int id = 1; id <= 7; id++)
        shown[id] =
            DPENGINE_JSON(scratch, "show", text_format(scratch->arena, "%d", id), "-o", "json");
    assert_string_equal(json_text_at(shown[2], "assignments.1.device"),
                        "/job:worker/replica:0/task:0/device:GPU:1");
    assert_int_equal(json_integer_at(shown[2], "assignments.0.physical"), 2);
    assert_string_equal(json_text_at(shown[3], "assignments.1.uuid"), "MIG-c");
    assert_string_equal(json_text_at(shown[3], "relaxed.0.asked"), "/device:GPU:7");
    assert_string_equal(json_text_at(shown[6], "assignments.0.check"), "passed");
    // Its request and cluster have every key, so a reader that grows stricter fails here.
    assert_string_equal(json_text_at(shown[7], "assignments.16.host"), "t05.example.com");
    assert_int_equal(json_integer_at(shown[7], "tensors.0.bytes"), 5 * 4 * 2);
    assert_string_equal(
        json_text_at(DPENGINE_JSON(scratch, "diff", "2", "-o", "json"), "1.to.host"), "n2");
}

static void format_1_still_holds_and_drains(void **state)
{
    struct scratch *scratch = *state;
    restore(scratch, 1);
    struct store *store = ledger_open(scratch, "root", NULL);
    assert_string_equal(
        ledger_taken(scratch, store,
                     "hosts: [{names: 'n[1-3]', gpus: {count: 2}},"
                     " {names: lab, gpus: {count: 3, uuids: [GPU-b, GPU-a, GPU-spare]}}]"),
        "n1:0=drained n1:1=drained n2:1=1000 n3:0=drained n3:1=1000"
        " lab:0=1000 lab:1=250 lab:2=drained");
    struct standing standing;
    struct demand_mix mix;
    READ(store_find_standing, store, "train", &standing);
    READ(store_read_mix, store, &mix);
    assert_int_equal(standing.id, 2);
    assert_int_equal(mix.count, 6);
    assert_int_equal(mix.items[4].demand.cpus, 2000);
    store_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        LEDGER_TEST(a_new_store_has_the_newest_fixtures_schema),
        LEDGER_TEST(format_1_keeps_its_views_once_written),
        LEDGER_TEST(format_1_shows_each_placement),
        LEDGER_TEST(format_1_still_holds_and_drains),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
