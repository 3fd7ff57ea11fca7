// Finding typing mistakes, and saying what was probably meant.
#pragma once

#include "config/yaml.h"

// Refuses an unquoted scalar that a word processor or web page has altered, as with curly quotes.
bool node_check_typing(const struct yaml_node *node, struct error *error);

// "a, b, c".
const char *words_listed(struct arena *arena, const char *const *words, size_t count);
// Sets the help to the likeliest of the words, or else to a list of them. Returns false.
bool help_with_words(struct error *error, const char *typed, const char *const *words,
                     size_t count);
