#include "report/rows.h"

#include <math.h>

#include "tests/support/capture.h"

static const struct column columns[] = {
    {.name = "id"},
    {.name = "name"},
    {.name = "gpu_hours"},
    {.name = "at", .heading = "WHEN"},
    {.name = "ok", .use = COLUMN_DATA_ONLY},
    {.name = "age", .use = COLUMN_TABLE_ONLY},
    {.name = "none"},
    {0},
};

static const char *written(struct capture *capture, enum form form, struct sheet sheet, int pairs)
{
    sheet.columns = columns;
    struct rows *rows = rows_begin(capture->arena, &capture->terminal, form, &sheet);
    for (int i = 0; i < pairs; i++) {
        rows_add(rows, (struct output_cell[]){cell_integer(-7), cell_text("训练"), cell_real(0.125),
                                              cell_time(1798858800), cell_integer(1),
                                              cell_text("2h"), cell_null()});
        rows_add(rows, (struct output_cell[]){cell_integer(INT64_MIN), cell_text("=a,\"b\"\n"),
                                              cell_real(NAN), cell_time(0), cell_integer(0),
                                              cell_text(NULL), cell_null()});
    }
    rows_end(rows);
    return capture_take(capture);
}

static void the_same_rows_take_each_form(void **state)
{
    assert_string_equal(written(*state, FORM_TABLE, (struct sheet){0}, 1),
                        "                  ID  NAME      GPU HOURS  WHEN                  AGE\n"
                        "                  -7  训练          0.125  2027-01-02 03:00:00Z  2h\n"
                        "-9223372036854775808  =a,\"b\"\\n\n");
    assert_string_equal(written(*state, FORM_CSV, (struct sheet){0}, 1),
                        "id,name,gpu_hours,at,ok,none\n"
                        "-7,训练,0.125,2027-01-02T03:00:00Z,1,\n"
                        "-9223372036854775808,\"'=a,\"\"b\"\"\n\",,,0,\n");
    assert_string_equal(written(*state, FORM_JSON, (struct sheet){0}, 1),
                        "[\n  {\"id\": -7, \"name\": \"\\u8BAD\\u7EC3\", \"gpu_hours\": 0.125, "
                        "\"at\": \"2027-01-02T03:00:00Z\", \"ok\": 1, \"none\": null},\n"
                        "  {\"id\": -9223372036854775808, \"name\": \"=a,\\\"b\\\"\\n\", "
                        "\"gpu_hours\": null, \"at\": null, \"ok\": 0, \"none\": null}\n]\n");
}

static void no_rows_is_still_valid_output(void **state)
{
    struct sheet sheet = {.empty = "nothing yet"};
    assert_string_equal(written(*state, FORM_TABLE, sheet, 0), "nothing yet\n");
    assert_string_equal(written(*state, FORM_CSV, sheet, 0), "id,name,gpu_hours,at,ok,none\n");
    assert_string_equal(written(*state, FORM_JSON, sheet, 0), "[]\n");
}

static void only_a_table_stops_at_a_screen(void **state)
{
    const char *table = written(*state, FORM_TABLE, (struct sheet){0}, 5000);
    assert_contains(table, "… and 9,980 more; -o csv lists all\n");
    assert_in_range(strlen(table), 1000, 1500);
    size_t objects = 0;
    for (const char *at = written(*state, FORM_JSON, (struct sheet){0}, 5000); *at; at++)
        objects += *at == '{';
    assert_int_equal(objects, 10000);
}

static void the_widest_text_gives_way_to_the_terminal(void **state)
{
    struct capture *capture = *state;
    static const struct column three[] = {{.name = "a"}, {.name = "b"}, {.name = "c"}, {0}};
    capture->terminal.width = 36;
    struct rows *rows = rows_begin(capture->arena, &capture->terminal, FORM_TABLE,
                                   &(struct sheet){.columns = three});
    rows_add(rows,
             (struct output_cell[]){cell_text("short"), cell_text("a reason that goes on and on"),
                                    cell_integer(123456789012345)});
    rows_end(rows);
    assert_contains(capture_take(capture), "\nshort  a reason th…  123456789012345\n");
}

static void a_dispensable_column_goes_if_that_is_not_enough(void **state)
{
    struct capture *capture = *state;
    static const struct column two[] = {{.name = "a", .dispensable = true}, {.name = "b"}, {0}};
    for (capture->terminal.width = 9; capture->terminal.width <= 10; capture->terminal.width++) {
        struct rows *rows = rows_begin(capture->arena, &capture->terminal, FORM_TABLE,
                                       &(struct sheet){.columns = two});
        rows_add(rows, (struct output_cell[]){cell_integer(1234), cell_integer(5678)});
        rows_end(rows);
    }
    assert_string_equal(capture_take(capture), "   B\n5678\n   A     B\n1234  5678\n");
}

static void json_nests_in_either_layout(void **state)
{
    struct capture *capture = *state;
    struct json_writer json = {.file = capture->terminal.file, .pending.arena = capture->arena};
    json_open_object(&json, NULL, JSON_LINES);
    json_open_list(&json, "a\"", JSON_ONE_LINE);
    json_put(&json, NULL, cell_integer(1));
    json_open_object(&json, NULL, JSON_LINES);
    json_close(&json);
    json_close(&json);
    json_put(&json, "b", cell_real(1e300));
    json_close(&json);
    assert_string_equal(capture_take(capture), "{\n  \"a\\\"\": [1, {}],\n  \"b\": 1e+300\n}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CAPTURE_TEST(the_same_rows_take_each_form),
        CAPTURE_TEST(no_rows_is_still_valid_output),
        CAPTURE_TEST(only_a_table_stops_at_a_screen),
        CAPTURE_TEST(the_widest_text_gives_way_to_the_terminal),
        CAPTURE_TEST(a_dispensable_column_goes_if_that_is_not_enough),
        CAPTURE_TEST(json_nests_in_either_layout),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
