// Job traces in CSV, as docs/packing.md describes them.
#pragma once

#include "engine/simulation/trace.h"

bool trace_read(struct arena *arena, const struct source *source, struct trace *trace,
                struct error *error);
