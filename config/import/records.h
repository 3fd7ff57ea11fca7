// The items of a long list in JSON or YAML, one at a time, so that memory does not grow with it.
#pragma once

#include <jansson.h>

#include "base/error.h"

#define MAX_RECORD_SIZE (4 << 20)

// Every YAML scalar is a string. The record is freed when this returns.
typedef bool record_handler(void *context, const json_t *record, struct place place,
                            struct error *error);

// Each document of the source is a list of records, a mapping that has such a list under
// `list_key`, or else one record.
bool records_read(const struct source *source, const char *list_key, record_handler *handle,
                  void *context, struct error *error);

// A string, number or boolean as text in the arena; NULL for anything else.
const char *record_text(struct arena *arena, const json_t *value);
