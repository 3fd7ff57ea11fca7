#include "config/request.h"

#include "config/cluster.h"
#include "tests/support/reading.h"

static const struct request_file *parse(struct error *error, const char *text)
{
    const struct request_file *file =
        request_read(error->arena, reading_source(error, text), error);
    if (!file)
        fail_msg("%s\n%s", text, reading_error_text(error));
    return file;
}

static struct stored_request for_store(struct error *error, const char *text)
{
    struct stored_request result;
    assert_true(request_for_store(error->arena, parse(error, text), &result, error));
    return result;
}

static const char *stored(struct error *error, const char *text)
{
    return for_store(error, text).text;
}

static void a_request_without_env_is_kept_as_typed(void **state)
{
    const char *text = "# For the test environment.\nx-a: &a   2\nname: r\n"
                       "jobs: [{name: a,  tasks: *a}]";
    assert_string_equal(stored(*state, text), text);
}

static void no_secret_survives(void **state)
{
    static const char *const requests[] = {
        "jobs: [{name: a, env: {KEY: hunter2}}]",
        "jobs:\n- name: a\n  ENV:\n    KEY: | # hunter2\n      one\n      hunter2\n",
        "jobs: [{name: a, \"\\x65nv\": {KEY: \"hunter\\\n  2\"}}] # hunter2",
        "x-key: &k hunter2\njobs: [{name: a, env: {KEY: *k}}]",
        "x-key: &hunter2 k\njobs: [{name: a, env: {KEY: *hunter2}}]",
        "x-all: &e {KEY: hunter2}\njobs: [{name: a, env: *e}, {name: b, env: *e}]",
        "x-all: &e {KEY: hunter2}\njobs: [{name: a, env: {<<: *e, KEY: other}}]",
        "x-job: &j {env: {OLD: hunter2}}\njobs: [{<<: *j, name: a, env: {KEY: other}}]",
        "x-spare: {KEY: hunter2}\ncluster: {x-a: hunter2}\njobs: [{name: a, env: {KEY: other}}]",
        "jobs: [{name: a, env: {KEY: &k hunter2}, command: [login, *k]}]",
        "jobs: [{name: a, command: &k login hunter2, env: {KEY: *k}}]",
        "jobs: [{name: a, env: {KEY: hunter2}, command: 'curl -H \"X: hunter2\" hub'}]",
        "jobs: [{name: a, env: {KEY: other}, command: hunter2}, {name: b, env: {KEY: hunter2}}]",
    };
    struct error *error = *state;
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        struct stored_request result =
            for_store(error, text_format(error->arena, "name: r\n%s", requests[i]));
        const struct job *job = result.request->jobs.items;
        assert_null(job->env.items[0].value);
        assert_null(strstr(text_join(error->arena, &job->command, " "), "hunter"));
        const char *text = result.text;
        if (strstr(text, "hunter") || strstr(text, "other"))
            fail_msg("%s", text);
        const struct pairs *env = &parse(error, text)->request.jobs.items[0].env;
        assert_true(env->count == 1 && text_equal(env->items[0].key, "KEY"));
        assert_null(env->items[0].value);
    }
    assert_string_equal(stored(error, "name: r\njobs:\n- name: a\n  # env:\n  #   KEY: hunter2"),
                        "name: r\njobs:\n- name: a\n");
}

static void no_secret_in_a_command_survives(void **state)
{
    static const struct {
        const char *jobs, *command;
    } cases[] = {
        {"[{name: a, command: HF_TOKEN=hunter2 python a.py}]",
         "sh -c HF_TOKEN=<withheld> python a.py"},
        {"[{name: a, command: [serve, --api-key, hunter2, -v]}]", "serve --api-key <withheld> -v"},
        {"\n- name: a\n  command:\n  - serve\n  - --api-key\n  - hunter2",
         "serve --api-key <withheld>"},
        {"[{name: a, env: {DATA: /data/c4, SPLIT_KEY: train}, command: [train.py, /data/c4]}]",
         "train.py /data/c4"},
        {"[{name: a, command: [serve]}] # serve --api-key hunter2", "serve"},
        {"[{name: a, command: [serve]}]\nx-old: HF_TOKEN=hunter2 serve", "serve"},
    };
    struct error *error = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct stored_request result =
            for_store(error, text_format(error->arena, "name: r\njobs: %s", cases[i].jobs));
        if (strstr(result.text, "hunter"))
            fail_msg("%s", result.text);
        const struct job *jobs[] = {result.request->jobs.items,
                                    parse(error, result.text)->request.jobs.items};
        for (size_t j = 0; j < COUNT_OF(jobs); j++)
            assert_string_equal(text_join(error->arena, &jobs[j]->command, " "), cases[i].command);
    }
}

static void all_else_reads_back_the_same(void **state)
{
    struct error *error = *state;
    const char *text =
        stored(error, "name: &name 'null'\n"
                      "x-host: &host\n  visible:\n  gpus: {count: 2}\n"
                      "cluster: {hosts: [{<<: *host, names: 'n[1-2]'}]}\n"
                      "jobs:\n"
                      "- name: a\n"
                      "  env: {RUN: *name, WORKERS: &n 4}\n"
                      "  tasks: *n\n"
                      "  labels: {env: prod, \"<<\": \u00e9}\n"
                      "  command: [echo, \"two\\nlines\", '\u201cq\u201d', ~, '', 'a: #b']\n");
    const struct request_file *file = parse(error, text);
    const struct job *job = file->request.jobs.items;
    assert_string_equal(file->request.name, "null");
    assert_true(job->tasks == 4 && job->env.count == 2 && job->labels.count == 2);
    assert_string_equal(job->labels.items[0].value, "prod");
    assert_string_equal(text_join(error->arena, &job->command, "|"),
                        "echo|two\nlines|\u201cq\u201d|~||a: #b");
    const struct cluster *cluster =
        cluster_read_node(error->arena, file->inline_cluster, NULL, error);
    assert_true(cluster && cluster->hosts.count == 2 && !cluster_kind(cluster, 0)->visible.count);
}

static void what_aliases_share_is_stored_once(void **state)
{
    struct error *error = *state;
    struct text text = {.arena = error->arena};
    text_add_format(&text, "name: r\nx-a: &a {env: {A: b}, command: [%s]}\njobs:\n",
                    reading_repeat(error, "word, ", 1000));
    for (int i = 0; i < 100; i++)
        text_add_format(&text, "- {<<: *a, name: j%d}\n", i);
    const char *result = stored(error, text.bytes);
    assert_true(strlen(result) < 2 * text.length);
    assert_int_equal(parse(error, result)->request.jobs.items[99].command.count, 1000);
}

static void the_inline_cluster_is_found_however_it_is_written(void **state)
{
    static const struct {
        const char *request, *cluster;
    } cases[] = {
        {"name: r\ncluster: c.yaml\njobs: [{name: a}]", ""},
        {"# cluster: {no}\nname: 'cluster: é'\ncluster:\n  hosts: []\njobs: [{name: a}]",
         "hosts: []\n"},
        {"{name: é, \"Cluster\": {hosts: '}'}, jobs: [{name: a}]}", "{hosts: '}'}, "},
        {"name: r\njobs: [{name: a, labels: {cluster: x}}]\ncluster: {hosts: []}", "{hosts: []}"},
        {"x-c: &c {hosts: []}\nname: r\ncluster: *c\njobs: [{name: a}]", "&c {hosts: []}\n"},
        {"# gone\nname: r\ncluster: {hosts: [ ]}\njobs: [{name: a, env: {A: b}}]", "{hosts: []}\n"},
    };
    struct error *error = *state;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct stored_request result = for_store(error, cases[i].request);
        assert_string_equal(
            text_copy(error->arena, result.text + result.cluster_at, result.cluster_size),
            cases[i].cluster);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        READING_TEST(a_request_without_env_is_kept_as_typed),
        READING_TEST(no_secret_survives),
        READING_TEST(no_secret_in_a_command_survives),
        READING_TEST(all_else_reads_back_the_same),
        READING_TEST(what_aliases_share_is_stored_once),
        READING_TEST(the_inline_cluster_is_found_however_it_is_written),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
