// Between checks and the store: what a check is judged against, and what follows from it.
#pragma once

#include "engine/placement.h"
#include "workflow/context.h"

struct store;

// Earlier measurements of the plan's GPUs, for check_options: of all of them, or only those of this
// machine. Call it inside a transaction.
bool verdicts_read_history(struct arena *arena, struct store *store, const struct plan *plan,
                           bool only_local, struct device_checks *history, struct error *error);

// Drains each device that failed, with the evidence. Call it inside a writing transaction.
bool verdicts_drain(struct arena *arena, struct store *store, const struct device_checks *checks,
                    struct error *error);

size_t verdicts_count(const struct device_checks *checks, enum verdict verdict);
// "gpu001:3 was passed over: ..." or "gpu001:3 failed its check: ...".
const char *verdict_sentence(struct arena *arena, const struct device_check *check);
