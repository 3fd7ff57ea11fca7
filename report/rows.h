// Rows written as a table, a JSON list of objects or CSV. Memory stays flat however many there are.
//
//     static const struct column columns[] = {{.name = "id"}, {.name = "name"}, {0}};
//     struct rows *rows = rows_begin(arena, &terminal, form, &(struct sheet){.columns = columns});
//     rows_add(rows, (struct output_cell[]){cell_integer(7), cell_text("llama")});
//     rows_end(rows);
#pragma once

#include "report/json.h"

enum column_use { COLUMN_ALWAYS, COLUMN_TABLE_ONLY, COLUMN_DATA_ONLY };

struct column {
    const char *name;    // the JSON key and CSV heading
    const char *heading; // in a table; by default the name in capitals
    enum column_use use;
    bool right; // aligns text to the right in a table, as numbers always are
    // If not 0, it is left out of a table that cannot otherwise fit; the lowest number goes first.
    uint8_t dispensable;
    uint8_t least_width; // it is shortened below this only when no other column can go
    bool keeps_end;      // it is shortened in the middle
};

enum { ROWS_SCREEN = 20, COLUMN_GAP = 2 };

// All but `columns` is for the table, which also leaves out columns that are null throughout, and
// shortens the widest to fit a terminal.
struct sheet {
    const struct column *columns; // ends with one that has no name
    size_t most_rows;             // 0 means ROWS_SCREEN; the rest are counted in a last line
    const char *more;             // how to see the rest; by default "-o csv lists all"
    const char *empty;            // the line to print if there are no rows; by default none
    uint32_t indent;
    const char *label; // goes in the indent, beside the headings
};

struct rows;

struct rows *rows_begin(struct arena *arena, const struct terminal *terminal, enum form form,
                        const struct sheet *sheet);
// As one member of a larger JSON value.
struct rows *rows_begin_in(struct json_writer *json, const char *key, const struct column *columns);
// Takes a cell for every column. Its text need not outlive the call.
void rows_add(struct rows *rows, const struct output_cell *cells);
// Whether this is a table that would only count any more rows, which rows_skip() does quicker.
bool rows_full(const struct rows *rows);
void rows_skip(struct rows *rows, uint64_t count);
void rows_end(struct rows *rows);
