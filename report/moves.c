#include "report/moves.h"

#include "report/summary/screen.h"

void json_put_device(struct json_writer *json, struct device_ref device)
{
    json_put(json, "host", cell_text(device.host));
    json_put(json, "physical", cell_integer_unless(device.physical, NO_GPU));
    json_put(json, "uuid", cell_text(device.uuid));
}

static void put_end_of_move(struct json_writer *json, const char *key, struct device_ref device)
{
    if (!device.host) {
        json_put(json, key, cell_null());
        return;
    }
    json_open_object(json, key, JSON_ONE_LINE);
    json_put_device(json, device);
    json_close(json);
}

void json_put_moves(struct json_writer *json, const char *key, const struct moves *moves)
{
    json_open_list(json, key, JSON_LINES);
    LIST_EACH (move, moves) {
        json_open_object(json, NULL, JSON_ONE_LINE);
        json_put(json, "job", cell_text(move->job));
        json_put(json, "replica", cell_integer(move->replica));
        json_put(json, "rank", cell_integer(move->rank));
        put_end_of_move(json, "from", move->from);
        put_end_of_move(json, "to", move->to);
        json_close(json);
    }
    json_close(json);
}

static struct output_cell physical_of(struct device_ref device)
{
    return device.host ? cell_integer_unless(device.physical, NO_GPU) : cell_null();
}

static void write_csv(struct arena *arena, const struct terminal *terminal,
                      const struct moves *moves)
{
    static const struct column columns[] = {
        {.name = "job"},           {.name = "replica"},
        {.name = "rank"},          {.name = "from_host"},
        {.name = "from_physical"}, {.name = "from_uuid"},
        {.name = "to_host"},       {.name = "to_physical"},
        {.name = "to_uuid"},       {0},
    };
    struct rows *rows = rows_begin(arena, terminal, FORM_CSV, &(struct sheet){.columns = columns});
    LIST_EACH (move, moves) {
        const struct output_cell cells[] = {
            cell_text(move->job),       cell_integer(move->replica), cell_integer(move->rank),
            cell_text(move->from.host), physical_of(move->from),     cell_text(move->from.uuid),
            cell_text(move->to.host),   physical_of(move->to),       cell_text(move->to.uuid),
        };
        rows_add(rows, cells);
    }
    rows_end(rows);
}

void report_moves(struct arena *arena, const struct terminal *terminal, enum form form,
                  const struct moves *moves, int64_t before_id, int64_t after_id)
{
    if (form == FORM_JSON) {
        json_put_moves(&(struct json_writer){terminal->file, .pending.arena = arena}, NULL, moves);
    } else if (form == FORM_CSV) {
        write_csv(arena, terminal, moves);
    } else {
        struct screen screen = screen_blank(arena, terminal);
        const char *heading = text_format(arena, "from placement %lld to %lld",
                                          (long long)before_id, (long long)after_id);
        screen_print_moves(&screen, heading, moves, ROWS_SCREEN);
    }
}
