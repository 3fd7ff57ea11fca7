// What a command and its proxy on another box say to each other, in the lines of agents/wire.h.
// Every request gets one report, and a proxy that waits for room also reports unasked.
#pragma once

#include "workflow/agents/wire.h"
#include "workflow/holds/marker.h"
#include "workflow/pool/survey.h"

enum proxy_verb {
    PROXY_MEASURE = 't', // survey_take
    PROXY_WATCH = 'a',   // survey_take_again
    PROXY_STATUS = 'v',  // survey_of_machine, with the whole queue, now and in later reports
    // These take a queue entry, or an empty text. The first only says what is kept for those ahead
    // of the entry. The second also puts it in the queue, and brings news until the next request.
    // Until PROXY_LEAVE, every report then has a survey, with leases from after the request.
    PROXY_SURVEY = 's',
    PROXY_QUEUE = 'q',
    PROXY_LEASE = 'l', // takes a lease
    PROXY_LEAVE = 'x', // gives up the lease or the queue entry
    PROXY_LIST_MARKERS = 'm',
    // These take a marker.
    PROXY_WRITE_MARKER = 'w',
    PROXY_TAKE_DOWN_MARKER = 'd',
    PROXY_END_MARKER = 'e',
};

struct box_report {
    const char *refusal;         // why the request was not met; NULL if it was
    int32_t taken_gpu;           // the one that stood in a lease's way, or NO_GPU
    const struct survey *survey; // may be NULL
    // The entry's GPUs that are kept for runs ahead of it, under the name of the first of those.
    struct lease kept;
    uint32_t runs_ahead;
    bool has_changed; // there may be other room than at the last report
    // As markers_read gives them. Those of the user who logged in have this process's user id.
    struct markers markers;
};

// Appends its lines.
void box_report_write(struct text *lines, const struct box_report *report, bool was_asked_for);
// The line by which a proxy says that it has begun on a request.
void box_report_write_start(struct text *lines);

enum box_report_step {
    BOX_REPORT_STARTED,
    BOX_REPORT_GOES_ON,
    BOX_REPORT_ANSWERS, // it is whole, as after the next
    BOX_REPORT_IS_NEWS,
    BOX_REPORT_GARBLED,
};

// Adds one message to a report that began as all zeros.
enum box_report_step box_report_read(struct arena *arena, const struct message *message,
                                     struct box_report *report);
