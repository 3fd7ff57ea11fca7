#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "store/drains.h"
#include "store/history.h"
#include "tests/support/test_store.h"

#define PAIR "hosts: [{names: 'a,b', cpus: 8, memory: 64GiB, gpus: {count: 2, memory: 80GiB}}]"
#define NAMED "hosts: [{names: a, gpus: {count: 2, uuids: [GPU-x, GPU-y]}}]"
#define PARTITIONED                                                            \
    "hosts: [{names: a, gpus: {count: 4, uuids: [GPU-x, GPU-y, MIG-1, MIG-2]," \
    " mig_parent: [null, null, 1, 1]}}]"
#define ONE "name: one\njobs: [{name: j}]"
#define TWO "name: two\njobs: [{name: j, tasks: 2}]"
#define BRIEF "name: brief\nhold: 60s\njobs: [{name: j}]"

static int64_t hold(struct scratch *scratch, struct store *store, const char *request,
                    const char *cluster, const char *devices)
{
    struct draft draft = test_store_draft(scratch, request, cluster, devices);
    return test_store_record(store, &draft);
}

static int64_t start_run(struct scratch *scratch, struct store *store, const char *request,
                         bool is_held_plan)
{
    struct draft draft = test_store_draft(scratch, request, PAIR, "a:0");
    draft.recording.is_held_plan = is_held_plan;
    draft.recording.run_identity = "token";
    return test_store_record(store, &draft);
}

#define assert_taken(store, cluster, wanted) \
    assert_string_equal(test_store_taken(*state, store, cluster), wanted)

static void reading_makes_no_file(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    assert_taken(store, PAIR, "");
    assert_null(scratch_read(*state, "placements.db"));
    hold(*state, store, ONE, PAIR, "b:1");
    assert_taken(store, PAIR, "b:1=1000");
    store_close(store);
}

static void shares_memory_and_cpus_add_up(void **state)
{
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "ann", NULL);
    hold(scratch, store,
         "name: p\njobs: [{name: j, replicas: 2, share: 0.25, memory: 1GiB, cpus: 1.5}]", PAIR,
         "a:1 a:1");
    int64_t id = hold(scratch, store,
                      "name: q\njobs: [{name: j, share: 0.1},"
                      " {name: ps, device: cpu, host_memory: 2GiB}]",
                      PAIR, "a:1 a:cpu");
    struct usage *usage = usage_new(scratch->arena, test_store_cluster(scratch, PAIR));
    READ(store_read_usage, store, usage, 0);
    assert_int_equal(usage_gpu(usage, 0, 1).share, 600);
    assert_int_equal(usage_gpu(usage, 0, 1).memory, UINT64_C(10) << 30);
    assert_int_equal(usage_gpu(usage, 0, 1).holder, id);
    assert_int_equal(usage->hosts[0].taken.cpus, 3000);
    assert_int_equal(usage->hosts[0].taken.memory, UINT64_C(2) << 30);

    usage = usage_new(scratch->arena, usage->cluster);
    READ(store_read_usage, store, usage, id);
    assert_int_equal(usage_gpu(usage, 0, 1).share, 500);
    store_close(store);
}

static void a_share_takes_memory_that_its_own_cluster_did_not_state(void **state)
{
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "ann", NULL);
    hold(scratch, store, "name: p\njobs: [{name: j, share: 0.5}]", NAMED, "a:0");
    struct usage *usage = usage_new(scratch->arena, test_store_cluster(scratch, PAIR));
    READ(store_read_usage, store, usage, 0);
    assert_int_equal(usage_gpu(usage, 0, 0).memory, UINT64_C(40) << 30);
    store_close(store);
}

static void holds_follow_the_gpu(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    hold(*state, store, ONE, NAMED, "a:1");
    assert_taken(store, PAIR, "a:1=1000");
    assert_taken(store, "hosts: [{names: z, gpus: {count: 2, uuids: [GPU-y, GPU-x]}}]", "z:0=1000");
    assert_taken(store, "hosts: [{names: a, gpus: {count: 2, uuids: [GPU-x, GPU-new]}}]", "");
    assert_taken(store, "hosts: [{names: a, gpus: {count: 1}}]", "");
    hold(*state, store, ONE, PAIR, "a:0");
    assert_taken(store, NAMED, "a:0=1000");
    assert_taken(store, "hosts: [{names: A, gpus: {count: 2}}]", "A:0=1000");
    store_close(store);
}

static void a_gpu_and_its_mig_instances_exclude_each_other(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    hold(*state, store, ONE, PARTITIONED, "a:3");
    assert_taken(store, PARTITIONED, "a:3=1000");
    assert_taken(store, NAMED, "a:1=1000");
    assert_taken(store, PAIR, "a:1=1000");
    assert_taken(store, "hosts: [{names: a, gpus: {count: 4}}]", "a:1=1000");
    // As in a container that was given only the other instance.
    assert_taken(
        store,
        "hosts: [{names: a, gpus: {count: 2, uuids: [GPU-y, MIG-1], mig_parent: [null, 0]}}]", "");
    hold(*state, store, ONE, PAIR, "a:1");
    assert_taken(store, PARTITIONED, "a:1=1000 a:2=1000 a:3=1000");
    store_close(store);
}

static void a_name_replaces_only_its_own_users_plan(void **state)
{
    struct store *ann = test_store_open(*state, "ann", NULL),
                 *bob = test_store_open(*state, "bob", NULL);
    hold(*state, ann, ONE, PAIR, "a:0");
    hold(*state, bob, ONE, PAIR, "a:1");
    hold(*state, ann, ONE, PAIR, "b:0");
    assert_taken(ann, PAIR, "a:1=1000 b:0=1000");
    assert_string_equal(test_store_entry(ann, "1").end_reason, "replaced");
    assert_int_equal(test_store_entry(ann, "one").replaced_id, 1);
    assert_int_equal(test_store_entry(bob, "one").id, 2);
    store_close(ann);
    store_close(bob);
}

static void a_hold_expires_for_readers_and_then_for_good(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL),
                 *bob = test_store_open(*state, "bob", NULL);
    hold(*state, store, BRIEF, PAIR, "a:0");
    test_store_world.milliseconds += 59999;
    assert_taken(store, PAIR, "a:0=1000");
    test_store_world.milliseconds += 1;
    assert_taken(store, PAIR, "");
    struct held_plan held_plan;
    READ(store_find_held_plan, store, "brief", NULL, &held_plan);
    assert_int_equal(held_plan.id, 0);
    assert_int_equal(test_store_entry(store, "1").ended_at, TEST_STORE_EPOCH + 60);

    test_store_world.milliseconds += 5000;
    hold(*state, bob, ONE, PAIR, "b:0");
    assert_string_equal(scratch_sql(*state, "SELECT at, user FROM events WHERE kind = 'expired'"),
                        "2027-01-02T03:01:00Z|ann\n");
    store_close(store);
    store_close(bob);
}

static void the_view_shows_an_expiry_that_nobody_has_recorded(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    test_store_world.milliseconds = 1000;
    hold(*state, store, BRIEF, PAIR, "a:0");
    assert_string_equal(scratch_sql(*state, "SELECT ended_at, end_reason FROM placements"),
                        "1970-01-01T00:01:01Z|expired\n");
    store_close(store);
}

static void live_processes_keep_a_hold(void **state)
{
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "ann", NULL);
    int64_t id = start_run(scratch, store, BRIEF, true);
    test_store_world.milliseconds += 100000;
    assert_taken(store, PAIR, "a:0=1000");

    struct draft next = test_store_draft(scratch, BRIEF, PAIR, "b:0");
    struct error error = {.arena = scratch->arena};
    SUCCEED(store_begin_writing, store);
    assert_false(store_record(store, &next.placement, &next.recording, &error));
    assert_contains(error.message, "live processes");
    store_rollback(store);

    test_store_finish(store, id, 0, NULL);
    assert_string_equal(test_store_entry(store, "1").end_reason, "expired");
    assert_int_equal(test_store_entry(store, "1").ended_at, TEST_STORE_EPOCH + 100);
    store_close(store);
}

static void a_run_ends_its_placement_unless_that_is_a_held_plan(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    int64_t id = start_run(*state, store, ONE, false);
    test_store_finish(store, id, 3, "/job:j/replica:0/task:0");
    assert_taken(store, PAIR, "");
    id = start_run(*state, store, ONE, true);
    test_store_finish(store, id, 0, NULL);
    assert_taken(store, PAIR, "a:0=1000");
    assert_false(test_store_entry(store, "2").running);
    assert_string_equal(
        scratch_sql(*state, "SELECT end_reason, exit_status, first_failed_task FROM placements"),
        "finished|3|/job:j/replica:0/task:0\n|0|\n");
    store_close(store);
}

static void a_run_that_died_holds_nothing_but_a_held_plan(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    start_run(*state, store, ONE, false);
    test_store_world.dead_run = "token";
    assert_taken(store, PAIR, "");
    start_run(*state, store, ONE, true);
    assert_taken(store, PAIR, "a:0=1000");
    assert_false(test_store_entry(store, "2").running);
    hold(*state, store, ONE, PAIR, "b:0");
    assert_string_equal(scratch_sql(*state, "SELECT end_reason FROM placements"),
                        "abandoned\nreplaced\n\n");
    store_close(store);
}

static struct hold only_hold(struct store *store)
{
    struct holds holds;
    READ(store_list_holds, store, &holds);
    assert_int_equal(holds.count, 1);
    return holds.items[0];
}

static void a_hold_is_reserved_then_running_then_idle(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    struct draft draft = test_store_draft(*state, ONE, PAIR, "a:0");
    WRITE(store_reserve, store, &draft.placement.plan, "token");
    assert_int_equal(only_hold(store).state, HOLD_RESERVED);
    start_run(*state, store, ONE, true);
    assert_int_equal(only_hold(store).state, HOLD_RUNNING);

    test_store_world.dead_run = "token";
    assert_int_equal(only_hold(store).state, HOLD_IDLE);
    assert_string_equal(scratch_sql(*state, "SELECT state FROM hold"), "running\n");
    SUCCEED(store_begin_auditing, store);
    store_close(store);
    assert_string_equal(scratch_sql(*state, "SELECT state FROM hold"), "idle\n");

    const char *store_path = ((struct scratch *)*state)->store;
    struct start shell = {.program = "sqlite3",
                          .arguments = ARGUMENTS(store_path, "UPDATE hold SET state = 'running'")};
    assert_contains(program_run(*state, shell).err, "CHECK constraint failed");
}

static void each_run_has_an_attempt_with_its_outcome(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    for (int exit_status = 0; exit_status <= 1; exit_status++) {
        int64_t id = start_run(*state, store, ONE, false);
        test_store_world.milliseconds += 5;
        test_store_finish(store, id, exit_status, NULL);
    }
    hold(*state, store, TWO, PAIR, "b:0 b:1");
    int64_t forced = start_run(*state, store, ONE, false);
    WRITE(store_end, store, forced, "released", NULL);
    const char *query =
        "SELECT id, number, a.placement, a.ended_at - a.started_at, a.outcome, a.exit_status,"
        " identity FROM run JOIN attempt a ON run = id";
    assert_string_equal(scratch_sql(*state, query),
                        "1|0|1|5|finished|0|\n2|0|2|5|failed|1|\n4|0|4||||token\n");
    test_store_world.dead_run = "token";
    SUCCEED(store_begin_auditing, store);
    assert_contains(scratch_sql(*state, query), "4|0|4|0|failed||\n");

    struct filter filter = FILTER_ALL;
    struct placement_rows rows;
    filter.only_good_runs = filter.without_runs = true;
    SUCCEED(store_list_placements, store, &filter, &rows);
    assert_true(rows.count == 1 && rows.items->id == 1 && rows.items->gpu_shares == 1000);
    store_close(store);
}

static void a_placement_never_takes_a_runs_id(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    hold(*state, store, ONE, PAIR, "a:0");
    scratch_sql(*state, "INSERT INTO run(id, name, user, accepted_at) VALUES(2, 'r', 'bob', 1)");
    assert_int_equal(hold(*state, store, ONE, PAIR, "a:0"), 3);
    store_close(store);
}

static bool answers_for_run(struct store *store)
{
    SUCCEED(store_begin_reading, store);
    bool answers = store_answers_for_run(store, "token");
    SUCCEED(store_commit, store);
    return answers;
}

static void a_run_that_was_released_by_force_is_remembered_until_it_ends(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    int64_t id = start_run(*state, store, ONE, true);
    assert_true(answers_for_run(store));
    WRITE(store_end, store, id, "released", NULL);
    assert_taken(store, PAIR, "");
    assert_false(answers_for_run(store));
    assert_int_equal(hold(*state, store, ONE, PAIR, "a:0"), 2);
    assert_int_equal(test_store_entry(store, "2").replaced_id, 0);
    test_store_finish(store, id, 1, NULL);
    assert_string_equal(test_store_entry(store, "1").end_reason, "released");
    assert_int_equal(test_store_entry(store, "1").exit_status, 1);
    store_close(store);
}

static void names_and_holds_belong_to_their_allocation(void **state)
{
    struct store *first = test_store_open(*state, "ann", "41"),
                 *second = test_store_open(*state, "ann", "42");
    struct store *outside = test_store_open(*state, "ann", NULL);
    hold(*state, first, ONE, PAIR, "a:0");
    assert_taken(second, PAIR, "");
    hold(*state, second, ONE, PAIR, "a:1");
    assert_int_equal(test_store_entry(first, "one").id, 1);
    assert_int_equal(test_store_world.slurm_calls, 0);

    test_store_world.ended_allocation = "41";
    hold(*state, outside, TWO, PAIR, "b:0 b:1");
    assert_taken(outside, PAIR, "a:1=1000 b:0=1000 b:1=1000");
    assert_int_equal(test_store_world.slurm_calls, 1);
    assert_int_equal(test_store_entry(second, "two").id, 3);
    assert_string_equal(scratch_sql(*state, "SELECT slurm_job_id, end_reason FROM placements"),
                        "41|allocation_ended\n42|\n|\n");

    test_store_world.ended_allocation = "42";
    test_store_world.milliseconds += 60000;
    assert_taken(outside, PAIR, "b:0=1000 b:1=1000");
    store_close(first);
    store_close(second);
    store_close(outside);
}

static void an_audit_inside_one_allocation_sees_the_end_of_another(void **state)
{
    struct store *first = test_store_open(*state, "ann", "41"),
                 *second = test_store_open(*state, "ann", "42");
    hold(*state, first, ONE, PAIR, "a:0");
    test_store_world.ended_allocation = "41";
    SUCCEED(store_begin_auditing, second);
    store_close(first);
    store_close(second);
    assert_string_equal(scratch_sql(*state, "SELECT end_reason FROM placements"),
                        "allocation_ended\n");
}

static void a_hold_ends_with_its_allocations_time_limit(void **state)
{
    struct scratch *scratch = *state;
    struct store_setup setup = test_store_setup_for(scratch, "ann");
    setup.allocation = "41";
    setup.allocation_ends_at = TEST_STORE_EPOCH + 30;
    struct store *store = store_new(scratch->arena, &setup);
    hold(scratch, store, BRIEF, PAIR, "a:0");
    assert_int_equal(test_store_entry(store, "1").expires_at, TEST_STORE_EPOCH + 30);
    store_close(store);
}

static void a_reservation_keeps_others_off_while_the_old_placement_is_held(void **state)
{
    struct store *ann = test_store_open(*state, "ann", NULL),
                 *bob = test_store_open(*state, "bob", NULL);
    hold(*state, ann, TWO, PAIR, "a:0 a:1");
    struct draft first = test_store_draft(*state, TWO, PAIR, "a:0 b:0");
    struct draft second = test_store_draft(*state, TWO, PAIR, "a:0 b:1");
    WRITE(store_reserve, ann, &first.placement.plan, NULL);
    assert_taken(bob, PAIR, "a:0=1000 a:1=1000 b:0=1000");
    assert_taken(ann, PAIR, "a:0=1000 a:1=1000");
    WRITE(store_reserve, ann, &second.placement.plan, NULL);
    assert_taken(bob, PAIR, "a:0=1000 a:1=1000 b:1=1000");
    assert_string_equal(scratch_sql(*state, "SELECT id FROM placements"), "1\n");
    assert_int_equal(test_store_record(ann, &second), 2);
    assert_taken(bob, PAIR, "a:0=1000 b:1=1000");
    store_close(ann);
    store_close(bob);
}

static void a_reservation_dies_with_its_process(void **state)
{
    struct draft draft = test_store_draft(*state, ONE, PAIR, "b:1");
    int ready[2];
    assert_int_equal(pipe(ready), 0);
    pid_t child = fork();
    if (!child) {
        struct store *store = test_store_open(*state, "ann", NULL);
        WRITE(store_reserve, store, &draft.placement.plan, "token");
        close(ready[1]);
        sleep(120);
        _exit(1);
    }
    close(ready[1]);
    assert_int_equal(read(ready[0], &(char){0}, 1), 0);
    close(ready[0]);

    struct store *store = test_store_open(*state, "bob", NULL);
    const char *before = test_store_taken(*state, store, PAIR);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    assert_string_equal(before, "b:1=1000");
    assert_taken(store, PAIR, "");
    hold(*state, store, ONE, PAIR, "a:0");
    assert_string_equal(scratch_sql(*state, "SELECT id FROM hold"), "1\n");
    store_close(store);
}

static bool has_changed(struct store *store)
{
    SUCCEED(store_begin_writing, store);
    bool changed = store_changed(store);
    store_rollback(store);
    return changed;
}

static void a_planner_learns_of_writes_since_it_read(void **state)
{
    struct store *ann = test_store_open(*state, "ann", NULL),
                 *bob = test_store_open(*state, "bob", NULL);
    assert_taken(ann, PAIR, "");
    hold(*state, bob, ONE, PAIR, "a:0");
    assert_true(has_changed(ann));
    assert_taken(ann, PAIR, "a:0=1000");
    assert_false(has_changed(ann));
    hold(*state, bob, ONE, PAIR, "a:1");
    assert_true(has_changed(ann));
    store_close(ann);
    store_close(bob);
}

static size_t resume(struct store *store, struct device_ref device)
{
    struct drains lifted = {0};
    WRITE(store_resume, store, (struct drain){.device = device}, &lifted);
    return lifted.count;
}

static void drains_follow_the_gpu(void **state)
{
    struct store *store = test_store_open(*state, "ann", NULL);
    WRITE(store_drain, store, (struct drain){{"a", "GPU-y", 1}, .reason = "bad memory"});
    assert_taken(store, PAIR, "a:1=drained");
    assert_taken(store, PARTITIONED, "a:1=drained a:2=drained a:3=drained");
    assert_taken(store, "hosts: [{names: a, gpus: {count: 2, uuids: [GPU-x, GPU-new]}}]", "");
    assert_int_equal(resume(store, (struct device_ref){"a", "GPU-new", 1}), 0);
    assert_int_equal(resume(store, (struct device_ref){"a", NULL, 1}), 1);

    WRITE(store_drain, store, (struct drain){{"a", "GPU-x", UNKNOWN_GPU}, .reason = "fan"});
    WRITE(store_drain, store, (struct drain){{"B", NULL, NO_GPU}, .reason = "power"});
    assert_taken(store, NAMED, "a:0=drained");
    assert_taken(store, PAIR, "b:0=drained b:1=drained");
    assert_int_equal(resume(store, (struct device_ref){"b", NULL, 0}), 0);
    assert_int_equal(resume(store, (struct device_ref){"a", NULL, NO_GPU}), 1);
    assert_taken(store, NAMED, "");
    assert_int_equal(resume(store, (struct device_ref){"b", NULL, NO_GPU}), 1);
    store_close(store);
}

static void the_mix_counts_new_jobs_and_stays_bounded(void **state)
{
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "ann", NULL);
    const char *job = "jobs: [{name: j, share: 0.5, cpus: 2, model: [A100, H100]}]";
    for (const char *name = "pqq"; *name; name++)
        hold(scratch, store, text_format(scratch->arena, "name: %c\n%s", *name, job), PAIR, "a:0");
    struct seen_demands mix;
    READ(store_read_demands, store, &mix);
    assert_int_equal(mix.count, 1);
    assert_int_equal(mix.items[0].jobs, 2);
    assert_int_equal(mix.items[0].demand.share, 500);
    assert_int_equal(mix.items[0].demand.cpus, 2000);
    assert_string_equal(mix.items[0].demand.models.items[1], "H100");

    hold(scratch, store, "name: r\njobs: [{name: j, cpus: 700}, {name: k, cpus: 700}]", PAIR, NULL);
    READ(store_read_demands, store, &mix);
    assert_true(mix.count == 2 && mix.items[0].jobs == 2 && mix.items[1].jobs == 2);

    struct text many = {.arena = scratch->arena};
    text_add_string(&many, "name: many\njobs:\n");
    for (int i = 1; i <= 600; i++)
        text_add_format(&many, "- {name: j%d, cpus: %d}\n", i, i);
    hold(scratch, store, text_string(&many), PAIR, NULL);
    READ(store_read_demands, store, &mix);
    assert_int_equal(mix.count, 512);
    LIST_EACH (seen, &mix)
        assert_int_equal(seen->demand.models.count, 0);
    store_close(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_STORE_TEST(reading_makes_no_file),
        TEST_STORE_TEST(shares_memory_and_cpus_add_up),
        TEST_STORE_TEST(a_share_takes_memory_that_its_own_cluster_did_not_state),
        TEST_STORE_TEST(holds_follow_the_gpu),
        TEST_STORE_TEST(a_gpu_and_its_mig_instances_exclude_each_other),
        TEST_STORE_TEST(a_name_replaces_only_its_own_users_plan),
        TEST_STORE_TEST(a_hold_expires_for_readers_and_then_for_good),
        TEST_STORE_TEST(the_view_shows_an_expiry_that_nobody_has_recorded),
        TEST_STORE_TEST(live_processes_keep_a_hold),
        TEST_STORE_TEST(a_run_ends_its_placement_unless_that_is_a_held_plan),
        TEST_STORE_TEST(a_run_that_died_holds_nothing_but_a_held_plan),
        TEST_STORE_TEST(a_hold_is_reserved_then_running_then_idle),
        TEST_STORE_TEST(each_run_has_an_attempt_with_its_outcome),
        TEST_STORE_TEST(a_placement_never_takes_a_runs_id),
        TEST_STORE_TEST(a_run_that_was_released_by_force_is_remembered_until_it_ends),
        TEST_STORE_TEST(names_and_holds_belong_to_their_allocation),
        TEST_STORE_TEST(an_audit_inside_one_allocation_sees_the_end_of_another),
        TEST_STORE_TEST(a_hold_ends_with_its_allocations_time_limit),
        TEST_STORE_TEST(a_reservation_keeps_others_off_while_the_old_placement_is_held),
        TEST_STORE_TEST(a_reservation_dies_with_its_process),
        TEST_STORE_TEST(a_planner_learns_of_writes_since_it_read),
        TEST_STORE_TEST(drains_follow_the_gpu),
        TEST_STORE_TEST(the_mix_counts_new_jobs_and_stays_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
