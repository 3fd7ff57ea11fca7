#include "config/csv.h"
#include "tests/support/test.h"

static bool is_b(const char *text)
{
    return text_equal(text, "b");
}

// The records from the header on, as "a|b/1|2/", or the error as "line:column: message".
static const char *records_of(struct arena *arena, const char *text)
{
    struct source source = {"t.csv", text, strlen(text)};
    struct csv csv = csv_open(arena, &source);
    struct error error = {.arena = arena};
    struct text out = {.arena = arena};
    bool read = csv_find_header(&csv, is_b) || csv_next(&csv, &error);
    for (; read && csv.fields.count; read = csv_next(&csv, &error))
        for (size_t i = 0; i < csv.fields.count; i++)
            text_add_format(&out, "%s%c", csv_field(&csv, i).text,
                            i + 1 < csv.fields.count ? '|' : '/');
    if (!read)
        return text_format(arena, "%u:%u: %s", error.place.line, error.place.column, error.message);
    return text_string(&out);
}

static void records_are_split(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", ""},
        {"a,b\n1,2", "a|b/1|2/"},
        {"a;b\n1,5;2\n", "a|b/1,5|2/"},
        {"a\tb\n\t2\n", "a|b/|2/"},
        {" a , b \n\n,,\n \xc2\xa0"
         "1\xc2\xa0 \xc2\xa0, 2 ,,\n",
         "a|b/1|2/"},
        {"sep=;\nJobs, by week\n\na;b\n1;2\n", "a|b/1|2/"},
        {"a,b\n\"x,\"\"y\"\"\nz\" , \" 2 \"\n", "a|b/x,\"y\"\nz|2/"},
        {"a,b\n5\" disk,2\n", "a|b/5\" disk|2/"},
        {"x, y\n1, 2\n", "x|y/1|2/"},
        {"a,b\n1,\"2\n3,4\n", "2:3: this quote is never closed"},
        {"a,b\n\"\xc3\xa9\"x,2\n", "2:4: text follows the closing quote"},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(records_of(&arena, cases[i][0]), cases[i][1]);
    arena_free(&arena);
}

static void fields_know_their_place(void **state)
{
    (void)state;
    const char *text = "\n\"x\ny\",\xc3\xa9\xc3\xa9, last\n";
    struct arena arena = {0};
    struct source source = {"t.csv", text, strlen(text)};
    struct csv csv = csv_open(&arena, &source);
    assert_true(csv_next(&csv, &(struct error){.arena = &arena}));
    static const uint32_t places[][3] = {{2, 1, 0}, {3, 4, 2}, {3, 8, 4}, {3, 12, 0}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        struct place place = csv_field(&csv, i).place;
        assert_int_equal(place.line, places[i][0]);
        assert_int_equal(place.column, places[i][1]);
        assert_int_equal(place.length, places[i][2]);
    }
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(records_are_split),
                                       cmocka_unit_test(fields_know_their_place)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
