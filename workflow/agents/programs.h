// Finding the programs that a launcher needs.
#pragma once

#include "base/error.h"

// Its file, or NULL if no folder of PATH has it.
const char *program_find(struct arena *arena, const char *name);
bool program_is_in_path(struct arena *arena, const char *name);
// For the start of main(): an upgrade moves the running file away, and its path is then lost.
bool program_remember_own_path(void);
// This program's file, by a name that another host can use.
const char *program_own_path(struct error *error);
