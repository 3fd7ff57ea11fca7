// `plan` and `show` from end to end, on described clusters.
#include <fcntl.h>
#include <unistd.h>

#include "tests/support/program.h"
#include "workflow/context.h"

static const char cluster[] = "levels: [rack]\n"
                              "defaults: {gpus: {count: 4, memory: 80GiB, nvlink: all}}\n"
                              "hosts:\n"
                              "  - {names: 'n[1-3]', at: {rack: a}}\n"
                              "  - {names: 'n[4-6]', at: {rack: b}}\n";

// A request for whole hosts of the cluster above.
static const char *request(struct scratch *scratch, const char *name, int hosts)
{
    scratch_write(scratch, "in/cluster.yaml", cluster);
    return scratch_write(scratch, text_format(scratch->arena, "in/%s-%d.yaml", name, hosts),
                         text_format(scratch->arena,
                                     "name: %s\ncluster: cluster.yaml\njobs:\n"
                                     "  - name: w\n    mesh: {shape: [%d, 4], axes: [dp, tp], "
                                     "within: {tp: host}}\n",
                                     name, hosts));
}

static const char *held(struct scratch *scratch)
{
    return scratch_sql(scratch, "SELECT group_concat(id) FROM placements WHERE ended_at IS NULL");
}

static const char *hosts_of(struct scratch *scratch, int id)
{
    return scratch_sql(scratch, text_format(scratch->arena,
                                            "SELECT group_concat(host) FROM (SELECT host FROM "
                                            "assignments WHERE placement_id = %d AND rank %% 4 = 0 "
                                            "ORDER BY rank)",
                                            id));
}

static void a_cluster_inside_requests_is_stored_once(void **state)
{
    struct scratch *scratch = *state;
    struct text hosts = {.arena = scratch->arena};
    for (int host = 0; host < 50; host++)
        text_add_format(&hosts, "%s{\"names\": \"h%d\"}", host ? ", " : "", host);
    for (int i = 0; i < 6; i++) {
        const char *typed =
            text_format(scratch->arena,
                        i % 2 ? "name: a%d\ncluster:\n  # ours\n  hosts: [%s]\njobs: [{name: j}]\n"
                              : "{\"name\": \"b%d\", \"cluster\": {\"hosts\": [%s]}, \"jobs\": "
                                "[{\"name\": \"j\"}]}",
                        i, text_string(&hosts));
        const char *id = text_format(scratch->arena, "%d", i + 1);
        assert_status(DPENGINE(scratch, "plan", scratch_write(scratch, "job.yaml", typed)), 0);
        assert_string_equal(DPENGINE(scratch, "show", id, "--request").out, typed);
        assert_string_equal(
            scratch_sql(scratch, "SELECT request FROM placements ORDER BY id DESC LIMIT 1"),
            text_format(scratch->arena, "%s\n", typed));
    }
    assert_string_equal(
        scratch_sql(scratch, "SELECT count(*) FROM document WHERE instr(text, 'h49')"), "2\n");
    assert_string_equal(scratch_sql(scratch, "SELECT count(DISTINCT host_list) FROM placement"),
                        "1\n");
}

static void a_plan_is_shown_again_after_its_files_are_gone(void **state)
{
    struct scratch *scratch = *state;
    const char *path = request(scratch, "a", 2), *typed = scratch_read(scratch, path);
    struct outcome planned = DPENGINE(scratch, "plan", path, "-o", "JSON");
    json_t *plan = outcome_json(scratch, planned);
    assert_int_equal(json_integer_at(plan, "id"), 1);
    assert_int_equal(json_integer_at(plan, "cost"), 4 * 16 + 2 * 4 * 10);
    assert_string_equal(json_text_at(plan, "assignments.7.host"), "n2");
    assert_string_equal(json_text_at(plan, "assignments.7.check"), "unchecked");
    assert_string_equal(planned.err, "");

    assert_int_equal(unlink(path) + unlink(scratch_path(scratch, "in/cluster.yaml")), 0);
    assert_string_equal(DPENGINE(scratch, "show", "1", "-o", "json").out, planned.out);
    assert_string_equal(DPENGINE(scratch, "show", "a", "--request").out, typed);

    scratch_write(scratch, "kept.yaml", DPENGINE(scratch, "show", "a", "--cluster").out);
    struct start again = {.arguments = ARGUMENTS("plan", "-", "--cluster", "kept.yaml", "--db",
                                                 "other.db", "-o", "json"),
                          .input = typed};
    assert_string_equal(program_run(scratch, again).out, planned.out);

    assert_status(DPENGINE(scratch, "show", "2"), 2);
    assert_status(DPENGINE(scratch, "show", "1", "--request", "-o", "json"), 2);
}

static void one_rank_is_looked_up(void **state)
{
    struct scratch *scratch = *state;
    assert_status(DPENGINE(scratch, "plan", request(scratch, "a", 2)), 0);
    json_t *rows = DPENGINE_JSON(scratch, "show", "a", "--rank", "6", "--job", "w", "-o", "json");
    assert_int_equal(json_array_size(rows), 1);
    assert_string_equal(json_text_at(rows, "0.host"), "n2");
    assert_int_equal(json_integer_at(rows, "0.physical"), 2);
    assert_status(DPENGINE(scratch, "show", "a", "--rank", "8"), 2);
    assert_status(DPENGINE(scratch, "show", "a", "--rank", "0", "--job", "v"), 2);
    assert_status(DPENGINE(scratch, "show", "a", "--job", "w"), 2);
}

static void a_dry_run_reads_the_store_and_writes_nothing(void **state)
{
    struct scratch *scratch = *state;
    json_t *plan = DPENGINE_JSON(scratch, "plan", request(scratch, "a", 3), "--dry-run", "-ojson");
    assert_true(json_is_null(json_at(plan, "id")));
    assert_status(DPENGINE(scratch, "plan", request(scratch, "a", 7), "--dry-run"), 3);
    assert_null(scratch_read(scratch, scratch->store));

    assert_status(DPENGINE(scratch, "plan", request(scratch, "a", 3)), 0);
    const char *before = scratch_sql(scratch, ".sha3sum");
    plan = DPENGINE_JSON(scratch, "plan", request(scratch, "b", 3), "--dry-run", "-ojson");
    assert_string_equal(json_text_at(plan, "assignments.0.host"), "n4");
    assert_status(DPENGINE(scratch, "plan", request(scratch, "a", 1), "--dry-run"), 0);
    assert_string_equal(scratch_sql(scratch, ".sha3sum"), before);
}

static void bad_input_writes_nothing(void **state)
{
    struct scratch *scratch = *state;
    static const struct {
        const char *text, *wanted;
    } requests[] = {
        {"name: a\njobs: [{name: w, taks: 2}]\n", "\"tasks\""},
        {"name: a\ncluster: absent.yaml\njobs: [{name: w}]\n", "job.yaml:2:10"},
        {"name: a\njobs: [{name: w, device: cpu}]\nrules: [{match: '/job:w', device: gpu}]\n",
         "incompatible types"},
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        scratch_write(scratch, "job.yaml", requests[i].text);
        struct outcome outcome = DPENGINE(scratch, "plan", "job.yaml");
        assert_status(outcome, 2);
        assert_string_equal(outcome.out, "");
        assert_contains(outcome.err, requests[i].wanted);
    }
    assert_contains(DPENGINE(scratch, "plan", "-", "--cluster", "-").err, "cannot both");
    assert_null(scratch_read(scratch, scratch->store));
}

static void a_refusal_is_explained_and_recorded(void **state)
{
    struct scratch *scratch = *state;
    assert_status(DPENGINE(scratch, "plan", request(scratch, "a", 4)), 0);
    struct outcome refused = DPENGINE(scratch, "plan", request(scratch, "b", 3));
    assert_status(refused, 3);
    assert_string_equal(refused.out, "");
    assert_contains(refused.err, "placement 1");
    assert_contains(scratch_sql(scratch, "SELECT detail FROM events WHERE kind = 'refused'"),
                    "placement 1");
    assert_string_equal(held(scratch), "1\n");

    assert_status(DPENGINE(scratch, "release", "a"), 0);
    assert_status(DPENGINE(scratch, "plan", request(scratch, "b", 3)), 0);
}

static void a_replacement_moves_only_what_it_must(void **state)
{
    struct scratch *scratch = *state;
    assert_status(DPENGINE(scratch, "plan", request(scratch, "a", 2)), 0);
    struct outcome same = DPENGINE(scratch, "plan", request(scratch, "a", 2), "-o", "csv");
    assert_contains(same.err, "placement 2 replaces 1");
    assert_string_equal(hosts_of(scratch, 2), "n1,n2\n");

    assert_status(DPENGINE(scratch, "drain", "n1", "--reason", "fan"), 0);
    assert_status(DPENGINE(scratch, "plan", request(scratch, "a", 2)), 0);
    assert_string_equal(hosts_of(scratch, 3), "n3,n2\n");
    assert_status(DPENGINE(scratch, "plan", request(scratch, "a", 3)), 0);
    assert_string_equal(hosts_of(scratch, 4), "n3,n2,n4\n");
    assert_status(DPENGINE(scratch, "plan", request(scratch, "a", 3), "--fresh"), 0);
    assert_string_equal(hosts_of(scratch, 5), "n4,n5,n6\n");
    assert_string_equal(held(scratch), "5\n");
}

static void a_replacement_that_does_not_fit_leaves_the_old_one(void **state)
{
    struct scratch *scratch = *state;
    assert_status(DPENGINE(scratch, "plan", request(scratch, "other", 1)), 0);
    assert_status(DPENGINE(scratch, "plan", request(scratch, "a", 4)), 0);
    struct outcome refused = DPENGINE(scratch, "plan", request(scratch, "a", 6));
    assert_status(refused, 3);
    assert_contains(refused.err, "placement 2 is still held");
    assert_string_equal(held(scratch), "1,2\n");
    assert_status(DPENGINE(scratch, "plan", request(scratch, "a", 5)), 0);
}

static struct outcome plan_into(struct scratch *scratch, int output)
{
    struct start start = {.arguments = ARGUMENTS("plan", request(scratch, "a", 6)),
                          .output_fd = output};
    struct outcome outcome = program_run(scratch, start);
    close(output);
    assert_status(outcome, 1);
    return outcome;
}

static void lost_output_leaves_no_hold_untold(void **state)
{
    struct scratch *scratch = *state;
    int ends[2];
    assert_int_equal(pipe2(ends, O_CLOEXEC), 0);
    close(ends[0]);
    assert_contains(plan_into(scratch, ends[1]).err, "Broken pipe");
    assert_contains(plan_into(scratch, open("/dev/full", O_WRONLY)).err, "No space left");
    struct start closed = {.program = "sh",
                           .arguments = ARGUMENTS("-c", "\"$0\" plan \"$1\" >&-", scratch->program,
                                                  request(scratch, "a", 6))};
    assert_status(program_run(scratch, closed), 1);
    assert_string_equal(scratch_sql(scratch, "SELECT group_concat(end_reason) FROM placements"),
                        "unreported,unreported,unreported\n");

    assert_status(DPENGINE(scratch, "plan", request(scratch, "a", 6)), 0);
    assert_contains(plan_into(scratch, open("/dev/full", O_WRONLY)).err,
                    "placement 5 has replaced 4");
    assert_string_equal(held(scratch), "5\n");
}

static void visibility_applies_to_this_machine_and_is_kept(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "job.yaml",
                  "name: a\n"
                  "cluster: {defaults: {gpus: {count: 4}}, hosts: [{names: 'localhost,far'}]}\n"
                  "jobs:\n"
                  "  - {name: here, hosts: localhost, device: 'gpu:0'}\n"
                  "  - {name: there, hosts: far, device: 'gpu:0'}\n");
    scratch_setenv(scratch, "CUDA_VISIBLE_DEVICES", "0-3");
    assert_status(DPENGINE(scratch, "plan", "job.yaml", "--no-check"), 2);

    scratch_setenv(scratch, "CUDA_VISIBLE_DEVICES", "3,1");
    struct outcome planned = DPENGINE(scratch, "plan", "job.yaml", "--no-check", "-o", "json");
    json_t *plan = outcome_json(scratch, planned);
    assert_string_equal(json_text_at(plan, "assignments.0.host"), this_host_name(scratch->arena));
    assert_int_equal(json_integer_at(plan, "assignments.0.physical"), 3);
    assert_int_equal(json_integer_at(plan, "assignments.1.physical"), 0);

    scratch_setenv(scratch, "CUDA_VISIBLE_DEVICES", "2");
    assert_string_equal(DPENGINE(scratch, "show", "a", "-o", "json").out, planned.out);
}

static void with_no_gpu_in_sight_the_cpu_is_used_and_checked(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "job.yaml", "name: a\njobs: [{name: w, tasks: 2}]\n");
    scratch_setenv(scratch, "CUDA_VISIBLE_DEVICES", "");
    struct outcome outcome = DPENGINE(scratch, "plan", "job.yaml", "-o", "json");
    json_t *plan = outcome_json(scratch, outcome);
    assert_string_equal(json_text_at(plan, "assignments.1.type"), "CPU");
    assert_string_equal(json_text_at(plan, "assignments.1.check"), "passed");
    assert_contains(outcome.err, "CPU");
    assert_string_equal(DPENGINE(scratch, "show", "a", "-o", "json").out, outcome.out);

    plan = DPENGINE_JSON(scratch, "plan", "job.yaml", "--no-check", "-o", "json");
    assert_string_equal(json_text_at(plan, "assignments.1.check"), "unchecked");
}

static void gpus_that_this_machine_lacks_hold_and_drain_nothing(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "job.yaml",
                  "name: a\ncluster: {hosts: [{names: localhost, gpus: {count: 200}}]}\n"
                  "jobs: [{name: w}]\n");
    struct outcome outcome = DPENGINE(scratch, "plan", "job.yaml");
    assert_status(outcome, 4);
    assert_contains(outcome.err, "200 GPUs");
    assert_string_equal(scratch_sql(scratch, "SELECT count(*) FROM placements"), "0\n");
    assert_string_equal(scratch_sql(scratch, "SELECT kind FROM events"), "refused\n");
    assert_status(DPENGINE(scratch, "plan", "job.yaml", "--dry-run"), 0);
}

static void secrets_are_not_stored(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "job.yaml",
                  "name: a\ncluster: {hosts: [{names: far}]}\n"
                  "jobs: [{name: w, env: {TOKEN: hunter2}}]\n");
    struct outcome planned = DPENGINE(scratch, "plan", "job.yaml", "-o", "json");
    assert_status(planned, 0);
    assert_string_equal(DPENGINE(scratch, "show", "a", "-o", "json").out, planned.out);
    assert_contains(DPENGINE(scratch, "show", "a", "--request").out, "TOKEN");
    struct start search = {.program = "grep", .arguments = ARGUMENTS("hunter2", scratch->store)};
    assert_status(program_run(scratch, search), 1);
}

static void the_store_is_the_first_that_is_named(void **state)
{
    struct scratch *scratch = *state;
    const char *path = request(scratch, "a", 1);
    assert_status(DPENGINE(scratch, "plan", path, "--db=~/né w/option.db"), 0);
    assert_non_null(scratch_read(scratch, "né w/option.db"));
    assert_null(scratch_read(scratch, scratch->store));
    if (access("/var/lib/dpengine", F_OK) == 0)
        skip();

    scratch_setenv(scratch, "DPENGINE_DB", "");
    scratch_setenv(scratch, "XDG_STATE_HOME", scratch_path(scratch, "state"));
    assert_status(DPENGINE(scratch, "plan", path), 0);
    assert_non_null(scratch_read(scratch, "state/dpengine/placements.db"));
    scratch_setenv(scratch, "XDG_STATE_HOME", "relative");
    assert_status(DPENGINE(scratch, "plan", path), 0);
    assert_non_null(scratch_read(scratch, ".local/state/dpengine/placements.db"));
}

static void the_debug_trace_goes_to_standard_error_and_changes_nothing(void **state)
{
    struct scratch *scratch = *state;
    scratch_write(scratch, "job.yaml",
                  "name: x\ncluster: {hosts: [{names: 'n[1-4]', gpus: {count: 8, nvlink: all}}]}\n"
                  "jobs: [{name: w, mesh: {shape: [4, 5]}}]\n");
    struct outcome plain = DPENGINE(scratch, "plan", "job.yaml", "--dry-run", "-o", "json");
    assert_string_equal(plain.err, "");
    scratch_setenv(scratch, "DPENGINE_DEBUG", "1");
    struct outcome traced = DPENGINE(scratch, "plan", "job.yaml", "--dry-run", "-o", "json");
    assert_string_equal(traced.out, plain.out);
    assert_contains(traced.err, "solver: result: job by job won");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(a_cluster_inside_requests_is_stored_once),
        SCRATCH_TEST(a_plan_is_shown_again_after_its_files_are_gone),
        SCRATCH_TEST(one_rank_is_looked_up),
        SCRATCH_TEST(a_dry_run_reads_the_store_and_writes_nothing),
        SCRATCH_TEST(bad_input_writes_nothing),
        SCRATCH_TEST(a_refusal_is_explained_and_recorded),
        SCRATCH_TEST(a_replacement_moves_only_what_it_must),
        SCRATCH_TEST(a_replacement_that_does_not_fit_leaves_the_old_one),
        SCRATCH_TEST(lost_output_leaves_no_hold_untold),
        SCRATCH_TEST(visibility_applies_to_this_machine_and_is_kept),
        SCRATCH_TEST(with_no_gpu_in_sight_the_cpu_is_used_and_checked),
        SCRATCH_TEST(gpus_that_this_machine_lacks_hold_and_drain_nothing),
        SCRATCH_TEST(secrets_are_not_stored),
        SCRATCH_TEST(the_store_is_the_first_that_is_named),
        SCRATCH_TEST(the_debug_trace_goes_to_standard_error_and_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
