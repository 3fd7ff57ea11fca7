#include "store/demands.h"

#include "store/private/bytes.h"

// Every plan reads them all, so there must be a bound.
enum { SHAPES_KEPT = 512 };

static struct sql_value pack_shape(struct arena *arena, const struct demand *demand)
{
    struct text out = {.arena = arena};
    const uint64_t numbers[] = {demand->gpus, demand->share,       demand->memory,
                                demand->cpus, demand->host_memory, demand->tasks};
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        bytes_put_number(&out, numbers[i]);
    for (size_t i = 0; i < demand->models.count; i++)
        bytes_put_text(&out, demand->models.items[i]);
    return sql_blob(out.bytes, out.length);
}

static struct demand unpack_shape(struct arena *arena, struct byte_reader *in)
{
    struct demand demand = {0};
    demand.gpus = (uint32_t)bytes_number(in);
    demand.share = (uint32_t)bytes_number(in);
    demand.memory = bytes_number(in);
    demand.cpus = bytes_number(in);
    demand.host_memory = bytes_number(in);
    demand.tasks = (uint32_t)bytes_number(in);
    while (bytes_remain(in)) {
        const char *model = bytes_copy_text(arena, in);
        in->broken |= !model;
        LIST_ADD(arena, &demand.models, model);
    }
    return demand;
}

struct shape_count {
    struct sql_value shape;
    int64_t jobs;
};

void demands_count(struct store *store, const struct plan *plan, int64_t placement)
{
    struct arena scratch = {0};
    struct demands demands = demands_of_plan(&scratch, plan);
    struct shape_count *counts = NEW_ARRAY(&scratch, struct shape_count, demands.count);
    struct map shapes = {0};
    LIST_EACH (demand, &demands) {
        struct sql_value shape = pack_shape(&scratch, demand);
        uint32_t at = map_add(&scratch, &shapes, shape.bytes, shape.length, (uint32_t)shapes.count);
        counts[at] = (struct shape_count){shape, counts[at].jobs + 1};
    }
    bool grew = false;
    for (const struct shape_count *count = counts; count < counts + shapes.count; count++) {
        struct sql_value jobs = sql_integer(count->jobs), id = sql_integer(placement);
        SQL_RUN(store, "UPDATE demand SET jobs = jobs + ?, last_placement = ? WHERE shape = ?",
                jobs, id, count->shape);
        if (sqlite3_changes(store->db))
            continue;
        SQL_RUN(store, "INSERT INTO demand VALUES(?,?,?)", count->shape, jobs, id);
        grew = true;
    }
    arena_free(&scratch);
    if (grew)
        SQL_RUN(store,
                "DELETE FROM demand WHERE shape IN (SELECT shape FROM demand"
                " ORDER BY last_placement DESC, shape LIMIT -1 OFFSET ?)",
                sql_integer(SHAPES_KEPT));
}

bool store_read_demands(struct store *store, struct seen_demands *mix, struct error *error)
{
    *mix = (struct seen_demands){0};
    sqlite3_stmt *query = sql_query(store, "SELECT shape, jobs FROM demand ORDER BY 1", NULL, 0);
    while (sql_next(store, query)) {
        struct byte_reader in = bytes_open(sql_peek_blob(store, query, 0));
        struct demand demand = unpack_shape(store->arena, &in);
        if (in.broken)
            sql_damaged(store, "the mix of jobs");
        LIST_ADD(store->arena, mix,
                 (struct seen_demand){demand, (uint32_t)sql_integer_at(query, 1)});
    }
    return sql_succeeded(store, error);
}
