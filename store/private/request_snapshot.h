// A request with every default and derived value written out. It leaves out the request's name,
// which the placement has, so that the runs of a sweep share one snapshot.
#pragma once

#include "engine/request.h"
#include "store/private/sql.h"

// Of `env`, only the names are written.
struct sql_value request_pack(struct arena *arena, const struct request *request);
// NULL if the snapshot is malformed. The request points into it, and has no places in a file.
struct request *request_unpack(struct arena *arena, struct sql_value snapshot, const char *name);
