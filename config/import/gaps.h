// Notices about what an import could not find out.
#pragma once

#include "config/import/import.h"

// Adds a notice for the withheld hosts, and one for all that is unstated, with how to add it.
void import_report_gaps(struct arena *arena, struct imported *imported);
