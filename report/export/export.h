// A placement in the form that another launcher takes.
#pragma once

#include <stdio.h>

#include "engine/placement.h"
#include "report/export/options.h"

// Writes nothing if it fails. `notices` gains what the user must know to use the result.
bool export_write(struct arena *arena, FILE *file, const struct placement *placement,
                  const struct export_options *options, struct strings *notices,
                  struct error *error);
