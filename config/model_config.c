#include "config/model_config.h"

#include <string.h>

#include "base/units.h"
#include "config/architectures.h"
#include "config/field.h"
#include "config/source.h"

enum { MAX_SIZE = 1 << 24 }; // of a width or a count

// Each usual name, and what some models or versions write for it.
static const struct {
    const char *usual, *other;
} spellings[] = {
    {"hidden_size", "n_embd"},
    {"num_hidden_layers", "n_layer"},
    {"num_attention_heads", "n_head"},
    {"intermediate_size", "n_inner"},
    {"max_position_embeddings", "n_positions"},
    {"attention_bias", "qkv_bias"},
    {"num_experts", "num_local_experts"},
    {"num_experts", "n_routed_experts"},
    {"num_experts_per_tok", "experts_per_token"},
};

struct config_reader {
    struct arena *arena;
    const struct yaml_node *root, *keys; // the file, and its part for the language model
    const struct yaml_node *defaults, *nested_defaults;
    const struct architecture *architecture;
    struct transformer *model;
    const char *mlp_key, *expert_key;
    LIST(struct yaml_pair) used;
    struct error *error;
};

static bool has_trait(const struct config_reader *reader, enum architecture_trait trait)
{
    return reader->architecture->traits & trait;
}

static bool has_value(const struct yaml_node *node)
{
    return node && node->kind != NODE_NULL;
}

// Under any spelling. A null is returned only if no spelling has a value.
static struct field find_key(const struct yaml_node *mapping, const char *usual)
{
    struct field field = {.name = usual, .owner = mapping, .node = yaml_get(mapping, usual)};
    for (size_t i = 0; i < COUNT_OF(spellings) && !has_value(field.node); i++) {
        const struct yaml_node *other =
            text_equal(spellings[i].usual, usual) ? yaml_get(mapping, spellings[i].other) : NULL;
        if (other) {
            field.name = spellings[i].other;
            field.node = other;
        }
    }
    return field;
}

static void note_used(struct config_reader *reader, struct field field)
{
    struct yaml_node *key = NEW(reader->arena, struct yaml_node);
    *key = (struct yaml_node){.text = field.name,
                              .count = (uint32_t)strlen(field.name),
                              .kind = NODE_SCALAR,
                              .plain = true};
    LIST_ADD(reader->arena, &reader->used, (struct yaml_pair){key, field.node});
}

// As in the transformers library, a key that is left out has its default, but a null has none.
static struct field use_key(struct config_reader *reader, const char *name)
{
    const struct yaml_node *mappings[] = {reader->keys, reader->defaults, reader->nested_defaults};
    struct field field = {0};
    for (size_t i = 0; i < COUNT_OF(mappings) && !field.node; i++)
        field = find_key(mappings[i], name);
    if (field.node)
        note_used(reader, field);
    field.node = has_value(field.node) ? field.node : NULL;
    return field;
}

static bool missing_key(const struct config_reader *reader, const char *name)
{
    const struct yaml_node *null = find_key(reader->keys, name).node;
    error_at(reader->error, (null ? null : reader->keys)->place,
             "the model's configuration has no `%s`", name);
    return error_help(reader->error, "use the config.json that is published with the model's "
                                     "weights, or add the key");
}

static bool read_optional(struct config_reader *reader, const char *name, uint32_t least,
                          uint32_t *size)
{
    struct field field = use_key(reader, name);
    uint32_t most = text_equal(name, "num_hidden_layers") ? MAX_LAYERS : MAX_SIZE;
    return field_count(field, least, most, size, reader->error) ||
           error_note(reader->error, "this is the model's `%s`", field.name);
}

// `size` starts as 0, or as what other keys imply.
static bool read_size(struct config_reader *reader, const char *name, uint32_t *size)
{
    return read_optional(reader, name, 1, size) && (*size || missing_key(reader, name));
}

static bool read_flag(struct config_reader *reader, const char *name, bool *flag)
{
    return field_flag(use_key(reader, name), flag, reader->error);
}

static bool contradiction(const struct config_reader *reader, const char *key, const char *fault,
                          const char *other)
{
    struct field field = find_key(reader->keys, key);
    error_at(reader->error, (field.node ? field.node : reader->keys)->place, "`%s` %s `%s`",
             field.name, fault, find_key(reader->keys, other).name);
    if (!field.node)
        return error_help(reader->error, "add `%s`: without it, it has the architecture's default",
                          key);
    return error_help(reader->error, "correct one of them");
}

static bool read_latent_attention(struct config_reader *reader, struct latent_attention *latent)
{
    reader->model->kv_heads = reader->model->heads;
    return read_size(reader, "kv_lora_rank", &latent->kv_rank) &&
           read_optional(reader, "q_lora_rank", 0, &latent->q_rank) &&
           read_size(reader, "qk_nope_head_dim", &latent->plain_key) &&
           read_size(reader, "qk_rope_head_dim", &latent->rotary_key) &&
           read_size(reader, "v_head_dim", &latent->value);
}

static bool read_attention(struct config_reader *reader)
{
    struct transformer *model = reader->model;
    bool bias = false, norm = has_trait(reader, TRAIT_NORM_PER_HEAD);
    if (!read_size(reader, "num_attention_heads", &model->heads) ||
        (has_trait(reader, TRAIT_QKV_BIAS) && !read_flag(reader, "attention_bias", &bias)) ||
        (norm && !read_flag(reader, "use_qk_norm", &norm)))
        return false;
    model->qkv_bias = bias;
    model->output_bias = bias && has_trait(reader, TRAIT_OUTPUT_BIAS);
    model->sinks = has_trait(reader, TRAIT_SINKS);
    model->query_key_norm = has_trait(reader, TRAIT_NORM_ALL_HEADS) ? QK_NORM_ALL_HEADS
                            : norm                                  ? QK_NORM_PER_HEAD
                                                                    : QK_NORM_NONE;
    if (has_trait(reader, TRAIT_LATENT))
        return read_latent_attention(reader, &model->latent);
    model->kv_heads = model->heads;
    model->head_width = model->hidden / model->heads;
    return read_size(reader, "num_key_value_heads", &model->kv_heads) &&
           read_size(reader, "head_dim", &model->head_width) &&
           (model->heads % model->kv_heads == 0 ||
            contradiction(reader, "num_key_value_heads", "does not divide", "num_attention_heads"));
}

// Sets the entry of each listed layer to `value`. As in transformers, a layer past the last is
// passed over, so that `num_hidden_layers` can be cut for a trial.
static bool mark_layers(struct config_reader *reader, struct field list, bool value, bool *in_layer)
{
    for (uint32_t i = 0; i < field_length(list); i++) {
        uint32_t layer = 0;
        if (!field_count(field_item(list, i), 0, MAX_SIZE, &layer, reader->error))
            return false;
        if (layer < reader->model->layers)
            in_layer[layer] = value;
    }
    return true;
}

static bool read_expert_layers(struct config_reader *reader, bool *in_layer)
{
    enum expert_keys keys = reader->architecture->experts;
    bool qwen = keys == EXPERTS_QWEN2 || keys == EXPERTS_QWEN3;
    struct field listed =
        keys == EXPERTS_LLAMA4 ? use_key(reader, "moe_layers") : (struct field){0};
    if (listed.node)
        return mark_layers(reader, listed, true, in_layer);
    uint32_t first = 0, step = 1;
    if ((keys == EXPERTS_DEEPSEEK && !read_optional(reader, "first_k_dense_replace", 0, &first)) ||
        (keys == EXPERTS_LLAMA4 && !read_size(reader, "interleave_moe_layer_step", &step)) ||
        (qwen && !read_size(reader, "decoder_sparse_step", &step)))
        return false;
    for (uint32_t layer = first; layer < reader->model->layers; layer++)
        in_layer[layer] = (layer + 1) % step == 0;
    return !qwen || mark_layers(reader, use_key(reader, "mlp_only_layers"), false, in_layer);
}

static bool read_shared_expert(struct config_reader *reader, struct experts *experts)
{
    enum expert_keys keys = reader->architecture->experts;
    experts->shared_gate = keys == EXPERTS_QWEN2;
    if (keys == EXPERTS_QWEN2)
        return read_size(reader, "shared_expert_intermediate_size", &experts->shared_width);
    uint32_t count = keys == EXPERTS_LLAMA4;
    if (keys == EXPERTS_DEEPSEEK && !read_optional(reader, "n_shared_experts", 0, &count))
        return false;
    return !__builtin_mul_overflow(count, experts->width, &experts->shared_width) ||
           contradiction(reader, "n_shared_experts", "is too large for", reader->expert_key);
}

static bool read_experts(struct config_reader *reader, struct experts *experts)
{
    bool *in_layer = NEW_ARRAY(reader->arena, bool, reader->model->layers);
    experts->in_layer = in_layer;
    experts->bias = has_trait(reader, TRAIT_EXPERT_BIAS);
    return read_size(reader, "num_experts", &experts->count) &&
           read_size(reader, "num_experts_per_tok", &experts->per_token) &&
           (experts->per_token <= experts->count ||
            contradiction(reader, "num_experts_per_tok", "is more than", "num_experts")) &&
           read_size(reader, reader->expert_key, &experts->width) &&
           read_shared_expert(reader, experts) && read_expert_layers(reader, in_layer);
}

static bool read_mlps(struct config_reader *reader)
{
    struct transformer *model = reader->model;
    enum expert_keys keys = reader->architecture->experts;
    reader->mlp_key = keys == EXPERTS_LLAMA4 ? "intermediate_size_mlp" : "intermediate_size";
    reader->expert_key = keys == EXPERTS_LLAMA4 || keys == EXPERTS_MIXTRAL
                             ? "intermediate_size"
                             : "moe_intermediate_size";
    if ((keys != EXPERTS_NONE && !read_experts(reader, &model->experts)) ||
        (has_trait(reader, TRAIT_MLP_BIAS) && !read_flag(reader, "mlp_bias", &model->mlp_bias)))
        return false;
    uint32_t dense_layers = 0;
    for (uint32_t layer = 0; layer < model->layers; layer++)
        dense_layers += !transformer_has_experts(model, layer);
    if (dense_layers == model->layers)
        model->experts = (struct experts){0};
    if (!model->gated)
        model->mlp_width = 4 * model->hidden;
    return !dense_layers || read_size(reader, reader->mlp_key, &model->mlp_width);
}

// The key may be beside `text_config` or inside it, and the outer one wins. But the files of some
// families have the real value inside, and a false outside that means nothing.
static bool read_tied(struct config_reader *reader)
{
    struct field outer = find_key(reader->root, "tie_word_embeddings");
    const char *type = yaml_text(yaml_get(reader->root, "model_type"));
    bool inside = type && (strncmp(type, "llava", 5) == 0 || strncmp(type, "qwen2_", 6) == 0);
    if (!has_value(outer.node) || (inside && !node_is(outer.node, "true")))
        return read_flag(reader, outer.name, &reader->model->tied);
    note_used(reader, outer);
    return field_flag(outer, &reader->model->tied, reader->error);
}

static bool read_model(struct config_reader *reader)
{
    struct transformer *model = reader->model;
    model->mlp_bias = model->norm_bias = has_trait(reader, TRAIT_GPT2_LAYERS);
    model->gated = !has_trait(reader, TRAIT_GPT2_LAYERS);
    model->norms = has_trait(reader, TRAIT_FOUR_NORMS) ? 4 : 2;
    if (!read_size(reader, "hidden_size", &model->hidden) ||
        !read_size(reader, "num_hidden_layers", &model->layers) ||
        !read_size(reader, "vocab_size", &model->vocabulary) || !read_tied(reader) ||
        (has_trait(reader, TRAIT_POSITIONS) &&
         !read_size(reader, "max_position_embeddings", &model->positions)) ||
        !read_attention(reader) || !read_mlps(reader))
        return false;
    if (transformer_parameters(model) <= MAX_PARAMETERS)
        return true;
    error_at(reader->error, reader->keys->place, "the model is past the limit of %s parameters",
             units_count(reader->arena, (uint64_t)MAX_PARAMETERS));
    return error_help(reader->error, "check its sizes");
}

static const struct yaml_node *read_defaults(struct config_reader *reader, const char *text)
{
    struct source *source = NEW(reader->arena, struct source);
    *source = (struct source){"<defaults of the architecture>", text, strlen(text)};
    return yaml_read(reader->arena, source, reader->error);
}

static bool read_architecture(struct config_reader *reader)
{
    struct error *error = reader->error;
    if (!yaml_expect(reader->root, NODE_MAPPING, "the model's configuration", error))
        return error_help(error, "name the config.json that is published with the model's weights");
    const struct yaml_node *nested = yaml_get(reader->root, "text_config");
    reader->keys = nested && nested->kind == NODE_MAPPING ? nested : reader->root;
    struct field type = use_key(reader, "model_type");
    const char *name = "";
    if (!type.node)
        return missing_key(reader, "model_type");
    return field_word(type, &name, error) &&
           (reader->architecture = architecture_find(name, type.node->place, error)) &&
           (reader->defaults = read_defaults(reader, reader->architecture->defaults)) &&
           (reader->keys == reader->root || (reader->nested_defaults = read_defaults(
                                                 reader, reader->architecture->nested_defaults)));
}

const struct source *model_config_source(struct arena *arena, const char *path, struct error *error)
{
    if (path_is_folder(path))
        path = text_format(arena, "%s/config.json", path);
    return source_read(arena, path, error);
}

const struct model_config *model_config_read(struct arena *arena, const struct yaml_node *root,
                                             struct error *error)
{
    struct model_config *config = NEW(arena, struct model_config);
    struct config_reader reader = {
        .arena = arena, .root = root, .model = &config->model, .error = error};
    if (!read_architecture(&reader) || !read_model(&reader))
        return NULL;
    struct yaml_node *used = NEW(arena, struct yaml_node);
    *used = (struct yaml_node){.place = reader.keys->place,
                               .pairs = reader.used.items,
                               .count = (uint32_t)reader.used.count,
                               .kind = NODE_MAPPING};
    config->used = used;
    config->mlp_key = reader.mlp_key;
    config->expert_key = reader.expert_key;
    return config;
}

const char *model_config_key(const struct model_config *config, const char *key)
{
    return find_key(config->used, key).name;
}

void model_config_point_at(const struct model_config *config, const char *key, struct error *error)
{
    struct field field = find_key(config->used, key);
    if (field.node && field.node->place.source == config->used->place.source)
        error_other(error, field.node->place, "the model's `%s` is here", field.name);
}

const struct model_config *model_files_find(const struct model_files *files, const char *path)
{
    uint32_t index = map_find(&files->by_path, path, strlen(path));
    return index == MAP_ABSENT ? NULL : files->configs.items[index];
}
