// A slot is a copy of a sweep's process that runs lines one after another, each as an ordinary
// run. The sweep and a slot exchange these messages for each line:
//
//     the sweep                     the slot
//     SLOT_TAKE_LINE        ->
//                           <-      SLOT_IS_QUEUED, if there is no room
//                           <-      SLOT_HAS_DEVICES, so the next line may look for its own
//     SLOT_MAY_START        ->      (as soon as the lines before it have started)
//                           <-      SLOT_HAS_STARTED
//                           <-      SLOT_HAS_ENDED
//
// A slot that gets its next line at once records the last one's end in the same commit. If the
// sweep dies, a slot sees its running line to the end, and starts no other.
#pragma once

#include "engine/sweep.h"
#include "workflow/run/run.h"

enum slot_verb {
    SLOT_TAKE_LINE, // the command follows
    SLOT_MAY_START,
    SLOT_RECORD_END, // no line will come soon
    SLOT_IS_QUEUED,
    SLOT_HAS_DEVICES,
    SLOT_HAS_STARTED,
    SLOT_HAS_ENDED,
};

struct slot_message {
    enum slot_verb verb;

    // Of SLOT_TAKE_LINE.
    int64_t id;
    uint32_t number;
    bool is_first;

    bool takes_room; // of SLOT_HAS_STARTED: it holds GPUs, CPUs or memory

    // Of SLOT_HAS_ENDED.
    enum run_state state;
    int exit_status;
    bool is_last;     // the slot exits
    bool was_refused; // as the lines after it would be
};

struct slot_setup {
    struct context *context;
    const struct run_options *options;
    struct planner *planner;
    const char *identity, *log_path; // the sweep's
    // The clock_seconds() after which a slot makes way for a new one. Slots inherit what the sweep
    // has discovered, which is cheaper than each discovering the GPUs again for itself.
    double last_line_at;
};

// Both are false once the other side has gone. `command` may be NULL; to receive one, it has room
// for the longest.
bool slot_send(int socket, const struct slot_message *message, const char *command);
bool slot_receive(int socket, struct slot_message *message, char *command);

// For the new process.
_Noreturn void slot_serve(const struct slot_setup *setup, int socket);
