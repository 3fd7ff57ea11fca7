#include "report/cell.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <time.h>

#include "base/units.h"
#include "report/escape.h"

// A large plan's output is millions of short values, so the common ones are written in place, with
// neither printf nor a call for each piece.

enum { LONGEST_INTEGER = 20 };

static char *room_for(struct text *out, size_t length)
{
    if (out->length + length >= out->capacity)
        out->bytes =
            arena_grow(out->arena, out->bytes, &out->capacity, out->length + length + 1, 1);
    return out->bytes + out->length;
}

static void end_at(struct text *out, char *end)
{
    *end = '\0';
    out->length = (size_t)(end - out->bytes);
}

static char *put_integer(char *at, int64_t integer)
{
    uint64_t left = integer < 0 ? -(uint64_t)integer : (uint64_t)integer;
    if (integer < 0)
        *at++ = '-';
    char *end = at + 1;
    for (uint64_t power = 10; power <= left; power *= 10)
        end++;
    for (char *digit = end; digit > at; left /= 10)
        *--digit = (char)('0' + left % 10);
    return end;
}

static const char *spell_time(struct arena *arena, int64_t seconds, enum form form)
{
    char spelt[64];
    struct tm parts = {0};
    gmtime_r(&(time_t){seconds}, &parts);
    size_t length = strftime(spelt, sizeof spelt, form == FORM_TABLE ? "%F %TZ" : "%FT%TZ", &parts);
    return text_copy(arena, spelt, length);
}

static const char *spell_bare(struct arena *arena, const struct output_cell *cell, enum form form)
{
    switch (cell->kind) {
    case CELL_TEXT:
        return form == FORM_JSON  ? escape_json(arena, cell->text)
               : form == FORM_CSV ? escape_csv(arena, cell->text)
                                  : escape_terminal(arena, cell->text);
    case CELL_REAL:
        // Some readers of JSON refuse an integer past 2^63.
        if (form == FORM_JSON && fabs(cell->real) >= 1e18)
            return text_format(arena, "%.15g", cell->real);
        return units_real(arena, cell->real, form == FORM_TABLE ? 4 : 15);
    default:
        return spell_time(arena, cell->integer, form);
    }
}

static void put_text(struct text *out, const char *text, size_t length, bool quoted)
{
    char *at = room_for(out, length + 2);
    *at = '"';
    at = mempcpy(at + quoted, text, length);
    *at = '"';
    end_at(out, at + quoted);
}

__attribute__((noinline)) static void spell_rare(struct text *out, const struct output_cell *cell,
                                                 enum form form)
{
    struct arena scratch = {0};
    const char *text = spell_bare(&scratch, cell, form);
    put_text(out, text, strlen(text),
             form == FORM_JSON && (cell->kind == CELL_TEXT || cell->kind == CELL_TIME));
    arena_free(&scratch);
}

void cell_spell(struct text *out, const struct output_cell *cell, enum form form)
{
    if (cell->kind == CELL_INTEGER) {
        end_at(out, put_integer(room_for(out, LONGEST_INTEGER), cell->integer));
    } else if (cell->kind == CELL_NULL) {
        put_text(out, "null", form == FORM_JSON ? 4 : 0, false);
    } else if (cell->kind == CELL_SPELT) {
        put_text(out, cell->text, strlen(cell->text), false);
    } else {
        // What starts with a letter, a digit or a slash is no formula.
        bool word =
            cell->kind == CELL_TEXT && (isalnum((unsigned char)*cell->text) || *cell->text == '/');
        size_t length = word ? escape_plain_length(cell->text) : 0;
        if (word && !cell->text[length])
            put_text(out, cell->text, length, form == FORM_JSON);
        else
            spell_rare(out, cell, form);
    }
}
