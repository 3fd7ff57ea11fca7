// The request's own reader judges each way to split the model, so its rules are not repeated here.
#include "config/model_request.h"

#include <string.h>

#include "base/units.h"
#include "base/yaml_writer.h"
#include "config/request.h"
#include "config/samples.h"
#include "config/source.h"

// The made-up cluster has H100s. Half of their memory is left for activations.
#define MOST_STATE ((uint64_t)40 << 30)
enum { HOST_GPUS = 8, RACK_HOSTS = 32, MOST_STAGES = 64, MOST_EXPERT_RANKS = 64, SEQUENCE = 4096 };

struct model_split {
    const struct transformer *model;
    const char *sizes; // the model's, as YAML
    uint32_t gpus, tp, pp, ep;
};

static void write_node(struct yaml_writer *yaml, const struct yaml_node *node)
{
    if (node->kind == NODE_SCALAR || node->kind == NODE_NULL) {
        yaml_writer_plain(yaml, node->kind == NODE_NULL ? "null" : node->text);
        return;
    }
    if (node->kind == NODE_LIST)
        yaml_writer_list(yaml, LAYOUT_FLOW);
    else
        yaml_writer_mapping(yaml, LAYOUT_BLOCK);
    for (uint32_t i = 0; i < node->count; i++) {
        if (node->kind == NODE_MAPPING)
            write_node(yaml, node->pairs[i].key);
        write_node(yaml, node->kind == NODE_LIST ? node->items[i] : node->pairs[i].value);
    }
    yaml_writer_end(yaml);
}

static void add_job(struct text *out, const struct model_split *split)
{
    struct arena *arena = out->arena;
    uint32_t dp = split->gpus / split->tp / split->pp, positions = split->model->positions;
    const char *experts = split->ep > 1 ? text_format(arena, ", ep: %u, etp: 1", split->ep) : "";
    const struct pair lines[] = {
        {"trainer: megatron", "or torchtitan"},
        {text_format(arena, "parallel: {tp: %u, pp: %u, dp: %u%s}", split->tp, split->pp, dp,
                     experts),
         "tp × pp × dp GPUs"},
        {text_format(arena, "sequence: %u", positions ? MIN(positions, SEQUENCE) : SEQUENCE),
         "tokens"},
        {text_format(arena, "global_batch: %u", 4 * split->pp * dp), "sequences in one step"},
        {"config:", "or the path of a config.json"},
    };
    text_add_string(
        out, "name: training\njobs:\n  - name: trainer\n"
             "    command: [python, train.py]          # one for each GPU; give it the same sizes\n"
             "    workload:\n");
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        text_add_format(out, "      %-34s # %s\n", lines[i].key, lines[i].value);
    sample_add_indented(out, split->sizes, 8);
}

// The state on one rank, or 0 if the model cannot be split like that.
static uint64_t state_of(const struct model_split *split)
{
    struct arena scratch = {0};
    struct error error = {.arena = &scratch};
    struct text text = {.arena = &scratch};
    add_job(&text, split);
    const struct source *source = source_from_bytes(&scratch, "", text.bytes, text.length, &error);
    const struct request_file *file = source ? request_read(&scratch, source, &error) : NULL;
    uint64_t state = file ? file->request.jobs.items[0].state_bytes : 0;
    arena_free(&scratch);
    return state;
}

// Fewer stages come first and then a smaller tp, since those are simpler to train with.
static uint64_t choose_split(struct model_split *split)
{
    for (split->pp = 1; split->pp <= MOST_STAGES; split->pp++)
        for (split->tp = 1; split->tp <= HOST_GPUS; split->tp *= 2) {
            if (split->gpus % (split->tp * split->pp))
                continue;
            split->ep = split->model->experts.count ? MOST_EXPERT_RANKS : 1;
            while (split->model->experts.count % split->ep || split->gpus / split->pp % split->ep)
                split->ep /= 2;
            uint64_t state = state_of(split);
            if (state && state <= MOST_STATE)
                return state;
        }
    return 0;
}

static void add_cluster(struct text *out, uint32_t gpus)
{
    uint32_t on_host = HOST_GPUS; // hosts must have equal numbers of ranks
    while (gpus % on_host)
        on_host /= 2;
    text_add_format(out,
                    "\n%scluster:\n  example: true\n  levels: [rack]\n"
                    "  oversubscription: {rack: 2}\n  defaults:\n"
                    "    nics: {count: 8, speed: 400Gb/s}\n"
                    "    gpus: {count: 8, model: H100, memory: 80GiB, nvlink: all}\n  hosts:\n",
                    SAMPLE_CLUSTER_COMMENT);
    for (uint32_t rack = 0; rack * RACK_HOSTS < gpus / on_host; rack++)
        text_add_format(out, "    - {names: \"example-r%u-[01-%02u]\", at: {rack: r%u}}\n", rack,
                        RACK_HOSTS, rack);
}

const char *model_request_text(struct arena *arena, const struct source *source, uint32_t gpus,
                               struct error *error)
{
    const struct yaml_node *root = yaml_read(arena, source, error);
    const struct model_config *config = root ? model_config_read(arena, root, error) : NULL;
    if (!config)
        return NULL;
    struct text sizes = {.arena = arena}, out = {.arena = arena};
    struct yaml_writer *yaml = yaml_writer_open(&sizes);
    write_node(yaml, config->used);
    yaml_writer_close(yaml);

    struct model_split split = {&config->model, text_string(&sizes), .gpus = gpus};
    uint64_t state = gpus ? choose_split(&split) : 0;
    bool too_few = gpus && !state;
    for (uint32_t more = gpus ? 1 : HOST_GPUS; !state && more <= MAX_RANKS; more *= 2)
        if ((split.gpus = more) > gpus)
            state = choose_split(&split);
    if (too_few || !state) {
        error_fail(error, STATUS_INPUT, "no split of this model over %u GPU%s leaves each with %s",
                   gpus ? gpus : MAX_RANKS, text_plural(gpus), "at most 40 GiB of state");
        if (state)
            error_help(error, "give --gpus %u", split.gpus);
        else
            error_help(error,
                       "start from `dpengine init llama-405b`, and choose the split yourself");
        return NULL;
    }
    text_add_format(
        &out,
        "# Trains a model of %.2f billion parameters on %u GPU%s. Weights, gradients and "
        "optimiser state\n# take %s on each, and activations need more. This split is a "
        "first guess.\n#\n"
        "#     dpengine plan job.yaml --dry-run    # see the seconds that a step "
        "spends communicating\n",
        transformer_parameters(&config->model) / 1e9, split.gpus, text_plural(split.gpus),
        units_size(arena, state));
    add_job(&out, &split);
    add_cluster(&out, split.gpus);
    return text_string(&out);
}
