#include "tests/support/import_case.h"

// clang-format off
#define JSON_NODE(name, rack) \
    "{\"kind\": \"Node\", \"metadata\": {\"name\": \"" name "\", \"annotations\": {\"a\": \"\\ud83d\\ude00]}\"},\n" \
    "\t\"labels\": {\"topology.kubernetes.io/zone\": \"z1\", \"example.com/rack-id\": \"" rack "\",\n" \
    "\t\"nvidia.com/gpu.product\": \"NVIDIA-L40S\", \"nvidia.com/gpu.memory\": \"46068\"}},\n" \
    "\t\"status\": {\"allocatable\": {\"cpu\": \"63500m\", \"memory\": \"268435456Ki\", \"nvidia.com/gpu\": \"4\"}}}"
#define YAML_NODE(start, indent, name, rack) \
    start "kind: Node\n" \
    indent "metadata:\n" \
    indent "  name: " name "\n" \
    indent "  labels: {topology.kubernetes.io/zone: z1, example.com/rack-id: " rack ",\n" \
    indent "    nvidia.com/gpu.product: NVIDIA-L40S, nvidia.com/gpu.memory: '46068'}\n" \
    indent "status: {allocatable: {cpu: 63.5, memory: 256Gi, nvidia.com/gpu: 4}}\n"

#define NODE(name, labels, allocatable, more) \
    "- {metadata: {name: " name ", labels: {" labels "}}, status: {allocatable: {" allocatable "}" more "}\n"
#define PLAIN(name, labels, allocatable) NODE(name, labels, allocatable, "}")
#define TAINTED(name, key, effect) NODE(name, "", "", "}, spec: {taints: [{key: " key ", effect: " effect "}]}")
#define CLIQUE(name, clique) PLAIN(name, "zone: z, nvidia.com/gpu.clique: " clique, "nvidia.com/gpu: 4")
// clang-format on

static void every_form_gives_the_same_cluster(void **state)
{
    // clang-format off
    static const char *const forms[][3] = {
        {"a JSON list", "{\"apiVersion\": \"v1\", \"items\": [" JSON_NODE("n2", "r2") ",\n" JSON_NODE("n1", "r1") "], \"kind\": \"List\"}", ""},
        {"pages", "{\"items\": [" JSON_NODE("n1", "r1") "]}", "[" JSON_NODE("n2", "r2") "]"},
        {"JSON nodes", JSON_NODE("n1", "r1") "\r\n" JSON_NODE("n2", "r2"), ""},
        {"a YAML list", "apiVersion: v1\nitems:\n" YAML_NODE("- ", "  ", "n1", "r1") YAML_NODE("- ", "  ", "n2", "r2") "kind: List\n", ""},
        {"YAML nodes", YAML_NODE("", "", "n1", "r1") "---\n" YAML_NODE("", "", "n2", "r2") "---\n", ""},
    };
    // clang-format on
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        check_import(
            *state,
            &(struct import_case){
                forms[i][0],
                {forms[i][1], forms[i][2]},
                "kubernetes a b --levels topology.kubernetes.io/zone,rack=example.com/rack-id",
                "levels: [zone, rack]\n"
                "defaults:\n"
                "  cpus: 63.5\n"
                "  memory: 256GiB\n"
                "  gpus: {count: 4, model: NVIDIA-L40S, memory: 46068MiB}\n"
                "hosts:\n"
                "  - names: n1\n    at: {zone: z1, rack: r1}\n"
                "  - names: n2\n    at: {zone: z1, rack: r2}\n",
                .notices = {"does not give NVLink for n[1-2]"}});
}

static void nodes_are_described(void **state)
{
    // clang-format off
    static const struct import_case cases[] = {
        {"out of service",
         {NODE("n1", "", "", "}, spec: {unschedulable: true}")
          NODE("n2", "", "", ", conditions: [{type: Ready, status: Unknown}]}")
          TAINTED("n3", "node.kubernetes.io/disk-pressure", "NoSchedule")
          TAINTED("n4", "node-role.kubernetes.io/control-plane", "NoSchedule")
          TAINTED("n5", "nvidia.com/gpu", "NoSchedule")
          TAINTED("n6", "team", "NoSchedule")
          TAINTED("n7", "node.kubernetes.io/x", "PreferNoSchedule")
          NODE("n8", "", "", ", conditions: [{type: DiskPressure, status: 'False'}, {type: Ready, status: 'True'}]}")},
         "kubernetes a", .parts = {"names: n[5-8]\n"}, .notices = {"left out: n[1-4]", "on n6, a taint"}},
        {"a shared GPU counts once",
         {PLAIN("n1", "nvidia.com/gpu.replicas: 4, nvidia.com/gpu.product: T4-SHARED", "nvidia.com/gpu: 8")
          PLAIN("n2", "nvidia.com/gpu.replicas: 4, nvidia.com/gpu.product: T4", "nvidia.com/gpu: 0, nvidia.com/gpu.shared: 8")
          PLAIN("n3", "nvidia.com/gpu.count: 2, nvidia.com/gpu.product: T4", "nvidia.com/gpu: 20")
          PLAIN("n4", "cloud.google.com/gke-max-shared-clients-per-gpu: 3, cloud.google.com/gke-accelerator: T4", "nvidia.com/gpu: 6")},
         "kubernetes a", "hosts:\n  - names: n[1-4]\n    gpus: {count: 2, model: T4}\n", .notices = {"counted once"}},
        {"an unhealthy GPU", {NODE("n1", "nvidia.com/gpu.count: 8", "nvidia.com/gpu: 7", ", capacity: {nvidia.com/gpu: 8}}")},
         "kubernetes a", .parts = {"{count: 7}"}, .notices = {"not allocatable"}},
        {"GPUs that no plugin advertises", {PLAIN("n1", "nvidia.com/gpu.product: H100, nvidia.com/gpu.count: 8", "") PLAIN("n2", "", "")},
         "kubernetes a", .parts = {"{count: 0}"}, .notices = {"on n1, the labels show GPUs"}},
        {"MIG instances advertised as GPUs",
         {PLAIN("n1", "nvidia.com/gpu.product: A100-MIG-1g.5gb", "nvidia.com/gpu: 7")
          PLAIN("n2", "cloud.google.com/gke-accelerator: A100, cloud.google.com/gke-gpu-partition-size: 1g.5gb", "nvidia.com/gpu: 7")},
         "kubernetes a", .parts = {"n[1-2]\n    gpus: {count: 7, model: A100-MIG-1g.5gb}"}, .notices = {"on n[1-2], MIG instances are counted"}},
        {"hosts that lack different things", {PLAIN("n1", "nvidia.com/gpu.product: T4", "nvidia.com/gpu: 1") PLAIN("n2", "", "nvidia.com/gpu: 1")},
         "kubernetes a", .notices = {"GPU models or GPU memory for some of n[1-2]"}},
        {"other resources", {PLAIN("n1", "", "nvidia.com/mig-1g.5gb: 7, amd.com/gpu: 1, memory: 32G, cpu: 1e1")},
         "kubernetes a", .parts = {"cpus: 10\n", "{count: 0}", "memory: 32GB"}, .notices = {"mig-*", "other than NVIDIA's"}},
        {"nearly equal memory", {PLAIN("n1", "", "memory: 1048580Ki") PLAIN("n2", "", "memory: 1Gi") PLAIN("n3", "", "memory: 1040Mi")},
         "kubernetes a", .parts = {"n[1-2]\n    memory: 1GiB", "n3\n    memory: 1040MiB"}, .notices = {"on n1, memory is lowered"}},
        {"labels", {PLAIN("n1", "pool: a, other: b", "")}, "kubernetes a --labels pool", .parts = {"labels: {pool: a}\n"}},
        {"cliques", {CLIQUE("n1", "7b.1") CLIQUE("n2", "7b.1") CLIQUE("n3", "00000000-0000.0")}, "kubernetes a",
         .parts = {"nvlink_level: clique", "n[1-2]\n    at: {clique: \"7b.1\"}\n    gpus: {count: 4, nvlink: all}",
                   "{clique: only-n3}\n    gpus: {count: 4}"}},
        {"cliques as a level", {CLIQUE("n1", "7b.1")}, "kubernetes a --levels zone,rack=nvidia.com/gpu.clique",
         .parts = {"nvlink_level: rack", "nvlink: all"}},
        {"cliques passed over", {CLIQUE("n1", "7b.1")}, "kubernetes a --levels zone", .absent = "nvlink:", .notices = {"gpu.clique to --levels"}},
        {"a missing label", {PLAIN("n1", "zone: z", "") PLAIN("n2", "", "")}, "kubernetes a --levels zone",
         .parts = {"{zone: only-n2}"}, .notices = {"on n2, a label"}},
        {"a label that none has", {PLAIN("n1", "example.com/rack: r", "")}, "kubernetes a --levels rack",
         .error = {"did you mean \"example.com/rack\""}},
        {"two levels of one name", {""}, "kubernetes a --levels a/zone,b/zone", .error = {"NAME=LABEL"}},
        {"two spellings of a node", {PLAIN("N1", "", "") PLAIN("n1", "", "")}, "kubernetes a", .error = {"given twice"}},
        {"a node twice", {PLAIN("n1", "", "") PLAIN("n1", "", "")}, "kubernetes a", .error = {"described twice"}},
        {"pods", {"items: [{kind: Pod, metadata: {name: p}}]"}, "kubernetes a", .error = {"its kind is Pod"}},
        {"the table", {"NAME STATUS\nn1 Ready\n"}, "kubernetes a", .error = {"-o json"}},
        {"no nodes", {"{\"items\": []}"}, "kubernetes a", .error = {"no host"}},
        {"an unsafe name", {PLAIN("'a b'", "", "")}, "kubernetes a", .error = {"cannot be a host's name"}},
        {"a bad quantity", {PLAIN("n1", "", "cpu: lots")}, "kubernetes a", .error = {"\"lots\""}},
        {"too many GPUs", {PLAIN("n1", "", "nvidia.com/gpu: 1k")}, "kubernetes a", .error = {"limit of 256"}},
        {"JSON cut off", {"{\"items\": [" JSON_NODE("n1", "r1")}, "kubernetes a", .error = {"cut off", "a:4"}},
        {"bad JSON", {"{\"items\": [\n{\"a\": tru}]}"}, "kubernetes a", .error = {"not JSON", "a:2"}},
        {"YAML cut off", {"items:\n- metadata: {name: n1}\n"}, "kubernetes a", .error = {"cut off", "a:2"}},
        {"a repeated key", {"items:\n- a: 1\n  a: 2\n"}, "kubernetes a", .error = {"repeated", "a:3"}},
        {"aliases", {"items:\n- a: &x [1]\n  b: *x\n"}, "kubernetes a", .error = {"aliases"}},
    };
    // clang-format on
    CHECK_IMPORTS(*state, cases);
}

static const char *repeated(struct arena *arena, const char *start, const char *piece, size_t times)
{
    struct text text = {.arena = arena};
    text_add_string(&text, start);
    while (times-- > 0)
        text_add_string(&text, piece);
    return text.bytes;
}

static void one_node_has_limits(void **state)
{
    struct scratch *scratch = *state;
    const char *word = repeated(scratch->arena, "", "w", 1000);
    const char *item = text_format(scratch->arena, "\"%s\",\n ", word);
    const struct import_case cases[] = {
        {"large JSON",
         {repeated(scratch->arena, "{\"items\": [[", item, 4300)},
         "kubernetes a",
         .error = {"4 MiB"}},
        {"large YAML",
         {repeated(scratch->arena, "items: [[", item, 4300)},
         "kubernetes a",
         .error = {"4 MiB"}},
        {"deep JSON",
         {repeated(scratch->arena, "", "[", 100000)},
         "kubernetes a",
         .error = {"depth"}},
        {"deep YAML",
         {repeated(scratch->arena, "a: ", "[", 100000)},
         "kubernetes a",
         .error = {"64 deep"}},
    };
    CHECK_IMPORTS(scratch, cases);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_form_gives_the_same_cluster),
        SCRATCH_TEST(nodes_are_described),
        SCRATCH_TEST(one_node_has_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
