#include "base/error.h"

#undef error_fail
#undef error_at
#undef error_other
#undef error_note
#undef error_help

#define FORMAT_INTO(string, error, format)                          \
    do {                                                            \
        va_list arguments;                                          \
        va_start(arguments, format);                                \
        (string) = text_vformat((error)->arena, format, arguments); \
        va_end(arguments);                                          \
    } while (0)

bool error_fail(struct error *error, enum status status, const char *format, ...)
{
    *error = (struct error){.arena = error->arena, .status = status};
    FORMAT_INTO(error->message, error, format);
    return false;
}

bool error_at(struct error *error, struct place place, const char *format, ...)
{
    *error = (struct error){.arena = error->arena, .status = STATUS_INPUT, .place = place};
    FORMAT_INTO(error->message, error, format);
    return false;
}

bool error_other(struct error *error, struct place place, const char *format, ...)
{
    error->other_place = place;
    FORMAT_INTO(error->other_message, error, format);
    return false;
}

bool error_note(struct error *error, const char *format, ...)
{
    const char *note;
    FORMAT_INTO(note, error, format);
    LIST_ADD(error->arena, &error->notes, note);
    return false;
}

bool error_help(struct error *error, const char *format, ...)
{
    FORMAT_INTO(error->help, error, format);
    return false;
}
