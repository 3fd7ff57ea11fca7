// Format 1 kept a placement's request and cluster only as text. The upgrade reads each text, works
// out the results, and stores all three. A placement whose text cannot be read is left without
// them, and so is every placement in a reader's copy; store_load then tries its text.
//
// Format 2 knew a run only once it was placed, and kept its outcome only in its attempts.
#include "store/private/upgrade.h"

#include "store/private/cluster_snapshot.h"
#include "store/private/digest.h"
#include "store/private/documents.h"
#include "store/private/rank_rows.h"
#include "store/private/resolved.h"
#include "store/private/runs.h"
#include "store/private/schema.h"

// With legacy_alter_table, SQLite neither checks nor rewrites views that a user has added.
static const char set_format_1_aside[] =
    "PRAGMA legacy_alter_table=ON;"
    "DROP VIEW IF EXISTS placements; DROP VIEW IF EXISTS assignments;"
    "DROP INDEX IF EXISTS placement_name; DROP INDEX IF EXISTS placement_time;"
    "DROP INDEX IF EXISTS seats_placement;"
    "ALTER TABLE placement RENAME TO old_placement;"
    "ALTER TABLE hold RENAME TO old_hold;"
    "ALTER TABLE drain RENAME TO old_drain;"
    "ALTER TABLE seats RENAME TO rank_row;"
    "PRAGMA legacy_alter_table=OFF";

// Any sign of a run will do: a live one has no exit status, and a dead one no identity.
#define HAD_RUN "(command NOT NULL OR exit_status NOT NULL OR run_token NOT NULL)"

static const char copy_from_format_1[] =
    // Host lists keep their ids, which the hosts' ids are made from. They get their bytes later.
    "INSERT INTO snapshot(id) SELECT id FROM site;"

    "INSERT INTO placement(id, name, user, allocation, created_at, expires_at, ended_at,"
    " end_reason, span, replaced, cost, ranks, hosts, gpu_shares, request, cluster, host_list,"
    " machine, visibility, version, run, attempt, caveats)"
    " SELECT id, p.name, p.user, p.allocation, created_at, p.expires_at, ended_at, end_reason,"
    " span, replaced, cost, ranks, hosts, gpu_shares, request, cluster, site, machine, visibility,"
    " version, CASE WHEN " HAD_RUN " THEN id END, CASE WHEN " HAD_RUN " THEN 0 END, remarks"
    " FROM old_placement p LEFT JOIN old_hold USING(id);"

    // When a run died under a plan that stayed held was not recorded, so its end stays null.
    "INSERT INTO attempt(run, number, placement, started_at, ended_at, outcome, exit_status,"
    " first_failed_task, evidence)"
    " SELECT id, 0, id, created_at, CASE WHEN run_token IS NULL THEN coalesce(finished_at,"
    " CASE WHEN end_reason IN ('abandoned', 'allocation_ended') THEN ended_at END) END,"
    " CASE WHEN exit_status = 0 THEN 'finished' WHEN exit_status NOT NULL THEN 'failed'"
    " WHEN run_token IS NULL THEN 'failed' END, exit_status, first_failed_task,"
    " CASE WHEN exit_status IS NULL AND run_token IS NULL THEN '" DIED_UNRECORDED "' END"
    " FROM old_placement LEFT JOIN old_hold USING(id) LEFT JOIN (SELECT placement AS id,"
    " max(at) AS finished_at FROM event WHERE kind = 'finished' GROUP BY placement) USING(id)"
    " WHERE " HAD_RUN ";"

    "INSERT INTO run(id, name, user, allocation, accepted_at, ended_at, identity, command)"
    " SELECT p.id, p.name, p.user, p.allocation, created_at, a.ended_at, run_token, command"
    " FROM attempt a JOIN old_placement p ON p.id = a.run LEFT JOIN old_hold h ON h.id = p.id;"

    // A row with no devices only remembered a run that was released by force.
    "INSERT INTO hold(id, state, name, user, allocation, since, expires_at, held_plan, run,"
    " reserved_for, devices)"
    " SELECT id, CASE WHEN id < 0 THEN 'reserved' WHEN run_token NOT NULL THEN 'running'"
    " ELSE 'idle' END, name, user, allocation, since, expires_at, stands,"
    " CASE WHEN id > 0 AND run_token NOT NULL THEN id END, CASE WHEN id < 0 THEN run_token END,"
    " devices FROM old_hold WHERE devices NOT NULL;"

    "INSERT INTO drain SELECT host, physical, uuid, '', '', since, user, reason FROM old_drain;"

    "DROP TABLE old_placement; DROP TABLE old_hold; DROP TABLE old_drain; DROP TABLE site";

static const char widen_format_2[] =
    "ALTER TABLE placement ADD is_example INT;"
    "ALTER TABLE run ADD waiter TEXT; ALTER TABLE run ADD machine TEXT;"
    "ALTER TABLE run ADD log TEXT; ALTER TABLE run ADD sweep INT; ALTER TABLE run ADD line INT;"
    "ALTER TABLE run ADD started_at INT; ALTER TABLE run ADD outcome TEXT;"
    "ALTER TABLE run ADD exit_status INT; ALTER TABLE run ADD reason TEXT;"
    "ALTER TABLE run ADD placement INT; ALTER TABLE run ADD cancelled_by TEXT;"
    "DROP VIEW IF EXISTS placements";

#define OF_LAST_ATTEMPT "FROM attempt WHERE attempt.run = run.id ORDER BY number DESC LIMIT 1"

// A run that died between two attempts left its mark only on its placement.
static const char complete_runs[] =
    "UPDATE run SET started_at = accepted_at, placement = (SELECT placement " OF_LAST_ATTEMPT "),"
    " machine = (SELECT machine FROM placement WHERE id = run.id);"
    "UPDATE run SET (outcome, exit_status) = (SELECT outcome, exit_status " OF_LAST_ATTEMPT ")"
    " WHERE identity IS NULL;"
    "UPDATE run SET outcome = 'abandoned', exit_status = NULL WHERE identity IS NULL"
    " AND ((SELECT evidence " OF_LAST_ATTEMPT ") = '" DIED_UNRECORDED "'"
    " OR (SELECT end_reason FROM placement WHERE id = run.placement) = 'abandoned')";

static void renew_digests(struct store *store)
{
    sqlite3_stmt *query = sql_query(store, "SELECT id, text, middle, tail FROM document", NULL, 0);
    while (sql_next(store, query)) {
        int64_t digest =
            document_digest(sql_text(sql_peek_text(store, query, 1)), sql_integer_at(query, 2),
                            sql_text(sql_peek_text(store, query, 3)));
        SQL_RUN(store, "UPDATE document SET digest = ? WHERE id = ?", sql_integer(digest),
                sql_integer(sql_integer_at(query, 0)));
    }
}

struct old_placement {
    int64_t id, request, cluster, host_list;
    const char *machine;
};

// What was read for the last placement. They come sorted, so that each text is read about once.
struct parsed_texts {
    struct old_placement of;
    struct arena cluster_arena, request_arena;
    const struct cluster *cluster; // NULL if it cannot be read
    const struct request *request; // likewise
    int64_t resolved_cluster, resolved_request;
    bool cluster_is_refused; // so it is not read again for each placement on it
};

static int64_t add_cluster(struct store *store, const struct cluster *cluster, int64_t host_list)
{
    struct arena scratch = {0};
    struct sql_value hosts = host_list_pack(&scratch, cluster);
    SQL_RUN(store, "UPDATE snapshot SET digest = ?, bytes = ? WHERE id = ? AND bytes IS NULL",
            sql_integer(digest_of(hosts)), hosts, sql_integer(host_list));
    arena_free(&scratch);
    return resolved_add_cluster(store, cluster, resolved_add_host_list(store, cluster));
}

static void parse_texts(struct store *store, const struct old_placement *old,
                        struct parsed_texts *parsed)
{
    bool same_request = old->request == parsed->of.request;
    bool same_cluster = (parsed->cluster || parsed->cluster_is_refused) &&
                        old->cluster == parsed->of.cluster && (old->cluster || same_request) &&
                        old->host_list == parsed->of.host_list &&
                        text_equal(old->machine, parsed->of.machine);
    if (same_cluster && (same_request || parsed->cluster_is_refused))
        return;
    arena_free(&parsed->request_arena);
    parsed->request = NULL;
    parsed->of.request = old->request;
    struct arena *arena = same_cluster ? &parsed->request_arena : &parsed->cluster_arena;
    if (!same_cluster) {
        arena_free(arena);
        parsed->cluster = NULL;
        parsed->cluster_is_refused = false;
        parsed->of = *old;
        parsed->of.machine = old->machine ? text_format(arena, "%s", old->machine) : NULL;
    }

    struct placement_inputs inputs = {.request = documents_read(store, arena, old->request),
                                      .machine = parsed->of.machine};
    if (old->cluster && !same_cluster)
        inputs.cluster = documents_read(store, arena, old->cluster);
    if (store->failure)
        return;
    struct error ignored = {.arena = arena};
    if (!store->setup.parse_inputs(arena, old->id, &inputs, &parsed->request,
                                   same_cluster ? NULL : &parsed->cluster, &ignored)) {
        const struct request *alone;
        parsed->cluster_is_refused =
            store->setup.parse_inputs(arena, old->id, &inputs, &alone, NULL, &ignored);
        return;
    }
    parsed->resolved_request = resolved_add_request(store, parsed->request);
    if (!same_cluster)
        parsed->resolved_cluster = add_cluster(store, parsed->cluster, old->host_list);
}

static void resolve_placement(struct store *store, int64_t id, const struct parsed_texts *parsed)
{
    struct arena scratch = {0};
    struct plan plan = plan_new(&scratch, parsed->request, parsed->cluster);
    rank_rows_read_plan(store, id, &plan);
    if (!store->failure) {
        struct plan_results results = plan_results(&scratch, &plan);
        int64_t results_id = resolved_add_results(store, plan.request, &results);
        SQL_RUN(store,
                "UPDATE placement SET resolved_request = ?, resolved_cluster = ?, results = ?"
                " WHERE id = ?",
                sql_integer(parsed->resolved_request), sql_integer(parsed->resolved_cluster),
                sql_integer(results_id), sql_integer(id));
    }
    arena_free(&scratch);
}

static void resolve_placements(struct store *store)
{
    struct parsed_texts parsed = {0};
    sqlite3_stmt *query = sql_query(store,
                                    "SELECT id, request, cluster, host_list, machine FROM placement"
                                    " ORDER BY cluster, host_list, machine, request, id",
                                    NULL, 0);
    while (sql_next(store, query)) {
        struct old_placement old = {sql_integer_at(query, 0), sql_integer_at(query, 1),
                                    sql_integer_at(query, 2), sql_integer_at(query, 3),
                                    sql_peek_text(store, query, 4)};
        parse_texts(store, &old, &parsed);
        if (parsed.request)
            resolve_placement(store, old.id, &parsed);
        sql_forget_damage(store);
    }
    arena_free(&parsed.cluster_arena);
    arena_free(&parsed.request_arena);
}

#define NAMES_SINCE_FORMAT_2 "'runs', 'run_waiting', 'run_name', 'run_sweep'"
#define NAMES_SINCE_FORMAT_1                                                                      \
    "'run', 'run_live', 'attempt', 'attempts', 'spare', 'spares', 'snapshot', 'snapshot_digest'," \
    " 'rank_row', 'rank_row_placement', 'old_placement', 'old_hold', 'old_drain',"                \
    " 'event_drained', " NAMES_SINCE_FORMAT_2

// A user may have added a table or a view to the store.
static bool new_names_are_free(struct store *store, int64_t version, struct error *error)
{
    const char *text = text_format(store->arena,
                                   "SELECT upper(type), name FROM sqlite_master"
                                   " WHERE type <> 'trigger' AND lower(name) IN (%s)",
                                   version == 1 ? NAMES_SINCE_FORMAT_1 : NAMES_SINCE_FORMAT_2);
    sqlite3_stmt *query = sql_query(store, text, NULL, 0);
    if (!sql_next(store, query))
        return true;
    const char *kind = sql_peek_text(store, query, 0), *name = sql_peek_text(store, query, 1);
    error_fail(error, STATUS_SYSTEM,
               "the store \"%s\" cannot be upgraded: someone has added \"%s\" to it, and dpengine "
               "needs that name",
               store->setup.path, name);
    if (text_equal(kind, "TABLE"))
        return error_help(error, "in sqlite3, type: ALTER TABLE %s RENAME TO my_%s;", name, name);
    return error_help(error, "in sqlite3, type: DROP %s %s; and then create it under another name",
                      kind, name);
}

bool upgrade_store(struct store *store, int64_t version, struct error *error)
{
    if (version && !new_names_are_free(store, version, error))
        return false;
    if (version)
        sql_script(store, version == 1 ? set_format_1_aside : widen_format_2);
    schema_create(store);
    if (version == 1)
        sql_script(store, copy_from_format_1);
    if (version)
        sql_script(store, complete_runs);
    if (version == 1 && !store->is_copy) {
        renew_digests(store);
        resolve_placements(store);
    }
    return sql_succeeded(store, error);
}
