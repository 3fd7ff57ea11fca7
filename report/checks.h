// What `dpengine check` found.
#pragma once

#include "engine/placement.h"
#include "report/cell.h"

// The table has a row for each device, the worst first. JSON and CSV have one for each finding.
void report_checks(struct arena *arena, const struct terminal *terminal, enum form form,
                   const struct device_checks *checks);
