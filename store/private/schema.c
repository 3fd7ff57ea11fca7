// A released step is never edited. To change the format, add a step and a fixture in
// tests/store/fixtures/. Every process parses these statements when it opens the store, so their
// comments stay outside the SQL.
#include "store/private/schema.h"

#include "store/private/sql.h"

#define ISO_TIME(column) "strftime('%Y-%m-%dT%H:%M:%SZ'," column "/1000,'unixepoch')"

static const char *const version_1[] = {
    // Requests and clusters, once for each distinct text. A request with a cluster inside is
    // `text`,
    // the document `middle`, and `tail`.
    "CREATE TABLE document(id INTEGER PRIMARY KEY, digest INT NOT NULL, text TEXT NOT NULL,"
    " middle INT, tail TEXT)",
    "CREATE INDEX document_digest ON document(digest)",

    // A cluster's host names and UUIDs, known by their digest. Its hosts have the ids
    // (site << 20) + index, and are listed 32 at a time as they come into use. `uuids` has each
    // GPU's, padded with spaces to `uuid_width`.
    "CREATE TABLE site(id INTEGER PRIMARY KEY, digest INT NOT NULL, hosts INT NOT NULL,"
    " UNIQUE(digest, hosts))",
    "CREATE TABLE host(id INTEGER PRIMARY KEY, name TEXT NOT NULL, uuid_width INT, uuids BLOB)",

    // `span` is the number of bits in its duration, so that those held at a given time are found
    // with one short range for each span. `remarks` packs its relaxations and notices.
    "CREATE TABLE placement(id INTEGER PRIMARY KEY, name TEXT NOT NULL, user TEXT NOT NULL,"
    " allocation TEXT, created_at INT NOT NULL, expires_at INT, ended_at INT, end_reason TEXT,"
    " span INT, replaced INT, cost INT, ranks INT, hosts INT, gpu_shares INT, request INT,"
    " cluster INT, site INT, machine TEXT, visibility TEXT, version TEXT, exit_status INT,"
    " first_failed_task TEXT, command TEXT, remarks BLOB)",
    "CREATE INDEX placement_name ON placement(name, user)",
    "CREATE INDEX placement_time ON placement(span, created_at) WHERE span NOT NULL",

    // Up to 256 consecutive ranks of one job, as store/private/rank_rows.c describes.
    "CREATE TABLE seats(id INTEGER PRIMARY KEY, placement INT NOT NULL, job TEXT NOT NULL,"
    " replicas INT, ranks INT, devices_per_task INT, start INT, count INT, first_host INT,"
    " last_host INT, host_width INT, gpu_width INT, logical_width INT, digits BLOB)",
    "CREATE INDEX seats_placement ON seats(placement)",
    "CREATE TABLE number(n INTEGER PRIMARY KEY)",
    "WITH RECURSIVE up(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n < 255)"
    " INSERT INTO number SELECT n FROM up",

    // The present, which is all that planning reads. The id is the placement's, or negative for a
    // reservation. `devices` is null where a placement was released by force and its run goes on.
    "CREATE TABLE hold(id INTEGER PRIMARY KEY, name TEXT NOT NULL, user TEXT NOT NULL,"
    " allocation TEXT, since INT, expires_at INT, stands INT, run_token TEXT, devices BLOB)",
    // `physical` is -1 for the whole host, and -2 where only the UUID is known. `uuid` may be
    // empty.
    "CREATE TABLE drain(host TEXT COLLATE NOCASE, physical INT, uuid TEXT, since INT, user TEXT, "
    "reason TEXT,"
    " PRIMARY KEY(host, physical, uuid)) WITHOUT ROWID",
    "CREATE TABLE demand(shape BLOB PRIMARY KEY, jobs INT, last_placement INT) WITHOUT ROWID",

    "CREATE TABLE device_check(id INTEGER PRIMARY KEY, placement INT, at INT, host TEXT NOT NULL,"
    " physical INT, uuid TEXT, verdict TEXT, reason TEXT)",
    "CREATE INDEX device_check_placement ON device_check(placement)",
    "CREATE INDEX device_check_host ON device_check(host, physical)",
    "CREATE INDEX device_check_uuid ON device_check(uuid) WHERE uuid NOT NULL",
    "CREATE TABLE finding(device_check INT, number INT, test TEXT, result TEXT, value REAL,"
    " unit TEXT, detail TEXT, PRIMARY KEY(device_check, number)) WITHOUT ROWID",

    "CREATE TABLE event(id INTEGER PRIMARY KEY, at INT, user TEXT, kind TEXT NOT NULL,"
    " placement INT, name TEXT, host TEXT, physical INT, uuid TEXT, detail TEXT)",

    // A hold shows as expired even before a writer has come by to end it.
    // clang-format off
    "CREATE VIEW placements AS SELECT id, name, user,"
    " " ISO_TIME("created_at") " AS created_at,"
    " " ISO_TIME("coalesce(ended_at, lapsed_at)") " AS ended_at,"
    " CASE WHEN lapsed_at THEN 'expired' ELSE end_reason END AS end_reason, cost,"
    " (SELECT d.text || coalesce(m.text || d.tail, '') FROM document d"
    " LEFT JOIN document m ON m.id = d.middle WHERE d.id = request) AS request,"
    " exit_status, first_failed_task, allocation AS slurm_job_id,"
    " " ISO_TIME("expires_at") " AS expires_at,"
    " replaced AS replaced_id, ranks, hosts, gpu_shares / 1000.0 AS gpus, command, machine,"
    " visibility, version, cluster AS cluster_id"
    " FROM (SELECT *, (SELECT h.expires_at FROM hold h WHERE h.id = p.id AND run_token IS NULL"
    " AND h.expires_at <= (julianday('now') - 2440587.5) * 86400000) AS lapsed_at"
    " FROM placement p)",

    "CREATE VIEW clusters AS SELECT id, text FROM document"
    " WHERE id IN (SELECT cluster FROM placement)",

    "CREATE VIEW assignments AS SELECT placement AS placement_id, job, replica,"
    " rank / devices_per_task AS task, rank, name AS host,"
    " printf('/job:%s/replica:%d/task:%d/device:%s:%d', job, replica, rank / devices_per_task,"
    " CASE WHEN gpu THEN 'GPU' ELSE 'CPU' END,"
    " CASE WHEN logical_width THEN logical ELSE max(gpu - 1, 0) END) AS device,"
    " CASE WHEN gpu THEN 'GPU' ELSE 'CPU' END AS type, nullif(gpu - 1, -1) AS physical,"
    " CASE WHEN gpu THEN nullif(rtrim(substr(uuids, (gpu - 1) * uuid_width + 1, uuid_width)), '')"
    " END AS uuid"
    " FROM (SELECT *, CAST(substr(digits, at + host_width, gpu_width) AS INT) AS gpu,"
    " CAST(substr(digits, at + host_width + gpu_width, logical_width) AS INT) AS logical"
    " FROM (SELECT *, (start + n) / ranks AS replica, (start + n) % ranks AS rank,"
    " n * (host_width + gpu_width + logical_width) + 1 AS at FROM seats JOIN number ON n < count))"
    " JOIN host ON host.id = first_host + CAST(substr(digits, at, host_width) AS INT)",

    "CREATE VIEW checks AS SELECT placement AS placement_id, host,"
    " nullif(physical, -1) AS physical, uuid, coalesce(test, 'device') AS test,"
    " coalesce(result, verdict) AS result, value, unit, " ISO_TIME("at") " AS checked_at,"
    " CASE WHEN test IS NULL THEN reason ELSE detail END AS detail"
    " FROM device_check LEFT JOIN finding ON device_check = id",

    "CREATE VIEW events AS SELECT " ISO_TIME("at") " AS at, user, kind,"
    " placement AS placement_id, detail, name, host, physical, uuid, id FROM event",
    // clang-format on
    NULL,
};

static const char *const *const steps[SCHEMA_VERSION] = {version_1};

void schema_upgrade(struct store *store, int64_t version)
{
    for (; version < SCHEMA_VERSION; version++)
        for (const char *const *statement = steps[version]; *statement; statement++)
            sql_script(store, *statement);
    sql_script(store, text_format(store->arena, "PRAGMA application_id=%d; PRAGMA user_version=%d",
                                  SCHEMA_APPLICATION_ID, SCHEMA_VERSION));
}

bool schema_is_known(const struct store *store, int64_t version, struct error *error)
{
    if (version >= 0 && version <= SCHEMA_VERSION)
        return true;
    error_fail(error, STATUS_SYSTEM, "the store \"%s\" was written by a newer version of dpengine",
               store->setup.path);
    error_note(error, "its format is %lld, and this version reads up to format %d",
               (long long)version, SCHEMA_VERSION);
    return error_help(error, "upgrade dpengine, or name another store with --db FILE");
}
