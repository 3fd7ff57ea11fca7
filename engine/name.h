// Device names, whole or partial: /job:J/replica:R/task:T/device:TYPE:ID.
#pragma once

#include "base/error.h"

#define NAME_ANY (-1)

// Points into the text that it was parsed from. A length of 0 means any.
struct name_word {
    const char *start;
    uint32_t length;
};

struct device_name {
    struct name_word job, type;
    int32_t replica, task, id; // or NAME_ANY
};

#define DEVICE_NAME_ANY \
    ((struct device_name){.replica = NAME_ANY, .task = NAME_ANY, .id = NAME_ANY})

enum name_conflict { NAME_NO_CONFLICT, NAME_JOBS, NAME_REPLICAS, NAME_TASKS, NAME_TYPES, NAME_IDS };

// A merge of any number of names, whose result does not depend on their order.
// It starts as `{.name = DEVICE_NAME_ANY}`.
struct name_merge {
    struct device_name name;
    bool dropped_type, dropped_id; // what a soft merge gave up stays given up
};

// The strict grammar.
bool device_name_parse(const char *text, struct device_name *name);
// Also takes what people type ("gpu", "cuda:0"), and says what is wrong. However they were
// typed, the two usual types come back as "GPU" and "CPU".
bool device_name_parse_typed(const char *text, struct place place, struct device_name *name,
                             struct error *error);
// The canonical form; "/" if nothing is specified.
const char *device_name_text(struct arena *arena, const struct device_name *name);
// Splits a name into the task that it belongs to and the device within that task. Returns whether
// the device is a particular one, with both type and id.
bool device_name_split(const struct device_name *name, struct device_name *task,
                       struct device_name *local);
// The device within its task: "GPU:1".
const char *device_name_local_text(struct arena *arena, const struct device_name *name);
// Whether the text can be a job's name or a device type: a letter, then letters, digits or `_`.
bool name_word_is_valid(const char *text);
bool name_word_is(struct name_word word, const char *text);

// Whether `name` has everything that `pattern` specifies.
bool device_name_is_specification(const struct device_name *pattern,
                                  const struct device_name *name);

// Returns the conflict that prevents the merge, which is then unchanged.
enum name_conflict name_merge_add(struct name_merge *merge, const struct device_name *name,
                                  bool soft);
// "incompatible jobs" and so on.
const char *name_conflict_text(enum name_conflict conflict);
