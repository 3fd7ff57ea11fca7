// How a command declares an option: once, with its type and the field that receives its value.
//
//     static struct { bool force; uint32_t limit; } options;
//     static const struct option_spec option_table[] = {
//         {"force", OPTION_FLAG(options.force), .help = "..."},
//         {"limit", OPTION_COUNT(options.limit, "N", 1, 100), .help = "..."},
//         {0},
//     };
//
// A field of the wrong type does not compile. The field of an option that is not given keeps the
// value that it starts with, which is therefore the default.
#pragma once

#include "config/timestamp.h"
#include "report/form.h"

enum option_type {
    OPTION_IS_FLAG,
    OPTION_IS_TEXT,
    OPTION_IS_TEXTS,
    OPTION_IS_ENUM,
    OPTION_IS_COUNT,
    OPTION_IS_DURATION,
    OPTION_IS_TIME_LIMIT,
    OPTION_IS_TIME,
};

struct option_spec {
    const char *name; // without its dashes
    char letter;      // 0 if it has no short form
    const char *help;
    const char *note; // added to the refusal of a count or a duration, in place of the usual one

    // The macros below set the rest.
    enum option_type type;
    void *field;
    const char *argument; // stands for the value in help: "FILE"; NULL for a flag
    const char *choices;  // "table|json|csv", taken in any letter case; NULL if anything goes
    uint32_t least, most; // of a count
    bool argument_optional;
    int64_t implied_seconds; // of a duration whose argument is left out
};

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define OPTION_FIELD(lvalue, c_type) .field = _Generic(&(lvalue), c_type * : &(lvalue))

#define OPTION_FLAG(lvalue) .type = OPTION_IS_FLAG, OPTION_FIELD(lvalue, bool)
#define OPTION_TEXT(lvalue, placeholder) \
    .type = OPTION_IS_TEXT, OPTION_FIELD(lvalue, const char *), .argument = (placeholder)
// It may be given many times, and the field lists the values.
#define OPTION_TEXTS(lvalue, placeholder) \
    .type = OPTION_IS_TEXTS, OPTION_FIELD(lvalue, struct strings), .argument = (placeholder)
// The field gets one of the words of "a|b|c", spelt as it is there.
#define OPTION_WORD(lvalue, placeholder, words) OPTION_TEXT(lvalue, placeholder), .choices = (words)
// The field is an enum whose values, from 0, are in the order of the words.
#define OPTION_ENUM(lvalue, placeholder, words)                                        \
    .type = OPTION_IS_ENUM, OPTION_FIELD(lvalue, unsigned), .argument = (placeholder), \
    .choices = (words)
#define OPTION_COUNT(lvalue, placeholder, from, to)                                     \
    .type = OPTION_IS_COUNT, OPTION_FIELD(lvalue, uint32_t), .argument = (placeholder), \
    .least = (from), .most = (to)
#define OPTION_DURATION(lvalue) \
    .type = OPTION_IS_DURATION, OPTION_FIELD(lvalue, int64_t), .argument = "TIME"
// "--wait=2h", in seconds. "--wait" alone gives `implied`.
#define OPTION_DURATION_OR(lvalue, implied)                                        \
    .type = OPTION_IS_DURATION, OPTION_FIELD(lvalue, int64_t), .argument = "TIME", \
    .argument_optional = true, .implied_seconds = (implied)
// A duration, or "none" for NO_TIME_LIMIT.
#define OPTION_TIME_LIMIT(lvalue) \
    .type = OPTION_IS_TIME_LIMIT, OPTION_FIELD(lvalue, int64_t), .argument = "TIME"
// "2027-01-02 03:00" or "2h ago".
#define OPTION_TIME(lvalue) \
    .type = OPTION_IS_TIME, OPTION_FIELD(lvalue, struct period), .argument = "TIME"

// The options that many commands have.
#define FORMS_OF_ROWS "table|json|csv"
#define FORMS_OF_PLACEMENT FORMS_OF_ROWS "|html"
_Static_assert(FORM_TABLE == 0 && FORM_JSON == 1 && FORM_CSV == 2 && FORM_HTML == 3,
               "the words of -o are in the order of enum form");

// clang-format off
#define OUTPUT_OPTION(lvalue, forms) \
    {"output", 'o', OPTION_ENUM(lvalue, "FORM", forms), .help = "print the result in this format"}
#define DB_OPTION(lvalue) \
    {"db", OPTION_TEXT(lvalue, "FILE"), .help = "use this file as the store"}
// clang-format on

// "table|json" as a list.
struct strings option_split_choices(struct arena *arena, const char *choices);
// Finds `*typed` among `choices`, in any letter case, and respells it as it is there. A refusal
// says that `subject` does not take it.
bool option_find_choice(const char *subject, const char *choices, const char **typed,
                        unsigned *index, struct error *error);
// Parses `text`, which is "" if the option came with no value, into the option's field. Times are
// taken from `now_ms`.
bool option_set(const struct option_spec *option, const char *text, int64_t now_ms,
                struct error *error);
