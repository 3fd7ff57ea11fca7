// A store of each format opens whole, and shows what it showed when it was written.
#include <unistd.h>

#include "store/private/digest.h"
#include "store/private/schema.h"
#include "tests/support/store_fixture.h"
#include "tests/support/test_store.h"

// SQLite quotes the name of a table that it has renamed.
#define SCHEMA "SELECT replace(sql, '\"', '') FROM sqlite_master ORDER BY name"

static const char *expected(struct scratch *scratch, int format, const char *ending)
{
    return store_fixture_file(scratch, text_format(scratch->arena, "format-%d.%s", format, ending));
}

static void upgrade(struct scratch *scratch)
{
    struct store *store = test_store_open(scratch, "root", NULL);
    SUCCEED(store_begin_writing, store);
    SUCCEED(store_commit, store);
    store_close(store);
}

// Later versions may add keys.
static void assert_has_all_of(json_t *now, json_t *then)
{
    const char *key;
    json_t *value;
    assert_non_null(now);
    if (json_is_object(then)) {
        json_object_foreach(then, key, value) assert_has_all_of(json_object_get(now, key), value);
    } else if (json_is_array(then)) {
        assert_int_equal(json_array_size(now), json_array_size(then));
        for (size_t i = 0; i < json_array_size(then); i++)
            assert_has_all_of(json_array_get(now, i), json_array_get(then, i));
    } else if (!json_equal(now, then)) {
        fail_msg("%s was %s", json_dumps(now, JSON_ENCODE_ANY), json_dumps(then, JSON_ENCODE_ANY));
    }
}

static void assert_shows_as_it_did(struct scratch *scratch, int format)
{
    const char *shown = expected(scratch, format, "shown");
    size_t count = json_array_size(DPENGINE_JSON(scratch, "history", "-o", "json"));
    for (size_t id = 1; id <= count; id++) {
        json_error_t end;
        json_t *then = json_loads(shown, JSON_DISABLE_EOF_CHECK, &end);
        assert_non_null(then);
        LIST_ADD(scratch->arena, &scratch->documents, then);
        shown += end.position;
        assert_has_all_of(
            DPENGINE_JSON(scratch, "show", text_format(scratch->arena, "%zu", id), "-o", "json"),
            then);
    }
    assert_string_equal(shown, "\n");
}

static void new_and_upgraded_stores_have_the_newest_fixtures_schema(void **state)
{
    struct scratch *scratch = *state;
    store_fixture_restore(scratch, SCHEMA_VERSION);
    const char *newest = scratch_sql(scratch, SCHEMA);
    for (int format = 0; format < SCHEMA_VERSION; format++) {
        unlink(scratch->store);
        if (format)
            store_fixture_restore(scratch, format);
        upgrade(scratch);
        assert_string_equal(scratch_sql(scratch, SCHEMA), newest);
    }
}

static void every_format_keeps_its_views_once_written(void **state)
{
    struct scratch *scratch = *state;
    for (int format = 1; format <= SCHEMA_VERSION; format++) {
        unlink(scratch->store);
        store_fixture_restore(scratch, format);
        upgrade(scratch);
        assert_string_equal(store_fixture_views(scratch), expected(scratch, format, "views"));
    }
}

// Its results are worked out from its texts. So if this fails after a change to a default, a
// distance or a reader, the upgrade has to keep the old behaviour. Never edit the fixture.
static void format_1_shows_what_it_showed(void **state)
{
    struct scratch *scratch = *state;
    store_fixture_restore(scratch, 1);
    assert_shows_as_it_did(scratch, 1);
    upgrade(scratch);
    scratch_sql(scratch, "UPDATE document SET text = '['");
    assert_shows_as_it_did(scratch, 1);
    assert_string_equal(
        json_text_at(DPENGINE_JSON(scratch, "diff", "2", "-o", "json"), "1.to.host"), "n2");
}

static void later_formats_show_what_they_showed_without_reading_their_texts(void **state)
{
    struct scratch *scratch = *state;
    for (int format = 2; format <= SCHEMA_VERSION; format++) {
        unlink(scratch->store);
        store_fixture_restore(scratch, format);
        scratch_sql(scratch, "UPDATE document SET text = '['");
        assert_shows_as_it_did(scratch, format);
    }
}

static void format_1_still_holds_and_drains(void **state)
{
    struct scratch *scratch = *state;
    store_fixture_restore(scratch, 1);
    for (int upgraded = 0; upgraded <= 1; upgraded++) {
        struct store *store = test_store_open(scratch, "root", NULL);
        assert_string_equal(
            test_store_taken(scratch, store,
                             "hosts: [{names: 'n[1-3]', gpus: {count: 2}},"
                             " {names: lab, gpus: {count: 3, uuids: [GPU-b, GPU-a, GPU-spare]}}]"),
            "n1:0=drained n1:1=drained n2:1=1000 n3:0=drained n3:1=1000"
            " lab:0=1000 lab:1=250 lab:2=drained");
        struct held_plan held_plan;
        struct seen_demands mix;
        READ(store_find_held_plan, store, "train", NULL, &held_plan);
        READ(store_read_demands, store, &mix);
        assert_int_equal(held_plan.id, 2);
        assert_int_equal(mix.count, 6);
        assert_int_equal(mix.items[4].demand.cpus, 2000);
        store_close(store);
        upgrade(scratch);
    }
}

static void format_2_still_holds_and_drains(void **state)
{
    struct scratch *scratch = *state;
    store_fixture_restore(scratch, 2);
    struct store *store = test_store_open(scratch, "root", NULL);
    assert_string_equal(test_store_taken(scratch, store,
                                         "hosts: [{names: 'n[08-09]', gpus: {count: 1}},"
                                         " {names: moved, gpus: {count: 1,"
                                         " uuids: [GPU-0123abcd-4567-89ef-0123-456789abcdef]}}]"),
                        "n08:0=drained n09:0=1000 moved:0=1000");
    store_close(store);
}

// The values were worked out in Python, from the description in store/private/digest.h.
static void the_digest_is_as_the_format_says(void **state)
{
    (void)state;
    assert_int_equal(digest_of(sql_text("")), 0);
    assert_int_equal(digest_of(sql_text("8 bytes.")), 1768789934);
    assert_int_equal(digest_of(sql_text("hosts: [{names: \xc3\xa9}]")), 1006612692);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_STORE_TEST(new_and_upgraded_stores_have_the_newest_fixtures_schema),
        TEST_STORE_TEST(every_format_keeps_its_views_once_written),
        TEST_STORE_TEST(format_1_shows_what_it_showed),
        TEST_STORE_TEST(later_formats_show_what_they_showed_without_reading_their_texts),
        TEST_STORE_TEST(format_1_still_holds_and_drains),
        TEST_STORE_TEST(format_2_still_holds_and_drains),
        cmocka_unit_test(the_digest_is_as_the_format_says),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
