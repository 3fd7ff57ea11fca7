// libyaml's failures, said in the user's terms.
#pragma once

#include <yaml.h>

#include "base/error.h"

struct place yaml_place(const struct source *source, yaml_mark_t start, yaml_mark_t end);
// Turns the parser's problem into an error with a help. Returns false.
bool yaml_syntax_error(const yaml_parser_t *parser, const struct source *source,
                       struct error *error);
