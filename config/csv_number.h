// Numbers as spreadsheets save them: "1,200.5" in one country, "1.200,5" in another, or
// "1.2005E+03".
#pragma once

#include "config/csv.h"

// Fill in the first three and the text's arena.
struct csv_numbers {
    const struct csv *csv;
    const size_t *columns; // the indices of the fields that hold numbers
    size_t column_count;
    struct text text;
    bool searched;           // for a number that shows the file's decimal mark
    char mark;               // '\0' if none does
    struct place mark_place; // of that number
};

// Respells a field of the current record as "1200.5", valid until the next call, and keeps any
// unit. Fails where the file has two decimal marks, or does not show whether "1,200" is 1200
// or 1.2.
bool csv_number_respell(struct csv_numbers *numbers, struct csv_field *field, struct error *error);
