#include "report/cell.h"

#include <math.h>
#include <time.h>

#include "report/escape.h"

enum form form_named(const char *name)
{
    return text_equal(name, "json")   ? FORM_JSON
           : text_equal(name, "csv")  ? FORM_CSV
           : text_equal(name, "html") ? FORM_HTML
                                      : FORM_TABLE;
}

// printf would take most of the time of a large plan's output.
static void spell_integer(struct text *out, int64_t integer)
{
    char digits[20], *end = digits + sizeof digits, *at = end;
    uint64_t left = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    do
        *--at = (char)('0' + left % 10);
    while (left /= 10);
    if (integer < 0)
        *--at = '-';
    text_add(out, at, (size_t)(end - at));
}

static void spell_real(struct text *out, double real, enum form form)
{
    if (form != FORM_TABLE)
        text_add_format(out, "%.15g", real);
    else
        text_add_format(out, fabs(real) >= 1000 ? "%.0f" : "%.4g", real);
}

static void spell_time(struct text *out, int64_t seconds, enum form form)
{
    char spelt[64];
    struct tm parts = {0};
    gmtime_r(&(time_t){seconds}, &parts);
    text_add(out, spelt,
             strftime(spelt, sizeof spelt, form == FORM_TABLE ? "%F %TZ" : "%FT%TZ", &parts));
}

static void spell_text(struct text *out, const char *text, enum form form)
{
    struct arena scratch = {0};
    text_add_string(out, form == FORM_JSON  ? escape_json(&scratch, text)
                         : form == FORM_CSV ? escape_csv(&scratch, text)
                                            : escape_terminal(&scratch, text));
    if (scratch.chunks)
        arena_free(&scratch);
}

void cell_spell(struct text *out, const struct cell *cell, enum form form)
{
    bool quoted = form == FORM_JSON && (cell->kind == CELL_TEXT || cell->kind == CELL_TIME);
    if (quoted)
        text_add(out, "\"", 1);
    switch (cell->kind) {
    case CELL_NULL:
        text_add_string(out, form == FORM_JSON ? "null" : "");
        break;
    case CELL_TEXT:
        spell_text(out, cell->text, form);
        break;
    case CELL_INTEGER:
        spell_integer(out, cell->integer);
        break;
    case CELL_REAL:
        spell_real(out, cell->real, form);
        break;
    case CELL_TIME:
        spell_time(out, cell->integer, form);
        break;
    case CELL_BOOL:
        if (form == FORM_TABLE)
            text_add_string(out, cell->integer ? "yes" : "no");
        else
            text_add_string(out, cell->integer ? "true" : "false");
        break;
    }
    if (quoted)
        text_add(out, "\"", 1);
}
