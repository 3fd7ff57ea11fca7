#include "report/escape.h"

#include <jansson.h>

#include "base/random.h"
#include "report/unicode.h"
#include "tests/support/capture.h"
#include "tests/support/program.h"

static void each_escaper_spells_what_it_must(void **state)
{
    struct capture *capture = *state;
    static const struct {
        const char *(*escape)(struct arena *, const char *);
        const char *text, *escaped;
    } cases[] = {
        {escape_terminal, "café 训练", "café 训练"},
        {escape_terminal, "a\033[2Jb\x7f", "a\\x1b[2Jb\\x7f"},
        {escape_terminal, "a\r\n\tb", "a\\r\\n\\tb"},
        {escape_terminal,
         "\xc2\x9b"
         "31m",
         "\\u009b31m"},
        {escape_terminal,
         "\xe2\x80\xae"
         "gpj\xe2\x80\xac",
         "\\u202egpj\\u202c"},
        {escape_terminal, "\xff\xc0\xaf\xed\xa0\x80\xe2\x82",
         "\\xff\\xc0\\xaf\\xed\\xa0\\x80\\xe2\\x82"},
        {escape_terminal_lines, "a\tb\r\nc\rd\n", "a\tb\r\nc\\rd\n"},
        {escape_csv, "gpu-01", "gpu-01"},
        {escape_csv, "", ""},
        {escape_csv, "a,\"b\"\nc", "\"a,\"\"b\"\"\nc\""},
        {escape_csv, "=1+1", "'=1+1"},
        {escape_csv, "+1", "'+1"},
        {escape_csv, "-1", "'-1"},
        {escape_csv, "@SUM(A1,A2)", "\"'@SUM(A1,A2)\""},
        {escape_csv, " \t=1", "\"' \t=1\""},
        {escape_csv, "a;=1", "\"a;=1\""},
        {escape_csv, "\033]0;x\a", "\"\\x1b]0;x\\x07\""},
        {escape_json, "a\"b\\c\n\033", "a\\\"b\\\\c\\n\\u001B"},
        {escape_json, "é😀\xff", "\\u00E9\\uD83D\\uDE00\\uFFFD"},
        {escape_html, "<a b='c' d=\"&\">", "&#60;a b=&#39;c&#39; d=&#34;&#38;&#34;&#62;"},
        {escape_shell, "jobs/a-1.yaml", "jobs/a-1.yaml"},
        {escape_shell, "", "''"},
        {escape_shell, "A=b", "'A=b'"},
        {escape_shell, "it's $HOME", "'it'\\''s $HOME'"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(cases[i].escape(capture->arena, cases[i].text), cases[i].escaped);
}

static const char *random_bytes(struct arena *arena, struct random *random)
{
    char *text = arena_alloc(arena, 13, 1);
    for (uint32_t i = 0, length = random_below(random, 13); i < length; i++)
        text[i] = (char)(1 + random_below(random, random_below(random, 2) ? 127 : 255));
    return text;
}

static void any_bytes_become_valid_json_and_harmless_text(void **state)
{
    struct arena *arena = ((struct capture *)*state)->arena;
    struct random random = {1};
    for (int i = 0; i < 3000; i++) {
        const char *text = random_bytes(arena, &random);
        json_t *read = json_loads(text_format(arena, "\"%s\"", escape_json(arena, text)),
                                  JSON_DECODE_ANY, NULL);
        json_t *valid = json_string(text);
        assert_non_null(read);
        assert_true(valid ? json_equal(read, valid) : !!strstr(json_string_value(read), "\uFFFD"));
        json_decref(read);
        json_decref(valid);
        for (const char *at = escape_terminal(arena, text); *at; at += utf8_first(at).length)
            assert_false(unicode_is_control(utf8_first(at).code));
    }
}

static void a_shell_reads_back_any_bytes(void **state)
{
    struct scratch *scratch = *state;
    struct text script = {.arena = scratch->arena}, expected = {.arena = scratch->arena};
    struct random random = {2};
    for (int i = 0; i < 1000; i++) {
        const char *text = random_bytes(scratch->arena, &random);
        text_add_format(&script, "printf '<%%s>' %s\n", escape_shell(scratch->arena, text));
        text_add_format(&expected, "<%s>", text);
    }
    struct start shell = {.program = "sh", .arguments = ARGUMENTS("-s"), .input = script.bytes};
    assert_string_equal(program_run(scratch, shell).out, expected.bytes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CAPTURE_TEST(each_escaper_spells_what_it_must),
        CAPTURE_TEST(any_bytes_become_valid_json_and_harmless_text),
        SCRATCH_TEST(a_shell_reads_back_any_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
