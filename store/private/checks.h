#pragma once

#include "store/checks.h"

// The latest check of each device that was checked for a placement.
void checks_load(struct store *store, int64_t placement, struct device_checks *checks);
