// YAML (and so JSON) as a tree in which every value knows its place. Aliases and `<<` merges are
// resolved, and no mapping repeats a key. A scalar stays the text that was typed: its reader says
// what type it has.
#pragma once

#include "base/error.h"

#define YAML_MAX_DEPTH 64
#define YAML_MAX_NODES 2000000
#define YAML_MAX_EXPANDED_NODES 16000000
#define YAML_MAX_EXPANDED_BYTES (256 << 20)

// NODE_NULL is an unquoted `null`, `~` or nothing.
enum node_kind { NODE_NULL, NODE_SCALAR, NODE_LIST, NODE_MAPPING };

struct yaml_pair {
    const struct yaml_node *key, *value; // a key always has `text`
};

// An alias is the very node of its anchor.
struct yaml_node {
    struct place place;
    union {
        const char *text; // of a scalar or a null
        const struct yaml_node *const *items;
        const struct yaml_pair *pairs; // a mapping's own, then those merged into it
    };
    uint32_t count; // of bytes, items or pairs
    uint8_t kind;
    bool plain; // a scalar without quotes, or a collection within brackets
};

// The file's one document; a null if it has none. Empty documents are passed over.
const struct yaml_node *yaml_read(struct arena *arena, const struct source *source,
                                  struct error *error);
// The same, with only the scalars' texts in `arena`, so that they can outlive the tree.
const struct yaml_node *yaml_read_apart(struct arena *arena, struct arena *tree,
                                        const struct source *source, struct error *error);

// The value of a key, in linear time. NULL if there is none, or `node` is NULL or no mapping.
const struct yaml_node *yaml_get(const struct yaml_node *node, const char *key);
// NULL unless `node` is a scalar.
const char *yaml_text(const struct yaml_node *node);
// Fails with "WHAT must be a list, not text" and the like.
bool yaml_expect(const struct yaml_node *node, enum node_kind kind, const char *what,
                 struct error *error);
