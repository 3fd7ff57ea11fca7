// The ranks that moved between two placements.
#include "base/hostlist.h"
#include "base/units.h"
#include "report/summary/screen.h"

static const struct column columns[] = {
    {.name = "job"}, {.name = "replica"}, {.name = "ranks"}, {.name = "from"}, {.name = "to"}, {0},
};

enum move_kind { MOVED, ADDED, REMOVED };

static enum move_kind kind_of(const struct move *move)
{
    return !move->from.host ? ADDED : !move->to.host ? REMOVED : MOVED;
}

// A row is consecutive ranks of one replica, or whole replicas that came or went.
static bool continues(const struct move *first, const struct move *move)
{
    const struct move *last = move - 1;
    bool next_rank = move->replica == last->replica && move->rank == last->rank + 1;
    bool next_replica =
        move->replica == last->replica + 1 && !move->rank && !first->rank && kind_of(move) != MOVED;
    return (next_rank || next_replica) && kind_of(move) == kind_of(last) &&
           text_equal(move->job, last->job);
}

// "gpu07:0-3", or only the hosts if there are several.
static struct output_cell end_of(const struct screen *screen, const struct move *moves,
                                 size_t count, bool from)
{
    if (!(from ? moves->from : moves->to).host)
        return cell_styled(cell_text(from ? "new" : "gone"), STYLE_DIM);
    struct strings hosts = {0};
    LIST(uint32_t) gpus = {0};
    for (size_t i = 0; i < count; i++) {
        struct device_ref device = from ? moves[i].from : moves[i].to;
        if (!i || !text_equal(device.host, hosts.items[hosts.count - 1]))
            LIST_ADD(screen->arena, &hosts, device.host);
        if (hosts.count == 1 && device.physical != NO_GPU)
            LIST_ADD(screen->arena, &gpus, (uint32_t)device.physical);
    }
    const char *list = hostlist_fold(screen->arena, hosts.items, hosts.count);
    if (hosts.count == 1 && gpus.count)
        list = text_format(screen->arena, "%s:%s", list,
                           hostlist_fold_numbers(screen->arena, gpus.items, gpus.count));
    return cell_text(terminal_fit_list(screen->arena, list, screen->width / 3));
}

static void print_total(const struct screen *screen, const char *heading, const struct moves *moves)
{
    uint64_t counts[REMOVED + 1] = {0};
    LIST_EACH (move, moves)
        counts[kind_of(move)]++;
    struct text text = {.arena = screen->arena};
    text_add_format(&text, "%s moved",
                    counts[MOVED] ? screen_count(screen, counts[MOVED], "rank") : "no rank");
    if (counts[ADDED])
        text_add_format(&text, ", %s new", units_count(screen->arena, counts[ADDED]));
    if (counts[REMOVED])
        text_add_format(&text, ", %s gone", units_count(screen->arena, counts[REMOVED]));
    screen_paragraph(screen, STYLE_BOLD, "Moves", "%s: %s", heading, text.bytes);
}

void screen_print_moves(const struct screen *screen, const char *heading, const struct moves *moves,
                        size_t lines)
{
    print_total(screen, heading, moves);
    bool replicated = false;
    LIST_EACH (move, moves)
        replicated |= move->replica > 0;
    struct rows *rows =
        screen_table(screen, (struct sheet){columns, lines, .more = "-o json lists every move"});
    for (size_t start = 0, end; start < moves->count; start = end) {
        const struct move *first = &moves->items[start];
        for (end = start + 1; end < moves->count && continues(first, &moves->items[end]);)
            end++;
        if (rows_full(rows)) {
            rows_skip(rows, 1);
            continue;
        }
        const struct output_cell cells[] = {
            cell_text(first->job),
            cell_text(replicated
                          ? screen_range(screen, first->replica, moves->items[end - 1].replica)
                          : NULL),
            cell_text(screen_range(screen, first->rank, moves->items[end - 1].rank)),
            end_of(screen, first, end - start, true),
            end_of(screen, first, end - start, false),
        };
        rows_add(rows, cells);
    }
    rows_end(rows);
}
