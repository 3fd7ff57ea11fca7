// Requests, clusters and results read back as they were, and equal ones are stored once.
#include "config/cluster.h"
#include "config/cluster_write.h"
#include "config/request.h"
#include "store/private/cluster_snapshot.h"
#include "store/private/request_snapshot.h"
#include "store/private/snapshot.h"
#include "tests/support/store_fixture.h"
#include "tests/support/test_store.h"

#define ONE "name: one\njobs: [{name: j}]"

static const struct request_file *parse(struct scratch *scratch, const char *text)
{
    struct source source = {"test.yaml", text, strlen(text)};
    const struct request_file *file =
        request_read(scratch->arena, COPY_ARRAY(scratch->arena, &source, 1),
                     &(struct error){.arena = scratch->arena});
    assert_non_null(file);
    return file;
}

#define SAME(field) assert_int_equal(a->field, b->field)
#define SAME_TEXT(field) assert_true(text_equal(a->field, b->field))
#define SAME_STRINGS(field) \
    assert_string_equal(text_join(arena, &a->field, "|"), text_join(arena, &b->field, "|"))
#define SAME_NAME(field) \
    assert_string_equal(device_name_text(arena, &a->field), device_name_text(arena, &b->field))

static void assert_same_mesh(const struct mesh *a, const struct mesh *b)
{
    assert_true(mesh_equal(a, b));
    SAME(traffic_kind);
    for (uint32_t i = 0; i < a->axis_count; i++) {
        SAME_TEXT(axes[i].name);
        SAME(axes[i].traffic);
        SAME(axes[i].all_to_all);
        SAME(axes[i].bytes);
        SAME(axes[i].pipeline);
        SAME(axes[i].interleaved);
        SAME_TEXT(axes[i].within.name);
    }
}

static void assert_same_tensor(const struct tensor *a, const struct tensor *b)
{
    SAME_TEXT(name);
    SAME_TEXT(dtype);
    SAME(element_size);
    SAME(dimensions);
    assert_memory_equal(a->shape, b->shape, sizeof a->shape);
    assert_memory_equal(a->shard_axis, b->shard_axis, sizeof a->shard_axis);
}

static void assert_same_job(struct arena *arena, const struct job *a, const struct job *b)
{
    SAME_TEXT(name);
    SAME(replicas);
    SAME(tasks);
    SAME(devices_per_task);
    SAME(ranks);
    SAME_NAME(constraint.device);
    SAME_STRINGS(constraint.hosts);
    SAME_STRINGS(models);
    SAME(memory);
    SAME(shard_memory);
    SAME(share);
    SAME(cpus);
    SAME(host_memory);
    SAME(max_tasks_per_host);
    SAME(tasks_per_host);
    SAME(whole_hosts);
    SAME(parameters);
    SAME(state_bytes);
    SAME_TEXT(within.name);
    SAME_TEXT(spread.name);
    SAME_TEXT(near_within.name);
    SAME(near);
    SAME(colocate_with);
    SAME(time_shared);
    SAME_STRINGS(command);
    SAME(service);
    SAME(labels.count);
    for (size_t i = 0; i < a->labels.count; i++) {
        SAME_TEXT(labels.items[i].key);
        SAME_TEXT(labels.items[i].value);
    }
    SAME(meshes.count);
    for (size_t i = 0; i < a->meshes.count; i++)
        assert_same_mesh(&a->meshes.items[i], &b->meshes.items[i]);
    SAME(tensors.count);
    for (size_t i = 0; i < a->tensors.count; i++)
        assert_same_tensor(&a->tensors.items[i], &b->tensors.items[i]);
}

static void a_request_reads_back_whole(void **state)
{
    struct scratch *scratch = *state;
    struct arena *arena = scratch->arena;
    const char *texts[] = {
        store_fixture_file(scratch, "every-key.yaml"), ONE,
        "name: r\ngpus: [2, 0]\nframework: jax\njobs: [{name: j}]",
        "name: r\njobs: [{name: j, tasks: 4, tasks_per_host: 2}, {name: k, workload: {"
        "config: {text_config: {model_type: llama}}, trainer: megatron, parallel: {pp: 2, tp: 2},"
        " chunks: 2, sequence: 8, global_batch: 8}}]"};
    for (size_t t = 0; t < COUNT_OF(texts); t++) {
        const struct request *a = &parse(scratch, texts[t])->request;
        const struct request *b = request_unpack(arena, request_pack(arena, a), a->name);
        assert_non_null(b);
        SAME(soft);
        SAME(hold_seconds);
        SAME_TEXT(within.name);
        SAME(framework);
        SAME(run.restarts);
        SAME(run.spares);
        SAME(run.hang_after_seconds);
        SAME(run.time_seconds);
        SAME_TEXT(run.progress);
        SAME_TEXT(run.log_dir);
        SAME_TEXT(run.on_drain);
        SAME_TEXT(run.terminal_ranks);
        SAME_TEXT(run.pairs);
        SAME_STRINGS(run.srun_options);
        SAME(gpus.listed);
        SAME(gpus.positions.count);
        for (size_t i = 0; i < a->gpus.positions.count; i++)
            SAME(gpus.positions.items[i]);
        SAME(jobs.count);
        for (size_t i = 0; i < a->jobs.count; i++)
            assert_same_job(arena, &a->jobs.items[i], &b->jobs.items[i]);
        SAME(rules.count);
        for (size_t i = 0; i < a->rules.count; i++) {
            SAME_NAME(rules.items[i].match);
            SAME_NAME(rules.items[i].constraint.device);
            SAME_STRINGS(rules.items[i].constraint.hosts);
        }
    }
}

// If this fails, add the new field to store/private/request_snapshot.c and to the test above.
static void no_field_of_a_request_is_forgotten(void **state)
{
    (void)state;
    assert_int_equal(sizeof(struct request), 256);
    assert_int_equal(sizeof(struct job), 560);
    assert_int_equal(sizeof(struct rule), 192);
    assert_int_equal(sizeof(struct mesh), 56);
    assert_int_equal(sizeof(struct axis), 80);
    assert_int_equal(sizeof(struct tensor), 216);
}

static void only_the_names_under_env_are_packed(void **state)
{
    struct scratch *scratch = *state;
    const char *text = "name: r\njobs: [{name: j, env: {KEY: hunter2}}]";
    struct sql_value packed = request_pack(scratch->arena, &parse(scratch, text)->request);
    assert_null(memmem(packed.bytes, packed.length, "hunter", 6));
    const struct pair *env = request_unpack(scratch->arena, packed, "r")->jobs.items->env.items;
    assert_string_equal(env->key, "KEY");
    assert_null(env->value);
}

static void what_aliases_share_is_packed_once(void **state)
{
    struct scratch *scratch = *state;
    struct text text = {.arena = scratch->arena};
    text_add_string(&text, "name: r\nx-a: &a [");
    for (int i = 0; i < 1000; i++)
        text_add_format(&text, "word%d, ", i);
    text_add_string(&text, "]\njobs:\n");
    for (int i = 0; i < 100; i++)
        text_add_format(&text, "- {name: j%d, tasks: %d, command: *a}\n", i, i + 1);
    const struct request *request = &parse(scratch, text.bytes)->request;
    assert_in_range(request_pack(scratch->arena, request).length, 1000, 2 * text.length);
}

static void assert_cluster_reads_back(struct arena *arena, const struct cluster *cluster)
{
    const struct cluster *read = cluster_unpack(arena, cluster_pack(arena, cluster, 1),
                                                host_list_pack(arena, cluster), NULL);
    assert_non_null(read);
    assert_string_equal(cluster_write(arena, read), cluster_write(arena, cluster));
    assert_int_equal(read->kinds.count, cluster->kinds.count);
    assert_int_equal(read->uuids.count, cluster->uuids.count);
}

static void a_cluster_reads_back_whole(void **state)
{
    static const char *const texts[] = {
        "hosts: [{names: 'n[8-11],m[098-101].east,x9y[99-100],9,10,a,b,n007,n8a,n9a,n10a'}]",
        "hosts: [{names: n1, gpus: {count: 1}}, {names: n2, gpus: {count: 2, uuids:"
        " [GPU-0123abcd-4567-89ef-0123-456789abcdef, GPU-0123abcd-4567-89ef-0123-456789abcdeg]}},"
        " {names: n3, gpus: {count: 1}, visible: none}, {names: n4, gpus: {count: 1}}]",
        "{name: east, levels: [pod, rack], oversubscription: {rack: 2.5}, rails: true, hosts: {"
        "names: n1, at: {pod: a, rack: b}, nics: {count: 2, speed: 400Gb/s},"
        " gpus: {count: 2, nvlink_speed: 450GB/s, pcie_speed: [null, 32GB/s]}}}",
    };
    struct scratch *scratch = *state;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_cluster_reads_back(scratch->arena, test_store_cluster(scratch, texts[i]));
    const struct request_file *file = parse(scratch, store_fixture_file(scratch, "every-key.yaml"));
    assert_cluster_reads_back(scratch->arena,
                              cluster_read_node(scratch->arena, file->inline_cluster, NULL,
                                                &(struct error){.arena = scratch->arena}));
}

static void a_field_that_an_older_writer_lacked_reads_as_zero(void **state)
{
    struct scratch *scratch = *state;
    struct snapshot_writer out = snapshot_writer_new(scratch->arena);
    size_t start = snapshot_begin(&out);
    snapshot_put_number(&out, 300);
    snapshot_end(&out, start);
    snapshot_put_text(&out, "next");

    struct snapshot_part whole = snapshot_open(scratch->arena, snapshot_finish(&out));
    struct snapshot_part part = snapshot_part(&whole);
    assert_int_equal(snapshot_number(&part), 300);
    assert_int_equal(snapshot_number(&part), 0);
    assert_null(snapshot_optional_text(&part));
    assert_int_equal(snapshot_strings(&part).count, 0);
    assert_string_equal(snapshot_text(&whole), "next");
    assert_false(whole.reader->broken);
}

static void record_on(struct scratch *scratch, struct store *store, const char *cluster)
{
    struct draft draft = test_store_draft(scratch, ONE, cluster, NULL);
    test_store_record(store, &draft);
}

static void a_cluster_is_known_by_its_content(void **state)
{
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "ann", NULL);
    record_on(scratch, store, "hosts: [{names: 'n[1-2]', gpus: {count: 1}}]");
    record_on(scratch, store, "defaults: {gpus: {count: 1}}\nhosts: [{names: n1}, {names: n2}]");
    record_on(scratch, store, "hosts: [{names: 'n[1-2]', gpus: {count: 2}}]");
    record_on(scratch, store, "hosts: [{names: 'm[1-2]', gpus: {count: 1}}]");
    assert_string_equal(scratch_sql(scratch, "SELECT count(DISTINCT cluster), count(DISTINCT"
                                             " resolved_cluster), count(DISTINCT host_list),"
                                             " count(DISTINCT resolved_request) FROM placement"),
                        "4|3|2|1\n");
    store_close(store);
}

static void equal_digests_do_not_make_two_clusters_one(void **state)
{
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "ann", NULL);
    record_on(scratch, store, "hosts: [{names: a, gpus: {count: 1}}]");
    scratch_sql(scratch, "UPDATE snapshot SET bytes = x'0262000000' WHERE bytes = x'0261000000';"
                         "UPDATE host SET name = 'b';"
                         "UPDATE document SET text = replace(text, 'names: a', 'names: b')");
    record_on(scratch, store, "hosts: [{names: a, gpus: {count: 1}}]");
    assert_string_equal(scratch_sql(scratch, "SELECT host FROM assignments ORDER BY placement_id;"
                                             "SELECT count(*) FROM clusters"),
                        "b\na\n2\n");
    store_close(store);
}

static void recorded_results_are_shown_and_not_worked_out_again(void **state)
{
    struct scratch *scratch = *state;
    struct store *store = test_store_open(scratch, "ann", NULL);
    struct draft draft = test_store_draft(
        scratch, "name: p\njobs: [{name: j, tasks: 2, tensors: [{name: w, shape: 4, dtype: fp8}]}]",
        "hosts: [{names: a, gpus: {count: 2}}]", "a:0 a:1");
    struct plan_results *results = &draft.placement.results;
    results->hops.items->cost = 12345;
    results->hops.items->host_order_cost = 54321;
    results->hops.items->hops[TIER_NVLINK] = 77;
    results->tensors.items->shard.bytes = 99;
    test_store_record(store, &draft);
    store_close(store);
    json_t *shown = DPENGINE_JSON(scratch, "show", "1", "-o", "json");
    assert_int_equal(json_integer_at(shown, "hops.0.cost"), 12345);
    assert_int_equal(json_integer_at(shown, "hops.0.nvlink"), 77);
    assert_int_equal(json_integer_at(shown, "tensors.0.bytes"), 99);
    assert_contains(DPENGINE(scratch, "show", "1").out, "host order would cost 54,321");
    assert_contains(DPENGINE(scratch, "show", "1", "-o", "html").out, "\"cost\": 12345");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_STORE_TEST(a_request_reads_back_whole),
        cmocka_unit_test(no_field_of_a_request_is_forgotten),
        TEST_STORE_TEST(only_the_names_under_env_are_packed),
        TEST_STORE_TEST(what_aliases_share_is_packed_once),
        TEST_STORE_TEST(a_cluster_reads_back_whole),
        TEST_STORE_TEST(a_field_that_an_older_writer_lacked_reads_as_zero),
        TEST_STORE_TEST(a_cluster_is_known_by_its_content),
        TEST_STORE_TEST(equal_digests_do_not_make_two_clusters_one),
        TEST_STORE_TEST(recorded_results_are_shown_and_not_worked_out_again),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
