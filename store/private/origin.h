// Where a hold or a drain was made. Two clusters may both have a node001, and two machines may both
// be called ubuntu, so a host's name alone may mislead.
#pragma once

#include "engine/held.h"
#include "store/private/sql.h"

// Any of the texts may be NULL.
struct origin {
    const char *cluster;    // its name
    const char *local_host; // the name that the machine that made it has there
    const char *machine_id; // of that machine
    bool is_example;
};

#define ORIGIN_COLUMNS "cluster_name, local_host, machine_id"
#define ORIGIN_OF_HOLD ORIGIN_COLUMNS ", (SELECT is_example FROM placement WHERE id = hold.id)"

struct origin origin_of_cluster(const struct store *store, const struct cluster *cluster);
// From ORIGIN_OF_HOLD. It is valid until the next row.
struct origin origin_peek(struct store *store, sqlite3_stmt *query, int column);
// What is known of whether a host of that origin is this machine.
enum whereabouts origin_whereabouts(const struct store *store, struct origin origin,
                                    const char *host);
// Fills in what the origin says of `host`, which is about to be set against `cluster`.
void origin_apply(const struct store *store, struct origin origin, const struct cluster *cluster,
                  struct held_host *host);
