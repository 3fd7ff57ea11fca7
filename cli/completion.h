// Shell completion, made from the command tables.
#pragma once

#include <stdio.h>

#include "base/arena.h"

void completion_print_bash(struct arena *arena, FILE *out);
void completion_print_zsh(struct arena *arena, FILE *out);
