// The queue's files, pipes and wakings, against a naive model in which every run knows every other.
// Each run is an own_lease in this process. As root, the runs belong to three users.
// TURNS_SEEDS tries more histories. About one in 400 fails on a kill that only polling finds, which
// docs/sharing.md allows.
#include <poll.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/random.h"
#include "tests/support/program.h"
#include "workflow/holds/lease_folder.h"
#include "workflow/holds/queue.h"
#include "workflow/holds/queue_wait.h"
#include "workflow/holds/queue_wake.h"

enum { GPUS = 4, ALL_GPUS = (1 << GPUS) - 1, MOST_RUNS = 64, FIRST_USER = 61000 };

enum stage { STAGE_OVER, STAGE_WAITING, STAGE_RUNNING };

struct simulated_run {
    enum stage stage;
    unsigned user, usable, count, taken; // the second and the last are sets of GPUs
    unsigned turn;                       // in the model
    struct own_lease *own;
    struct queue_wait wait;
};

struct simulation {
    struct arena arena;
    struct random random;
    uint64_t seed;
    struct cluster *cluster;
    struct simulated_run runs[MOST_RUNS]; // in their order of arrival
    unsigned count, users, clock, drained;
    char started[MOST_RUNS + 1]; // the users' letters
};

static void act_as(const struct simulation *simulation, unsigned user)
{
    if (getuid() == 0)
        assert_true(seteuid(0) == 0 && (user >= simulation->users || !seteuid(FIRST_USER + user)));
}

static bool is_stuck(const struct simulation *simulation, const struct simulated_run *run)
{
    return (unsigned)__builtin_popcount(run->usable & ~simulation->drained) < run->count;
}

static unsigned free_gpus(const struct simulation *simulation)
{
    unsigned gpus = ALL_GPUS & ~simulation->drained;
    for (unsigned i = 0; i < simulation->count; i++)
        gpus &= simulation->runs[i].stage == STAGE_RUNNING ? ~simulation->runs[i].taken : gpus;
    return gpus;
}

static bool model_keeps(const struct simulation *simulation, const struct simulated_run *run)
{
    return run->stage == STAGE_WAITING && !is_stuck(simulation, run);
}

// The free GPUs that it could use, and that no run before it could.
static unsigned model_allows(const struct simulation *simulation, const struct simulated_run *run)
{
    const struct simulated_run *runs = simulation->runs;
    unsigned turns[MOST_RUNS] = {0}, own = run - runs, gpus = free_gpus(simulation) & run->usable;
    for (unsigned i = 0; i < simulation->count; i++) {
        turns[i] = runs[i].turn;
        for (unsigned j = 0; j < i; j++)
            if (model_keeps(simulation, &runs[j]) && runs[j].user == runs[i].user &&
                runs[j].usable & runs[i].usable)
                turns[i] = MAX(turns[i], turns[j]);
    }
    for (unsigned i = 0; i < simulation->count; i++)
        if (model_keeps(simulation, &runs[i]) &&
            (turns[i] < turns[own] || (turns[i] == turns[own] && i < own)))
            gpus &= ~runs[i].usable;
    return gpus;
}

static void model_start(struct simulation *simulation, struct simulated_run *run, unsigned gpus)
{
    if (!simulation->drained && gpus & ~model_allows(simulation, run))
        fail_msg("seed %ju: run %td has started out of turn", (uintmax_t)simulation->seed,
                 run - simulation->runs);
    run->stage = STAGE_RUNNING;
    run->taken = gpus;
    simulation->started[strlen(simulation->started)] = (char)('a' + run->user);
    simulation->clock++;
    for (struct simulated_run *later = run + 1; later < simulation->runs + simulation->count;
         later++)
        if (later->user == run->user && later->usable & gpus)
            later->turn = simulation->clock;
}

static struct lease lease_of(struct simulation *simulation, unsigned gpus)
{
    struct lease lease = {.name = "run"};
    for (int i = 0; i < GPUS; i++) {
        struct leased_gpu gpu =
            leased_gpu_of(simulation->cluster, (struct device){0, (int16_t)i, 0});
        gpu.amount.share = WHOLE_GPU;
        if (gpus >> i & 1)
            LIST_ADD(&simulation->arena, &lease.gpus, gpu);
    }
    return lease;
}

// What the planner does, with a solver that takes the first GPUs that are free.
static void try_to_start(struct simulation *simulation, struct simulated_run *run)
{
    struct arena *arena = &simulation->arena;
    struct error error = {.arena = arena};
    struct leases leases;
    assert_true(own_lease_lock(run->own, arena, &leases, &error));
    const struct lease *own = own_lease_current(run->own);
    struct lease entry = lease_of(simulation, run->usable);
    entry.run_identity = own->run_identity;
    entry.user = own->user;
    entry.since = own->since;
    entry.waiting = true;
    entry.place =
        (struct queue_place){own->place.turn, run->count, .is_stuck = is_stuck(simulation, run)};
    struct usage *usage = usage_new(arena, simulation->cluster);
    LIST_EACH (lease, &leases)
        if (!lease->waiting)
            lease_add_to_usage(lease, usage, 0);
    queue_yield(&entry, NULL, &leases, usage);
    unsigned gpus = 0, count = 0;
    for (int16_t i = 0; i < GPUS && count < run->count; i++) {
        if ((run->usable & ~simulation->drained) >> i & 1 &&
            usage_gpu_fits(usage, (struct device){0, i, 0}, (struct gpu_amount){WHOLE_GPU, 0})) {
            gpus |= 1U << i;
            count++;
        }
    }
    if (count < run->count) {
        assert_true(own_lease_queue(run->own, &entry, &error));
        assert_true(run->wait.own || queue_wait_begin(&run->wait, run->own, &error));
        queue_wait_descriptor(&run->wait);
        return;
    }
    struct lease wanted = lease_of(simulation, gpus);
    wanted.run_identity = entry.run_identity;
    assert_int_equal(own_lease_take(run->own, &wanted, &(int32_t){0}, &error), LEASE_GRANTED);
    queue_wait_end(&run->wait);
    model_start(simulation, run, gpus);
}

static void arrive(struct simulation *simulation, unsigned user, unsigned usable, unsigned count)
{
    struct simulated_run *run = &simulation->runs[simulation->count++];
    *run = (struct simulated_run){STAGE_WAITING, user, usable, count, .turn = ++simulation->clock};
    act_as(simulation, user);
    run->own = own_lease_new(&simulation->arena, &(struct error){.arena = &simulation->arena});
    try_to_start(simulation, run);
}

static void end(struct simulation *simulation, struct simulated_run *run, bool is_killed)
{
    act_as(simulation, run->user);
    queue_wait_end(&run->wait);
    (is_killed ? own_lease_forget : own_lease_drop)(run->own);
    run->stage = STAGE_OVER;
}

// In place of the C library's. Only a timer for "at once" fires, so a waking that is lost stays
// lost, and a seed means the same on a slow machine.
// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int timerfd_settime(int timer, int flags, const struct itimerspec *wanted, struct itimerspec *old)
{
    bool is_at_once = !wanted->it_value.tv_sec && wanted->it_value.tv_nsec < 1000000;
    return (int)syscall(SYS_timerfd_settime, timer, flags | TFD_TIMER_ABSTIME,
                        &(struct itimerspec){.it_value.tv_nsec = is_at_once}, old);
}

// Lets those that are woken act, in any order.
static void settle(struct simulation *simulation)
{
    for (unsigned steps = 0;; steps++) {
        assert_in_range(steps, 0, 1000);
        struct pollfd waits[MOST_RUNS];
        for (unsigned i = 0; i < simulation->count; i++) {
            struct simulated_run *run = &simulation->runs[i];
            waits[i] = (struct pollfd){
                run->stage == STAGE_WAITING ? queue_wait_descriptor(&run->wait) : -1, POLLIN, 0};
        }
        if (poll(waits, simulation->count, 0) <= 0)
            return;
        unsigned next = random_below(&simulation->random, simulation->count);
        while (!waits[next].revents)
            next = next + 1 < simulation->count ? next + 1 : 0;
        struct simulated_run *run = &simulation->runs[next];
        act_as(simulation, run->user);
        if (queue_wait_is_turn(&run->wait))
            try_to_start(simulation, run);
    }
}

// The free GPUs that no run could be keeping, in whatever order they stand.
static unsigned gpus_kept_for_nobody(const struct simulation *simulation)
{
    unsigned gpus = free_gpus(simulation);
    for (int pass = 0; pass < GPUS; pass++)
        for (const struct simulated_run *run = simulation->runs;
             run < simulation->runs + simulation->count; run++)
            if (model_keeps(simulation, run) &&
                (unsigned)__builtin_popcount(gpus & run->usable) < run->count)
                gpus &= ~run->usable;
    return gpus;
}

// With drains, the model's turns are not exact.
static void assert_nobody_is_stranded(const struct simulation *simulation)
{
    const struct simulated_run *runs = simulation->runs;
    for (unsigned i = 0; i < simulation->count; i++) {
        unsigned gpus = simulation->drained ? gpus_kept_for_nobody(simulation) & runs[i].usable
                                            : model_allows(simulation, &runs[i]);
        if (runs[i].stage == STAGE_WAITING && (unsigned)__builtin_popcount(gpus) >= runs[i].count)
            fail_msg("seed %ju: run %u could start", (uintmax_t)simulation->seed, i);
    }
}

static struct simulation *simulation_begin(struct scratch *scratch, uint64_t seed)
{
    char *folder = text_format(scratch->arena, "%s/XXXXXX", scratch->folder);
    assert_true(mkdtemp(folder) && !chmod(folder, 01777));
    setenv("DPENGINE_CLAIMS_DIR", folder, 1);
    struct simulation *simulation = NEW(scratch->arena, struct simulation);
    *simulation = (struct simulation){.random = {seed}, seed, .users = getuid() == 0 ? 3 : 1};
    struct lease all = {0};
    for (int32_t i = 0; i < GPUS; i++)
        LIST_ADD(&simulation->arena, &all.gpus,
                 (struct leased_gpu){{"box", NULL, i}, .parent.physical = NO_GPU});
    simulation->cluster = lease_cluster(&simulation->arena, &all);
    simulation->cluster->local_host = 0;
    return simulation;
}

static void simulation_end(struct simulation *simulation)
{
    for (unsigned i = 0; i < simulation->count; i++)
        if (simulation->runs[i].stage != STAGE_OVER)
            end(simulation, &simulation->runs[i], false);
    act_as(simulation, simulation->users);
    arena_free(&simulation->arena);
}

static void arrive_at_random(struct simulation *simulation)
{
    static const unsigned sets[] = {ALL_GPUS, ALL_GPUS, ALL_GPUS, 0x3, 0xc, 0x6, 0x1};
    struct random *random = &simulation->random;
    unsigned usable = sets[random_below(random, COUNT_OF(sets))];
    unsigned most = random_below(random, 3) ? 1 : (unsigned)__builtin_popcount(usable);
    unsigned user = random_below(random, simulation->users);
    arrive(simulation, user, usable, 1 + random_below(random, most));
}

static struct simulated_run *any_run(struct simulation *simulation, enum stage stage)
{
    unsigned first = random_below(&simulation->random, MOST_RUNS);
    for (unsigned i = 0; i < MOST_RUNS; i++)
        if (simulation->runs[(first + i) % MOST_RUNS].stage == stage)
            return &simulation->runs[(first + i) % MOST_RUNS];
    return NULL;
}

static void simulate(struct scratch *scratch, uint64_t seed, bool drains)
{
    struct simulation *simulation = simulation_begin(scratch, seed);
    simulation->drained = drains ? 0x1 : 0;
    while (simulation->count < MOST_RUNS - 1 || any_run(simulation, STAGE_RUNNING)) {
        unsigned choice = random_below(&simulation->random, 10);
        struct simulated_run *run = any_run(simulation, choice < 8 ? STAGE_RUNNING : STAGE_WAITING);
        if (choice < 5 && simulation->count < MOST_RUNS)
            arrive_at_random(simulation);
        else if (run)
            end(simulation, run, choice == 9);
        // Now and then a newcomer finds a GPU free before those that wait have woken.
        if (!random_below(&simulation->random, 4) && simulation->count < MOST_RUNS)
            arrive_at_random(simulation);
        settle(simulation);
        assert_nobody_is_stranded(simulation);
    }
    simulation_end(simulation);
}

static uint64_t seeds(void)
{
    const char *text = getenv("TURNS_SEEDS");
    return text ? strtoull(text, NULL, 10) : 3;
}

static void runs_start_when_the_model_lets_them_and_no_sooner(void **state)
{
    for (uint64_t seed = 1; seed <= seeds(); seed++)
        simulate(*state, seed, false);
}

static void stuck_runs_strand_nobody(void **state)
{
    for (uint64_t seed = 1; seed <= seeds(); seed++)
        simulate(*state, seed, true);
    simulate(*state, 171, true); // a woken run moves another behind it for a moment
}

static void run_to_the_end(struct simulation *simulation)
{
    for (struct simulated_run *run; settle(simulation), (run = any_run(simulation, STAGE_RUNNING));)
        end(simulation, run, false);
}

// All of them were stuck, and so kept nothing, until the GPU came back.
static void users_alternate_from_the_moment_of_a_resume(void **state)
{
    if (getuid() != 0)
        skip();
    struct simulation *simulation = simulation_begin(*state, 1);
    simulation->drained = ALL_GPUS;
    for (const char *user = "aaaaabbbc"; *user; user++)
        arrive(simulation, *user - 'a', 0x1, 1);
    settle(simulation);

    struct leases leases;
    assert_true(lease_folder_read_all(&simulation->arena, &leases, &(struct error){0}));
    leases = queue_sorted(&simulation->arena, &leases);
    leases = queue_alternate(&simulation->arena, &leases);
    char foreseen[MOST_RUNS] = "";
    LIST_EACH (entry, &leases)
        foreseen[entry - leases.items] = (char)('a' + strtol(entry->user, NULL, 10) - FIRST_USER);

    simulation->drained = 0;
    queue_wake();
    run_to_the_end(simulation);
    assert_string_equal(simulation->started, "abcababaa");
    assert_string_equal(foreseen, simulation->started);
    simulation_end(simulation);
}

// Ann's next line comes the moment that her last ends, before Bo has woken.
static void a_sweep_with_one_entry_at_a_time_takes_turns_too(void **state)
{
    if (getuid() != 0)
        skip();
    struct simulation *simulation = simulation_begin(*state, 1);
    arrive(simulation, 0, 0x1, 1);
    for (int i = 0; i < 3; i++)
        arrive(simulation, 1, 0x1, 1);
    settle(simulation);
    for (struct simulated_run *run; (run = any_run(simulation, STAGE_RUNNING));
         settle(simulation)) {
        end(simulation, run, false);
        if (run->user == 0 && simulation->count < 8)
            arrive(simulation, 0, 0x1, 1);
    }
    assert_string_equal(simulation->started, "abababaa");
    simulation_end(simulation);
}

static void runs_that_need_two_machines_keep_one_order_on_both(void **state)
{
    struct arena *arena = ((struct scratch *)*state)->arena;
    struct lease entries[] = {
        {"1", "ann", "late", .since = 20, .waiting = true, .place = {21, .spans = true}},
        {"2", "bo", "small", .since = 22, .waiting = true},
        {"3", "cy", "early", .since = 10, .waiting = true, .place = {23, .spans = true}},
    };
    struct leases sorted =
        queue_sorted(arena, &(struct leases){entries, .count = COUNT_OF(entries)});
    assert_string_equal(sorted.items[0].name, "early");
    assert_string_equal(sorted.items[1].name, "small");
    assert_string_equal(sorted.items[2].name, "late");
}

// In memory, as leases are, and where other users can reach it.
static int setup(void **state)
{
    setenv("TMPDIR", "/dev/shm", 1);
    int status = scratch_setup(state);
    return status ? status : chmod(((struct scratch *)*state)->folder, 0711);
}

static int teardown(void **state)
{
    assert_int_equal(seteuid(getuid()), 0);
    prctl(PR_SET_DUMPABLE, 1); // as the leak checker needs
    return scratch_teardown(state);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(runs_start_when_the_model_lets_them_and_no_sooner),
        TEST(stuck_runs_strand_nobody),
        TEST(users_alternate_from_the_moment_of_a_resume),
        TEST(a_sweep_with_one_entry_at_a_time_takes_turns_too),
        TEST(runs_that_need_two_machines_keep_one_order_on_both),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
