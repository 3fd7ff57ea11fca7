#include "config/samples.h"

#include <string.h>
#include <strings.h>

// A C name, a sample's name, the rest of its file's name, and its subject. mk/samples.mk makes the
// files prerequisites of this one.
// clang-format off
#define SAMPLES(X) \
    X(start, "start", ".yaml", "One task on any free GPU, with the usual keys as comments") \
    X(this_machine, "this-machine", ".yaml", "Finding and checking this machine's GPUs") \
    X(lab_box, "lab-box", ".yaml", "NVLink pairs, GPU models and shares on one PCIe machine") \
    X(dgx1, "dgx1", ".yaml", "Why rank order matters on a DGX-1") \
    X(llama_405b, "llama-405b", ".yaml", \
      "Llama 3 405B on 16,384 H100s of a partly taken cluster") \
    X(deepseek_v3, "deepseek-v3", ".yaml", "DeepSeek-V3's experts on a network with rails") \
    X(torchtitan_hsdp, "torchtitan-hsdp", ".yaml", \
      "Llama 3.1 8B under torchtitan's hybrid sharding") \
    X(qwen3_gb200, "qwen3-gb200", ".yaml", "Qwen3-235B on GB200 NVL72 racks") \
    X(megatron_3d, "megatron-3d", ".yaml", "A 3-D mesh with sharded tensors, on 16,384 H100s") \
    X(mixture_of_experts, "mixture-of-experts", ".yaml", \
      "Two meshes over the same ranks, and an all-to-all axis") \
    X(rlhf, "rlhf", ".yaml", "Jobs that use the same GPUs, together or in turns") \
    X(parameter_servers, "parameter-servers", ".yaml", "CPU jobs, labels, rules and TensorFlow") \
    X(inference, "inference", ".yaml", "Replicas spread over racks, and soft placement") \
    X(prefill_decode, "prefill-decode", ".yaml", \
      "Pairs of replicas, each pair in one GB200 NVL72 rack") \
    X(clusters_h200, "clusters/h200", ".yaml", "A cluster file with pods, racks and speeds") \
    X(clusters_mixed, "clusters/mixed", ".yaml", "A cluster file with GPU hosts and CPU hosts") \
    X(traces_two_days_csv, "traces/two-days.csv", "", "A trace for `simulate`") \
    X(all_reduce_py, "all_reduce.py", "", "A PyTorch test of two hosts, for `check --pairs`") \
    X(clusters_a100, "clusters/a100", ".yaml", NULL) \
    X(clusters_dgx1, "clusters/dgx1", ".yaml", NULL) \
    X(clusters_gb200_nvl72, "clusters/gb200-nvl72", ".yaml", NULL) \
    X(clusters_gb200_superpod, "clusters/gb200-superpod", ".yaml", NULL) \
    X(clusters_h100_24576, "clusters/h100-24576", ".yaml", NULL) \
    X(clusters_h100_pods, "clusters/h100-pods", ".yaml", NULL) \
    X(clusters_h800_rails, "clusters/h800-rails", ".yaml", NULL) \
    X(clusters_lab_box, "clusters/lab-box", ".yaml", NULL) \
    X(clusters_serving, "clusters/serving", ".yaml", NULL) \
    X(models_deepseek_v3_json, "models/deepseek-v3.json", "", NULL) \
    X(models_llama_3_1_405b_json, "models/llama-3.1-405b.json", "", NULL) \
    X(models_llama_3_1_8b_json, "models/llama-3.1-8b.json", "", NULL) \
    X(models_qwen3_235b_a22b_json, "models/qwen3-235b-a22b.json", "", NULL)

#define EMBED(c_name, name, ending, subject) \
    __asm__(".pushsection .rodata\nsample_" #c_name ":\n" \
            ".incbin \"samples/" name ending "\"\n.byte 0\n.popsection"); \
    __attribute__((visibility("hidden"))) extern const char sample_##c_name[];
#define ENTRY(c_name, name, ending, subject) {name, subject, sample_##c_name},
// clang-format on

SAMPLES(EMBED)
static const struct sample table[] = {SAMPLES(ENTRY)};

struct samples samples_all(void)
{
    return (struct samples){table, COUNT_OF(table), COUNT_OF(table)};
}

const struct sample *samples_find(const char *name)
{
    for (const struct sample *sample = table; sample < table + COUNT_OF(table); sample++) {
        size_t length = strlen(sample->name);
        if (strncasecmp(name, sample->name, length) == 0 &&
            (!name[length] || strcasecmp(name + length, ".yaml") == 0))
            return sample;
    }
    return NULL;
}

void sample_add_indented(struct text *out, const char *text, int spaces)
{
    for (int length; *text; text += length + (text[length] == '\n')) {
        length = (int)strcspn(text, "\n");
        text_add_format(out, "%*s%.*s\n", length ? spaces : 0, "", length, text);
    }
}

// The sample that a line such as "cluster: clusters/h200.yaml" names, or NULL.
static const struct sample *named_in(const char *line)
{
    const char *value = strstr(line, ": ");
    return value && strchr(value, '/') ? samples_find(value + 2) : NULL;
}

const char *sample_text_whole(struct arena *arena, const struct sample *sample)
{
    struct text whole = {.arena = arena}, cluster = {.arena = arena};
    for (const char *at = sample->text; *at;) {
        const char *line = text_copy(arena, at, strcspn(at, "\n"));
        const struct sample *named = named_in(line);
        int depth = (int)strspn(line, " ");
        at += strlen(line) + 1;
        // The cluster goes last, since it is long and is the first thing to be deleted.
        struct text *out = named && !depth ? &cluster : &whole;
        text_add_format(out, "%.*s\n", (int)(named ? strcspn(line, ":") + 1 : strlen(line)), line);
        if (named)
            sample_add_indented(out, named->text, depth + 2);
    }
    if (cluster.length)
        text_add_format(&whole, "\n%s%s", SAMPLE_CLUSTER_COMMENT, text_string(&cluster));
    return text_string(&whole);
}
