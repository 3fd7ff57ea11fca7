#include "workflow/pool/box_report.h"

#include <string.h>
#include <unistd.h>

// A report's messages. One of the last two ends it, and its NUMBER is `has_changed`.
enum part {
    PART_START = 'B',
    PART_SURVEY = 'S',
    PART_KEPT = 'K',    // NUMBER is the runs ahead; BYTES are the user, and a line with the lease
    PART_MARKER = 'M',  // NUMBER 1: it is the user's own; a line each for its user and who ended it
    PART_REFUSAL = 'R', // NUMBER is the GPU that is taken, plus 1
    PART_ANSWER = 'A',
    PART_NEWS = 'N',
};

static void add_part(struct text *lines, enum part part, uint32_t number, const char *text)
{
    struct message message = message_of_text(0, (enum verb)part, number, text);
    wire_add(lines, &message, false);
}

void box_report_write_start(struct text *lines)
{
    add_part(lines, PART_START, 0, NULL);
}

void box_report_write(struct text *lines, const struct box_report *report, bool was_asked_for)
{
    struct arena *arena = lines->arena;
    if (report->survey)
        add_part(lines, PART_SURVEY, 0, survey_text(arena, report->survey));
    if (report->runs_ahead)
        add_part(lines, PART_KEPT, report->runs_ahead,
                 text_format(arena, "%s\n%s", report->kept.user, lease_text(arena, &report->kept)));
    LIST_EACH (marker, &report->markers)
        add_part(lines, PART_MARKER, marker->owner == geteuid(),
                 text_format(arena, "%s\n%s\n%s", marker->lease.user,
                             marker->ended_by ? marker->ended_by : "", marker_text(arena, marker)));
    if (report->refusal)
        add_part(lines, PART_REFUSAL, (uint32_t)(report->taken_gpu + 1), report->refusal);
    add_part(lines, was_asked_for ? PART_ANSWER : PART_NEWS, report->has_changed, NULL);
}

static const char *take_line(struct arena *arena, const char **text)
{
    size_t length = strcspn(*text, "\n");
    const char *line = text_copy(arena, *text, length);
    *text += length + ((*text)[length] != '\0');
    return line;
}

static bool read_marker(struct arena *arena, const struct message *message, struct markers *markers)
{
    const char *text = message->bytes, *user = take_line(arena, &text);
    const char *ended_by = take_line(arena, &text);
    struct marker marker;
    if (!marker_parse(arena, text, &marker))
        return false;
    marker.drain.user = marker.lease.user = user;
    marker.ended_by = *ended_by ? ended_by : NULL;
    marker.owner = message->number ? geteuid() : (uid_t)-1;
    LIST_ADD(arena, markers, marker);
    return true;
}

static bool read_kept(struct arena *arena, const struct message *message, struct box_report *report)
{
    const char *text = message->bytes, *user = take_line(arena, &text);
    if (!lease_parse(arena, text, &report->kept))
        return false;
    report->kept.user = user;
    report->runs_ahead = message->number;
    return true;
}

static bool read_survey(struct arena *arena, const char *text, struct box_report *report)
{
    struct survey *survey = NEW(arena, struct survey);
    report->survey = survey;
    return survey_parse(arena, text, survey, &(struct error){.arena = arena});
}

enum box_report_step box_report_read(struct arena *arena, const struct message *message,
                                     struct box_report *report)
{
    bool is_read = false;
    switch ((enum part)message->verb) {
    case PART_START:
        return BOX_REPORT_STARTED;
    case PART_ANSWER:
    case PART_NEWS:
        report->has_changed = message->number;
        return (enum part)message->verb == PART_ANSWER ? BOX_REPORT_ANSWERS : BOX_REPORT_IS_NEWS;
    case PART_SURVEY:
        is_read = read_survey(arena, message->bytes, report);
        break;
    case PART_KEPT:
        is_read = read_kept(arena, message, report);
        break;
    case PART_MARKER:
        is_read = read_marker(arena, message, &report->markers);
        break;
    case PART_REFUSAL:
        report->refusal = text_printable(arena, message->bytes);
        report->taken_gpu = (int32_t)MIN(message->number, MAX_GPUS) - 1;
        is_read = message->number <= MAX_GPUS;
        break;
    }
    return is_read ? BOX_REPORT_GOES_ON : BOX_REPORT_GARBLED;
}
