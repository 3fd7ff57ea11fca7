// One host, from lstopo's XML.
#pragma once

#include "config/import/import.h"

// Adds its notices to `imported`.
bool hwloc_import(struct arena *arena, const struct source *source, struct host_description *host,
                  struct imported *imported, struct error *error);
