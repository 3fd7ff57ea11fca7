// What workers and other hosts say: an object of JSON on each line.
#pragma once

#include <jansson.h>

#include "engine/placement.h"
#include "os/timed_child.h"

// Those that take a `json_t *` that is not const release it.
const char *message_text(struct arena *arena, json_t *message);
void message_send(json_t *message);
// Tells the parent that the worker lives, what it is about to do and how far it has come. At 1 it
// has only to exit, and a hang no longer counts. A step that starts the driver gets a longer
// deadline.
void message_send_step(const char *step, double fraction, bool starts_driver);

// NULL, or 0, if the key is absent or of another type.
const char *message_string(struct arena *arena, const json_t *message, const char *key);
int64_t message_integer(const json_t *message, const char *key);
bool message_flag(const json_t *message, const char *key);

// Jansson makes nothing of text that is not UTF-8, and a message would then be lost with it. Here
// such text keeps its ASCII, and has "?" for the rest. NULL gives NULL.
json_t *message_of_string(const char *text);
// {"KEY": "TEXT"}.
void message_send_string(const char *key, const char *text);
json_t *message_of_finding(struct finding finding);
// False if the message is not a finding.
bool message_read_finding(struct arena *arena, const json_t *message, struct finding *finding);

// How long a worker may be silent. DPENGINE_GPU_TIMEOUT sets both.
struct patience {
    uint32_t starting_ms, working_ms;
};

bool patience_read(struct patience *patience, struct error *error);
// `dpengine worker TASK`, ready to run, with the deadline for starting.
struct timed_child worker_child(struct arena *arena, const char *task, struct patience patience);
