#include "engine/visibility.h"

#include "tests/support/reading.h"

// Six whole GPUs, and with `mig` two instances of GPU 1.
static struct gpu_set *gpus_new(struct error *error, bool mig)
{
    static const char *const uuids[] = {"GPU-a0", "GPU-a1", "GPU-b2", "GPU-c3",
                                        "GPU-d4", "GPU-d",  "MIG-e6", "MIG-f7"};
    struct gpu_set *set = gpu_set_new(error->arena, mig ? 8 : 6);
    for (uint32_t i = 0; i < set->count; i++) {
        set->gpus[i].uuid = uuids[i];
        set->gpus[i].mig_parent = i >= 6 ? 1 : NO_GPU;
    }
    gpu_set_finish(set);
    return set;
}

static const char *digits_of(struct error *error, struct gpu_list list)
{
    struct text text = {.arena = error->arena};
    for (uint32_t i = 0; i < list.count; i++)
        text_add_format(&text, "%u", list.physical[i]);
    return text_string(&text);
}

static struct gpu_list shown(struct error *error, const struct gpu_set *set, const char *text)
{
    struct gpu_list list = {0};
    if (!visibility_parse(error->arena, &(struct visibility){.text = text}, set, &list, error))
        fail_msg("%s", reading_error_text(error));
    return list;
}

static void lists_keep_their_order(void **state)
{
    static const char *const examples[][2] = {
        {"0,1,2", "012"},
        {"5,0,3", "503"},
        {"  4 ,2  , 1 ", "421"},
        {",3,,5,", "35"},
        {"1,-1,2", "1"},
        {"1,6,2", "1"},
        {"1,9,junk", "1"},
        {"", ""},
        {" ", ""},
        {"-1", ""},
        {"none", ""},
        {"NoDevFiles", ""},
        {"GPU-c3,0", "30"},
        {"gpu-B,GPU-c", "23"},
        {"GPU-d", "5"},
        {"0,1\r\n", "01"},
        {"99999999999999999999", ""},
    };
    const struct gpu_set *set = gpus_new(*state, false);
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        assert_string_equal(digits_of(*state, shown(*state, set, examples[i][0])), examples[i][1]);
}

static void doubtful_lists_are_refused_with_what_cuda_would_do(void **state)
{
    static const struct refusal refusals[] = {
        {"0-3", "CUDA would read it as the one index 0"},
        {"1 2", "CUDA would read it as the one index 1"},
        {"all", "show no GPU; help: unset CUDA_VISIBLE_DEVICES"},
        {"0,2,gpu3", "show only the 2 GPUs before it"},
        {"\"0,1\"", "no GPU index or UUID"},
        {"0,1,0", "repeats a GPU with \"0\"; CUDA would reject the whole list"},
        {"2,GPU-b", "repeats a GPU"},
        {"1,MIG-e", "repeats a GPU"},
        {"GPU-a", "begins several GPUs' UUIDs"},
        {"GPU-ffff", "the UUID of no GPU"},
        {"GPU-", "no GPU index or UUID"},
    };
    struct error *error = *state;
    const struct gpu_set *set = gpus_new(error, true);
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        struct visibility visibility = {.text = refusals[i].input};
        struct gpu_list list;
        assert_refused(visibility_parse(error->arena, &visibility, set, &list, error), error,
                       refusals[i]);
    }
}

static void a_partitioned_gpu_stands_for_its_instances(void **state)
{
    const struct gpu_set *set = gpus_new(*state, true);
    assert_string_equal(digits_of(*state, shown(*state, set, "2,1,0")), "2670");
    assert_string_equal(digits_of(*state, shown(*state, set, "MIG-f7")), "7");
}

static void the_variable_narrows_only_this_machine(void **state)
{
    struct error *error = *state;
    struct arena *arena = error->arena;
    struct cluster *cluster = cluster_new(arena);
    struct host_kind kind = host_kind_plain(arena, gpus_new(error, false));
    kind.visible = shown(error, kind.gpus, "0,1,2,4");
    cluster_add_kind(arena, cluster, kind);
    cluster_add_host(arena, cluster, (struct host){.name = "here"});
    cluster_add_host(arena, cluster, (struct host){.name = "there"});
    assert_true(visibility_narrow_local(arena, cluster, "not read", NULL, error));

    cluster->local_host = 0;
    assert_true(visibility_narrow_local(arena, cluster, NULL, NULL, error));
    assert_false(visibility_narrow_local(arena, cluster, "0-3", NULL, error));
    assert_string_equal(digits_of(error, cluster_kind(cluster, 0)->visible), "0124");

    struct gpu_list fastest_first = {(const uint8_t[]){4, 5, 0, 1, 2, 3}, 6};
    assert_true(visibility_narrow_local(arena, cluster, "0,1,3,GPU-a0", &fastest_first, error));
    assert_string_equal(digits_of(error, cluster_kind(cluster, 0)->visible), "410");
    assert_string_equal(digits_of(error, cluster_kind(cluster, 1)->visible), "0124");
}

static void gpus_selects_by_position(void **state)
{
    static const struct {
        const char *visible, *positions, *usable; // no positions: all; no result: refused
    } examples[] = {
        {"0,1,2,3,4", "01", "01"},
        {"0,2,5", "0", "0"},
        {"0,2,5", "1", "2"},
        {"1,2,5", "02", "15"},
        {"3,4,1", NULL, "341"},
        {" 3 , 4 , 5", "12", "45"},
        {"1,,3", "01", "13"},
        {"0,1,2", "210", "210"},
        {"0,1", "", ""},
        {"", "0", ""},
        {"", NULL, ""},
        {"4,5", "02", NULL},
    };
    struct error *error = *state;
    const struct gpu_set *set = gpus_new(error, false);
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        struct gpu_selection selection = {.listed = examples[i].positions};
        for (const char *digit = examples[i].positions; digit && *digit; digit++)
            LIST_ADD(error->arena, &selection.positions, (uint32_t)(*digit - '0'));
        struct gpu_list usable = {0};
        bool selected = visibility_select(error->arena, shown(error, set, examples[i].visible),
                                          &selection, &usable, error);
        if (examples[i].usable)
            assert_true(selected && text_equal(digits_of(error, usable), examples[i].usable));
        else
            assert_refused(selected, error, (struct refusal){"", "shows only 2 GPUs"});
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        READING_TEST(lists_keep_their_order),
        READING_TEST(doubtful_lists_are_refused_with_what_cuda_would_do),
        READING_TEST(a_partitioned_gpu_stands_for_its_instances),
        READING_TEST(the_variable_narrows_only_this_machine),
        READING_TEST(gpus_selects_by_position),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
