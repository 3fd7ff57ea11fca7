#include "config/yaml.h"

#include "tests/support/reading.h"

static const struct yaml_node *parse(struct error *error, const char *text)
{
    return yaml_read(error->arena, reading_source(error, text), error);
}

static void describe(struct text *text, const struct yaml_node *node)
{
    if (node->kind == NODE_NULL || node->kind == NODE_SCALAR) {
        text_add_string(text, node->kind == NODE_NULL ? "<null>" : node->text);
        return;
    }
    text_add_string(text, node->kind == NODE_LIST ? "[" : "{");
    for (uint32_t i = 0; i < node->count; i++) {
        text_add_string(text, i ? " " : "");
        if (node->kind == NODE_MAPPING)
            text_add_format(text, "%s=", node->pairs[i].key->text);
        describe(text, node->kind == NODE_LIST ? node->items[i] : node->pairs[i].value);
    }
    text_add_string(text, node->kind == NODE_LIST ? "]" : "}");
}

static void documents_become_trees(void **state)
{
    static const char *const examples[][2] = {
        {"", "<null>"},
        {"# nothing\n", "<null>"},
        {"---\na: 1\n---\n", "{a=1}"},
        {"a:\t010\nb: [yes, ~, 'null', !!str null, []]\nc:",
         "{a=010 b=[yes <null> null null []] c=<null>}"},
        {"{\"a\": [1, null],\n\t\"b\": \"\\u00e9\"}", "{a=[1 <null>] b=\u00e9}"},
        {"[&x 1, *x, &x 2, *x]", "[1 1 2 2]"},
        {"[&m {a: 1, b: 1}, {<<: *m, b: 2}]", "[{a=1 b=1} {b=2 a=1}]"},
        {"{<<: [{a: 1}, {a: 2, <<: {b: 3}}]}", "{a=1 b=3}"},
        {"{'<<': 1}", "{<<=1}"},
    };
    struct error *error = *state;
    for (size_t i = 0; i < COUNT_OF(examples); i++) {
        const struct yaml_node *root = parse(error, examples[i][0]);
        struct text text = {.arena = error->arena};
        if (root)
            describe(&text, root);
        assert_string_equal(root ? text_string(&text) : reading_error_text(error), examples[i][1]);
    }
}

static void places_count_characters(void **state)
{
    const struct yaml_node *root = parse(*state, "a: 1\n\u00e9: [\u00e0\u00e0, 'b']\n");
    const struct yaml_node *list = yaml_get(root, "\u00e9");
    assert_true(list->place.line == 2 && list->place.column == 4 && list->place.length == 9);
    struct place second = list->items[1]->place;
    assert_true(second.line == 2 && second.column == 9 && second.length == 3);
    assert_null(yaml_get(root, "absent"));
    assert_null(yaml_text(list));
}

static void mistakes_get_their_cause(void **state)
{
    static const struct refusal refusals[] = {
        {"a: 1\nb: 2\na: 3", "3:1: the key \"a\" is repeated; 1:1:"},
        {"{a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, b}",
         "1:47: the key \"b\" is repeated; 1:5"},
        {"<<: {}\n<<: {}", "<<: [*a, *b]"},
        {"<<: 3", "what `<<` merges must be a mapping"},
        {"a: *b", "1:4: the alias *b has no anchor"},
        {"&a [*a]", "has no anchor"},
        {"a: 1\n---\nb: 2", "3:1: the file has more than one YAML document"},
        {"a: \"x\\0y\"", "NUL"},
        {"a: \x1b[0m", "1:4: invalid YAML: control characters"},
        {"a: !include b", "tag \"!include\""},
        {"%TAG ! tag:x\n---\na: 1", "1:1: %TAG directives"},
        {"a: {{ b }}", "placeholder"},
        {"a:\n\tb: 1", "2:1: invalid YAML"},
        {"a:\n  - b: 1\n\tc: 1", "indent with spaces"},
        {"a:\n  b: 1\n\u00a0\u00a0c:\u00a01\n", "non-breaking space"},
        {"a:\u00a01\nb: 2", "1:3: this is a non-breaking space"},
        {"a: \u201cb: c\u201d", "curly quotes"},
        {"{\n  // from the hub\n  \"a\": 1\n}", "remove the // comment"},
        {"{\"a\": 1, // from the hub\n \"b\": 2}", "remove the // comment"},
        {"{names: gpu[01-04]}", "quote it: \"gpu[01-04]\""},
        {"hosts: *", "quote it: \"*\""},
        {"a: 1\nb:2\nc: 3", "2:1: invalid YAML: could not find expected ':'; help: write it as"},
        {"a: 'b\nc: d\n", "1:4: invalid YAML: found unexpected end of stream; help: close the"},
        {"a: [1, 2\nb: 3\n", "1:4: the bracket opens here"},
        {"a: \"C:\\data\"", "backslash"},
        {"a: b: c", "quote it"},
        {"```yaml\na: 1\n```", "Markdown"},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        assert_refused(parse(*state, refusals[i].input), *state, refusals[i]);
}

static const char *nested(struct error *error, size_t depth, const char *core)
{
    return text_format(error->arena, "%s%s%s", reading_repeat(error, "[", depth), core,
                       reading_repeat(error, "]", depth));
}

// A list that holds `core` 10^levels times, through aliases.
static const char *bomb(struct error *error, int levels, const char *core)
{
    struct text text = {.arena = error->arena};
    text_add_format(&text, "- &l0 %s\n", core);
    for (int i = 1; i <= levels; i++)
        text_add_format(&text, "- &l%d [%s]\n", i,
                        reading_repeat(error, text_format(error->arena, "*l%d,", i - 1), 10));
    return text_string(&text);
}

static void limits_hold_through_aliases(void **state)
{
    struct error *error = *state;
    assert_non_null(parse(error, nested(error, YAML_MAX_DEPTH, "a")));
    assert_non_null(parse(error, bomb(error, 7, "a")));
    const struct refusal refusals[] = {
        {nested(error, YAML_MAX_DEPTH + 1, ""), "1:65: the file is past the limit of 64 levels"},
        {text_format(error->arena, "[&a %s, %s]", nested(error, 32, ""), nested(error, 32, "*a")),
         "64 levels"},
        {bomb(error, 30, "a"), "16 million YAML nodes after aliases"},
        {bomb(error, 6, reading_repeat(error, "a", 300)), "256 MiB of text after aliases"},
        {text_format(error->arena, "[&a a%s]", reading_repeat(error, ",*a", YAML_MAX_NODES - 1)),
         "2 million YAML nodes"},
    };
    for (size_t i = 0; i < COUNT_OF(refusals); i++)
        assert_refused(parse(error, refusals[i].input), error, refusals[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        READING_TEST(documents_become_trees),
        READING_TEST(places_count_characters),
        READING_TEST(mistakes_get_their_cause),
        READING_TEST(limits_hold_through_aliases),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
