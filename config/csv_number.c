#include "config/csv_number.h"

#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

static char other_mark(char mark)
{
    return mark == '.' ? ',' : '.';
}

// Whether the number has one to three digits, and then `mark` before each further three.
static bool is_grouped(const char *number, char mark)
{
    size_t first = strspn(number, DIGITS);
    if (first < 1 || first > 3 || *number == '0' || number[first] != mark)
        return false;
    for (number += first; *number == mark; number += 4)
        if (strspn(number + 1, DIGITS) != 3)
            return false;
    return true;
}

// '\0' unless the number itself shows it.
static char decimal_mark_of(const char *number)
{
    const char *first = strpbrk(number, ".,");
    if (!first || !is_grouped(number, *first))
        return first ? *first : '\0';
    return strpbrk(first + 1, ".,") ? other_mark(*first) : '\0';
}

// Reads on from the current record, with a cursor of its own.
static void search_for_mark(struct csv_numbers *numbers)
{
    struct csv ahead = *numbers->csv;
    ahead.fields.items = COPY_ARRAY(ahead.arena, ahead.fields.items, ahead.fields.count);
    ahead.fields.capacity = ahead.fields.count;
    numbers->searched = true;
    do {
        for (size_t i = 0; i < numbers->column_count && !numbers->mark; i++) {
            struct csv_field field = csv_field(&ahead, numbers->columns[i]);
            numbers->mark = decimal_mark_of(field.text);
            numbers->mark_place = field.place;
        }
    } while (!numbers->mark && csv_next(&ahead, &(struct error){.arena = ahead.arena}) &&
             ahead.fields.count);
}

// Where no number shows it: spreadsheets separate with commas only if their decimal mark is a
// point, and with semicolons if it is a comma. Programs write points.
static char usual_mark(char separator, char written)
{
    if (separator == ';')
        return written == ',' ? ',' : '\0';
    return separator == ',' || written == '.' ? '.' : '\0';
}

static bool respell_marks(struct csv_numbers *numbers, struct csv_field *field, struct error *error)
{
    const char *written = strpbrk(field->text, ".,");
    if (!written)
        return true;
    if (!numbers->searched)
        search_for_mark(numbers);
    char mark = numbers->mark ? numbers->mark : usual_mark(numbers->csv->separator, *written);
    if (!mark) {
        error_at(error, field->place, "the \"%c\" in \"%s\" could mark thousands or decimals",
                 *written, field->text);
        return error_help(error, "write numbers as 1200 or 1.2");
    }
    if (decimal_mark_of(field->text) == other_mark(mark)) {
        error_at(error, field->place, "\"%s\" has another decimal mark than the rest of the file",
                 field->text);
        error_other(error, numbers->mark_place, "here it is \"%c\"", mark);
        return error_help(error, "write numbers as 1200 or 1.2");
    }
    bool grouped = is_grouped(field->text, other_mark(mark));
    numbers->text.length = 0;
    for (const char *at = field->text; *at; at++) {
        grouped &= *at != mark;
        if (*at != other_mark(mark) || !grouped)
            text_add(&numbers->text, *at == mark ? "." : at, 1);
    }
    field->text = text_string(&numbers->text);
    return true;
}

bool csv_number_respell(struct csv_numbers *numbers, struct csv_field *field, struct error *error)
{
    if (!respell_marks(numbers, field, error))
        return false;
    char after_digits = field->text[strspn(field->text, DIGITS ".")], *end;
    if (after_digits == 'e' || after_digits == 'E') {
        double value = strtod(field->text, &end);
        if (!*end)
            field->text = text_format(numbers->text.arena, "%.15g", value);
    }
    return true;
}
