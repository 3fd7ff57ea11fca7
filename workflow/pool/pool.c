#include "workflow/pool/pool.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "os/clock.h"
#include "workflow/agents/channel.h"
#include "workflow/agents/launcher.h"
#include "workflow/agents/ssh.h"

// How long a box may take to begin on a request. It then has some times as long to finish, since a
// driver that has been idle takes seconds to load.
enum { USUAL_TIMEOUT_SECONDS = 5, WORKING_TIMEOUTS = 4 };
// A login that is late is left to go on for so long.
enum { LATE_SECONDS = 60 };
enum { SHORTEST_RETRY_SECONDS = 2, LONGEST_RETRY_SECONDS = 60 };
// Sites ban an address after a few refused logins in ten minutes.
enum { REFUSED_RETRY_SECONDS = 900 };
enum { MOST_NOISE = 4096 };
#define SENDING_PAUSE 0.005

struct login {
    struct arena arena; // lasts until the next login
    struct channel channel;
    struct text noise; // what ssh and the shell have said
    bool has_proxy;    // that has said something
    uint32_t reports_due;
    double deadline; // for the next of them
    double retry_at, retry_seconds;
    struct arena report_arena, next_arena;
    struct box_report report, next;
};

struct pool {
    const struct context *context;
    struct boxes boxes;
    struct login *logins;
    struct pollfd *watched;
    int64_t timeout;
    struct machine_watch *watch; // of this machine
    int events, timer;           // -1 until a caller sleeps
};

bool cluster_is_pool(const struct cluster *cluster)
{
    return launcher_for(cluster, false) == LAUNCHER_SSH;
}

bool cluster_has_other_boxes(const struct cluster *cluster)
{
    return cluster_is_pool(cluster) && (cluster->hosts.count > 1 || cluster->local_host == NO_HOST);
}

const struct cluster *cluster_seen_from(struct arena *arena, const struct cluster *cluster,
                                        uint32_t host)
{
    struct cluster *seen = COPY_ARRAY(arena, cluster, 1);
    seen->local_host = host;
    return seen;
}

struct pool *pool_open(const struct context *context, const struct cluster *cluster,
                       struct error *error)
{
    struct arena *arena = context->arena;
    size_t count = cluster->hosts.count;
    struct pool *pool = NEW(arena, struct pool);
    *pool = (struct pool){context,
                          .logins = NEW_ARRAY(arena, struct login, count),
                          .watched = NEW_ARRAY(arena, struct pollfd, count * CHILD_STREAMS),
                          .timeout = USUAL_TIMEOUT_SECONDS,
                          .events = -1,
                          .timer = -1};
    for (uint32_t host = 0; host < count; host++)
        LIST_ADD(arena, &pool->boxes,
                 (struct box){cluster->hosts.items[host].name,
                              .is_this_machine = host == cluster->local_host});
    const char *typed = getenv("DPENGINE_HOST_TIMEOUT");
    return !typed || !*typed || launcher_timeout(&pool->timeout, error) ? pool : NULL;
}

const struct boxes *pool_boxes(const struct pool *pool)
{
    return &pool->boxes;
}

static void forget_report(struct pool *pool, uint32_t host)
{
    pool->boxes.items[host].survey = NULL;
    pool->boxes.items[host].report = NULL;
    arena_free(&pool->logins[host].report_arena);
}

static void pool_log_out(struct pool *pool, uint32_t host)
{
    struct login *login = &pool->logins[host];
    if (channel_is_open(&login->channel)) {
        // The proxy ends at the end of its input, however that comes.
        child_close_pipes(&login->channel.child);
        child_stop_at(&login->channel.child, 0, 1);
        child_await_stop(&login->channel.child);
    }
    forget_report(pool, host);
    pool->boxes.items[host].why_silent = NULL;
    pool->boxes.items[host].request = 0;
    arena_free(&login->next_arena);
    arena_free(&login->arena);
    *login = (struct login){.retry_seconds = login->retry_seconds};
}

void pool_close(struct pool *pool)
{
    for (uint32_t host = 0; host < pool->boxes.count; host++)
        pool_log_out(pool, host);
    if (pool->events >= 0)
        close(pool->events);
    if (pool->timer >= 0)
        close(pool->timer);
    pool->events = pool->timer = -1;
    if (pool->watch)
        machine_watch_end(pool->watch);
    pool->watch = NULL;
}

static void fail_login(struct pool *pool, uint32_t host, const char *why)
{
    struct login *login = &pool->logins[host];
    struct arena kept = {0};
    why = text_format(&kept, "%s", why);
    pool_log_out(pool, host);
    login->arena = kept;
    pool->boxes.items[host].why_silent = why;
    login->retry_seconds =
        MIN(MAX(2 * login->retry_seconds, SHORTEST_RETRY_SECONDS), LONGEST_RETRY_SECONDS);
    login->retry_at = clock_seconds() + login->retry_seconds;
}

static void log_in(struct pool *pool, uint32_t host, bool measures)
{
    struct login *login = &pool->logins[host];
    struct error error = {.arena = &login->arena};
    struct child ssh = {0};
    login->noise.arena = &login->arena;
    if (!ssh_prepare(&login->arena, pool->boxes.items[host].name,
                     (const char *[]){"proxy", measures ? "--measure" : NULL, NULL}, &ssh,
                     &error) ||
        !channel_start(&login->arena, &login->channel, ssh, false, &error))
        fail_login(pool, host, error.message);
}

double pool_retry_time(const struct pool *pool, uint32_t host)
{
    const struct login *login = &pool->logins[host];
    return pool->boxes.items[host].why_silent && !channel_is_open(&login->channel) ? login->retry_at
                                                                                   : INFINITY;
}

void pool_ask(struct pool *pool, uint32_t host, enum proxy_verb verb, const char *text)
{
    struct login *login = &pool->logins[host];
    bool is_open = channel_is_open(&login->channel);
    // A box that is only late may yet act on an earlier request, and must then undo it.
    bool is_sent = verb == PROXY_LEAVE ? is_open
                                       : !pool->boxes.items[host].why_silent ||
                                             clock_seconds() >= pool_retry_time(pool, host);
    // sshd takes input only a round trip after it has started the command.
    bool is_in_login = !is_open && verb == PROXY_MEASURE;
    if (is_sent && !is_open)
        log_in(pool, host, is_in_login);
    if (!is_sent || !channel_is_open(&login->channel))
        return;
    struct message message = message_of_text(0, (enum verb)verb, 0, text);
    if (!is_in_login)
        channel_send(&login->channel, &message);
    channel_flush(&login->channel);
    pool->boxes.items[host].request = verb;
    if (!login->reports_due++)
        login->deadline = clock_seconds() + (double)pool->timeout;
}

bool pool_is_answering(const struct pool *pool, uint32_t host)
{
    return pool->logins[host].reports_due && !pool->boxes.items[host].why_silent;
}

bool pool_is_logging_in(const struct pool *pool, uint32_t host)
{
    return pool_is_answering(pool, host) && !pool->logins[host].has_proxy;
}

static void accept_report(struct pool *pool, uint32_t host, bool was_asked_for)
{
    struct login *login = &pool->logins[host];
    struct box *box = &pool->boxes.items[host];
    forget_report(pool, host);
    login->report = login->next;
    login->report_arena = login->next_arena;
    login->next = (struct box_report){0};
    login->next_arena = (struct arena){0};
    login->reports_due -= was_asked_for && login->reports_due;
    login->deadline = clock_seconds() + (double)pool->timeout;
    login->retry_seconds = 0;
    box->has_news |= login->report.has_changed || box->why_silent;
    box->why_silent = NULL;
    box->report = &login->report;
    box->survey = login->report.survey;
}

// False if the proxy cannot be understood.
static bool read_messages(struct pool *pool, uint32_t host)
{
    struct login *login = &pool->logins[host];
    for (struct message message; wire_next(&login->channel.reader, &message);) {
        if (message.verb == VERB_NOISE) {
            if (login->noise.length > MOST_NOISE)
                login->noise.length = 0;
            text_add_format(&login->noise, "%s\n", message.bytes);
            continue;
        }
        login->has_proxy = true;
        enum box_report_step step = box_report_read(&login->next_arena, &message, &login->next);
        if (step == BOX_REPORT_GARBLED)
            return false;
        if (step == BOX_REPORT_STARTED)
            login->deadline = clock_seconds() + (double)(WORKING_TIMEOUTS * pool->timeout);
        else if (step != BOX_REPORT_GOES_ON)
            accept_report(pool, host, step == BOX_REPORT_ANSWERS);
    }
    return true;
}

static void note_end_of_login(struct pool *pool, uint32_t host)
{
    struct login *login = &pool->logins[host];
    // A proxy leaves if it hears nothing for long, and a box may have been restarted.
    if (!login->reports_due) {
        pool_log_out(pool, host);
        pool->boxes.items[host].has_news = true;
        return;
    }
    const char *noise = text_string(&login->noise);
    bool was_refused = strstr(noise, "Permission denied (") || strstr(noise, "authentication fail");
    struct timed_child ended = {login->channel.child, .errors = login->noise};
    ended.child.stop = (struct child_stop){0};
    fail_login(pool, host, ssh_failure(&login->arena, pool->boxes.items[host].name, &ended));
    if (was_refused)
        login->retry_at = clock_seconds() + REFUSED_RETRY_SECONDS;
}

static void serve_login(struct pool *pool, uint32_t host)
{
    struct login *login = &pool->logins[host];
    struct box *box = &pool->boxes.items[host];
    channel_serve(&login->channel, &pool->watched[(size_t)host * CHILD_STREAMS]);
    double late = clock_seconds() - login->deadline;
    if (!read_messages(pool, host)) {
        fail_login(pool, host, "its dpengine said what this one cannot read");
    } else if (!channel_is_open(&login->channel)) {
        note_end_of_login(pool, host);
    } else if (login->reports_due && late >= LATE_SECONDS && box->why_silent) {
        fail_login(pool, host, box->why_silent);
    } else if (pool_is_answering(pool, host) && late >= 0) {
        forget_report(pool, host);
        box->why_silent =
            text_format(&login->arena,
                        "nothing came in %jd s; see whether `ssh %s true` works, and if it is "
                        "only slow, raise DPENGINE_HOST_TIMEOUT",
                        (intmax_t)pool->timeout, box->name);
    }
}

// When something is due whether or not a box says anything.
static double next_deadline(const struct pool *pool)
{
    double next = INFINITY;
    for (uint32_t host = 0; host < pool->boxes.count; host++) {
        const struct login *login = &pool->logins[host];
        if (login->reports_due)
            next = MIN(next, login->deadline + (pool_is_answering(pool, host) ? 0 : LATE_SECONDS));
    }
    return next;
}

static void serve_until(struct pool *pool, double deadline)
{
    for (size_t host = 0; host < pool->boxes.count; host++)
        channel_watch(&pool->logins[host].channel, &pool->watched[host * CHILD_STREAMS]);
    double seconds = MIN(deadline, next_deadline(pool)) - clock_seconds();
    poll(pool->watched, pool->boxes.count * CHILD_STREAMS,
         seconds > 0 ? (int)(MIN(seconds, LATE_SECONDS) * 1000) + 1 : 0);
    for (uint32_t host = 0; host < pool->boxes.count; host++)
        if (channel_is_open(&pool->logins[host].channel))
            serve_login(pool, host);
}

void pool_serve(struct pool *pool)
{
    serve_until(pool, 0);
}

void pool_forget_news(struct pool *pool)
{
    LIST_EACH (box, &pool->boxes)
        box->has_news = false;
}

static size_t count_answering(const struct pool *pool)
{
    size_t count = 0;
    for (uint32_t host = 0; host < pool->boxes.count; host++)
        count += pool_is_answering(pool, host);
    return count;
}

bool pool_await_any(struct pool *pool, double deadline)
{
    size_t before = count_answering(pool);
    while (before && clock_seconds() < deadline) {
        serve_until(pool, deadline);
        if (count_answering(pool) != before)
            return true;
    }
    return false;
}

const struct box_report *pool_await(struct pool *pool, uint32_t host)
{
    while (pool_is_answering(pool, host))
        serve_until(pool, INFINITY);
    return pool->boxes.items[host].report;
}

static void survey_this_machine(struct pool *pool, uint32_t host, bool is_watching)
{
    struct login *login = &pool->logins[host];
    struct context context = *pool->context;
    forget_report(pool, host);
    context.arena = &login->report_arena;
    struct error error = {.arena = context.arena};
    struct survey *survey = NEW(context.arena, struct survey);
    if (is_watching && !pool->watch)
        pool->watch = machine_watch_new(pool->context->arena, &error);
    bool is_taken = is_watching
                        ? pool->watch && survey_take_again(&context, pool->watch, survey, &error)
                        : survey_take(&context, survey, &error);
    pool->boxes.items[host].survey = is_taken ? survey : NULL;
    pool->boxes.items[host].why_silent = is_taken ? NULL : error.message;
}

static void survey_all(struct pool *pool, bool is_watching)
{
    pool_serve(pool);
    for (uint32_t host = 0; host < pool->boxes.count; host++)
        if (!pool->boxes.items[host].is_this_machine)
            pool_ask(pool, host, is_watching ? PROXY_WATCH : PROXY_MEASURE, NULL);
    for (uint32_t host = 0; host < pool->boxes.count; host++)
        if (pool->boxes.items[host].is_this_machine)
            survey_this_machine(pool, host, is_watching);
    while (pool_await_any(pool, INFINITY))
        continue;
    for (uint32_t host = 0; host < pool->boxes.count; host++) {
        const struct box *box = &pool->boxes.items[host];
        if (!box->survey && !box->why_silent)
            fail_login(pool, host,
                       box->report && box->report->refusal ? box->report->refusal
                                                           : "it sent no survey");
    }
}

void pool_survey(struct pool *pool)
{
    survey_all(pool, false);
}

void pool_survey_again(struct pool *pool)
{
    survey_all(pool, true);
}

int pool_descriptor(struct pool *pool, double wake_at)
{
    if (pool->events < 0) {
        pool->events = epoll_create1(EPOLL_CLOEXEC);
        pool->timer = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
        epoll_ctl(pool->events, EPOLL_CTL_ADD, pool->timer,
                  &(struct epoll_event){.events = EPOLLIN});
    }
    double seconds = MIN(wake_at, next_deadline(pool)) - clock_seconds();
    for (uint32_t host = 0; host < pool->boxes.count; host++) {
        struct pollfd pipes[CHILD_STREAMS];
        channel_watch(&pool->logins[host].channel, pipes);
        // A pipe that is there already is refused, and one that is closed drops out.
        for (const struct pollfd *pipe = pipes; pipe < pipes + CHILD_STREAMS; pipe++)
            if (pipe->fd >= 0 && pipe->events == POLLIN)
                epoll_ctl(pool->events, EPOLL_CTL_ADD, pipe->fd,
                          &(struct epoll_event){.events = EPOLLIN});
            else if (pipe->fd >= 0)
                seconds = MIN(seconds, SENDING_PAUSE);
    }
    // Setting the timer also clears it. All zeros would stop it.
    int64_t nanoseconds = isinf(seconds) && seconds > 0 ? 0 : (int64_t)(MAX(seconds, 0) * 1e9) + 1;
    struct itimerspec when = {.it_value = {nanoseconds / 1000000000, nanoseconds % 1000000000}};
    timerfd_settime(pool->timer, 0, &when, NULL);
    return pool->events;
}
