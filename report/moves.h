// The ranks that moved between two placements.
#pragma once

#include "engine/rank_map.h"
#include "report/json.h"

// The table folds them into ranges. JSON and CSV list each rank.
void report_moves(struct arena *arena, const struct terminal *terminal, enum form form,
                  const struct moves *moves, int64_t before_id, int64_t after_id);

void json_put_moves(struct json_writer *json, const char *key, const struct moves *moves);
// Its "host", "physical" and "uuid", as members of the open object.
void json_put_device(struct json_writer *json, struct device_ref device);
