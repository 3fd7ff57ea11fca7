// The rows of `gpus`.
#pragma once

#include "engine/gpu_rows.h"
#include "report/cell.h"

// As JSON or CSV.
void report_gpus_data(struct arena *arena, const struct terminal *terminal, enum form form,
                      const struct gpu_listing *listing);
// Never wider than the terminal, or 80 columns in a file. To fit in `most_lines` it joins GPUs that
// are alike, then gives only a line for each box, and last leaves boxes out.
void report_gpus_table(struct arena *arena, const struct terminal *terminal,
                       const struct gpu_listing *listing, size_t most_lines);

const char *gpu_row_state_name(enum gpu_row_state state);
// What keeps the box from showing its GPUs truly, to follow its name; NULL if nothing does.
const char *box_rows_trouble(struct arena *arena, const struct box_rows *box);
