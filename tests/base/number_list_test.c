#include "base/number_list.h"

#include "tests/support/reading.h"

static const char *spelled_out(struct arena *arena, const struct number_list *numbers)
{
    struct text text = {.arena = arena};
    LIST_EACH (number, numbers)
        text_add_format(&text, "%s%u", text.length ? " " : "", *number);
    return text_string(&text);
}

static void lists_are_expanded_or_refused(void **state)
{
    struct arena *arena = ((struct error *)*state)->arena;
    static const struct {
        const char *text, *numbers; // NULL if it is refused
    } cases[] = {
        {"0", "0"},
        {"0-3,6", "0 1 2 3 6"},
        {"6,2-3,2", "6 2 3 2"},
        {"4-4", "4"},
        {"007-08", "7 8"},
        {"1,", "1"},
        {"65534-65535", "65534 65535"},
        {"", NULL},
        {",", NULL},
        {",1", NULL},
        {"1,,2", NULL},
        {"1-", NULL},
        {"-1", NULL},
        {"+1", NULL},
        {"3-1", NULL},
        {"1-2-3", NULL},
        {"1, 2", NULL},
        {"1 2", NULL},
        {"0-3,x", NULL},
        {"0-7:2", NULL},
        {"65536", NULL},
        {"0-65536", NULL},
        {"4294967297", NULL},
        {"0-65535,0", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *text = cases[i].text, *expected = cases[i].numbers;
        struct number_list numbers = {0};
        if (number_list_parse(arena, text, strlen(text), &numbers) != (expected != NULL) ||
            (expected && !number_list_is_well_formed(text, strlen(text))))
            fail_msg("\"%s\" should be %s", text, expected ? "accepted" : "refused");
        assert_string_equal(spelled_out(arena, &numbers), expected ? expected : "");
    }
}

static void a_list_can_be_well_formed_and_still_not_expand(void **state)
{
    (void)state;
    assert_true(number_list_is_well_formed("7-4,70000", 9));
    assert_false(number_list_is_well_formed("7-4-1", 5));
    assert_false(number_list_is_well_formed("1000000", 7));
    assert_false(number_list_is_well_formed("", 0));
}

static void only_the_given_length_is_read(void **state)
{
    struct arena *arena = ((struct error *)*state)->arena;
    struct number_list numbers = {0};
    assert_true(number_list_parse(arena, "1-39", 3, &numbers));
    assert_true(number_list_parse(arena, "7-9", 1, &numbers));
    assert_false(number_list_parse(arena, "7-9", 2, &numbers));
    assert_string_equal(spelled_out(arena, &numbers), "1 2 3 7");
}

static void the_limit_counts_numbers_that_are_there_already(void **state)
{
    struct arena *arena = ((struct error *)*state)->arena;
    struct number_list numbers = {0};
    assert_true(number_list_parse(arena, "1-65535", 7, &numbers));
    assert_false(number_list_parse(arena, "0,1", 3, &numbers));
    assert_true(number_list_parse(arena, "0", 1, &numbers));
    assert_int_equal(numbers.count, 65536);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        READING_TEST(lists_are_expanded_or_refused),
        READING_TEST(a_list_can_be_well_formed_and_still_not_expand),
        READING_TEST(only_the_given_length_is_read),
        READING_TEST(the_limit_counts_numbers_that_are_there_already),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
