// Each task's command and variables: the user's, the plan's, and Slurm's made to agree with them.
#pragma once

#include "report/environment.h"
#include "workflow/run/task_setup.h"

// Fails for a value of --env that names no variable, one that dpengine sets, or one that has no
// value. Messages never show a value.
bool orders_check_given(const struct strings *given, enum framework framework, struct error *error);

struct orders;

struct orders *orders_new(struct arena *arena, struct environment *environment);
// It is valid until the next is built.
const struct task_order *orders_build(struct orders *orders, uint32_t number);
