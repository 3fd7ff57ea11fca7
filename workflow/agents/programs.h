// Finding the programs that a launcher needs.
#pragma once

#include "base/error.h"

bool program_is_in_path(struct arena *arena, const char *name);
// This program's file, by a name that another host can use.
const char *program_own_path(struct arena *arena, struct error *error);
