#include "store/private/documents.h"

#include <string.h>

#include "store/private/digest.h"

enum { SHORTEST_SHARED = 128 };

int64_t document_digest(struct sql_value text, int64_t middle, struct sql_value tail)
{
    return digest_of(text) ^ middle ^ digest_of(tail);
}

static int64_t find_or_add(struct store *store, struct sql_value text, int64_t middle,
                           const char *tail)
{
    struct sql_value values[] = {sql_integer(document_digest(text, middle, sql_text(tail))), text,
                                 sql_optional(middle), sql_text(tail)};
    const char *find =
        "SELECT id FROM document WHERE digest = ? AND text = ? AND middle IS ? AND tail IS ?";
    int64_t id = sql_first_integer(store, sql_query(store, find, values, COUNT_OF(values)));
    if (id)
        return id;
    const char *add = "INSERT INTO document VALUES(NULL,?,?,?,?)";
    sql_next(store, sql_query(store, add, values, COUNT_OF(values)));
    return sqlite3_last_insert_rowid(store->db);
}

int64_t documents_add_cluster(struct store *store, const char *text)
{
    return find_or_add(store, sql_text(text), 0, NULL);
}

static struct sql_value text_between(const char *start, const char *end)
{
    return (struct sql_value){SQLITE_TEXT, .bytes = start, .length = (size_t)(end - start)};
}

int64_t documents_add_request(struct store *store, const struct placement_inputs *inputs)
{
    const char *text = inputs->request, *start = text + inputs->inline_cluster_at,
               *end = start + inputs->inline_cluster_size;
    if (inputs->inline_cluster_size < SHORTEST_SHARED)
        return find_or_add(store, sql_text(text), 0, NULL);
    int64_t cluster = find_or_add(store, text_between(start, end), 0, NULL);
    return find_or_add(store, text_between(text, start), cluster, end);
}

const char *documents_read(struct store *store, struct arena *arena, int64_t id)
{
    sqlite3_stmt *query =
        SQL_QUERY(store,
                  "SELECT d.text || coalesce(m.text || d.tail, '') FROM document d"
                  " LEFT JOIN document m ON m.id = d.middle WHERE d.id = ?",
                  sql_integer(id));
    const char *text = sql_next(store, query) ? sql_peek_text(store, query, 0) : NULL;
    if (text)
        text = text_copy(arena, text, strlen(text));
    else
        sql_damaged(store, "a placement's request or cluster");
    sqlite3_reset(query); // so that SQLite lets go of its copies of a large text
    return text;
}
