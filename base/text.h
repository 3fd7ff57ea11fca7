// Strings in an arena.
#pragma once

#include <stdarg.h>
#include <stdbool.h>

#include "base/arena.h"

#define PRINTF_LIKE(format_at, arguments_at) \
    __attribute__((format(printf, format_at, arguments_at)))

struct pair {
    const char *key, *value;
};

struct pairs {
    LIST_FIELDS(struct pair);
};

char *text_copy(struct arena *arena, const char *bytes, size_t length);
char *text_format(struct arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);
char *text_vformat(struct arena *arena, const char *format, va_list arguments) PRINTF_LIKE(2, 0);
char *text_join(struct arena *arena, const struct strings *parts, const char *separator);

// A copy with "?" for every byte that is not printable ASCII.
char *text_printable(struct arena *arena, const char *text);

// Either may be NULL, which equals only NULL.
bool text_equal(const char *a, const char *b);
// "s" unless `count` is 1.
const char *text_plural(uint64_t count);
// The candidate that `typed` is most likely a slip for, in any letter case; NULL if none is close.
const char *text_closest(const char *typed, const char *const *candidates, size_t count);

// A string under construction: `struct text text = {.arena = arena};`.
struct text {
    struct arena *arena;
    char *bytes;
    size_t length, capacity;
};

void text_add(struct text *text, const char *bytes, size_t length);
void text_add_string(struct text *text, const char *string);
void text_add_format(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);
// Never NULL; valid until more is added.
const char *text_string(const struct text *text);
