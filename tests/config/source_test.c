#include "config/source.h"

#include <stdlib.h>
#include <unistd.h>

#include "tests/support/program.h"
#include "tests/support/reading.h"

#define BYTES(literal) literal, sizeof(literal) - 1

static void every_way_of_saving_gives_one_text(void **state)
{
    static const struct {
        const char *bytes;
        size_t size;
    } files[] = {
        {BYTES("\u00e9\n\nz")},
        {BYTES("\u00e9\r\n\r\nz")},
        {BYTES("\u00e9\r\rz")},
        {BYTES("\ufeff\u00e9\n\nz")},
        {BYTES("\xff\xfe\xe9\0\r\0\n\0\r\0\n\0z\0")},
        {BYTES("\xfe\xff\0\xe9\0\n\0\n\0z")},
    };
    struct error *error = *state;
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        const struct source *source =
            source_from_bytes(error->arena, "f", files[i].bytes, files[i].size, error);
        assert_non_null(source);
        assert_string_equal(source->text, "\u00e9\n\nz");
        assert_int_equal(source->size, 5);
    }
}

static void what_is_not_text_is_refused_at_its_place(void **state)
{
    static const struct {
        const char *bytes;
        size_t size;
        const char *said;
    } files[] = {
        {BYTES("a\r\n\u00e9: caf\xe9\n"), "2:7: the text is not valid UTF-8"},
        {BYTES("a\xc3"), "1:2: the text is not valid UTF-8"},
        {BYTES("a\xed\xa0\x80"), "1:2: the text is not valid UTF-8"},
        {BYTES("a\xf8\x88\x80\x80\x80"), "1:2: the text is not valid UTF-8"},
        {BYTES("a\xf4\x90\x80\x80"), "1:2: the text is not valid UTF-8"},
        {BYTES("n\0a\0"), "1:2: this is not text: it has a NUL byte"},
        {BYTES("\xff\xfez\0y"), "1:2: the text is not valid UTF-16"},
    };
    struct error *error = *state;
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_refused(source_from_bytes(error->arena, "f", files[i].bytes, files[i].size, error),
                       error, (struct refusal){files[i].bytes, files[i].said});
}

static void files_and_pipes_are_read_whole(void **state)
{
    struct scratch *scratch = *state;
    struct error error = {.arena = scratch->arena};
    const char *text = reading_repeat(&error, "0123456789", 2000);
    const char *path = scratch_write(scratch, "d\u00e9j\u00e0 vu/a b.yaml", text);
    assert_string_equal(source_read(scratch->arena, path, &error)->text, text);
    assert_int_equal(source_read(scratch->arena, scratch_write(scratch, "e", ""), &error)->size, 0);
    setenv("HOME", scratch->folder, true);
    assert_non_null(source_read(scratch->arena, "~/e", &error));

    int ends[2];
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], text, strlen(text)), strlen(text));
    assert_true(close(ends[1]) == 0 && dup2(ends[0], STDIN_FILENO) == 0 && close(ends[0]) == 0);
    const struct source *piped = source_read(scratch->arena, "-", &error);
    assert_string_equal(piped->text, text);
    assert_string_equal(piped->path, "<stdin>");
}

static void paths_that_give_no_text_are_refused(void **state)
{
    struct scratch *scratch = *state;
    struct error error = {.arena = scratch->arena};
    const char *large = scratch_write(scratch, "large", "");
    assert_int_equal(truncate(large, MAX_FILE_SIZE + 1), 0);
    const struct refusal refusals[] = {
        {scratch->folder, "is a folder"},
        {scratch_path(scratch, "absent"), "No such file"},
        {large, "limit of 64 MiB"},
        {"/dev/zero", "limit of 64 MiB"},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        assert_refused(source_read(scratch->arena, refusals[i].input, &error), &error, refusals[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        READING_TEST(every_way_of_saving_gives_one_text),
        READING_TEST(what_is_not_text_is_refused_at_its_place),
        SCRATCH_TEST(files_and_pipes_are_read_whole),
        SCRATCH_TEST(paths_that_give_no_text_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
