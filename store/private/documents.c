#include "store/private/documents.h"

#include <string.h>

enum { SHORTEST_SHARED = 128 };

static struct sql_value text_between(const char *start, const char *end)
{
    return (struct sql_value){SQLITE_TEXT, .bytes = start, .length = (size_t)(end - start)};
}

static int64_t find_or_add(struct store *store, struct sql_value text, int64_t middle,
                           const char *tail)
{
    uint64_t hash = hash_bytes(text.bytes, text.length);
    if (tail)
        hash += (uint64_t)middle + hash_bytes(tail, strlen(tail));
    struct sql_value values[] = {sql_integer((int64_t)hash), text, sql_optional(middle),
                                 sql_text(tail)};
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

// The end of a value in braces, or else of the indented lines that follow.
static const char *end_of_value(const char *at)
{
    if (*at == '{') {
        for (size_t depth = 0; *at; at++)
            if (!(depth += (size_t)(*at == '{') - (*at == '}')))
                break;
        return at;
    }
    while (*(at = strchrnul(at, '\n')) && at[1] && strchr(" #\n", at[1]))
        at++;
    return at;
}

// The parts are joined again when read, so a wrong guess at the cluster costs only room.
int64_t documents_add_request(struct store *store, const char *text)
{
    for (const char *at = text; (at = strstr(at, "cluster"));) {
        at += strlen("cluster");
        at += *at == '"';
        if (*at != ':')
            continue;
        const char *start = at + 1 + strspn(at + 1, " "), *end = end_of_value(start);
        if (end - start >= SHORTEST_SHARED)
            return find_or_add(store, text_between(text, start),
                               find_or_add(store, text_between(start, end), 0, NULL), end);
        at = end;
    }
    return find_or_add(store, sql_text(text), 0, NULL);
}
