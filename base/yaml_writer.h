// Writes one YAML document through libyaml's emitter. In a mapping, keys and values alternate.
//
//     struct yaml_writer *yaml = yaml_writer_open(&text);
//     yaml_writer_mapping(yaml, LAYOUT_BLOCK);
//     yaml_writer_text(yaml, "model");           // model: ["on", H100]
//     yaml_writer_list(yaml, LAYOUT_FLOW);
//     yaml_writer_text(yaml, "on");
//     yaml_writer_text(yaml, "H100");
//     yaml_writer_end(yaml);
//     yaml_writer_end(yaml);
//     yaml_writer_close(yaml);
//
// Lines are never folded. A byte that is not UTF-8 becomes U+FFFD.
#pragma once

#include "base/text.h"

enum yaml_layout {
    LAYOUT_BLOCK, // a line for each item
    LAYOUT_FLOW,  // within brackets, as is all that it contains
};

struct yaml_writer;

// The document is appended to `out`, a few kilobytes at a time.
struct yaml_writer *yaml_writer_open(struct text *out);
// Writes the rest and frees the writer. A document that is unfinished is left cut short.
void yaml_writer_close(struct yaml_writer *writer);

void yaml_writer_mapping(struct yaml_writer *writer, enum yaml_layout layout);
void yaml_writer_list(struct yaml_writer *writer, enum yaml_layout layout);
// Ends the innermost mapping or list.
void yaml_writer_end(struct yaml_writer *writer);

// Text that every reader takes for this text: `on`, `1e3` and `a: b` are quoted. NULL is `null`.
void yaml_writer_text(struct yaml_writer *writer, const char *text);
// The same, always in double quotes.
void yaml_writer_quoted(struct yaml_writer *writer, const char *text);
// Unquoted wherever YAML's syntax allows, so that the reader decides its type: `0.5`, `true`.
void yaml_writer_plain(struct yaml_writer *writer, const char *text);
void yaml_writer_number(struct yaml_writer *writer, uint64_t number);

// Names the next value, for aliases. A name has letters, digits, "_" and "-".
void yaml_writer_anchor(struct yaml_writer *writer, const char *name);
void yaml_writer_alias(struct yaml_writer *writer, const char *name);

// Single values, for a large file that is laid out by hand: the emitter is too slow for thousands
// of pods, and can neither indent a list under its key nor wrap one in columns.

// What yaml_writer_text writes; `text` itself if it needs no quotes.
const char *yaml_scalar(struct arena *arena, const char *text);
// Appends what yaml_writer_quoted writes.
void yaml_add_quoted(struct text *out, const char *text);
// Whether `text` has only letters, digits and `punctuation`, and unquoted is taken for text.
bool yaml_is_plain(const char *text, const char *punctuation);
