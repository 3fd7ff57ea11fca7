#include "workflow/holds/queue_wait.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "workflow/holds/queue.h"
#include "workflow/holds/queue_wake.h"

// A run's last process may outlive its lease by a moment, so the next try comes soon after a
// waking, and then less and less often.
#define SHORTEST_PAUSE 0.1
#define LONGEST_PAUSE 4.0
#define GROWTH 4
#define AT_ONCE 1e-6
// Those that sleep look only in case all before them are frozen.
#define FIRST_SLEEP 15.0
#define LONGEST_SLEEP 3600.0

static void listen_to(struct queue_wait *wait, int descriptor, uint32_t events)
{
    epoll_ctl(wait->events, EPOLL_CTL_ADD, descriptor,
              &(struct epoll_event){events, .data.fd = descriptor});
}

static void set_timer(struct queue_wait *wait, double seconds)
{
    struct timespec after = {(time_t)seconds, (long)((seconds - (double)(time_t)seconds) * 1e9)};
    timerfd_settime(wait->timer, 0, &(struct itimerspec){.it_value = after}, NULL);
}

bool queue_wait_begin(struct queue_wait *wait, struct own_lease *own, struct error *error)
{
    *wait = (struct queue_wait){own,
                                epoll_create1(EPOLL_CLOEXEC),
                                timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC),
                                .generation = own_lease_pipe(own)->generation,
                                .pause = SHORTEST_PAUSE,
                                .setback_pause = SHORTEST_PAUSE};
    if (wait->events < 0 || wait->timer < 0) {
        error_fail(error, STATUS_SYSTEM, "cannot wait for room: %s", strerror(errno));
        queue_wait_end(wait);
        return false;
    }
    listen_to(wait, wait->timer, EPOLLIN);
    listen_to(wait, own_lease_pipe(own)->descriptor, EPOLLIN);
    return true;
}

static void stop_watching(struct queue_wait *wait)
{
    for (size_t i = 0; i < wait->watched_count; i++) {
        // A forked child may have it open too.
        epoll_ctl(wait->events, EPOLL_CTL_DEL, wait->watched[i], NULL);
        close(wait->watched[i]);
    }
    wait->watched_count = 0;
}

void queue_wait_end(struct queue_wait *wait)
{
    if (!wait->own)
        return;
    wait->own = NULL;
    stop_watching(wait);
    lease_watch_end(&wait->holders);
    if (wait->events >= 0)
        close(wait->events);
    if (wait->timer >= 0)
        close(wait->timer);
}

// False if that run has gone already.
static bool watch(struct queue_wait *wait, struct arena *arena, const struct queue_pipe *pipe)
{
    if (wait->watched_count == MOST_PIPES_WATCHED)
        return true;
    int descriptor = queue_folder_open_pipe(arena, pipe);
    if (descriptor >= 0)
        listen_to(wait, wait->watched[wait->watched_count++] = descriptor, 0);
    return descriptor >= 0;
}

static struct lease *find_own(const struct queue_wait *wait, const struct queue_front *front)
{
    LIST_EACH (entry, &front->entries)
        if (text_equal(entry->place.pipe->name, own_lease_pipe(wait->own)->named.name))
            return entry;
    return NULL;
}

// Watches the two before it, so that it knows when it is second, and the nearest of its own shape,
// which may stand for it at the front. False if it finds that nobody is before it.
static bool sleep_in_lane(struct queue_wait *wait, struct arena *arena,
                          const struct queue_pipes *pipes)
{
    const struct queue_pipe *own = &own_lease_pipe(wait->own)->named;
    size_t end = 0, ahead = 0;
    while (end < pipes->count && !text_equal(pipes->items[end].name, own->name))
        end++;
    bool has_same_shape = !own->shape;
    for (; end > 0 && pipes->items[end - 1].lane == own->lane; end--, ahead++) {
        const struct queue_pipe *pipe = &pipes->items[end - 1];
        bool is_same_shape = pipe->shape == own->shape;
        if (wait->watched_count < 2 || (is_same_shape && !has_same_shape))
            has_same_shape |= watch(wait, arena, pipe) && is_same_shape;
    }
    double place = (double)(wait->watched_count < 2 ? 1 : ahead);
    set_timer(wait,
              wait->watched_count ? MIN(FIRST_SLEEP * place * place, LONGEST_SLEEP) : wait->pause);
    return wait->watched_count;
}

// It says that it sleeps before it reads the queue for the last time. So whoever makes it the first
// of its lane either is seen here, or sees that it must be woken.
static const struct lease *find_place(struct queue_wait *wait, struct arena *arena,
                                      struct queue_front *front)
{
    *front = queue_front_read(arena);
    struct lease *entry = find_own(wait, front);
    if (!entry && !own_lease_current(wait->own)->place.is_asleep) {
        own_lease_set_asleep(wait->own, true);
        return find_place(wait, arena, front);
    }
    if (entry && entry->place.is_asleep) {
        own_lease_set_asleep(wait->own, false);
        entry->place.is_asleep = false;
    }
    return entry;
}

// False if it is shut out.
static bool stand_at_front(struct queue_wait *wait, struct arena *arena,
                           const struct queue_front *front, const struct lease *entry)
{
    queue_front_wake(arena, front, front->entries.count);
    queue_front_probe(arena, front);
    struct leases keepers = {0};
    bool is_shut_out = queue_shuts_out(arena, &front->entries, entry, &keepers);
    double pause = is_shut_out ? LONGEST_PAUSE : wait->pause;
    // Stuck runs of many shapes are all at the front, and must not all poll as often.
    for (const struct lease *earlier = front->entries.items; earlier < entry; earlier++)
        if (earlier->place.pipe->lane == entry->place.pipe->lane &&
            !lease_keeps_all(own_lease_current(wait->own)))
            pause += LONGEST_PAUSE;
    LIST_EACH (keeper, &keepers)
        if (!watch(wait, arena, keeper->place.pipe))
            pause = AT_ONCE;
    if (!is_shut_out && lease_watch_misses_one(&wait->holders, arena, &front->listing.others)) {
        set_timer(wait, SHORTEST_PAUSE);
        return false;
    }
    set_timer(wait, pause);
    return !is_shut_out;
}

// The order depends on who keeps what, so a run that now stands before it may have been passed
// over. One that cedes anything is not woken, since it would wake this one in its turn.
static void wake_those_before(struct arena *arena, const struct queue_front *front,
                              const struct lease *own)
{
    for (const struct lease *entry = front->entries.items; entry < own; entry++)
        if (lease_keeps_all(entry) && !entry->place.is_woken &&
            !queue_shuts_out(arena, &front->entries, entry, NULL))
            queue_pipe_wake(arena, entry->place.pipe);
}

// Those after it have been leaving it what it turns out not to need.
static void answer(struct queue_wait *wait, bool is_at_front)
{
    if (wait->was_woken)
        queue_pipe_end_answer(own_lease_pipe(wait->own)->descriptor);
    if (!is_at_front || !wait->kept_all || lease_keeps_all(own_lease_current(wait->own)))
        return;
    struct arena scratch = {0};
    struct queue_front front = queue_front_read(&scratch);
    const struct lease *entry = find_own(wait, &front);
    if (entry) {
        wake_those_before(&scratch, &front, entry);
        queue_front_wake(&scratch, &front, entry - front.entries.items + 1);
    }
    arena_free(&scratch);
}

// A run that leaves the queue removes its pipe first, unless it is killed.
static bool tells_of_kill(const struct epoll_event *event)
{
    struct stat status;
    return event->events & EPOLLERR && fstat(event->data.fd, &status) == 0 && status.st_nlink;
}

static void note_events(struct queue_wait *wait)
{
    struct epoll_event events[MOST_PIPES_WATCHED + 2];
    int count = epoll_wait(wait->events, events, COUNT_OF(events), 0);
    bool had_only_timer = count == 1 && events->data.fd == wait->timer;
    wait->pause = had_only_timer ? MIN(GROWTH * wait->pause, LONGEST_PAUSE) : SHORTEST_PAUSE;
    bool saw_kill = false;
    for (int i = 0; i < count; i++)
        saw_kill |= tells_of_kill(&events[i]);
    if (saw_kill)
        queue_wake(); // in its stead, since it may have held back runs that do not watch it
}

bool queue_wait_is_turn(struct queue_wait *wait)
{
    const struct own_pipe *pipe = own_lease_pipe(wait->own);
    note_events(wait);
    stop_watching(wait);
    own_lease_renew(wait->own);
    listen_to(wait, pipe->descriptor, EPOLLIN);
    wait->generation = pipe->generation;
    wait->was_woken = queue_pipe_begin_answer(pipe->descriptor);
    wait->kept_all = wait->was_woken || lease_keeps_all(own_lease_current(wait->own));

    struct arena scratch = {0};
    struct queue_front front;
    const struct lease *entry = find_place(wait, &scratch, &front);
    if (entry) {
        wait->is_trying = stand_at_front(wait, &scratch, &front, entry);
    } else {
        if (!wait->was_woken)
            queue_front_probe(&scratch, &front);
        queue_front_wake(&scratch, &front, front.entries.count);
        // One that is missing from the queue with nobody before it finds out why by trying.
        wait->is_trying =
            !sleep_in_lane(wait, &scratch, &front.listing.pipes) && wait->pause == LONGEST_PAUSE;
    }
    if (!wait->is_trying)
        answer(wait, entry);
    arena_free(&scratch);
    return wait->is_trying;
}

int queue_wait_descriptor(struct queue_wait *wait)
{
    bool has_new_pipe = own_lease_pipe(wait->own)->generation != wait->generation;
    if (has_new_pipe) {
        // It had devices and lost them, as to a check. Nothing may wake it to do that without end.
        stop_watching(wait);
        set_timer(wait, wait->setback_pause);
        wait->generation = own_lease_pipe(wait->own)->generation;
        wait->setback_pause = MIN(GROWTH * wait->setback_pause, LONGEST_PAUSE);
    } else if (wait->is_trying) {
        answer(wait, true);
        wait->setback_pause = SHORTEST_PAUSE;
    }
    wait->is_trying = false;
    return wait->events;
}
