#include "engine/name.h"

#include "base/random.h"
#include "tests/support/reading.h"

static struct device_name named(const char *text)
{
    struct device_name name = DEVICE_NAME_ANY;
    if (!device_name_parse(text, &name))
        fail_msg("not a name: %s", text);
    return name;
}

static void fields_are_read(void **state)
{
    struct device_name name = named("/job:ps_2/replica:7/task:12/gpu:5");
    assert_true(name_word_is(name.job, "ps_2") && name_word_is(name.type, "GPU"));
    assert_true(name.replica == 7 && name.task == 12 && name.id == 5);
    assert_string_equal(device_name_text(((struct error *)*state)->arena, &name),
                        "/job:ps_2/replica:7/task:12/device:GPU:5");

    name = named("/job:*/replica:6/gpu:*");
    assert_true(!name.job.length && name.replica == 6 && name.task == NAME_ANY);
    assert_true(name_word_is(name.type, "GPU") && name.id == NAME_ANY);
}

static void the_strict_grammar(void **state)
{
    static const struct {
        const char *text, *canonical; // NULL if it is refused
    } examples[] = {
        {"", "/"},
        {"/", "/"},
        {"/job:*/replica:*/task:*/device:*:*", "/"},
        {"/job:a/replica:0/task:9/device:CPU:2", "/job:a/replica:0/task:9/device:CPU:2"},
        {"/cpu:1", "/device:CPU:1"},
        {"/GPU:1", "/device:GPU:1"},
        {"/replica:6/device:GPU:*", "/replica:6/device:GPU:*"},
        {"/device:GPU/replica:6", "/replica:6/device:GPU:*"},
        {"/gpu:*/job:*/replica:6", "/replica:6/device:GPU:*"},
        {"/device:tpu_v5:21", "/device:tpu_v5:21"},
        {"/device:*:3", "/device:*:3"},
        {"/task:2147483647", "/task:2147483647"},
        {"/task:2147483648", NULL},
        {"/task:99999999999999999999", NULL},
        {"worker", NULL},
        {"gpu:1", NULL},
        {"/job:7up", NULL},
        {"/job:_a", NULL},
        {"/job:a-b", NULL},
        {"/job:", NULL},
        {"/gpu:", NULL},
        {"/device:gpu:", NULL},
        {"/device:9:1", NULL},
        {"/replica:-4", NULL},
        {"/task:-1", NULL},
        {"/job:a/tpu:1", NULL},
        {"/job:a/gpu:1/more", NULL},
        {"/job:a/", NULL},
        {"//", NULL},
        {"/job:a/job:a", NULL},
        {"/task:*/task:1", NULL},
        {"/gpu:0/device:CPU", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct device_name name;
        const char *got = device_name_parse(examples[i].text, &name)
                              ? device_name_text(((struct error *)*state)->arena, &name)
                              : NULL;
        if (!text_equal(got, examples[i].canonical))
            fail_msg("%s gave %s", examples[i].text, got ? got : "a refusal");
    }
}

static void names_as_people_type_them(void **state)
{
    static const char *const examples[][2] = {
        {"gpu", "/device:GPU:*"},           {"GPU:*", "/device:GPU:*"},
        {"cuda", "/device:GPU:*"},          {"cuda:3", "/device:GPU:3"},
        {"CPU:14", "/device:CPU:14"},       {" cpu ", "/device:CPU:*"},
        {"/device:gpu:0", "/device:GPU:0"}, {"/Job:Ps/gpu", "/job:Ps/device:GPU:*"},
        {"/device:Tpu:1", "/device:Tpu:1"},
    };
    static const struct refusal refusals[] = {
        {"cpu:one", "\"cpu:one\" must end in a colon and then * or a number"},
        {"cpu:", "must end in"},
        {"gpu0", "is not a field"},
        {"tpu:", "is not a field"},
        {"tpu", "is not a field"},
        {"task:3", "is not a field"},
        {"gpu:0,1", "must end in"},
        {"/job:a/", "remove the slash"},
        {"/job:my-job", "\"/job:my-job\" needs * or a letter"},
        {"/task:1/task:2", "\"/task:2\" repeats a field"},
        {"gpu:2147483648", "the limit is 2147483647"},
    };
    struct error *error = *state;
    struct device_name name;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        assert_true(device_name_parse_typed(examples[i][0], (struct place){0}, &name, error));
        assert_string_equal(device_name_text(error->arena, &name), examples[i][1]);
    }
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        assert_refused(device_name_parse_typed(refusals[i].input, (struct place){0}, &name, error),
                       error, refusals[i]);
}

static void names_split_into_task_and_device(void **state)
{
    static const struct {
        const char *text, *task, *local;
        bool particular;
    } examples[] = {
        {"/job:a/replica:4/task:5/cpu:6", "/job:a/replica:4/task:5", "CPU:6", true},
        {"/cpu:6/task:5/job:a/replica:4", "/job:a/replica:4/task:5", "CPU:6", true},
        {"/job:a/device:MyChip:40", "/job:a", "MyChip:40", true},
        {"/gpu:2", "/", "GPU:2", true},
        {"/gpu:*", "/", "GPU:*", false},
        {"/task:5/job:a", "/job:a/task:5", "*:*", false},
    };
    struct arena *arena = ((struct error *)*state)->arena;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct device_name name = named(examples[i].text), task, local;
        assert_int_equal(device_name_split(&name, &task, &local), examples[i].particular);
        assert_string_equal(device_name_text(arena, &task), examples[i].task);
        assert_string_equal(device_name_local_text(arena, &local), examples[i].local);
    }
}

static void devices_of_one_task_share_an_address_space(void **state)
{
    (void)state;
    struct device_name own = named("/job:a/replica:2/task:3/cpu:0"), task, local;
    device_name_split(&own, &task, &local);
    static const char *const others[] = {
        "/job:a/replica:2/task:3/gpu:7", "/job:b/replica:2/task:3/gpu:7",
        "/job:a/replica:20/task:3/gpu:7", "/job:a/replica:2/task:4/gpu:7"};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        struct device_name other = named(others[i]);
        assert_int_equal(device_name_is_specification(&task, &other), i == 0);
    }
}

static void patterns_specify_names(void **state)
{
    (void)state;
    static const char whole[] = "/job:train/replica:4/task:5/gpu:6";
    static const struct {
        const char *pattern, *name;
        bool matches;
    } examples[] = {
        {"/job:*/replica:*/task:*", whole, true},
        {"/job:*/gpu:*", whole, true},
        {"/job:train/replica:*/task:5", whole, true},
        {"/job:train/replica:4/gpu:6", whole, true},
        {whole, whole, true},
        {"/job:*", "/replica:4", true},
        {"/task:5", "/job:*/task:5/cpu:0", true},
        {"/cpu:*", "/task:5/cpu:1", true},
        {"/cpu:*", whole, false},
        {"/gpu:5", whole, false},
        {"/job:trainer", whole, false},
        {"/job:train/task:0", whole, false},
        {"/cpu:*", "/job:train/task:5", false},
        {"/replica:0", "/job:train/replica:*", false},
        {whole, "/gpu:*", false},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct device_name pattern = named(examples[i].pattern), name = named(examples[i].name);
        if (device_name_is_specification(&pattern, &name) != examples[i].matches)
            fail_msg("%s against %s", examples[i].pattern, examples[i].name);
    }
}

// The merged name, or the conflict.
static const char *merged(struct arena *arena, const char *const *texts, size_t count, bool soft)
{
    struct name_merge merge = {.name = DEVICE_NAME_ANY};
    for (size_t i = 0; i < count; i++) {
        struct device_name name = named(texts[i]);
        const char *before = device_name_text(arena, &merge.name);
        enum name_conflict conflict = name_merge_add(&merge, &name, soft);
        if (conflict) {
            assert_string_equal(device_name_text(arena, &merge.name), before);
            return name_conflict_text(conflict);
        }
    }
    return device_name_text(arena, &merge.name);
}

static void pairs_merge_either_way_round(void **state)
{
    static const struct {
        const char *a, *b, *hard, *soft; // `soft` is NULL where it is the same
    } examples[] = {
        {"", "", "/", NULL},
        {"/job:a/task:1/cpu:0", "/job:a/task:1/cpu:0", "/job:a/task:1/device:CPU:0", NULL},
        {"", "/job:a/replica:3/task:8", "/job:a/replica:3/task:8", NULL},
        {"", "/gpu:*", "/device:GPU:*", NULL},
        {"/job:a", "/task:8/gpu:2", "/job:a/task:8/device:GPU:2", NULL},
        {"/job:a/replica:3", "/replica:3/task:8", "/job:a/replica:3/task:8", NULL},
        {"/gpu:*", "/gpu:*", "/device:GPU:*", NULL},
        {"/gpu:*", "/gpu:2", "/device:GPU:2", NULL},
        {"/job:a", "/job:b/task:1", "incompatible jobs", NULL},
        {"/replica:3", "/replica:4", "incompatible replicas", NULL},
        {"/task:8", "/job:a/task:9", "incompatible tasks", NULL},
        {"/gpu:*", "/cpu:*", "incompatible types", "/"},
        {"/gpu:2", "/job:a/cpu:*", "incompatible types", "/job:a"},
        {"/gpu:*", "/cpu:2", "incompatible types", "/"},
        {"/gpu:2", "/gpu:3", "incompatible ids", "/device:GPU:*"},
    };
    struct arena *arena = ((struct error *)*state)->arena;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        const char *texts[] = {examples[i].a, examples[i].b, examples[i].a};
        for (size_t first = 0; first < 2; first++) {
            assert_string_equal(merged(arena, texts + first, 2, false), examples[i].hard);
            assert_string_equal(merged(arena, texts + first, 2, true),
                                examples[i].soft ? examples[i].soft : examples[i].hard);
        }
    }
}

static void soft_merges_do_not_depend_on_order(void **state)
{
    static const char *const names[] = {"",       "/gpu:*",      "/gpu:0", "/gpu:1",
                                        "/cpu:0", "/device:*:1", "/task:1"};
    struct arena *arena = ((struct error *)*state)->arena;
    assert_string_equal(merged(arena, (const char *[]){"/gpu:0", "/gpu:1", "/gpu:1"}, 3, true),
                        "/device:GPU:*");
    assert_string_equal(merged(arena, (const char *[]){"/gpu:0", "/cpu:0", "/gpu:0"}, 3, true),
                        "/");

    struct random random = {2};
    for (int round = 0; round < 1000; round++) {
        const char *texts[4];
        for (size_t i = 0; i < COUNT_OF(texts); i++)
            texts[i] = names[random_below(&random, COUNT_OF(names))];
        const char *before = merged(arena, texts, COUNT_OF(texts), true), *first = texts[0];
        uint32_t other = random_below(&random, COUNT_OF(texts));
        texts[0] = texts[other];
        texts[other] = first;
        assert_string_equal(merged(arena, texts, COUNT_OF(texts), true), before);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        READING_TEST(fields_are_read),
        READING_TEST(the_strict_grammar),
        READING_TEST(names_as_people_type_them),
        READING_TEST(names_split_into_task_and_device),
        READING_TEST(devices_of_one_task_share_an_address_space),
        READING_TEST(patterns_specify_names),
        READING_TEST(pairs_merge_either_way_round),
        READING_TEST(soft_merges_do_not_depend_on_order),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
