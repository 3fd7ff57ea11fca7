// The one error convention: a function that can fail takes a `struct error *` last, returns false
// or NULL, and changes nothing else.
#pragma once

#include "base/text.h"

// The program's exit statuses.
enum status {
    STATUS_OK = 0,
    STATUS_SYSTEM = 1,
    STATUS_INPUT = 2,
    STATUS_NO_PLAN = 3,
    STATUS_CHECK_FAILED = 4,
};

// A file's text in UTF-8, with a NUL after it.
struct source {
    const char *path;
    const char *text;
    size_t size;
};

// Where a value was written. With no source, it was not written in a file.
struct place {
    const struct source *source;
    uint32_t line;   // from 1; 0 means the file as a whole
    uint32_t column; // from 1, in characters
    uint32_t length; // in characters; 0 draws one caret
};

// `struct error error = {.arena = arena};`. The arena holds the texts.
struct error {
    struct arena *arena;
    enum status status;
    const char *message;
    struct place place;
    const char *other_message; // what the other line involved has to do with it
    struct place other_place;
    struct strings notes;
    const char *help; // what to type
};

// Each of these returns false, so that the last one can be the failing function's result:
//
//     error_at(error, place, "unknown job \"%s\"", name);
//     return error_help(error, "did you mean \"%s\"?", closest);
//
// The first two start an error afresh, error_at with STATUS_INPUT; the others add to it.
bool error_fail(struct error *error, enum status status, const char *format, ...) PRINTF_LIKE(3, 4);
bool error_at(struct error *error, struct place place, const char *format, ...) PRINTF_LIKE(3, 4);
bool error_other(struct error *error, struct place place, const char *format, ...)
    PRINTF_LIKE(3, 4);
bool error_note(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);
bool error_help(struct error *error, const char *format, ...) PRINTF_LIKE(2, 3);

// Lets compilers and analysers see that the result is false.
static inline bool error_result(bool ignored)
{
    (void)ignored;
    return false;
}
#define error_fail(...) error_result(error_fail(__VA_ARGS__))
#define error_at(...) error_result(error_at(__VA_ARGS__))
#define error_other(...) error_result(error_other(__VA_ARGS__))
#define error_note(...) error_result(error_note(__VA_ARGS__))
#define error_help(...) error_result(error_help(__VA_ARGS__))
