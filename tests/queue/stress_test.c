// Runs of many kinds come at random, and some are killed, suspended or time out, while GPUs are
// drained and held. STRESS_SEED and STRESS_RUNS choose another history, or a longer one.
#include "base/random.h"
#include "tests/queue/lab.h"

// The tasks themselves find a GPU that is booked twice: each locks the halves that it was given,
// and the kernel frees those however it ends.
static const char task[] = "for gpu in ${CUDA_VISIBLE_DEVICES//,/ }; do\n"
                           "    wanted=$1\n"
                           "    for half in a b; do\n"
                           "        exec {file}<half$gpu$half\n"
                           "        ((wanted)) && flock -n $file && ((wanted--))\n"
                           "    done\n"
                           "    ((wanted)) && echo \"GPU $gpu is booked twice\" >>order\n"
                           "done\n"
                           "echo got $CUDA_VISIBLE_DEVICES\n"
                           "sleep $2\n";

static const struct kind {
    const char *options;
    int halves;        // of each GPU
    const char *never; // the GPUs that do not suit it
} kinds[] = {
    {"--gpus 1", 2, ""},
    {"--gpus 1", 2, ""},
    {"--gpus 2", 2, ""},
    {"--gpus 4", 2, ""},
    {"--gpus 1 --share 0.5", 1, ""},
    {"--gpus 1 --share 0.5", 1, ""},
    {"--gpus 1 --model L40S", 2, "01"},
    {"--gpus 2 --memory 60GiB", 2, "23"},
};

struct stressed_run {
    struct process process;
    const struct kind *kind;
    bool is_disturbed;
};

struct stress {
    struct scratch *scratch;
    struct random random;
    LIST(struct stressed_run) runs;
    pid_t suspended; // 0 if none is
    bool is_drained;
};

static unsigned number_in(const char *variable, unsigned usual)
{
    const char *text = getenv(variable);
    return text ? (unsigned)strtoul(text, NULL, 10) : usual;
}

static void add_run(struct stress *stress)
{
    struct random *random = &stress->random;
    const struct kind *kind = &kinds[random_below(random, COUNT_OF(kinds))];
    bool is_impatient = !random_below(random, 8);
    const char *words = text_format(
        stress->scratch->arena, "run --no-check --wait%s %s -- bash task %d 0.0%u",
        is_impatient ? "=1s" : "", kind->options, kind->halves, (unsigned)random_below(random, 10));
    struct process process = start_as(stress->scratch, random_below(random, USERS), words);
    LIST_ADD(stress->scratch->arena, &stress->runs,
             (struct stressed_run){process, kind, is_impatient});
}

// No process is reaped before the end, so its id stays its own.
static void disturb(struct stress *stress)
{
    struct random *random = &stress->random;
    size_t back = random_below(random, MIN(stress->runs.count, 12));
    struct stressed_run *run = &stress->runs.items[stress->runs.count - 1 - back];
    unsigned choice = random_below(random, 16);
    run->is_disturbed |= choice < 3;
    if (choice < 3) {
        kill(choice ? run->process.pid : -run->process.pid, choice == 2 ? SIGTERM : SIGKILL);
    } else if (choice < 6 && stress->suspended) {
        kill(stress->suspended, SIGCONT);
        stress->suspended = 0;
    } else if (choice == 3) {
        kill(stress->suspended = run->process.pid, SIGSTOP);
    } else if (choice == 6) {
        // A user of their own, whose store no suspended run has locked.
        const char *words = stress->is_drained ? "resume 1" : "drain 1 --reason fan";
        assert_status(run_as(stress->scratch, USERS, words), 0);
        stress->is_drained = !stress->is_drained;
    }
}

static void no_gpu_is_booked_twice_and_every_run_ends(void **state)
{
    struct scratch *scratch = *state;
    struct stress stress = {scratch, .random = {number_in("STRESS_SEED", 1)}};
    scratch_write(scratch, "task", task);
    assert_status(shell(scratch, "for i in 0 1 2 3; do touch half${i}a half${i}b; done; "
                                 "chmod a+r task half*"),
                  0);
    assert_status(run_as(scratch, USERS, "plan --gpus 1 --hold 1s --no-check"), 0);
    for (unsigned runs = number_in("STRESS_RUNS", 30); runs; runs--) {
        add_run(&stress);
        usleep(random_below(&stress.random, 40000));
        disturb(&stress);
    }
    if (stress.suspended)
        kill(stress.suspended, SIGCONT);
    if (stress.is_drained)
        assert_status(run_as(scratch, USERS, "resume 1"), 0);

    LIST_EACH (run, &stress.runs) {
        struct outcome outcome = program_wait(scratch, run->process);
        if (!run->is_disturbed) {
            assert_status(outcome, 0);
            assert_contains(outcome.out, "got");
        }
        assert_null(strpbrk(outcome.out, run->kind->never));
    }
    assert_status(run_as(scratch, ANN, "run --no-check --wait --gpus 4 -- bash task 2 0"), 0);
    assert_string_equal(scratch_read(scratch, "order"), "");

    // The tasks do notice.
    shell(scratch, "CUDA_VISIBLE_DEVICES=1,2 flock half2b bash task 2 0");
    assert_string_equal(scratch_read(scratch, "order"), "GPU 2 is booked twice\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {LAB_TEST(no_gpu_is_booked_twice_and_every_run_ends)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
