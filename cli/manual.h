// The reference of every command, made from the command tables.
#pragma once

#include <stdio.h>

#include "base/arena.h"

void manual_print_man_page(struct arena *arena, FILE *out);
// docs/commands.md.
void manual_print_markdown(struct arena *arena, FILE *out);
