#include "base/yaml_writer.h"

#include "config/yaml.h"
#include "tests/support/reading.h"

static const char *written_in_list(struct error *error, const char *text)
{
    struct text out = {.arena = error->arena};
    struct yaml_writer *yaml = yaml_writer_open(&out);
    yaml_writer_list(yaml, LAYOUT_FLOW);
    yaml_writer_text(yaml, text);
    yaml_writer_end(yaml);
    yaml_writer_close(yaml);
    return out.bytes;
}

static void text_stays_text(void **state)
{
    struct error *error = *state;
    static const struct {
        const char *text, *written, *read; // `read` is NULL if it is `text`
    } cases[] = {
        {"H100", "H100", NULL},
        {"NVIDIA A100-SXM4.80/x_y", "NVIDIA A100-SXM4.80/x_y", NULL},
        {"online", "online", NULL},
        {"on", "\"on\"", NULL},
        {"False", "\"False\"", NULL},
        {"y", "\"y\"", NULL},
        {"N", "\"N\"", NULL},
        {"null", "\"null\"", NULL},
        {"~", "\"~\"", NULL},
        {"", "\"\"", NULL},
        {"1e3", "\"1e3\"", NULL},
        {"0x10", "\"0x10\"", NULL},
        {".inf", "\".inf\"", NULL},
        {"2027-01-02", "\"2027-01-02\"", NULL},
        {"<<", "\"<<\"", NULL},
        {"a: b", "\"a: b\"", NULL},
        {"a #b", "\"a #b\"", NULL},
        {"a,b", "\"a,b\"", NULL},
        {"a ", "\"a \"", NULL},
        {"a\n\"b\"\\", "\"a\\n\\\"b\\\"\\\\\"", NULL},
        {"\x1b[0m\t\x7f", "\"\\e[0m\\t\\x7F\"", NULL},
        {"z\xc3\xbcrich", "\"z\xc3\xbcrich\"", NULL},
        {"\xc2\x85\xe2\x80\x8b", "\"\\N\\u200B\"", NULL},
        {"a\xff-\xe2\x80", "\"a\xef\xbf\xbd-\xef\xbf\xbd\xef\xbf\xbd\"",
         "a\xef\xbf\xbd-\xef\xbf\xbd\xef\xbf\xbd"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *written = written_in_list(error, cases[i].text);
        assert_string_equal(written, text_format(error->arena, "[%s]\n", cases[i].written));
        const struct yaml_node *list =
            yaml_read(error->arena, reading_source(error, written), error);
        assert_non_null(list);
        assert_string_equal(yaml_scalar(error->arena, cases[i].text), cases[i].written);
        assert_string_equal(yaml_text(list->items[0]),
                            cases[i].read ? cases[i].read : cases[i].text);
    }
    assert_string_equal(written_in_list(error, NULL), "[null]\n");
    assert_string_equal(yaml_scalar(error->arena, NULL), "null");
}

static void quoting_alone_agrees_with_the_emitter_on_every_byte(void **state)
{
    struct arena *arena = ((struct error *)*state)->arena;
    for (int byte = 1; byte < 256; byte++) {
        const char *text = text_format(arena, "%c a\n%c", byte, byte);
        struct text emitted = {.arena = arena}, added = {.arena = arena};
        text_add_string(&emitted, "key: ");
        struct yaml_writer *yaml = yaml_writer_open(&emitted);
        yaml_writer_quoted(yaml, text);
        yaml_writer_close(yaml);
        text_add_string(&added, "key: ");
        yaml_add_quoted(&added, text);
        text_add_string(&added, "\n");
        assert_string_equal(added.bytes, emitted.bytes);
    }
}

static void long_text_stays_on_one_line(void **state)
{
    struct error *error = *state;
    const char *text = reading_repeat(error, "1 word ", 10000);
    assert_string_equal(written_in_list(error, text),
                        text_format(error->arena, "[\"%s\"]\n", text));
}

static void collections_nest_and_share_values(void **state)
{
    struct text out = {.arena = ((struct error *)*state)->arena};
    text_add_string(&out, "# A comment.\n");
    struct yaml_writer *yaml = yaml_writer_open(&out);
    yaml_writer_mapping(yaml, LAYOUT_BLOCK);
    yaml_writer_text(yaml, "jobs");
    yaml_writer_list(yaml, LAYOUT_BLOCK);
    yaml_writer_anchor(yaml, "a1");
    yaml_writer_mapping(yaml, LAYOUT_FLOW);
    yaml_writer_text(yaml, "sizes");
    yaml_writer_list(yaml, LAYOUT_BLOCK);
    yaml_writer_number(yaml, UINT64_MAX);
    yaml_writer_plain(yaml, "0.5");
    yaml_writer_plain(yaml, "");
    yaml_writer_plain(yaml, "a,b");
    yaml_writer_end(yaml);
    yaml_writer_end(yaml);
    yaml_writer_alias(yaml, "a1");
    yaml_writer_quoted(yaml, "word");
    yaml_writer_end(yaml);
    yaml_writer_text(yaml, "nothing");
    yaml_writer_plain(yaml, "");
    yaml_writer_end(yaml);
    yaml_writer_close(yaml);
    assert_string_equal(out.bytes, "# A comment.\n"
                                   "jobs:\n"
                                   "- &a1 {sizes: [18446744073709551615, 0.5, null, 'a,b']}\n"
                                   "- *a1\n"
                                   "- \"word\"\n"
                                   "nothing:\n");
}

static void output_arrives_early_so_that_a_caller_can_give_up(void **state)
{
    struct text out = {.arena = ((struct error *)*state)->arena};
    struct yaml_writer *yaml = yaml_writer_open(&out);
    yaml_writer_list(yaml, LAYOUT_BLOCK);
    for (uint32_t i = 0; i < 100000 && !out.length; i++)
        yaml_writer_number(yaml, i);
    assert_contains(out.bytes, "- 0\n- 1\n");
    yaml_writer_close(yaml);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        READING_TEST(text_stays_text),
        READING_TEST(quoting_alone_agrees_with_the_emitter_on_every_byte),
        READING_TEST(long_text_stays_on_one_line),
        READING_TEST(collections_nest_and_share_values),
        READING_TEST(output_arrives_early_so_that_a_caller_can_give_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
