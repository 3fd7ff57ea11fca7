// `plan`, `check` and `status` give one answer to what is taken.
#include <sys/utsname.h>

#include "tests/launch/fixtures.h"
#include "tests/support/standin.h"

static void take_gpu(struct scratch *scratch, const char *store, const char *gpu)
{
    scratch_setenv(scratch, "CUDA_VISIBLE_DEVICES", gpu);
    struct process run =
        DPENGINE_START(scratch, "run", "--db", store, "--gpus", "1", "--", "sh", "-c", HOLD);
    scratch_await(scratch, run.out_path, "got");
}

static const char *columns_of(struct scratch *scratch, struct outcome outcome, const char *script)
{
    assert_status(outcome, 0);
    scratch_write(scratch, "rows.csv", outcome.out);
    return program_run(scratch, (struct start){.program = "sqlite3",
                                               .arguments = ARGUMENTS(
                                                   ":memory:", ".import --csv rows.csv t", script)})
        .out;
}

static void every_kind_of_holder_is_seen_by_every_command(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, "gpus 6 81559 none NVIDIA H100 80GB HBM3\nprocess 3 1 900 compute\n");
    scratch_write(scratch, "held.yaml", "name: held\njobs: [{name: w, device: 'gpu:0'}]\n");
    assert_status(DPENGINE(scratch, "plan", "held.yaml"), 0);
    take_gpu(scratch, scratch->store, "1");
    take_gpu(scratch, "other.db", "2");
    assert_status(DPENGINE(scratch, "drain", "localhost:4", "--reason", "fan"), 0);
    scratch_setenv(scratch, "CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5");

    assert_string_equal(columns_of(scratch, DPENGINE(scratch, "status", "-o", "csv"),
                                   "select substr(devices, -1), state from t order by 1"),
                        "0|held\n1|running\n2|running\n3|busy\n4|drained\n");
    assert_string_equal(columns_of(scratch, DPENGINE(scratch, "check", "-o", "csv"),
                                   "select distinct physical from t where result = 'passed'"
                                   " and physical <> ''"),
                        "5\n");
    scratch_write(scratch, "two.yaml", "name: two\njobs: [{name: w, tasks: 2}]\n");
    assert_status(DPENGINE(scratch, "plan", "two.yaml"), 3);
    scratch_write(scratch, "one.yaml", "name: one\njobs: [{name: w}]\n");
    assert_string_equal(columns_of(scratch, DPENGINE(scratch, "plan", "one.yaml", "-o", "csv"),
                                   "select physical from t"),
                        "5\n");
}

// A cluster file that states no UUIDs, so that only the host's name and the index identify a GPU.
static void describe_this_machine(struct scratch *scratch, const char *file, const char *domain)
{
    struct utsname system;
    assert_int_equal(uname(&system), 0);
    scratch_write(scratch, file,
                  text_format(scratch->arena, "hosts: [{names: '%.*s%s', gpus: {count: 2}}]\n",
                              (int)strcspn(system.nodename, "."), system.nodename, domain));
}

#define RUN(store, cluster, gpus) \
    "run", "--db", store, "--cluster", cluster, "--no-check", "--gpus", gpus

static void leases_and_the_queue_know_a_host_with_or_without_its_domain(void **state)
{
    struct scratch *scratch = *state;
    describe_this_machine(scratch, "short.yaml", "");
    describe_this_machine(scratch, "long.yaml", ".example.org");
    struct process holder =
        DPENGINE_START(scratch, RUN("a.db", "long.yaml", "1"), "--", "sh", "-c", HOLD);
    scratch_await(scratch, holder.out_path, "got 0.");
    assert_status(DPENGINE(scratch, RUN("b.db", "short.yaml", "2"), "--", "true"), 125);

    struct process waiter =
        DPENGINE_START(scratch, RUN("c.db", "long.yaml", "2"), "--wait", "--", "true");
    scratch_await(scratch, waiter.err_path, "waiting for room");
    struct outcome jumper = DPENGINE(scratch, RUN("b.db", "short.yaml", "1"), "--", "true");
    assert_status(jumper, 125);
    assert_contains(jumper.err, "kept for 1 earlier run");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        BOX_TEST(every_kind_of_holder_is_seen_by_every_command),
        BOX_TEST(leases_and_the_queue_know_a_host_with_or_without_its_domain),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
