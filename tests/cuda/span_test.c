#include "tests/cuda/span_cases.h"
#include "tests/support/test.h"

static jmp_buf stopped;

void stop_kernel(void)
{
    longjmp(stopped, 1);
}

static enum case_status status_of(int number)
{
    float numbers[CASE_FLOATS];
    for (int i = 0; i < CASE_FLOATS; i++)
        numbers[i] = (float)i;
    if (setjmp(stopped))
        return CASE_NEVER_RAN;
    return run_span_case(number, floats_of(numbers, CASE_FLOATS));
}

static void spans_behave(void **state)
{
    (void)state;
    for (int i = 0; i < BEHAVIOURS; i++)
        if (status_of(i) != CASE_PASSED)
            fail_msg("%s", behaviour_names[i]);
}

static void a_failing_case_is_noticed(void **state)
{
    (void)state;
    assert_int_equal(status_of(BEHAVIOURS), CASE_FAILED);
}

static void violations_stop_the_kernel(void **state)
{
    (void)state;
    for (int i = 0; i < VIOLATIONS; i++)
        if (status_of(BEHAVIOURS + 1 + i) != CASE_NEVER_RAN)
            fail_msg("%s went on", violation_names[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(spans_behave),
        cmocka_unit_test(a_failing_case_is_noticed),
        cmocka_unit_test(violations_stop_the_kernel),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
