#include "report/rows.h"

#include <ctype.h>
#include <string.h>

#include "base/units.h"

enum { NARROWEST_COLUMN = 10, WIDEST_COLUMN = 200 };

// A column that this form writes.
struct written_column {
    size_t cell;        // its index in a row
    struct text prefix; // what goes before its value in JSON or CSV
    size_t width;       // the rest is for a table
    bool right, has_values, shrinks;
};

struct rows {
    struct arena *arena;
    struct terminal terminal;
    enum form form;
    struct sheet sheet;
    LIST(struct written_column) columns;
    struct json_writer *json;
    struct text line;
    LIST(struct output_cell *) table; // the headings, then each row, all as escaped text
    uint64_t skipped;
};

static struct rows *rows_new(struct arena *arena, enum form form, const struct sheet *sheet)
{
    struct rows *rows = NEW(arena, struct rows);
    *rows = (struct rows){.arena = arena, .form = form, .sheet = *sheet, .line.arena = arena};
    enum column_use unwanted = form == FORM_TABLE ? COLUMN_DATA_ONLY : COLUMN_TABLE_ONLY;
    for (size_t i = 0; sheet->columns[i].name; i++) {
        const struct column *declared = &sheet->columns[i];
        if (declared->use == unwanted)
            continue;
        struct written_column column = {.cell = i, .prefix.arena = arena, .right = declared->right};
        if (form == FORM_JSON)
            text_add_format(&column.prefix, "%s\"%s\": ", rows->columns.count ? ", " : "{",
                            declared->name);
        else
            text_add_string(&column.prefix, rows->columns.count ? "," : "");
        LIST_ADD(arena, &rows->columns, column);
    }
    return rows;
}

static const char *heading_of(struct arena *arena, const struct column *column)
{
    if (column->heading)
        return column->heading;
    char *heading = text_copy(arena, column->name, strlen(column->name));
    for (char *at = heading; *at; at++)
        *at = *at == '_' ? ' ' : (char)toupper((unsigned char)*at);
    return heading;
}

static void keep_for_table(struct rows *rows, const struct output_cell *cells)
{
    struct output_cell *kept = NEW_ARRAY(rows->arena, struct output_cell, rows->columns.count);
    LIST_ADD(rows->arena, &rows->table, kept);
    bool headings = rows->table.count == 1;
    LIST_EACH (column, &rows->columns) {
        const struct output_cell *cell = &cells[column->cell];
        struct text text = {.arena = rows->arena};
        cell_spell(&text, cell, FORM_TABLE);
        *kept++ = cell_styled(cell_text(text.bytes), cell->style);
        size_t width = terminal_text_width(text.bytes);
        column->width = MAX(column->width, width);
        if (!headings) {
            column->has_values |= cell->kind != CELL_NULL;
            column->right |= cell->kind == CELL_INTEGER || cell->kind == CELL_REAL;
            column->shrinks |= cell->kind == CELL_TEXT && !column->right;
        }
    }
}

struct rows *rows_begin_in(struct json_writer *json, const char *key, const struct column *columns)
{
    struct rows *rows =
        rows_new(json->pending.arena, FORM_JSON, &(struct sheet){.columns = columns});
    rows->json = json;
    rows->terminal.file = json->file;
    json_open_list(json, key, JSON_LINES);
    return rows;
}

struct rows *rows_begin(struct arena *arena, const struct terminal *terminal, enum form form,
                        const struct sheet *sheet)
{
    if (form == FORM_JSON) {
        struct json_writer *json = NEW(arena, struct json_writer);
        *json = (struct json_writer){.file = terminal->file, .pending.arena = arena};
        return rows_begin_in(json, NULL, sheet->columns);
    }
    struct rows *rows = rows_new(arena, form, sheet);
    rows->terminal = *terminal;
    LIST(struct output_cell) headings = {0};
    for (const struct column *column = sheet->columns; column->name; column++) {
        const char *heading = form == FORM_CSV ? column->name : heading_of(arena, column);
        LIST_ADD(arena, &headings, cell_styled(cell_text(heading), STYLE_DIM));
    }
    if (headings.count)
        rows_add(rows, headings.items);
    return rows;
}

bool rows_full(const struct rows *rows)
{
    size_t most = rows->sheet.most_rows ? rows->sheet.most_rows : ROWS_SCREEN;
    return rows->table.count > most;
}

void rows_skip(struct rows *rows, uint64_t count)
{
    rows->skipped += count;
}

static void spell_row(const struct rows *rows, const struct output_cell *cells, struct text *out)
{
    LIST_EACH (column, &rows->columns) {
        text_add(out, column->prefix.bytes, column->prefix.length);
        cell_spell(out, &cells[column->cell], rows->form);
    }
    text_add(out, rows->form == FORM_JSON ? "}" : "\n", 1);
}

void rows_add(struct rows *rows, const struct output_cell *cells)
{
    if (ferror_unlocked(rows->terminal.file))
        return; // nobody will read the rest
    if (rows->form == FORM_JSON) {
        spell_row(rows, cells, json_start_member(rows->json, NULL));
    } else if (rows->form == FORM_CSV) {
        rows->line.length = 0;
        spell_row(rows, cells, &rows->line);
        fwrite(rows->line.bytes, 1, rows->line.length, rows->terminal.file);
    } else if (rows_full(rows)) {
        rows->skipped++;
    } else {
        keep_for_table(rows, cells);
    }
}

static size_t fitted_width(const struct rows *rows, const struct written_column *column,
                           size_t widest_text, size_t widest_least)
{
    size_t least = MIN(rows->sheet.columns[column->cell].least_width, widest_least);
    return column->shrinks ? MIN(column->width, MAX(widest_text, least)) : column->width;
}

static size_t table_width(const struct rows *rows, size_t widest_text, size_t widest_least)
{
    size_t width = rows->sheet.indent;
    LIST_EACH (column, &rows->columns)
        if (column->has_values)
            width += fitted_width(rows, column, widest_text, widest_least) + COLUMN_GAP;
    return width - MIN(width, COLUMN_GAP);
}

static bool drop_a_column(struct rows *rows)
{
    const struct column *declared = rows->sheet.columns;
    struct written_column *first = NULL;
    LIST_EACH (column, &rows->columns)
        if (column->has_values && declared[column->cell].dispensable &&
            (!first || declared[column->cell].dispensable < declared[first->cell].dispensable))
            first = column;
    if (first)
        first->has_values = false;
    return first != NULL;
}

static void fit_columns(struct rows *rows)
{
    size_t room = rows->terminal.width ? rows->terminal.width : SIZE_MAX;
    size_t widest = WIDEST_COLUMN, least = WIDEST_COLUMN;
    while (table_width(rows, NARROWEST_COLUMN, least) > room && drop_a_column(rows))
        continue;
    while (widest > NARROWEST_COLUMN && table_width(rows, widest, least) > room)
        widest--;
    while (least > NARROWEST_COLUMN && table_width(rows, widest, least) > room)
        least--;
    LIST_EACH (column, &rows->columns)
        column->width = fitted_width(rows, column, widest, least);
}

static void print_table_row(const struct rows *rows, const struct output_cell *cells,
                            const char *label)
{
    terminal_write(&rows->terminal, STYLE_BOLD, label);
    size_t spaces = rows->sheet.indent - strlen(label); // held back, so that no line ends in them
    LIST_EACH (column, &rows->columns) {
        const struct output_cell *cell = cells++;
        if (!column->has_values)
            continue;
        const char *text = rows->sheet.columns[column->cell].keeps_end
                               ? terminal_fit_ends(rows->arena, cell->text, column->width)
                               : terminal_fit(rows->arena, cell->text, column->width);
        size_t padding = column->width - MIN(column->width, terminal_text_width(text));
        spaces += column->right ? padding : 0;
        if (*text) {
            fprintf(rows->terminal.file, "%*s", (int)spaces, "");
            terminal_write(&rows->terminal, cell->style, text);
            spaces = 0;
        }
        spaces += COLUMN_GAP + (column->right ? 0 : padding);
    }
    fputc('\n', rows->terminal.file);
}

static void print_table(struct rows *rows)
{
    const struct sheet *sheet = &rows->sheet;
    if (rows->table.count <= 1) {
        if (sheet->empty)
            terminal_print(&rows->terminal, STYLE_PLAIN, "%*s%s\n", (int)sheet->indent, "",
                           sheet->empty);
        return;
    }
    fit_columns(rows);
    LIST_EACH (row, &rows->table)
        print_table_row(rows, *row, row == rows->table.items && sheet->label ? sheet->label : "");
    if (rows->skipped) {
        terminal_print(&rows->terminal, STYLE_DIM, "%*s… and %s more; %s", (int)sheet->indent, "",
                       units_count(rows->arena, rows->skipped),
                       sheet->more ? sheet->more : "-o csv lists all");
        fputc('\n', rows->terminal.file);
    }
}

void rows_end(struct rows *rows)
{
    if (rows->form == FORM_JSON)
        json_close(rows->json);
    else if (rows->form == FORM_TABLE)
        print_table(rows);
}
