#include "config/source.h"
#include "config/sweep_file.h"
#include "tests/support/test.h"

static bool read_text(struct arena *arena, const char *text, struct sweep_lines *lines,
                      struct error *error)
{
    const struct source *source = source_from_bytes(arena, "t", text, strlen(text), error);
    return source && sweep_file_read(arena, source, lines, error);
}

// As "1:a|3:b|", or the error as "line:column: message".
static const char *commands_of(struct arena *arena, const char *text)
{
    struct error error = {.arena = arena};
    struct sweep_lines lines;
    if (!read_text(arena, text, &lines, &error))
        return text_format(arena, "%u:%u: %s", error.place.line, error.place.column, error.message);
    struct text out = {.arena = arena};
    LIST_EACH (line, &lines)
        text_add_format(&out, "%u:%s|", line->number, line->command);
    return text_string(&out);
}

static void a_file_reads_as_people_save_it(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"a\nb", "1:a|2:b|"},
        {"\ufeff#!/bin/sh\r\n\r\n  a 1\t\r\n \u00a0\r\n\ufeffb\u00a0\r", "3:a 1|5:b|"},
        {"a \\\n  --b \\ \r\n  --c\nd\n", "1:a   --b   --c|4:d|"},
        {"a\\\nb \\\n\nc \\", "1:ab |4:c |"},
        {"a && \\\n b \\|\nfind \"$(b \"it's\")\"\n", "1:a &&  b \\||3:find \"$(b \"it's\")\"|"},
        {"\\\n  a\n", "1:a|"},
        {"a \\\\\nb\n", "1:a \\\\|2:b|"},
        // A comment does not go on, or it would swallow the next command.
        {"# a \\\nb # c \\\nd\n", "2:b # c \\|3:d|"},
        {"a '# b' c#d \\# $# \\\ne\n", "1:a '# b' c#d \\# $# e|"},
        {"a \"b \\\n# c\" \\\nd\n", "1:a \"b # c\" d|"},
        {"cd x && a\nexport A=1; b\nA=1 c\nsource run.sh\n",
         "1:cd x && a|2:export A=1; b|3:A=1 c|4:source run.sh|"},
        {"a & wait\nb &> log\nc 2>&1\nd '&'\ne \\&\n",
         "1:a & wait|2:b &> log|3:c 2>&1|4:d '&'|5:e \\&|"},
        {"CUDA_VISIBLE_DEVICES= a\necho 'CUDA_VISIBLE_DEVICES=0' $CUDA_VISIBLE_DEVICES\n",
         "1:CUDA_VISIBLE_DEVICES= a|2:echo 'CUDA_VISIBLE_DEVICES=0' $CUDA_VISIBLE_DEVICES|"},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(commands_of(&arena, cases[i][0]), cases[i][1]);
    arena_free(&arena);
}

static void a_line_that_would_mislead_is_refused(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"", "0:0: \"t\" has no command"},
        {"# a\n \n", "0:0: \"t\" has no command"},
        {"a\nCUDA_VISIBLE_DEVICES=1 b\n", "2:1: this line would use a GPU"},
        {"cd x;env \\\n CUDA_VISIBLE_DEVICES=\"GPU-1\" b\n", "2:2: this line would use a GPU"},
        {"nohup a > log 2>&1 & # first\n", "1:20: this line would count as finished"},
        {"a\n  --lr 3\n", "2:3: this line begins with an option"},
        {"cd work\na\n", "1:1: this would have no effect"},
        {"a\nexport A=\"b; c\"\n", "2:1: this would have no effect"},
        {"cd x &&\n a\n", "1:7: no command follows"},
        {"a | # b\n c\n", "1:3: no command follows"},
        {"python -c \"\nimport a\n\"\n", "1:11: this quote is not closed"},
        {"for n in 1 2; do\n a $n\ndone > log\n", "3:1: this ends a block"},
        {"LR=3\n", "1:1: this would have no effect"},
        {". venv/bin/activate\n", "1:1: this would have no effect"},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_contains(commands_of(&arena, cases[i][0]), cases[i][1]);
    arena_free(&arena);
}

static void the_limits_are_exact(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct text many = {.arena = &arena}, long_one = {.arena = &arena};
    for (size_t i = 0; i < MAX_SWEEP_LINES; i++)
        text_add_string(&many, "a\n");
    for (size_t i = 0; i < MAX_SWEEP_COMMAND; i++)
        text_add_string(&long_one, "a\\\n");
    assert_contains(commands_of(&arena, many.bytes), "|100000:a|");
    assert_int_equal(strlen(commands_of(&arena, long_one.bytes)), MAX_SWEEP_COMMAND + 3);
    text_add_string(&many, "a");
    text_add_string(&long_one, "a");
    assert_contains(commands_of(&arena, many.bytes), "100001:1: a sweep may have at most 100,000");
    assert_contains(commands_of(&arena, long_one.bytes), "1:1: this command is longer");
    arena_free(&arena);
}

static void unfinished_lines_keep_their_numbers(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct sweep_lines lines;
    assert_true(
        read_text(&arena, "# x\na\nb \\\n c\nd\ne", &lines, &(struct error){.arena = &arena}));
    lines.items[1].state = RUN_HAS_FAILED;
    lines.items[3].state = RUN_WAS_CANCELLED;
    assert_string_equal(sweep_file_of_unfinished(&arena, &lines), "\n\nb \\\n c\n\ne");
    arena_free(&arena);
}

static void the_name_comes_from_the_file(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"jobs/lr.v2.txt", "lr.v2"}, {"a.d/seeds", "seeds"},     {"-", "sweep"},
        {"/dev/fd/63", "sweep"},     {"2027.txt", "sweep-2027"}, {"my jobs's.sh", "my-jobs-s"},
        {".lines", ".lines"},        {"été\xff.txt", "été-"},    {"./-x", "sweep--x"},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(sweep_file_name(&arena, cases[i][0]), cases[i][1]);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_file_reads_as_people_save_it),
        cmocka_unit_test(a_line_that_would_mislead_is_refused),
        cmocka_unit_test(the_limits_are_exact),
        cmocka_unit_test(unfinished_lines_keep_their_numbers),
        cmocka_unit_test(the_name_comes_from_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
