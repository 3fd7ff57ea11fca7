// The result of a simulation: a summary with plots, JSON with every job, or a CSV row for each.
#pragma once

#include "engine/simulation/simulate.h"
#include "report/cell.h"

// JSON and CSV need the simulation to have kept its devices.
void report_simulation(struct arena *arena, const struct terminal *terminal, enum form form,
                       const struct simulation *simulation);
// What the user should know of the trace, for standard error.
void report_simulation_notices(struct arena *arena, const struct terminal *terminal,
                               const struct simulation *simulation);
