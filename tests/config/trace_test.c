#include <inttypes.h>

#include "config/trace.h"
#include "tests/support/test.h"

// Each job as "name tasks x gpus share memory cpus host_memory models submit+duration;", or the
// error as "line:column: message".
static const char *jobs_of(struct arena *arena, const char *text)
{
    struct source source = {"t.csv", text, strlen(text)};
    struct error error = {.arena = arena};
    struct trace trace;
    if (!trace_read(arena, &source, &trace, &error))
        return text_format(arena, "%u:%u: %s", error.place.line, error.place.column, error.message);
    struct text out = {.arena = arena};
    LIST_EACH (job, &trace.jobs) {
        const struct demand *size = &trace.sizes.items[job->size];
        text_add_format(
            &out, "%s %ux%u %u %" PRIu64 " %" PRIu64 " %" PRIu64 " [%s] %" PRId64 "+%" PRId64 ";",
            job->name, size->tasks, size->gpus, size->share, size->memory, size->cpus,
            size->host_memory, text_join(arena, &size->models, "/"), job->submit,
            job->duration == NEVER ? -1 : job->duration);
    }
    return text_string(&out);
}

static void columns_have_defaults(void **state)
{
    (void)state;
    struct arena arena = {0};
    assert_string_equal(jobs_of(&arena, "gpus\n"), "");
    assert_contains(jobs_of(&arena, "gpus,duration\n1,1.5E+05\n"), "+150000000;");
    assert_contains(jobs_of(&arena, "gpus,submit\n1,1798877000.123456\n"), " 1798877000123+-1;");
    assert_string_equal(jobs_of(&arena, "gpus\n2\n0\n"),
                        "job1 1x2 1000 0 0 0 [] 0+-1;job2 1x0 0 0 0 0 [] 0+-1;");
    assert_string_equal(jobs_of(&arena, "gpus,share,model,host_memory,duration\n0,0,T4,0,0\n"),
                        "job1 1x0 0 0 0 0 [] 0+0;");
    arena_free(&arena);
}

static void spreadsheets_give_the_same_jobs(void **state)
{
    (void)state;
    static const char *const forms[] = {
        "name,gpus,tasks,share,memory,cpus,host_memory,model,submit,duration\na,2,3,0.25,1KiB,1.5,"
        "1.5KiB,T4|A10,1200.5,86400\n",
        "Jobs;;\n\nName;GPUs;Tasks;Share;Memory;CPUs;Host "
        "Memory;Model;Submit;Duration;\n;;\na;2;3;0,25;1 kib;1,500;1,5KiB;T4|A10;1.200,5;86.400;\n",
        "user,duration,submit,model,host-memory,cpus,memory,share,tasks,gpus,name\nann,\"86,400\","
        "\"1,200.5\",|T4||A10,1.5KiB,1.5,1KiB,25%,3.0,2.00,a\n",
        "name\tgpus\ttasks\tshare\tmemory\tcpus\thost_memory\tmodel\tsubmit\tduration\na\t2\t3\t0,"
        "25\t1KiB\t1,500\t1,5KiB\tT4|A10\t1200,5\t86400",
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        assert_string_equal(jobs_of(&arena, forms[i]),
                            "a 3x2 250 1024 1500 1536 [T4/A10] 1200500+86400000;");
    arena_free(&arena);
}

static void computed_cells_are_read_to_a_thousandth(void **state)
{
    (void)state;
    struct arena arena = {0};
    assert_contains(jobs_of(&arena, "gpus,share\n1,0.666666666666667\n"), "1x1 666 ");
    assert_contains(jobs_of(&arena, "gpus;share\n1;33,33%\n"), "1x1 333 ");
    assert_contains(jobs_of(&arena, "gpus,share,cpus\n1,0.29999999999999993,3.1520000000000001\n"),
                    "1x1 300 0 3152 ");
    assert_contains(jobs_of(&arena, "gpus,share\n1,0.0004\n"), "a share is from 0.001 to 1");
    assert_contains(jobs_of(&arena, "gpus,share\n1,0.04%\n"), "a share is from 0.001 to 1");
    arena_free(&arena);
}

static void a_later_number_tells_thousands_from_decimals(void **state)
{
    (void)state;
    struct arena arena = {0};
    assert_contains(jobs_of(&arena, "gpus;duration\n1;3.600\n1;0,5\n"), "+3600000;");
    assert_contains(jobs_of(&arena, "gpus;duration\n1;3.600\n1;0.5\n"), "+3600;");
    assert_contains(jobs_of(&arena, "gpus,duration\n1,\"3,600\"\n1,\"0,5\"\n"), "+3600;");
    arena_free(&arena);
}

static void public_traces_are_read_as_they_are_published(void **state)
{
    (void)state;
    struct arena arena = {0};
    assert_string_equal(
        jobs_of(&arena, "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,qos,creation_time,"
                        "deletion_time,scheduled_time\n"
                        "ran,3152,1,1,460,T4|P100,LS,10,100,30\npending,500,0,0,0,,BE,10,100,\n"),
        "ran 1x1 460 0 3152 1048576 [T4/P100] 10000+70000;pending 1x0 0 0 500 0 [] 10000+90000;");
    assert_string_equal(jobs_of(&arena, "job_id,submission_time,duration,num_gpu\nc,9,100,16\n"),
                        "c 1x16 1000 0 0 0 [] 9000+100000;");
    assert_string_equal(jobs_of(&arena, "job_id,name,num_gpu,gpus\n7,c,16,8\n"),
                        "c 1x8 1000 0 0 0 [] 0+-1;");
    assert_contains(jobs_of(&arena, "num_gpu,gpu_milli\n1,1001\n"),
                    "2:3: gpu_milli is from 1 to 1000");
    assert_contains(jobs_of(&arena, "num_gpu,creation_time,deletion_time\n1,5,4\n"),
                    "2:5: this job ends before");
    arena_free(&arena);
}

static void a_row_of_totals_is_not_a_job(void **state)
{
    (void)state;
    static const char *const totals[] = {"Total,3,1.5",   "TOTAL:,,", "Grand total,3,",
                                         "Total GPUs,2,", "Sum,3,",   ",3,",
                                         ",Total,1.5"};
    static const char *const jobs[][2] = {{"sum,1,", ";sum 1x1"},
                                          {",2,", ";job3 1x2"},
                                          {"totally,3,", ";totally 1x3"},
                                          {"total-loss,3,", ";total-loss 1x3"}};
    static const char start[] = "name,gpus,share\na,1,0.5\nb,2,1\n";
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(totals); i++)
        assert_string_equal(jobs_of(&arena, text_format(&arena, "%s%s\n", start, totals[i])),
                            jobs_of(&arena, start));
    for (size_t i = 0; i < COUNT_OF(jobs); i++)
        assert_contains(jobs_of(&arena, text_format(&arena, "%s%s\n", start, jobs[i][0])),
                        jobs[i][1]);
    assert_contains(jobs_of(&arena, "gpus\n1\n1\n2\n"), "job3 1x2");
    arena_free(&arena);
}

static void faults_are_named_by_their_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "0:0: the trace is empty"},
        {"1,2\n3,4\n", "1:1: the trace has no header"},
        {"name,gpu\na,1\n", "1:6: unknown column \"gpu\""},
        {"gpus,duraton\n1,5\n", "1:6: unknown column \"duraton\""},
        {"gpus,GPUs\n1,1\n", "1:6: the column \"gpus\" is repeated"},
        {"name,gpus\na,1\n\nb\n", "4:2: this job has no \"gpus\""},
        {"gpus\n1\n-1\n", "3:1:"},
        {"gpus\n1.5\n", "2:1:"},
        {"gpus,tasks\n1,0\n", "2:3:"},
        {"gpus,tasks\n8,4194304\n", "2:3: a job may have at most"},
        {"gpus,share\n1,0\n", "2:3: a share is from 0.001 to 1"},
        {"gpus,share\n1,50\n", "2:3: a share is from 0.001 to 1"},
        {"gpus,share\n1,0,5\n", "2:5: this row has 3 fields"},
        {"gpus,host_memory\n1,64\n", "2:3:"},
        {"gpus,submit\n1,monday\n", "2:3:"},
        {"gpus\tcpus\n1\t1,500\n", "2:3: the \",\" in \"1,500\" could mark"},
        {"gpus;duration\n1;3.600\n", "2:3: the \".\" in \"3.600\" could mark"},
        {"gpus;cpus\n1;0.5\n1;0,5\n", "3:3: \"0,5\" has another decimal mark"},
        {"gpus,duration\n1,4000000000000000\n", "2:3:"},
        {"gpus,duration\n1,999999999999999\n1,999999999999999\n1,999999999999999\n1,"
         "999999999999999\n1,999999999999999\n",
         "6:3: the durations add up"},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(jobs_of(&arena, cases[i][0]), cases[i][1]);
    assert_contains(jobs_of(&arena, text_format(&arena, "gpus,model\n1,%01025d\n", 0)),
                    "2:3: this list of models is too long");
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(public_traces_are_read_as_they_are_published),
        cmocka_unit_test(a_row_of_totals_is_not_a_job),
        cmocka_unit_test(columns_have_defaults),
        cmocka_unit_test(spreadsheets_give_the_same_jobs),
        cmocka_unit_test(computed_cells_are_read_to_a_thousandth),
        cmocka_unit_test(a_later_number_tells_thousands_from_decimals),
        cmocka_unit_test(faults_are_named_by_their_line)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
