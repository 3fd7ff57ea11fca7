// The messages of workers and of other hosts' checks: one JSON object a line.
#pragma once

#include <jansson.h>

#include "engine/placement.h"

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

// Jansson rejects text that is not UTF-8, which would lose the whole message. Here such text keeps
// its ASCII, and has "?" for the rest. NULL gives NULL.
json_t *message_of_string(const char *text);
// {"KEY": "TEXT"}.
void message_send_string(const char *key, const char *text);
json_t *message_of_finding(struct finding finding);
// False if the message is not a finding.
bool message_read_finding(struct arena *arena, const json_t *message, struct finding *finding);
