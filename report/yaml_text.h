// Users' text in YAML.
#pragma once

#include "base/text.h"

// What goes between double quotes, in ASCII. An invalid byte becomes U+FFFD.
const char *escape_yaml(struct arena *arena, const char *text);
