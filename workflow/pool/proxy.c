#include "workflow/pool/proxy.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/clock.h"
#include "workflow/holds/queue_wake.h"
#include "workflow/pool/box_report.h"
#include "workflow/pool/proxy_lease.h"

// A command that has been suspended or cut off must not keep GPUs idle. One that waits for room
// speaks more often than this; any other may be checking GPUs, or starting agents.
enum { QUEUED_SILENCE_SECONDS = 60, LONGEST_SILENCE_SECONDS = 900 };

struct proxy {
    struct context context; // its arena lasts for one report
    struct proxy_lease lease;
    struct arena machine_arena;
    const struct machine *machine; // as last discovered; NULL if reports need no survey
    const char *problem;
    struct machine_watch *watch;
    struct arena *lasting;
    bool sends_news, sends_whole_queue;
    uint64_t reported; // the digest_of the last report
};

static void send_lines(const struct text *lines)
{
    for (size_t done = 0; done < lines->length;) {
        ssize_t written = write(STDERR_FILENO, lines->bytes + done, lines->length - done);
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return;
        if (written < 0)
            poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, -1);
        done += MAX(written, 0);
    }
}

static void discover(struct proxy *proxy)
{
    arena_free(&proxy->machine_arena);
    struct error error = {.arena = &proxy->machine_arena};
    const struct machine *machine = machine_discover(error.arena, &error);
    struct machine without_gpus = {.kind =
                                       host_kind_plain(error.arena, gpu_set_new(error.arena, 0))};
    proxy->machine = machine ? machine : COPY_ARRAY(error.arena, &without_gpus, 1);
    proxy->problem = machine ? NULL : error.message;
}

// Of all that decides whether there is room.
static uint64_t digest_of(struct arena *arena, const struct box_report *report)
{
    const struct survey *survey = report->survey;
    struct text text = {.arena = arena};
    LIST_EACH (gpu, &report->kept.gpus)
        text_add_format(&text, "%d ", gpu->device.physical);
    LIST_EACH (lease, &survey->leases)
        if (!lease->waiting && (lease->marker || lease->gpus.count))
            text_add_format(&text, "%s %zu\n", lease->run_identity, lease->gpus.count);
    for (uint32_t i = 0; i < survey->machine->kind.gpus->count; i++)
        text_add_format(&text, "%zu %d ", survey->machine->states[i].processes.count,
                        !survey->machine->states[i].fault);
    return hash_bytes(text_string(&text), text.length);
}

static bool add_survey(struct proxy *proxy, struct box_report *report, struct error *error)
{
    if (!proxy->machine)
        return true;
    struct survey *survey = NEW(proxy->context.arena, struct survey);
    if (!survey_of_machine(&proxy->context, proxy->machine, proxy->sends_whole_queue, survey,
                           error))
        return false;
    survey->problem = proxy->problem;
    report->survey = survey;
    proxy_lease_find_kept(&proxy->lease, proxy->context.arena, &survey->leases, report);
    return true;
}

static bool measure(struct proxy *proxy, bool is_watching, struct box_report *report,
                    struct error *error)
{
    struct survey *survey = NEW(proxy->context.arena, struct survey);
    if (is_watching && !proxy->watch && !(proxy->watch = machine_watch_new(proxy->lasting, error)))
        return false;
    if (!(is_watching ? survey_take_again(&proxy->context, proxy->watch, survey, error)
                      : survey_take(&proxy->context, survey, error)))
        return false;
    report->survey = survey;
    return true;
}

static bool change_marker(struct arena *arena, enum proxy_verb verb, const char *text,
                          struct error *error)
{
    struct marker asked;
    struct markers markers;
    if (!marker_parse(arena, text, &asked))
        return error_fail(error, STATUS_SYSTEM, "the marker is garbled");
    if (verb == PROXY_WRITE_MARKER)
        return marker_write(arena, &asked, error);
    if (verb == PROXY_END_MARKER)
        return marker_end(arena, &asked, error);
    if (!markers_read(arena, &markers, error))
        return false;
    LIST_EACH (marker, &markers)
        if (marker->key == asked.key && marker->kind == asked.kind &&
            !marker_take_down(arena, marker, error))
            return false;
    return true;
}

static bool meet(struct proxy *proxy, enum proxy_verb verb, const char *text,
                 struct box_report *report, struct error *error)
{
    switch (verb) {
    case PROXY_MEASURE:
    case PROXY_WATCH:
        proxy->machine = NULL;
        return measure(proxy, verb == PROXY_WATCH, report, error);
    case PROXY_STATUS:
        discover(proxy);
        proxy->sends_whole_queue = true;
        return true;
    case PROXY_SURVEY:
    case PROXY_QUEUE:
        discover(proxy);
        return proxy_lease_want(&proxy->lease, text, verb == PROXY_QUEUE, error);
    case PROXY_LEASE:
        return proxy_lease_take(&proxy->lease, text, &report->taken_gpu, error);
    case PROXY_LEAVE:
        proxy->machine = NULL;
        proxy_lease_drop(&proxy->lease);
        return true;
    case PROXY_LIST_MARKERS:
        return true;
    case PROXY_WRITE_MARKER:
        return change_marker(proxy->context.arena, verb, text, error);
    case PROXY_TAKE_DOWN_MARKER:
    case PROXY_END_MARKER:
        if (!change_marker(proxy->context.arena, verb, text, error))
            return false;
        queue_wake();
        return true;
    }
    return error_fail(error, STATUS_SYSTEM, "it has another version of dpengine");
}

// With no request, it reports only if something has changed.
static void report_on(struct proxy *proxy, const struct message *request)
{
    struct arena arena = {0};
    proxy->context.arena = &arena;
    struct error error = {.arena = &arena};
    struct box_report report = {.taken_gpu = NO_GPU};
    struct text lines = {.arena = &arena};
    if (request) {
        box_report_write_start(&lines);
        send_lines(&lines);
        lines.length = 0;
        proxy->sends_news = (enum proxy_verb)request->verb == PROXY_QUEUE;
        if (!meet(proxy, (enum proxy_verb)request->verb, request->bytes, &report, &error))
            report.refusal = error.message;
    } else {
        discover(proxy);
    }
    if (!add_survey(proxy, &report, &error) || !markers_read(&arena, &report.markers, &error))
        report = (struct box_report){error.message, .taken_gpu = NO_GPU};
    uint64_t digest = report.survey ? digest_of(&arena, &report) : 0;
    report.has_changed = report.survey && digest != proxy->reported;
    if (request || report.has_changed) {
        box_report_write(&lines, &report, request);
        send_lines(&lines);
    }
    proxy->reported = digest;
    arena_free(&arena);
}

// False once the command has gone.
static bool answer_requests(struct proxy *proxy, struct wire_reader *reader)
{
    if (!wire_receive_from(reader, STDIN_FILENO))
        return false;
    for (struct message message; wire_next(reader, &message);)
        if (message.verb != VERB_NOISE)
            report_on(proxy, &message);
    return true;
}

void proxy_serve(const struct context *context, bool measures)
{
    unsetenv("CUDA_VISIBLE_DEVICES"); // a login script's list is not about the command
    struct proxy proxy = {*context, .lasting = context->arena};
    struct wire_reader reader = {.input.arena = context->arena};
    if (measures) {
        struct message request = message_of_text(0, (enum verb)PROXY_MEASURE, 0, NULL);
        report_on(&proxy, &request);
    }
    for (double heard_at = clock_seconds();;) {
        double left = heard_at - clock_seconds() +
                      (proxy.sends_news ? QUEUED_SILENCE_SECONDS : LONGEST_SILENCE_SECONDS);
        struct pollfd watched[] = {
            {STDIN_FILENO, .events = POLLIN},
            {proxy.sends_news ? proxy_lease_descriptor(&proxy.lease) : -1, .events = POLLIN}};
        if (left <= 0 || !poll(watched, COUNT_OF(watched), (int)(left * 1000) + 1))
            break;
        if (watched[0].revents) {
            if (!answer_requests(&proxy, &reader))
                break;
            heard_at = clock_seconds();
        } else if (watched[1].revents && proxy_lease_is_turn(&proxy.lease)) {
            report_on(&proxy, NULL);
        }
    }
    proxy_lease_drop(&proxy.lease);
    if (proxy.watch)
        machine_watch_end(proxy.watch);
    arena_free(&proxy.machine_arena);
}
