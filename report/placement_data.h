// A placement for programs to read.
#pragma once

#include "engine/placement.h"
#include "report/json.h"

void placement_write_json(struct arena *arena, FILE *file, const struct placement *placement);
void placement_write_csv(struct arena *arena, FILE *file, const struct placement *placement);
void placement_write_rank(struct arena *arena, const struct terminal *terminal, enum form form,
                          const struct placement *placement, const char *job, uint32_t rank);

// The JSON's members before "assignments", and those after it.
void placement_put_identity(struct json_writer *json, const struct placement *placement);
void placement_put_outcome(struct json_writer *json, const struct placement *placement);
// Some of those members by themselves. The totals are the cost and the times.
void placement_put_totals(struct json_writer *json, const struct placement *placement);
void placement_put_hops(struct json_writer *json, const struct placement *placement);
void placement_put_relaxations(struct json_writer *json, const struct relaxations *relaxed);
// One of a plan's times; null if it has none.
struct output_cell placement_seconds_cell(const struct plan_time *time, double seconds);
// Those keys of a placement's JSON that a run has of itself.
void placement_write_run_json(struct arena *arena, FILE *file, const struct run_row *run);
