#include "store/private/refs.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

int64_t ref_as_id(const char *ref)
{
    size_t digits = strspn(ref, "0123456789");
    return digits < 19 && !ref[digits] ? strtoll(ref, NULL, 10) : 0;
}

#define NEWEST_OF(table)                                     \
    "SELECT id FROM " table " WHERE name = ?1 AND user = ?2" \
    " AND (?3 OR allocation IS ?4) ORDER BY id DESC LIMIT 1"

// Inside an allocation, a name is that allocation's, or else one from outside any.
static int64_t find_newest(struct store *store, const char *text, const char *name)
{
    const char *allocation = store->setup.allocation;
    struct sql_value values[] = {sql_text(name), sql_text(store->setup.user),
                                 sql_integer(!allocation), sql_text(allocation)};
    int64_t id = sql_first_integer(store, sql_query(store, text, values, COUNT_OF(values)));
    values[3] = sql_null();
    return id ? id : sql_first_integer(store, sql_query(store, text, values, COUNT_OF(values)));
}

// A run that has waited keeps its id, so the placement that it replaces may have a higher one.
static int64_t find_replacement(struct store *store, int64_t id)
{
    const char *text = "SELECT b.id FROM placement a CROSS JOIN placement b WHERE a.id = ?"
                       " AND a.end_reason = 'replaced' AND b.name = a.name AND b.user = a.user"
                       " AND b.replaced = a.id ORDER BY b.id DESC LIMIT 1";
    return sql_first_integer(store, SQL_QUERY(store, text, sql_integer(id)));
}

int64_t ref_find_placement(struct store *store, const char *ref)
{
    enum { LONGEST_CHAIN = 1000 }; // a damaged store may have a circle
    if (ref_as_id(ref))
        return ref_as_id(ref);
    int64_t id = find_newest(store, NEWEST_OF("placement"), ref), later;
    for (int i = 0; i < LONGEST_CHAIN && (later = find_replacement(store, id)); i++)
        id = later;
    return id;
}

int64_t ref_find_newest_run(struct store *store, const char *name)
{
    return find_newest(store, NEWEST_OF("run"), name);
}

// False if there is no such run.
static bool explain_unplaced(struct store *store, int64_t run, struct error *error)
{
    sqlite3_stmt *query =
        SQL_QUERY(store, "SELECT name, waiter NOT NULL FROM run WHERE id = ? AND placement IS NULL",
                  sql_integer(run));
    if (!sql_next(store, query))
        return false;
    bool waits = sql_integer_at(query, 1);
    error_fail(error, STATUS_INPUT, "run %" PRId64 " (%s) %s", run, sql_peek_text(store, query, 0),
               waits ? "is waiting for room, so it has no placement yet"
                     : "ended before it had a placement");
    if (waits)
        error_help(error, "`dpengine cancel %" PRId64 "` takes it out of the queue", run);
    else
        error_help(error, "`dpengine show %" PRId64 "` says how it ended", run);
    return true;
}

// False if the user has had no request of that name refused.
static bool explain_refused(struct store *store, const char *name, struct error *error)
{
    sqlite3_stmt *query = SQL_QUERY(store,
                                    "SELECT detail FROM event WHERE kind = 'refused' AND name = ?"
                                    " AND user = ? ORDER BY id DESC LIMIT 1",
                                    sql_text(name), sql_text(store->setup.user));
    const char *detail = sql_next(store, query) ? sql_text_at(store, query, 0) : NULL;
    if (!detail)
        return false;
    error_note(error, "a request of that name was refused: %.*s", (int)strcspn(detail, "\n"),
               detail);
    error_help(error, "`dpengine history --events` lists each refusal, with its time and causes");
    return true;
}

static bool has_other_machines_runs(struct store *store)
{
    const char *text = "SELECT 1 FROM run WHERE machine <> ? LIMIT 1";
    return sql_first_integer(store, SQL_QUERY(store, text, sql_text(store->setup.machine)));
}

bool ref_explain_unknown(struct store *store, const char *ref, const char *noun,
                         struct error *error)
{
    bool is_id = *ref && !ref[strspn(ref, "0123456789")];
    if (explain_unplaced(store, is_id ? ref_as_id(ref) : ref_find_newest_run(store, ref), error))
        return false;
    const char *what = is_id ? text_format(store->arena, "there is no %s %s", noun, ref)
                             : text_format(store->arena, "%s has no %s named \"%s\"",
                                           store->setup.user, noun, ref);
    error_fail(error, STATUS_INPUT, "%s in the store \"%s\"", what, store->setup.path);
    if (!is_id && explain_refused(store, ref, error))
        return false;

    if (store->setup.has_pool && !has_other_machines_runs(store))
        error_note(error, "if you started it on a box with another store, type this there; "
                          "`dpengine status` gives that box");

    sqlite3_stmt *query =
        SQL_QUERY(store, "SELECT id, user FROM placement WHERE name = ? ORDER BY id DESC LIMIT 1",
                  sql_text(ref));
    if (sql_next(store, query))
        return error_help(error, "placement %" PRId64 " of %s has that name: give its id",
                          sql_integer_at(query, 0), sql_text_at(store, query, 1));

    struct strings names = {0};
    query = SQL_QUERY(store, "SELECT name FROM placement WHERE user = ? ORDER BY id DESC LIMIT 200",
                      sql_text(store->setup.user));
    while (!is_id && sql_next(store, query))
        LIST_ADD(store->arena, &names, sql_text_at(store, query, 0));
    const char *closest = text_closest(ref, names.items, names.count);
    if (closest)
        return error_help(error, "did you mean \"%s\"?", closest);
    return error_help(error, "`dpengine history%s` lists the %ss",
                      text_equal(noun, "run") ? " --runs" : "", noun);
}
