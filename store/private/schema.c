// The newest format. docs/store.md says how to change it. Every process parses these statements
// when it opens the store, so their comments stay outside the SQL.
#include "store/private/schema.h"

#include "store/private/sql.h"

#define TABLE "CREATE TABLE IF NOT EXISTS "
#define INDEX "CREATE INDEX IF NOT EXISTS "
#define VIEW "CREATE VIEW IF NOT EXISTS "
#define ISO_TIME(column) "strftime('%Y-%m-%dT%H:%M:%SZ'," column "/1000,'unixepoch')"
#define OF_ATTEMPT(column) \
    "(SELECT " column " FROM attempt a WHERE a.run = p.run AND number = p.attempt) AS " column

static const char *const statements[] = {
    // Requests and clusters as their users wrote them, once for each distinct text. A request with
    // a cluster inside is `text`, the document `middle`, and `tail`.
    TABLE "document(id INTEGER PRIMARY KEY, digest INT NOT NULL, text TEXT NOT NULL,"
          " middle INT, tail TEXT)",
    INDEX "document_digest ON document(digest)",

    // Resolved requests, host lists, clusters and results, once for each distinct content. `bytes`
    // is null for a host list of format 1 whose cluster could not be read.
    TABLE "snapshot(id INTEGER PRIMARY KEY, digest INT, bytes BLOB)",
    INDEX "snapshot_digest ON snapshot(digest)",

    // The hosts of a host list, for SQL to read. They have the ids (host list << 20) + index, and
    // are added 32 at a time as they come into use. `uuids` has each GPU's, padded with spaces to
    // `uuid_width`.
    TABLE "host(id INTEGER PRIMARY KEY, name TEXT NOT NULL, uuid_width INT, uuids BLOB)",

    // `span` is the number of bits in its duration, so that those held at a given time are found
    // with one short range for each span. `request` and `cluster` are documents; `host_list`,
    // `resolved_request`, `resolved_cluster` and `results` are snapshots. `run` and `attempt` name
    // the latest attempt on it. `caveats` packs its relaxations and notices.
    TABLE
    "placement(id INTEGER PRIMARY KEY, name TEXT NOT NULL, user TEXT NOT NULL,"
    " allocation TEXT, created_at INT NOT NULL, expires_at INT, ended_at INT, end_reason TEXT,"
    " span INT, replaced INT, cost INT, ranks INT, hosts INT, gpu_shares INT, request INT,"
    " cluster INT, host_list INT, machine TEXT, visibility TEXT, version TEXT, run INT,"
    " attempt INT, resolved_request INT, resolved_cluster INT, results INT, caveats BLOB,"
    " machine_id TEXT, first_id INT, spares INT, is_example INT)",
    INDEX "placement_name ON placement(name, user)",
    INDEX "placement_time ON placement(span, created_at) WHERE span NOT NULL",

    // One `dpengine run`. Its id is from the same sequence as placements', and its first placement
    // has the same one. While it waits, `waiter` has its run identity. While it runs, `identity`
    // has, and it was last known to live at `seen_at`. Then it has an `outcome`. `placement` is its
    // latest, and `reason` says why it ended while it waited.
    TABLE "run(id INTEGER PRIMARY KEY, name TEXT NOT NULL, user TEXT NOT NULL,"
          " allocation TEXT, accepted_at INT NOT NULL, ended_at INT, identity TEXT, command TEXT,"
          " seen_at INT, waiter TEXT, machine TEXT, log TEXT, sweep INT, line INT, started_at INT,"
          " outcome TEXT, exit_status INT, reason TEXT, placement INT, cancelled_by TEXT)",
    INDEX "run_live ON run(id) WHERE identity NOT NULL",
    INDEX "run_waiting ON run(waiter) WHERE waiter NOT NULL", INDEX "run_name ON run(name, user)",
    INDEX "run_sweep ON run(sweep) WHERE sweep NOT NULL",
    // One start of a run's tasks, numbered from 0. `outcome` is null until it ends.
    TABLE "attempt(run INT, number INT, placement INT NOT NULL, started_at INT NOT NULL,"
          " ended_at INT, outcome TEXT, exit_status INT, first_failed_task TEXT,"
          " blamed_host TEXT, blamed_physical INT, blamed_uuid TEXT, suspected_host TEXT,"
          " suspected_physical INT, suspected_uuid TEXT, evidence TEXT, last_lines TEXT,"
          " PRIMARY KEY(run, number)) WITHOUT ROWID",
    // `host_index` is in the placement's cluster, and `gpus` has a byte for each physical index.
    TABLE "spare(placement INT, host_index INT, host TEXT, gpus BLOB, cpus INT, memory INT,"
          " PRIMARY KEY(placement, host_index)) WITHOUT ROWID",

    // Up to 256 consecutive ranks of one job, as store/private/rank_rows.c describes.
    TABLE "rank_row(id INTEGER PRIMARY KEY, placement INT NOT NULL, job TEXT NOT NULL,"
          " replicas INT, ranks INT, devices_per_task INT, start INT, count INT, first_host INT,"
          " last_host INT, host_width INT, gpu_width INT, logical_width INT, digits BLOB)",
    INDEX "rank_row_placement ON rank_row(placement)", TABLE "number(n INTEGER PRIMARY KEY)",
    "WITH RECURSIVE up(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM up WHERE n < 255)"
    " INSERT OR IGNORE INTO number SELECT n FROM up",

    // What is taken now. The id is the placement's, or negative for a reservation. A `held_plan`
    // stays when its run ends. `reserved_for` is the identity of a run that is not recorded yet.
    // store/private/origin.h explains the three columns after it.
    TABLE
    "hold(id INTEGER PRIMARY KEY, state TEXT NOT NULL, name TEXT NOT NULL,"
    " user TEXT NOT NULL, allocation TEXT, since INT, expires_at INT, held_plan INT, run INT,"
    " reserved_for TEXT, cluster_name TEXT, local_host TEXT, machine_id TEXT, devices BLOB NOT "
    "NULL,"
    " CHECK(state = CASE WHEN id < 0 THEN 'reserved' WHEN run THEN 'running' ELSE 'idle' END))",
    // `physical` is -1 for the whole host, and -2 where only the UUID is known. `uuid`,
    // `cluster_name` and `machine_id` may be empty.
    TABLE "drain(host TEXT COLLATE NOCASE, physical INT, uuid TEXT, cluster_name TEXT,"
          " machine_id TEXT, since INT, user TEXT, reason TEXT,"
          " PRIMARY KEY(host, physical, uuid, cluster_name, machine_id)) WITHOUT ROWID",
    TABLE "demand(shape BLOB PRIMARY KEY, jobs INT, last_placement INT) WITHOUT ROWID",

    TABLE "device_check(id INTEGER PRIMARY KEY, placement INT, at INT, host TEXT NOT NULL,"
          " physical INT, uuid TEXT, verdict TEXT, reason TEXT)",
    INDEX "device_check_placement ON device_check(placement)",
    INDEX "device_check_host ON device_check(host, physical)",
    INDEX "device_check_uuid ON device_check(uuid) WHERE uuid NOT NULL",
    TABLE "finding(device_check INT, number INT, test TEXT, result TEXT, value REAL,"
          " unit TEXT, detail TEXT, PRIMARY KEY(device_check, number)) WITHOUT ROWID",

    TABLE "event(id INTEGER PRIMARY KEY, at INT, user TEXT, kind TEXT NOT NULL,"
          " placement INT, name TEXT, host TEXT, physical INT, uuid TEXT, detail TEXT)",
    INDEX "event_drained ON event(at) WHERE " IS_OF_A_FAULT,

    // A hold shows as expired even before a writer has recorded its end.
    // clang-format off
    VIEW "placements AS SELECT id, name, user,"
    " " ISO_TIME("created_at") " AS created_at,"
    " " ISO_TIME("coalesce(ended_at, expired_at)") " AS ended_at,"
    " CASE WHEN expired_at THEN 'expired' ELSE end_reason END AS end_reason, cost,"
    " (SELECT d.text || coalesce(m.text || d.tail, '') FROM document d"
    " LEFT JOIN document m ON m.id = d.middle WHERE d.id = request) AS request,"
    " " OF_ATTEMPT("exit_status") ", " OF_ATTEMPT("first_failed_task") ","
    " " JOB_ID_OF("allocation") " AS slurm_job_id,"
    " " ISO_TIME("expires_at") " AS expires_at,"
    " replaced AS replaced_id, ranks, hosts, gpu_shares / 1000.0 AS gpus,"
    " (SELECT command FROM run WHERE run.id = p.run) AS command, machine,"
    " visibility, version, cluster AS cluster_id, run AS run_id, " OF_ATTEMPT("outcome") ","
    " coalesce(spares, 0) AS spares, coalesce(is_example, 0) AS example"
    " FROM (SELECT *, (SELECT h.expires_at FROM hold h WHERE h.id = p.id AND state = 'idle'"
    " AND h.expires_at <= (julianday('now') - 2440587.5) * 86400000) AS expired_at"
    " FROM placement p) p",

    VIEW "runs AS SELECT id, name, user, machine AS host, command,"
    " CASE WHEN waiter NOT NULL THEN 'waiting' WHEN identity NOT NULL THEN 'running'"
    " ELSE outcome END AS state, exit_status, " ISO_TIME("accepted_at") " AS accepted_at,"
    " " ISO_TIME("started_at") " AS started_at, " ISO_TIME("ended_at") " AS ended_at,"
    " placement AS placement_id, sweep AS sweep_id, line, log, reason, cancelled_by,"
    " " JOB_ID_OF("allocation") " AS slurm_job_id FROM run",

    VIEW "attempts AS SELECT run AS run_id, number, placement AS placement_id,"
    " " ISO_TIME("started_at") " AS started_at, " ISO_TIME("ended_at") " AS ended_at, outcome,"
    " exit_status, blamed_host, blamed_physical, evidence, blamed_uuid, suspected_host,"
    " suspected_physical, first_failed_task, last_lines FROM attempt",

    VIEW "spares AS SELECT placement AS placement_id, host, coalesce(length(gpus), 0) AS gpus"
    " FROM spare",

    VIEW "clusters AS SELECT id, text FROM document"
    " WHERE id IN (SELECT cluster FROM placement)",

    VIEW "assignments AS SELECT placement AS placement_id, job, replica,"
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
    " n * (host_width + gpu_width + logical_width) + 1 AS at FROM rank_row"
    " JOIN number ON n < count))"
    " JOIN host ON host.id = first_host + CAST(substr(digits, at, host_width) AS INT)",

    VIEW "checks AS SELECT placement AS placement_id, host,"
    " nullif(physical, -1) AS physical, uuid, coalesce(test, 'device') AS test,"
    " coalesce(result, verdict) AS result, value, unit, " ISO_TIME("at") " AS checked_at,"
    " CASE WHEN test IS NULL THEN reason ELSE detail END AS detail"
    " FROM device_check LEFT JOIN finding ON device_check = id",

    VIEW "events AS SELECT " ISO_TIME("at") " AS at, user, kind,"
    " placement AS placement_id, detail, name, host, physical, uuid, id FROM event",
    // clang-format on
};

void schema_create(struct store *store)
{
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        sql_script(store, statements[i]);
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
