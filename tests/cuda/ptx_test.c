// The PTX inside the built program runs on every generation of GPU, and the stand-in driver that
// runs it refuses what a real one would.
#include <dlfcn.h>
#include <stdlib.h>

#include "cuda/driver.h"
#include "cuda/kernels/image.h"
#include "tests/support/checking.h"

static void every_generation_is_checked_on_the_oldest_driver(void **state)
{
    static const struct {
        unsigned capability, target;
    } gpus[] = {{50, 50}, {61, 50}, {70, 50}, {75, 75}, {80, 80}, {89, 80}, {120, 80}};
    struct scratch *scratch = *state;
    struct text machine = {.arena = scratch->arena};
    text_add_string(&machine, "driver 470\ngpus 7 64 none GPU\n");
    for (size_t i = 0; i < COUNT_OF(gpus); i++)
        text_add_format(&machine, "gpu %zu sm %u\n", i, gpus[i].capability);
    standin_present(scratch, text_string(&machine));
    scratch_setenv(scratch, "CUDA_DISABLE_PTX_JIT", "1");
    write_job(
        scratch,
        "mesh: {shape: [7], axes: [tp]}, tensors: ["
        "{name: a, shape: [13, 701], dtype: int8, shard: [null, tp]},"
        "{name: b, shape: [5, 70, 9], dtype: bfloat16, shard: [null, tp, null]},"
        "{name: c, shape: [31, 99], dtype: float32, shard: [tp, null]},"
        "{name: d, shape: [33], dtype: float64}, {name: e, shape: [3, 7], dtype: complex128}]");
    assert_status(DPENGINE(scratch, "plan", "job.yaml"), 0);
    assert_string_equal(sql_value(scratch,
                                  "SELECT count(*) FROM checks WHERE result = 'passed' AND "
                                  "test IN ('memory', 'tensors', 'arithmetic')"),
                        "21");
    for (size_t i = 0; i < COUNT_OF(gpus); i++)
        assert_contains(standin_calls(scratch),
                        text_format(scratch->arena, "load %zu sm_%u\n", i, gpus[i].target));
}

static void each_ptx_file_catches_the_planted_faults(void **state)
{
    static const char *const capabilities[] = {"52", "75", "86"};
    struct scratch *scratch = *state;
    for (size_t i = 0; i < COUNT_OF(capabilities); i++) {
        present_afresh(
            scratch, capabilities[i],
            text_format(
                scratch->arena,
                "gpus 6 64 none GPU\ngpu all sm %s\ngpu 1 flipped-bit\ngpu 2 stuck-address\n"
                "gpu 3 wrong-product\ngpu 4 trap\ngpu 5 wrong-tensor\n",
                capabilities[i]));
        struct outcome outcome = DPENGINE(scratch, "check");
        assert_contains(outcome.out,
                        ":1 failed (memory): 1 wrong 16-byte word in memory; byte 0x1238");
        assert_contains(outcome.out, ":2 failed (memory): 2,048 wrong");
        assert_contains(outcome.out, "is from the float32 unit of multiprocessor 4");
        assert_contains(outcome.out, ":4 failed (memory): waiting for the GPU: unspecified launch");
        // Maxwell has no tensor cores to go wrong.
        assert_string_equal(sql_value(scratch, DRAINED), i == 0 ? "1234" : "12345");
    }
}

static void a_gpu_that_goes_unchecked_is_told_of(void **state)
{
    standin_present(*state, "driver 470\ngpus 1 64 none Tesla K80\ngpu 0 sm 37\n");
    const char *told = "1 device unchecked (the driver cannot load the kernels for sm_37";
    write_job(*state, "tasks: 1");
    assert_contains(DPENGINE(*state, "run", "--gpus", "1", "--", "true").err, told);
    assert_contains(DPENGINE(*state, "plan", "job.yaml", "-o", "json").err, told);
    assert_contains(DPENGINE(*state, "plan", "job.yaml").out, told);

    present_afresh(*state, "sound", FOUR);
    assert_contains(DPENGINE(*state, "run", "--gpus", "2", "--no-check", "--", "true").err,
                    "2 devices unchecked (--no-check)");
    assert_string_equal(DPENGINE(*state, "run", "--gpus", "2", "--", "true").err, "");
}

static void the_standin_refuses_what_a_driver_would(void **state)
{
    struct scratch *scratch = *state;
    setenv("STANDIN_MACHINE",
           scratch_write(scratch, "standin", "driver 470\ngpus 1 2 none T4\ngpu 0 sm 75\n"), 1);
    unsetenv("CUDA_VISIBLE_DEVICES");
    struct cuda cuda;
    cuda_context context = NULL;
    cuda_module module = NULL;
    cuda_function function = NULL;
    void *library = dlopen(build_path(scratch, "tests/standin/" CUDA_LIBRARY), RTLD_NOW);
    assert_non_null(library);
#define BIND(name, symbol, parameters) cuda.name = dlsym(library, #symbol);
    CUDA_FUNCTIONS(BIND)
    assert_false(cuda.init(0) || cuda.open_context(&context, 0) || cuda.use_context(context));

    assert_int_equal(cuda.load_module(&module, ".version 7.0\n.target sm_50\n.address_size 64\n"),
                     0);
    assert_int_equal(cuda.function(&function, module, "fill"), 500);
    assert_int_equal(cuda.load_module(&module, ".version 9.0\n.target sm_50\n"), 222);
    assert_int_equal(cuda.load_module(&module, kernel_image(80)), 209);
    assert_int_equal(
        cuda.load_module(
            &module,
            ".version 7.0\n.target sm_50\n.visible .entry k(\n)\n{\nsin.approx.f32 %f1, %f2;\n}\n"),
        218);
    assert_int_equal(cuda.load_module(&module, kernel_image(75)), 0);
    assert_int_equal(cuda.function(&function, module, "fill"), 0);
}

// So they are known to work, as far as a stand-in can show, before anyone takes them to a GPU.
static void the_tests_for_real_gpus_run_and_can_fail(void **state)
{
    struct scratch *scratch = *state;
    struct start start = {.program = build_path(scratch, "gpu-tests/run"),
                          .arguments = ARGUMENTS("activity", "launched", "machine.sh", "spans",
                                                 "targets", "visible")};
    standin_present(scratch, "gpus 2 4 switch NVIDIA A100\n");
    struct outcome outcome = program_run(scratch, start);
    assert_status(outcome, 0);
    assert_contains(outcome.out, "GPU tests: 6 passed, 0 failed");

    start.arguments = ARGUMENTS("machine.sh");
    standin_present(scratch, "gpus 2 4 switch NVIDIA A100\ngpu 1 flipped-bit\n");
    assert_contains(program_run(scratch, start).out, "FAILED: machine.sh");
    standin_present(scratch, "gpus 1 4 none NVIDIA A100\ngpu 0 hang\n");
    scratch_setenv(scratch, "GPU_TEST_SECONDS", "2");
    outcome = program_run(scratch, start);
    assert_status(outcome, 1);
    assert_contains(outcome.out, "FAILED: machine.sh ran out of time");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(every_generation_is_checked_on_the_oldest_driver),
        SCRATCH_TEST(each_ptx_file_catches_the_planted_faults),
        SCRATCH_TEST(a_gpu_that_goes_unchecked_is_told_of),
        SCRATCH_TEST(the_standin_refuses_what_a_driver_would),
        SCRATCH_TEST(the_tests_for_real_gpus_run_and_can_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
