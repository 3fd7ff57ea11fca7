#include <string.h>

#include "config/source.h"
#include "config/yaml.h"
#include "tests/fuzz/fuzz.h"

// `*budget` bounds the walk, which aliases can make long.
static void check_node(const struct yaml_node *node, uint32_t depth, uint32_t *budget)
{
    if (!*budget)
        return;
    --*budget;
    FUZZ_CHECK(depth <= YAML_MAX_DEPTH && node->place.line >= 1 && node->place.column >= 1);
    if (node->kind == NODE_NULL || node->kind == NODE_SCALAR)
        FUZZ_CHECK(strlen(node->text) == node->count);
    for (uint32_t i = 0; node->kind == NODE_LIST && i < node->count; i++)
        check_node(node->items[i], depth + 1, budget);
    for (uint32_t i = 0; node->kind == NODE_MAPPING && i < node->count && *budget; i++) {
        FUZZ_CHECK(yaml_get(node, node->pairs[i].key->text) == node->pairs[i].value);
        check_node(node->pairs[i].value, depth + 1, budget);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct arena arena = {0};
    struct error error = {.arena = &arena};
    uint32_t budget = 10000;
    const struct source *source = source_from_bytes(&arena, "fuzz", data, size, &error);
    FUZZ_CHECK(!source || (strlen(source->text) == source->size && !strchr(source->text, '\r')));
    const struct yaml_node *root = source ? yaml_read(&arena, source, &error) : NULL;
    if (!root)
        fuzz_check_refusal(&error);
    else if (root->kind != NODE_NULL)
        check_node(root, 0, &budget);
    arena_free(&arena);
    return 0;
}
