// The trace names each strategy that was tried, its cost, and the one that won.
#include "tests/support/solving.h"

static const char *trace_of(struct solving *solving, const char *request)
{
    struct strings lines = {0};
    solving->trace = &lines;
    assert_true(solving_read(solving, request));
    solving_run(solving);
    solving->trace = NULL;
    return text_join(solving->error->arena, &lines, "\n");
}

static void each_tiling_is_listed_with_the_one_that_won(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 1, 1, 8));
    const char *request = "jobs: [{name: j, mesh: {shape: [4, 5]}}]";
    const char *trace = trace_of(&solving, request);
    assert_contains(trace, "find: job \"j\": tiling in pieces of 8, cost ");
    assert_contains(trace, "find: job \"j\": tiling in pieces of 5 won, cost 520\n");
    assert_contains(trace, "result: job by job won, cost 520");

    const char *traced = solving_devices(&solving, 0);
    assert_int_equal(solving_plan(&solving, request)->cost, 520);
    assert_string_equal(solving_devices(&solving, 0), traced);
}

static void the_winner_of_the_whole_request_is_named(void **state)
{
    struct solving solving =
        solving_new(*state, "hosts: [{names: a, gpus: {count: 5, nvlink: [[0, 1]]}}]");
    assert_string_equal(trace_of(&solving, "jobs: [{name: j}]"), "result: the packer won, cost 0");
    const char *request =
        "jobs: [{name: j, tasks: 3}, {name: k, mesh: {shape: [2], traffic: {d0: 9}}}]";
    assert_contains(trace_of(&solving, request),
                    "find: job by job, cost 89\nimprove: exact search, cost 33\nresult: exact "
                    "search won, cost 33");
    solving_replace(&solving);
    assert_contains(trace_of(&solving, request), "result: repair won, cost 33");
}

static void refusals_and_relaxations_are_traced(void **state)
{
    struct solving solving = solving_new(*state, solving_racks(*state, 1, 1, 2));
    const char *trace =
        trace_of(&solving, "soft_placement: true\njobs: [{name: j, tasks: 9, within: host}]");
    assert_contains(trace, "find: job by job, and counting proves that no plan exists\n"
                           "relax: it fits without 1 of the 1 soft rules\n");
    assert_contains(trace, "result: job by job won, cost 39");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        READING_TEST(each_tiling_is_listed_with_the_one_that_won),
        READING_TEST(the_winner_of_the_whole_request_is_named),
        READING_TEST(refusals_and_relaxations_are_traced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
