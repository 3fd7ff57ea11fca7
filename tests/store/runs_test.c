// A run's record, from its acceptance to its end.
#include "store/runs.h"

#include "tests/support/store_fixture.h"
#include "tests/support/test_store.h"

#define CLUSTER "hosts: [{names: a, gpus: {count: 2}}]"
#define REQUEST "{name: train, jobs: [{name: j}]}"
#define STATES \
    "SELECT group_concat(id || ' ' || state || coalesce(' ' || exit_status, ''), ', ') FROM runs"

static int64_t accept_run(struct store *store, const char *waiter)
{
    struct run_row run = {.name = "train", .identity = waiter, .command = "python train.py"};
    WRITE(store_accept_run, store, &run);
    return run.id;
}

static struct draft draft_of_run(struct scratch *scratch, int64_t run)
{
    struct draft draft = test_store_draft(scratch, REQUEST, CLUSTER, "a:0");
    draft.recording.is_held_plan = false;
    draft.recording.run_identity = "running";
    draft.recording.run_id = run;
    return draft;
}

static int64_t place(struct scratch *scratch, struct store *store, int64_t run)
{
    struct draft draft = draft_of_run(scratch, run);
    return test_store_record(store, &draft);
}

static int64_t plan(struct scratch *scratch, struct store *store, const char *request)
{
    struct draft draft = test_store_draft(scratch, request, CLUSTER, "a:1");
    return test_store_record(store, &draft);
}

static struct run_row read_run(struct store *store, int64_t id)
{
    struct run_row run;
    READ(store_read_run, store, id, &run);
    return run;
}

static void write_nothing(struct store *store)
{
    SUCCEED(store_begin_writing, store);
    SUCCEED(store_commit, store);
}

static void a_run_keeps_the_id_that_it_was_accepted_with(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    assert_int_equal(accept_run(store, "waiter"), 1);
    assert_int_equal(plan(*state, store, "{name: other, jobs: [{name: j}]}"), 2);
    assert_string_equal(scratch_sql(*state, STATES), "1 waiting\n");

    test_store_world.milliseconds += 60000;
    assert_int_equal(place(*state, store, 1), 1);
    assert_string_equal(read_run(store, 1).identity, "running");
    WRITE(store_end_attempt, store, 1, &(struct attempt_end){.outcome = ATTEMPT_FAILED, 1});
    struct draft moved = draft_of_run(*state, 1);
    moved.recording.moves_from = 1;
    assert_int_equal(test_store_record(store, &moved), 3);
    test_store_world.milliseconds += 60000;
    test_store_finish(store, 3, 7, NULL);
    assert_string_equal(scratch_sql(*state, "SELECT * FROM runs"),
                        "1|train|ann|login|python train.py|failed|7|2027-01-02T03:00:00Z|"
                        "2027-01-02T03:01:00Z|2027-01-02T03:02:00Z|3||||||\n");
    struct run_row run;
    READ(store_find_newest_run, store, "3", &run);
    assert_int_equal(run.id, 1);
    store_close(store);
}

static void a_run_that_a_restored_store_lacks_takes_no_others_id(void **state)
{
    struct store *ann = test_store_open(*state, "ann", NULL);
    struct store *bob = test_store_open(*state, "bob", NULL);
    assert_int_equal(accept_run(bob, "waiter"), 1);
    assert_int_equal(place(*state, ann, 1), 2);
    assert_string_equal(scratch_sql(*state, STATES), "1 waiting, 2 running\n");
    store_close(ann);
    store_close(bob);
}

static void a_name_means_the_placement_that_was_recorded_last(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    struct draft draft = draft_of_run(*state, accept_run(store, "waiter"));
    assert_int_equal(plan(*state, store, REQUEST), 2);
    draft.recording.is_held_plan = true;
    test_store_record(store, &draft);
    assert_int_equal(draft.placement.replaced_id, 2);
    assert_int_equal(test_store_entry(store, "train").id, 1);
    store_close(store);
}

static void a_run_keeps_its_held_plans_expiry_unless_it_gives_a_hold(void **state)
{
    static const struct {
        const char *hold;
        int64_t expires_after;
    } cases[] = {{"null", 3600}, {"2h", 60 + 7200}, {"none", -TEST_STORE_EPOCH}};
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "ann", NULL);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        test_store_world.milliseconds = TEST_STORE_EPOCH * 1000;
        plan(scratch, store, "{name: train, hold: 1h, jobs: [{name: j}]}");
        test_store_world.milliseconds += 60000;
        const char *request = text_format(
            scratch->arena, "{name: train, hold: %s, jobs: [{name: j}]}", cases[i].hold);
        struct draft draft = test_store_draft(scratch, request, CLUSTER, "a:1");
        draft.recording.run_identity = "running";
        test_store_finish(store, test_store_record(store, &draft), 0, NULL);
        assert_int_equal(test_store_entry(store, "train").expires_at,
                         TEST_STORE_EPOCH + cases[i].expires_after);
    }
    store_close(store);
}

static void a_cancelled_run_is_never_placed(void **state)
{
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "ann", NULL);
    struct draft draft = draft_of_run(scratch, accept_run(store, "waiter"));
    WRITE(store_cancel_run, store, 1);
    struct error error = {.arena = scratch->arena};
    SUCCEED(store_begin_writing, store);
    assert_false(store_record(store, &draft.placement, &draft.recording, &error));
    assert_string_equal(error.message, "run 1 has been cancelled");
    store_rollback(store);

    bool was_waiting = true;
    WRITE(store_end_waiting_run, store, 1, RUN_WAS_NOT_PLACED, 125, "no room", &was_waiting);
    assert_false(was_waiting);
    assert_string_equal(scratch_sql(scratch, STATES), "1 cancelled 143\n");
    store_close(store);
}

static void a_cancelled_run_is_no_failure_however_it_dies(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    static const int statuses[] = {137, 0, NO_EXIT_STATUS};
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        int64_t id = place(*state, store, 0);
        WRITE(store_cancel_run, store, id);
        assert_int_equal(read_run(store, id).state, RUN_IS_RUNNING);
        if (statuses[i] != NO_EXIT_STATUS)
            test_store_finish(store, id, statuses[i], NULL);
    }
    test_store_world.dead_run = "running";
    assert_int_equal(read_run(store, 3).state, RUN_WAS_CANCELLED);
    write_nothing(store);
    assert_string_equal(scratch_sql(*state, STATES),
                        "1 cancelled 137, 2 finished 0, 3 cancelled 143\n");
    assert_string_equal(scratch_sql(*state, "SELECT group_concat(outcome) FROM attempts"),
                        "cancelled,finished,cancelled\n");
    store_close(store);
}

static void a_run_whose_process_died_is_abandoned(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    accept_run(store, "sweep");
    accept_run(store, "other");
    accept_run(store, "sweep");
    place(*state, store, 0);
    test_store_world.dead_run = "sweep";
    assert_int_equal(read_run(store, 3).state, RUN_WAS_ABANDONED);
    assert_int_equal(read_run(store, 2).state, RUN_IS_WAITING);
    store_close(store);

    store = test_store_open(*state, "bob", NULL);
    write_nothing(store);
    test_store_world.dead_run = "running";
    write_nothing(store);
    assert_string_equal(scratch_sql(*state, STATES),
                        "1 abandoned, 2 waiting, 3 abandoned, 4 abandoned\n");
    store_close(store);
}

static void a_run_stops_waiting_when_its_allocation_ends(void **state)
{
    struct store *store = test_store_open(*state, "ann", "41");
    accept_run(store, "waiter");
    store_close(store);
    test_store_world.ended_allocation = "41";
    store = test_store_open(*state, "ann", NULL);
    write_nothing(store);
    assert_string_equal(scratch_sql(*state, STATES), "1 abandoned\n");
    store_close(store);
}

static int questions;

static bool count_question(struct arena *arena, void **memo, const char *identity)
{
    (void)arena;
    (void)memo;
    (void)identity;
    questions++;
    return !test_store_world.dead_run;
}

static void a_long_queue_costs_few_questions_and_its_death_is_found_at_once(void **state)
{
    struct scratch *scratch = *state;
    struct store_setup setup = test_store_setup_for(scratch, "ann");
    setup.run_lives = count_question;
    struct store *store = store_new(scratch->arena, &setup);
    SUCCEED(store_begin_writing, store);
    for (int i = 0; i < 1000; i++) {
        struct run_row run = {.name = "train", .identity = text_format(scratch->arena, "%d", i)};
        SUCCEED(store_accept_run, store, &run);
    }
    SUCCEED(store_commit, store);
    store_close(store);

    store = store_new(scratch->arena, &setup);
    for (int i = 0; i < 3; i++)
        plan(scratch, store, REQUEST);
    assert_in_range(questions, 1, 16);
    store_close(store);

    test_store_world.dead_run = "all";
    store = store_new(scratch->arena, &setup);
    write_nothing(store);
    assert_string_equal(scratch_sql(scratch, "SELECT state, count(*) FROM runs GROUP BY 1"),
                        "abandoned|1000\n");
    store_close(store);
}

static const char *found(struct scratch *scratch, struct store *store, const char *ref)
{
    struct run_rows runs = {0};
    struct error error = {.arena = scratch->arena};
    SUCCEED(store_begin_reading, store);
    bool exists = store_find_runs(store, ref, &runs, &error);
    SUCCEED(store_commit, store);
    struct text ids = {.arena = scratch->arena};
    LIST_EACH (run, &runs)
        text_add_format(&ids, "%d", (int)run->id);
    return exists ? text_string(&ids) : error.message;
}

static void a_name_means_live_runs_or_else_the_newest_sweep(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    struct store *bob = test_store_open(*state, "bob", NULL);
    place(*state, store, 0);
    for (uint32_t line = 1; line <= 2; line++) {
        struct run_row run = {
            .name = "train", .identity = "sweep", .line = line, .sweep = 2 * (line - 1)};
        WRITE(store_accept_run, store, &run);
        assert_int_equal(run.sweep, 2);
    }
    accept_run(bob, "bob's");
    plan(*state, store, "{name: held, jobs: [{name: j}]}");
    assert_string_equal(found(*state, store, "train"), "123");
    assert_string_equal(found(*state, store, "4"), "4");
    test_store_finish(store, 1, 0, NULL);
    WRITE(store_cancel_run, store, 2);
    assert_string_equal(found(*state, store, "train"), "3");
    test_store_world.dead_run = "sweep";
    assert_string_equal(found(*state, store, "train"), "23");
    assert_string_equal(found(*state, store, "held"),
                        "placement 5 (held) is a plan, and has had no run");
    assert_contains(found(*state, store, "6"), "there is no run 6 in");
    store_close(store);
    store_close(bob);
}

static void a_run_can_wait_again(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    test_store_finish(store, place(*state, store, 0), 125, NULL);
    WRITE(store_let_run_wait_again, store, 1, "waiter");
    assert_string_equal(scratch_sql(*state, STATES), "1 waiting\n");
    assert_int_equal(place(*state, store, 1), 2);
    assert_string_equal(scratch_sql(*state, STATES), "1 running\n");
    store_close(store);
}

static void runs_of_format_1_have_what_their_placements_had(void **state)
{
    struct scratch *scratch = *state;
    store_fixture_restore(scratch, 1);
    const char *before = scratch_sql(scratch, "SELECT id, command, exit_status, created_at, machine"
                                              " FROM placements WHERE command NOT NULL");
    assert_string_not_equal(before, "");
    struct store *store = test_store_open(scratch, "root", NULL);
    write_nothing(store);
    store_close(store);
    assert_string_equal(
        scratch_sql(scratch, "SELECT placement_id, command, exit_status, started_at, host FROM runs"
                             " WHERE state NOT NULL"),
        before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_STORE_TEST(a_run_keeps_the_id_that_it_was_accepted_with),
        TEST_STORE_TEST(a_run_that_a_restored_store_lacks_takes_no_others_id),
        TEST_STORE_TEST(a_name_means_the_placement_that_was_recorded_last),
        TEST_STORE_TEST(a_run_keeps_its_held_plans_expiry_unless_it_gives_a_hold),
        TEST_STORE_TEST(a_cancelled_run_is_never_placed),
        TEST_STORE_TEST(a_cancelled_run_is_no_failure_however_it_dies),
        TEST_STORE_TEST(a_run_whose_process_died_is_abandoned),
        TEST_STORE_TEST(a_run_stops_waiting_when_its_allocation_ends),
        TEST_STORE_TEST(a_long_queue_costs_few_questions_and_its_death_is_found_at_once),
        TEST_STORE_TEST(a_name_means_live_runs_or_else_the_newest_sweep),
        TEST_STORE_TEST(a_run_can_wait_again),
        TEST_STORE_TEST(runs_of_format_1_have_what_their_placements_had),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
