// What `gpus` shows of one box, of a pool and of a described cluster.
#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "report/audit/gpus.h"
#include "tests/support/standin.h"

#define FORMAT(scratch, ...) text_format(((struct scratch *)(scratch))->arena, __VA_ARGS__)

static json_t *rows_of(struct scratch *scratch)
{
    return DPENGINE_JSON(scratch, "gpus", "-ojson");
}

// One column of every row, with "-" for null.
static const char *column(struct scratch *scratch, json_t *rows, const char *name)
{
    struct text text = {.arena = scratch->arena};
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *cell = json_at(rows, FORMAT(scratch, "%zu.%s", i, name));
        text_add_format(&text, "%s%s", i ? " " : "",
                        json_is_null(cell)     ? "-"
                        : json_is_string(cell) ? json_string_value(cell)
                                               : FORMAT(scratch, "%.15g", json_number_value(cell)));
    }
    return text_string(&text);
}

static void every_gpu_has_a_row_with_its_state(void **state)
{
    struct scratch *scratch = *state;
    const char *machine = "gpus 7 1024 none NVIDIA H100\nmig 6 512 3g.40gb\ngpu 5 lost\n";
    standin_present(scratch, machine);
    scratch_setenv(scratch, "CUDA_VISIBLE_DEVICES", "1");
    assert_status(DPENGINE(scratch, "plan", "--gpus=1", "--hold=4h", "--no-check"), 0);
    scratch_setenv(scratch, "CUDA_VISIBLE_DEVICES", "2");
    struct process run = DPENGINE_START(scratch, "run", "--gpus=1", "--no-check", "--db=other.db",
                                        "--", "sh", "-c", "echo up; exec sleep 600");
    scratch_await(scratch, run.out_path, "up");
    struct process waiter =
        DPENGINE_START(scratch, "run", "--gpus=1", "--no-check", "--wait", "--", "true");
    scratch_await(scratch, waiter.err_path, "waiting");
    assert_status(DPENGINE(scratch, "drain", "localhost:4", "--reason=fan"), 0);
    standin_present(scratch, FORMAT(scratch,
                                    "%sprocess 3 4194999 300 compute\ngpu 3 busy 87\n"
                                    "gpu 0 garbled-name\n",
                                    machine));
    struct stat before, after;
    stat(scratch->store, &before);

    json_t *rows = rows_of(scratch);
    assert_string_equal(column(scratch, rows, "state"),
                        "free held running busy drained faulty split free");
    assert_string_equal(column(scratch, rows, "physical"), "0 1 2 3 4 5 6 7");
    assert_string_equal(column(scratch, rows, "placement"), "- 1 1 - - - - -");
    assert_string_equal(column(scratch, rows, "utilisation"), "0 0 0 87 0 - - -");
    assert_string_equal(column(scratch, rows, "memory_used"), "0 0 0 314572800 0 - - 0");
    assert_int_equal(json_integer_at(rows, "7.memory"), 512 << 20);
    assert_int_equal(json_integer_at(rows, "0.waiting"), 1);
    assert_string_equal(json_text_at(rows, "2.command"), "sh -c 'echo up; exec sleep 600'");
    assert_string_equal(json_text_at(rows, "4.detail"), "fan");
    assert_contains(DPENGINE(scratch, "gpus", "-ocsv").out,
                    "host,physical,model,state,user,placement,memory_used,memory,utilisation,"
                    "idle_for,command,");
    const char *table = DPENGINE(scratch, "gpus").out;
    const char *parts[] = {"2 of 7 GPUs free, 1 run waiting", "no hold", "(process 4194999)",
                           "6:3g.40gb", "(3h 59m left"};
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        assert_contains(table, parts[i]);

    assert_string_equal(standin_calls(scratch), "");
    stat(scratch->store, &after);
    assert_memory_equal(&before.st_mtim, &after.st_mtim, sizeof after.st_mtim);
}

static void a_share_shows_each_holder(void **state)
{
    standin_present(*state, "gpus 1 1024 none H100\n");
    DPENGINE(*state, "plan", "--gpus=1", "--share=0.5", "--name=a", "--no-check");
    DPENGINE(*state, "plan", "--gpus=1", "--share=0.25", "--name=b", "--no-check", "--db=b.db");
    json_t *rows = rows_of(*state);
    assert_string_equal(column(*state, rows, "share"), "0.75");
    assert_int_equal(json_array_size(json_at(rows, "0.users")), 2);
    const char *table = DPENGINE(*state, "gpus").out;
    assert_contains(table, "0.5 ");
    assert_contains(table, "0.25 ");
}

static void a_command_stays_text_and_keeps_its_secrets(void **state)
{
    struct scratch *scratch = *state;
    const char *script = "exec -a $'=SUM\\e[2J' sh -c 'echo up; sleep 600; :' --api-key=hunter2";
    struct process process =
        program_start(scratch, (struct start){"bash", .arguments = ARGUMENTS("-c", script)});
    scratch_await(scratch, process.out_path, "up");
    standin_present(scratch,
                    FORMAT(scratch, "gpus 1 8 none A\nprocess 0 %d 1 compute\n", process.pid));
    assert_string_equal(json_text_at(rows_of(scratch), "0.command"),
                        "=SUM\033[2J -c echo up; sleep 600; : --api-key=<withheld>");
    assert_contains(DPENGINE(scratch, "gpus", "-ocsv").out, ",\"'=SUM");
    const char *table = DPENGINE(scratch, "gpus").out;
    assert_contains(table, "\\x1b");
    assert_null(strchr(table, '\033'));
    assert_null(scratch_read(scratch, scratch->store));
}

static void a_run_that_has_moved_keeps_its_command(void **state)
{
    standin_present(*state, "gpus 2 1024 none A\n");
    scratch_write(*state, "task",
                  "[ $DPENGINE_ATTEMPT = 0 ] || { echo up; exec sleep 600; }\n"
                  "echo gpu 0 flipped-bit >>$STANDIN_MACHINE; exit 3");
    struct process run =
        DPENGINE_START(*state, "run", "--gpus=1", "--restarts=1", "--", "sh", "task");
    scratch_await(*state, run.out_path, "up");
    assert_string_equal(json_text_at(rows_of(*state), "1.command"), "sh task");
    kill(run.pid, SIGTERM);
    program_wait(*state, run);
}

static void an_examples_hold_is_not_on_a_real_host_of_that_name(void **state)
{
    scratch_write(*state, "real.yaml", "hosts: [{names: n1, gpus: {count: 1}}]");
    scratch_write(*state, "job.yaml",
                  "{name: a, jobs: [{name: j}],"
                  " cluster: {example: true, hosts: [{names: n1, gpus: {count: 1}}]}}");
    assert_status(DPENGINE(*state, "plan", "job.yaml"), 0);
    assert_contains(DPENGINE(*state, "status").out, "on an example cluster");
    json_t *rows = DPENGINE_JSON(*state, "gpus", "--cluster", "real.yaml", "-o", "json");
    assert_string_equal(json_text_at(rows, "0.state"), "free");
    assert_true(json_is_null(json_at(rows, "0.placement")));
}

static void a_driver_that_fails_hides_no_holder(void **state)
{
    struct outcome none = DPENGINE(*state, "gpus");
    assert_status(none, 0);
    assert_contains(none.out, "has no NVIDIA driver");
    assert_int_equal(json_array_size(rows_of(*state)), 0);

    standin_present(*state, "gpus 2 8 none A\n");
    scratch_setenv(*state, "CUDA_VISIBLE_DEVICES", "1");
    DPENGINE(*state, "plan", "--gpus=1", "--no-check");
    standin_present(*state, "gpus 2 8 none A\nnvml-error 18\n");
    assert_contains(DPENGINE(*state, "gpus").out, "version mismatch");
    standin_present(*state, "gpus 2 8 none A\nnvml-hangs\n");
    scratch_setenv(*state, "DPENGINE_GPU_TIMEOUT", "1s");
    assert_string_equal(column(*state, rows_of(*state), "state"), "unknown held");
}

static void a_locked_store_hides_no_holder(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, "gpus 2 8 none A\n");
    DPENGINE(scratch, "plan", "--gpus=1", "--no-check");
    sqlite3 *db;
    sqlite3_open(scratch->store, &db);
    assert_int_equal(sqlite3_exec(db, "BEGIN EXCLUSIVE", NULL, NULL, NULL), SQLITE_OK);
    struct outcome outcome = DPENGINE(scratch, "gpus");
    sqlite3_close(db);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "gave up waiting for the store");
    assert_contains(outcome.out, "1 of 2 GPUs free");
}

static void a_described_cluster_shows_the_store_and_is_never_asked(void **state)
{
    scratch_write(*state, "cluster.yaml",
                  "hosts: [{names: 'gpu[1-2]', gpus: {count: 2, model: H100, memory: 80GiB}}]");
    scratch_write(*state, "job.yaml", "{name: j, jobs: [{name: a, hosts: gpu2, device: 'gpu:1'}]}");
    assert_status(DPENGINE(*state, "plan", "job.yaml", "--cluster=cluster.yaml"), 0);
    assert_status(DPENGINE(*state, "drain", "gpu1", "--reason=moving"), 0);
    json_t *rows = DPENGINE_JSON(*state, "gpus", "--cluster=cluster.yaml", "-ojson");
    assert_string_equal(column(*state, rows, "state"), "drained drained free held");
    assert_string_equal(column(*state, rows, "placement"), "- - - 1");
    assert_string_equal(column(*state, rows, "utilisation"), "- - - -");
    assert_string_equal(column(*state, rows, "memory_used"), "- - - -");
    assert_string_equal(column(*state, rows, "idle_for"), "- - - -");
    assert_null(scratch_read(*state, "launches"));
}

static void a_pool_shows_every_box_and_marks_a_silent_one(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, "gpus 2 8 none A\ngpu 1 busy 40\n");
    scratch_write(scratch, "lab2.dead", "");
    scratch_setenv(
        scratch, "DPENGINE_CLUSTER",
        scratch_write(scratch, "pool.yaml", "hosts: [{names: 'lab[1-2]', gpus: {count: 2}}]"));
    json_t *rows = rows_of(scratch);
    assert_string_equal(column(scratch, rows, "host"), "lab1 lab1 lab2 lab2");
    assert_string_equal(column(scratch, rows, "state"), "free free unreachable unreachable");
    assert_string_equal(column(scratch, rows, "utilisation"), "0 40 - -");
    assert_contains(DPENGINE(scratch, "gpus").out, "lab2 did not answer: ssh found no route");
}

static void it_tells_where_the_cluster_file_and_a_box_differ(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, "gpus 3 8 none A\n");
    const char *pool = FORMAT(scratch,
                              "hosts: [{names: lab1, visible: '0,2', gpus: {count: 3, uuids: [%s, "
                              "%s, GPU-11111111-1111-1111-1111-111111111111]}}]",
                              standin_uuid(scratch, 0), standin_uuid(scratch, 1));
    scratch_setenv(scratch, "DPENGINE_CLUSTER", scratch_write(scratch, "pool.yaml", pool));
    assert_string_equal(column(scratch, rows_of(scratch), "detail"),
                        "- left out of the cluster left out of the cluster");
    assert_contains(DPENGINE(scratch, "gpus").out, "lab1 no longer has the cluster file's GPU 2");
}

#define LONG \
    "a-name-that-goes-on-and-on-名前-and-on-and-on-and-on-and-on-and-on-and-on-and-on-and-on"

static struct box_rows crowded_box(const void *source, uint32_t index, struct arena *arena)
{
    (void)source;
    struct box_rows box = {LONG, index == 1 ? LONG " " LONG : NULL, .is_surveyed = true,
                           .has_driver = true, .waiting = 1000};
    for (int32_t i = 0; i < 16; i++) {
        struct gpu_row row = {i,
                              {LONG, .memory = UINT64_C(288) << 30, .mig_parent = NO_GPU},
                              GPU_ROW_RUNNING,
                              .memory_used = INT64_C(287) << 30,
                              100,
                              0,
                              9999999};
        LIST_ADD(
            arena, &row.users,
            (struct gpu_user){GPU_ROW_RUNNING, LONG, LONG, LONG, 1234567 + i / 8, .share = 125});
        LIST_ADD(arena, &box.gpus, row);
    }
    return box;
}

static void the_table_fits_any_screen(void **state)
{
    struct arena *arena = ((struct scratch *)*state)->arena;
    const struct {
        uint32_t boxes, width, lines;
        const char *part;
    } cases[] = {{3, 0, 200, "\n 15 "},       {3, 80, 24, "\n8-15 "},
                 {10, 120, 24, "16 running"}, {5000, 80, 24, "… and 4,977 more hosts"},
                 {1, 40, 24, "running"},      {1, 3, 1, ""}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct terminal terminal = {fopen(scratch_path(*state, "table"), "w"),
                                    .width = cases[i].width};
        report_gpus_table(arena, &terminal,
                          &(struct gpu_listing){cases[i].boxes, .box = crowded_box},
                          cases[i].lines);
        fclose(terminal.file);
        char *rest = text_format(arena, "%s", scratch_read(*state, "table"));
        assert_contains(rest, cases[i].part);
        uint32_t lines = 0;
        for (const char *line; (line = strsep(&rest, "\n")) && *line; lines++)
            assert_in_range(terminal_text_width(line), 1, cases[i].width ? cases[i].width : 80);
        assert_in_range(lines, 1, cases[i].lines);
    }
}

// A watch starts NVML once while CUDA is in use, and leaves it alone while it is not.
static void a_watch_lets_unused_gpus_sleep(void **state)
{
    struct scratch *scratch = *state;
    standin_present(scratch, "gpus 1 8 none A\nlog-nvml\n");
    scratch_write(scratch, "sys/module/nvidia_uvm/refcnt", "0\n");
    struct process watch = DPENGINE_START(scratch, "gpus", "--watch=1s", "-ocsv");
    scratch_await(scratch, watch.out_path, "Z\n");
    standin_present(scratch, "gpus 1 8 none A\nlog-nvml\nprocess 0 4194999 1 compute\n");
    for (size_t length = strlen(scratch_read(scratch, watch.out_path)), tries = 3000;
         strlen(scratch_read(scratch, watch.out_path)) == length && tries--;)
        usleep(10000);
    assert_null(strstr(scratch_read(scratch, watch.out_path), "busy"));
    scratch_write(scratch, "sys/module/nvidia_uvm/refcnt", "2\n");
    scratch_await(scratch, watch.out_path, "busy");
    standin_present(scratch, "gpus 1 8 none A\nlog-nvml\ngpu 0 busy 77\n");
    scratch_await(scratch, watch.out_path, ",77,");
    assert_string_equal(standin_calls(scratch), "");
    assert_null(strstr(scratch_read(scratch, watch.out_path), "\nhost,"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_gpu_has_a_row_with_its_state),
        SCRATCH_TEST(a_share_shows_each_holder),
        SCRATCH_TEST(a_command_stays_text_and_keeps_its_secrets),
        SCRATCH_TEST(a_run_that_has_moved_keeps_its_command),
        SCRATCH_TEST(an_examples_hold_is_not_on_a_real_host_of_that_name),
        SCRATCH_TEST(a_driver_that_fails_hides_no_holder),
        SCRATCH_TEST(a_locked_store_hides_no_holder),
        SCRATCH_TEST(a_described_cluster_shows_the_store_and_is_never_asked),
        SCRATCH_TEST(a_pool_shows_every_box_and_marks_a_silent_one),
        SCRATCH_TEST(it_tells_where_the_cluster_file_and_a_box_differ),
        SCRATCH_TEST(the_table_fits_any_screen),
        SCRATCH_TEST(a_watch_lets_unused_gpus_sleep),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
