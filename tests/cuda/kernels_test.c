// The kernel bodies, with a GPU's threads and with the CPU's one.
#include <stdlib.h>

#include "base/random.h"
#include "cuda/kernels/arithmetic.h"
#include "cuda/kernels/host.h"
#include "engine/tensor.h"
#include "tests/support/test.h"

enum { CELLS = 2 * BLOCK_CELLS + 77 };

static struct memory_cell memory[CELLS + 2];

static struct kernel_report launch(enum kernel kernel, struct kernel_args args, uint32_t threads)
{
    struct kernel_report report = {0};
    args.report = kernel_reports_of(&report, 1);
    uint32_t blocks = MAX((args.memory.size + BLOCK_CELLS - 1) / BLOCK_CELLS, 1);
    for (uint32_t block = 0; block < blocks; block++)
        kernel_run_block(kernel, &args,
                         (struct thread_position){.block = block, .threads = threads});
    assert_int_equal(report.blocks_finished, blocks);
    return report;
}

static void fill_writes_its_span_and_no_more(void **state)
{
    (void)state;
    for (int variant = 0; variant < 4; variant++) {
        memset(memory, 0, sizeof memory);
        struct kernel_args args = {.memory = cells_of(memory + 1, CELLS),
                                   .first_cell = 100,
                                   .downwards = variant % 2,
                                   .pattern = {{1, 2}, {3, 5}}};
        launch(KERNEL_FILL, args, variant / 2 ? BLOCK_THREADS : 1);
        for (uint64_t i = 0; i < CELLS; i++)
            assert_true(memory[i + 1].low == 1 + 3 * (100 + i) &&
                        memory[i + 1].high == 2 + 5 * (100 + i));
        assert_int_equal(memory[0].low | memory[CELLS + 1].low, 0);
    }
}

static void a_complement_flips_every_bit(void **state)
{
    (void)state;
    struct random random = {1};
    for (int i = 0; i < 1000; i++) {
        struct fill_pattern pattern = fill_pattern_scrambled(random_next(&random));
        struct fill_pattern complement = fill_pattern_complement(pattern);
        uint64_t number = random_next(&random) >> 28;
        struct memory_cell a = fill_pattern_cell(&pattern, number),
                           b = fill_pattern_cell(&complement, number);
        assert_true(a.low == ~b.low && a.high == ~b.high);
        assert_int_not_equal(a.low, fill_pattern_cell(&pattern, number ^ 1ULL << i % 36).low);
    }
}

static void verify_finds_any_one_wrong_bit(void **state)
{
    (void)state;
    struct random random = {2};
    struct kernel_args args = {.memory = cells_of(memory, CELLS),
                               .pattern = fill_pattern_scrambled(7)};
    launch(KERNEL_FILL, args, 1);
    assert_int_equal(launch(KERNEL_VERIFY, args, BLOCK_THREADS).wrong, 0);
    for (uint32_t bit = 0; bit < 128; bit++) {
        uint32_t where = bit == 0 ? 0 : bit == 1 ? CELLS - 1 : random_below(&random, CELLS);
        uint64_t *word = bit < 64 ? &memory[where].low : &memory[where].high;
        *word ^= 1ULL << bit % 64;
        args.downwards = random_below(&random, 2);
        struct kernel_report report = launch(KERNEL_VERIFY, args, bit % 3 ? BLOCK_THREADS : 1);
        assert_int_equal(report.wrong, 1);
        assert_int_equal(report.where, where);
        assert_memory_equal(&report.found, &memory[where], sizeof(struct memory_cell));
        *word ^= 1ULL << bit % 64;
        assert_memory_equal(&report.expected, &memory[where], sizeof(struct memory_cell));
    }
}

// Where a shard's element lies in the whole tensor, from the shapes alone.
static uint64_t index_in_whole(const struct tensor *tensor, const struct shard *shard,
                               uint64_t element)
{
    uint64_t index = shard->offset, stride = 1;
    for (uint32_t d = tensor->dimensions; d-- > 0; stride *= tensor->shape[d]) {
        index += element % shard->shape[d] * stride;
        element /= shard->shape[d];
    }
    return index;
}

static void check_shard(const struct tensor *tensor, struct shard shard)
{
    uint32_t size = tensor->element_size;
    struct kernel_args args = {.seed = 9,
                               .memory = cells_of(memory, (shard.bytes + 15) / 16),
                               .shard = {shard.layout, shard.offset, shard.bytes / size, size}};
    launch(KERNEL_FILL_SHARD, args, BLOCK_THREADS);
    for (uint64_t i = 0; i < args.shard.elements; i++) {
        uint64_t bits = element_bits(9, index_in_whole(tensor, &shard, i));
        assert_memory_equal((uint8_t *)memory + i * size, &bits, MIN(size, sizeof bits));
    }
    assert_int_equal(launch(KERNEL_VERIFY_SHARD, args, 1).wrong, 0);
    ((uint8_t *)memory)[shard.bytes - 1] ^= 1;
    assert_int_equal(launch(KERNEL_VERIFY_SHARD, args, BLOCK_THREADS).wrong, 1);
}

static void shards_are_filled_from_their_place_in_the_whole(void **state)
{
    (void)state;
    struct random random = {3};
    struct axis axes[] = {{.size = 2}, {.size = 3}};
    struct mesh mesh = {axes, .axis_count = 2, .size = 6};
    for (int round = 0; round < 200; round++) {
        struct tensor tensor = {.element_size = 1 << random_below(&random, 5), .dimensions = 3};
        uint32_t whole = random_below(&random, 3);
        for (uint32_t d = 0; d < 3; d++) {
            tensor.shape[d] = 1 + random_below(&random, 13);
            tensor.shard_axis[d] = d == whole ? NOT_SHARDED : (int32_t)((d + 2 - whole) % 3);
        }
        struct shard shard = tensor_shard(&tensor, &mesh, random_below(&random, 6));
        if (shard.bytes > 0)
            check_shard(&tensor, shard);
    }
}

static void arithmetic_names_the_unit_that_is_wrong(void **state)
{
    (void)state;
    uint64_t digests[WARP_LANES * ARITHMETIC_UNITS];
    uint8_t visited[1] = {0};
    struct kernel_args args = {.seed = 5,
                               .digests = const_words_of(digests, COUNT_OF(digests)),
                               .visited = bytes_of(visited, 1)};
    kernel_expect_digests(5, words_of(digests, COUNT_OF(digests)));
    assert_int_equal(launch(KERNEL_ARITHMETIC, args, BLOCK_THREADS).wrong, 0);
    assert_true(visited[0]);
    for (uint32_t unit = 0; unit < ARITHMETIC_UNITS; unit++) {
        digests[7 * ARITHMETIC_UNITS + unit] ^= 1;
        struct kernel_report report = launch(KERNEL_ARITHMETIC, args, BLOCK_THREADS);
        assert_int_equal(report.wrong, BLOCK_THREADS / WARP_LANES);
        assert_int_equal(report.where, unit);
        digests[7 * ARITHMETIC_UNITS + unit] ^= 1;
    }
}

// If any result were rounded, a sound GPU could disagree with the host.
static void floating_point_results_are_exact(void **state)
{
    (void)state;
    struct random random = {4};
    for (int i = 0; i < 20000; i++) {
        uint64_t bits =
            i == 0 ? 1ULL << 12 | 1ULL << 24 | ((1ULL << 23) - 1) << 25 : random_next(&random);
        int64_t small =
            signed_field(bits, 0, 13) * signed_field(bits, 13, 12) + signed_field(bits, 25, 24);
        int64_t large = signed_field(bits, 0, 27) * signed_field(bits, 27, 27) +
                        signed_field(scramble(bits), 0, 53);
        assert_true(llabs(small) <= 1 << 24 && single_result(bits) == single_bits((float)small));
        assert_true(llabs(large) <= 1LL << 53 && double_result(bits) == double_bits((double)large));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(fill_writes_its_span_and_no_more),
        cmocka_unit_test(a_complement_flips_every_bit),
        cmocka_unit_test(verify_finds_any_one_wrong_bit),
        cmocka_unit_test(shards_are_filled_from_their_place_in_the_whole),
        cmocka_unit_test(arithmetic_names_the_unit_that_is_wrong),
        cmocka_unit_test(floating_point_results_are_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
