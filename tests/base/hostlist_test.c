#include "base/hostlist.h"

#include "base/random.h"
#include "tests/support/test.h"

static void lists_expand_or_say_why_not(void **state)
{
    static const struct {
        const char *list, *names, *error;
    } cases[] = {
        {"login", "login", NULL},
        {"gpu[008-011,040]", "gpu008 gpu009 gpu010 gpu011 gpu040", NULL},
        {"n[8-10],n[098-100]", "n8 n9 n10 n098 n099 n100", NULL},
        {"n[09-10,9]", "n09 n10 n9", NULL},
        {"r[1-2]n[0,9-10]-ib", "r1n0-ib r1n9-ib r1n10-ib r2n0-ib r2n9-ib r2n10-ib", NULL},
        {"[9-10][1-2]", "91 92 101 102", NULL},
        {" a, b\tc,,a\n", "a b c a", NULL},
        {"n[ 1 - 2 , 5 ] m1", "n1 n2 n5 m1", NULL},
        {"_x.example.org", "_x.example.org", NULL},
        {"n[999999999999999998-999999999999999999]", "n999999999999999998 n999999999999999999",
         NULL},
        {"", NULL, "is empty"},
        {" , ", NULL, "is empty"},
        {"n[1-4", NULL, "never closed"},
        {"n1-4]", NULL, "with no \"[\""},
        {"n[]", NULL, "only numbers"},
        {"n[1-]", NULL, "only numbers"},
        {"n[1,]", NULL, "only numbers"},
        {"n[a-c]", NULL, "only numbers"},
        {"n[1-2-3]", NULL, "only numbers"},
        {"n[[1-2]]", NULL, "only numbers"},
        {"n[4-1]", NULL, "backwards"},
        {"n[1-9999999999999999999]", NULL, "18 digits"},
        {"n[0-99999999999]", NULL, "1,048,576"},
        {"n[0-1048576]", NULL, "1,048,576"},
        {"a[1-65536]b[1-65536]c[1-65536]d[1-65536]", NULL, "1,048,576"},
        {"a[1-1000000],b[1-1000000]", NULL, "1,048,576"},
        {"-oProxyCommand", NULL, "starts with"},
        {"a,..", NULL, "starts with"},
        {"a;reboot", NULL, "something other"},
        {"$(id)", NULL, "something other"},
        {"a/b", NULL, "something other"},
        {"n\xc3\xa9", NULL, "something other"},
    };
    (void)state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = {0};
        struct error error = {.arena = &arena};
        struct strings names = {0};
        size_t count = 0;
        bool valid = cases[i].names;
        assert_int_equal(hostlist_count(cases[i].list, (struct place){0}, &count, &error), valid);
        assert_int_equal(hostlist_expand(&arena, cases[i].list, (struct place){0}, &names, &error),
                         valid);
        assert_string_equal(text_join(&arena, &names, " "), valid ? cases[i].names : "");
        if (valid)
            assert_int_equal(count, names.count);
        else
            assert_contains(error.message, cases[i].error);
        arena_free(&arena);
    }
}

static void limits_are_exact(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    struct strings names = {0};
    assert_true(hostlist_expand(&arena, "r[1-1024]n[1-1024]", (struct place){0}, &names, &error));
    assert_string_equal(names.items[MAX_HOSTS - 1], "r1024n1024");
    assert_false(hostlist_expand(&arena, "one-more", (struct place){0}, &names, &error));
    assert_int_equal(names.count, MAX_HOSTS);

    const char *longest = text_format(&arena, "n%0*d[98-99]", MAX_HOST_NAME - 3, 0);
    names.count = 0;
    assert_true(hostlist_expand(&arena, longest, (struct place){0}, &names, &error));
    assert_int_equal(strlen(names.items[1]), MAX_HOST_NAME);
    assert_true(hostlist_is_name(names.items[1]));
    assert_false(hostlist_is_name(text_format(&arena, "x%s", names.items[1])));
    assert_false(hostlist_expand(&arena, text_format(&arena, "x%s", longest), (struct place){0},
                                 &names, &error));
    assert_contains(error.message, "253");
    assert_false(hostlist_is_name("") || hostlist_is_name("-a") || hostlist_is_name("a b"));
    arena_free(&arena);
}

static void short_lists_fold_to_themselves(void **state)
{
    static const char *const lists[] = {
        "login",
        "gpu[001-032,040],login",
        "n[8-12]",
        "n[098-101]",
        "n[3,2,1]",
        "n[1-3,01-03]",
        "r[1-4]n[01-16]",
        "gpu[1-8]-ib0",
        "a[1-2],b1",
        "a,a",
        "p[0-1]r[0-2]n[0-3]",
        "r1n[0-3],r2n[0-2]",
        "10.0.0.[1-9]",
    };
    (void)state;
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        struct strings names = {0};
        assert_true(hostlist_expand(&arena, lists[i], (struct place){0}, &names, &error));
        assert_string_equal(hostlist_fold(&arena, names.items, names.count), lists[i]);
    }
    const char *const mixed[] = {"r1n5", "r2n5", "r2n6", "r3n5", "r3n6", "g1-ib", "g2-ib"};
    assert_string_equal(hostlist_fold_for_slurm(&arena, mixed, COUNT_OF(mixed)),
                        "r1n5,r2n[5-6],r3n[5-6],g1-ib,g2-ib");
    assert_string_equal(hostlist_fold(&arena, NULL, 0), "");
    assert_string_equal(
        hostlist_fold_numbers(&arena, (uint32_t[]){0, 1, 2, 6, 5, UINT32_MAX, 0}, 7),
        "0-2,6,5,4294967295,0");
    arena_free(&arena);
}

static void any_names_fold_and_expand_again(void **state)
{
    static const char *const pieces[] = {"n", "r",  "-",  "0",  "1",   "2",
                                         "9", "09", "10", "99", "100", "9999999999"};
    (void)state;
    struct random random = {7};
    for (int round = 0; round < 2000; round++) {
        struct arena arena = {0};
        struct error error = {.arena = &arena};
        struct strings names = {0}, again = {0};
        const char *parts[5] = {"n", "", "", "", ""};
        for (uint32_t count = 1 + random_below(&random, 24); count > 0; count--) {
            parts[1 + random_below(&random, 4)] = pieces[random_below(&random, COUNT_OF(pieces))];
            LIST_ADD(&arena, &names, text_join(&arena, &(struct strings){parts, 5, 5}, ""));
        }
        const char *list = hostlist_fold(&arena, names.items, names.count);
        assert_true(hostlist_expand(&arena, list, (struct place){0}, &again, &error));
        assert_string_equal(text_join(&arena, &again, " "), text_join(&arena, &names, " "));
        arena_free(&arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(lists_expand_or_say_why_not),
        cmocka_unit_test(limits_are_exact),
        cmocka_unit_test(short_lists_fold_to_themselves),
        cmocka_unit_test(any_names_fold_and_expand_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
