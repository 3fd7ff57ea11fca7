// A placement as one web page that needs nothing else. The page's script draws it from JSON.
#pragma once

#include <stdio.h>

#include "report/placement_view.h"

void page_write(struct arena *arena, FILE *file, const struct placement_view *view);
