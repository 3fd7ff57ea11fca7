#include "workflow/run/run_watch.h"

#include <math.h>
#include <poll.h>
#include <sys/inotify.h>
#include <unistd.h>

#include "os/clock.h"
#include "workflow/holds/run_identity.h"

// Nothing tells of a write from another machine, or of the end of a process that is out of sight.
#define BLIND_SECONDS 1.0
// A sweep writes to the store hundreds of times a second, and each reader holds it up.
#define LEAST_SECONDS 0.05

static void forget_leader(struct run_watch *watch)
{
    if (watch->number)
        process_handle_close(watch->leader);
    watch->number = 0;
}

static bool take_leader(struct run_watch *watch, pid_t pid, uint64_t number)
{
    struct process_handle handle = process_handle_open(pid);
    if (run_number_of_process(pid) != number ||
        process_facts_of(pid).inner_pid != run_number_leader(number)) {
        process_handle_close(handle);
        return false;
    }
    watch->leader = handle;
    watch->number = number;
    return true;
}

enum leader_state run_watch_leader(struct run_watch *watch, const struct run_row *run)
{
    uint64_t number = run_identity_number(run->identity);
    forget_leader(watch);
    if (take_leader(watch, run_number_leader(number), number))
        return LEADER_LIVES;
    if (!text_equal(run->host, watch->context->host)) // what is here may be an agent and its tasks
        return LEADER_UNSEEN;
    struct arena scratch = {0};
    struct run_processes processes = run_processes_list(&scratch);
    enum leader_state state = LEADER_UNSEEN;
    LIST_EACH (process, &processes)
        if (process->number == number && state != LEADER_LIVES)
            state = take_leader(watch, process->pid, number) ? LEADER_LIVES : LEADER_HAS_DIED;
    arena_free(&scratch);
    return state;
}

static void begin(struct run_watch *watch)
{
    watch->has_begun = true;
    watch->store_events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    if (watch->store_events >= 0 &&
        inotify_add_watch(watch->store_events, watch->context->store_path, IN_MODIFY) < 0) {
        close(watch->store_events);
        watch->store_events = -1;
    }
}

static int milliseconds_until(double time)
{
    return time == INFINITY ? -1 : (int)ceil(MAX(time - clock_seconds(), 0) * 1000);
}

bool run_watch_sleep(struct run_watch *watch, double seconds)
{
    if (!watch->has_begun) {
        begin(watch);
        return true;
    }
    struct pollfd files[] = {{watch->number ? watch->leader.file : -1, .events = POLLIN},
                             {.fd = watch->ends_with_reader ? STDOUT_FILENO : -1},
                             {watch->store_events, .events = POLLIN}};
    bool is_blind = files[0].fd < 0 || files[2].fd < 0;
    double due = is_blind ? watch->looked_at + BLIND_SECONDS : INFINITY;
    double until = MIN(clock_seconds() + seconds, due);
    int woken = poll(files, 2, milliseconds_until(MIN(watch->looked_at + LEAST_SECONDS, until)));
    if (!woken)
        woken = poll(files, COUNT_OF(files), milliseconds_until(until));
    watch->reader_has_gone |= files[1].revents != 0;
    if (!woken && clock_seconds() < due)
        return false;
    for (char events[4096]; read(watch->store_events, events, sizeof events) > 0;)
        continue;
    watch->looked_at = clock_seconds();
    return true;
}

void run_watch_end(struct run_watch *watch)
{
    forget_leader(watch);
    if (watch->has_begun && watch->store_events >= 0)
        close(watch->store_events);
    watch->has_begun = false;
}
