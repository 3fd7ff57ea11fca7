#include "report/error.h"

#include "tests/support/capture.h"

static const struct source *source_of(struct capture *capture, const char *path, const char *text)
{
    struct source source = {path, text, strlen(text)};
    return COPY_ARRAY(capture->arena, &source, 1);
}

static const char *printed(struct capture *capture, const struct error *error)
{
    report_error(&capture->terminal, error);
    return capture_take(capture);
}

static const char *printed_at(struct capture *capture, const char *text, uint32_t line,
                              uint32_t column, uint32_t length)
{
    struct place place = {source_of(capture, "a.yaml", text), line, column, length};
    return printed(capture, &(struct error){.message = "bad", .place = place});
}

static void an_error_has_place_caret_notes_and_help(void **state)
{
    struct capture *capture = *state;
    struct error error = {.arena = capture->arena};
    const struct source *source = source_of(capture, "job.yaml", "jobs:\r\n  - taks: 2\r\n");
    error_at(&error, (struct place){source, 2, 5, 4}, "unknown key \"taks\"");
    error_note(&error, "one\ntwo");
    error_help(&error, "did you mean \"tasks\"?");
    assert_string_equal(printed(capture, &error), "error: unknown key \"taks\"\n"
                                                  " --> job.yaml:2:5\n"
                                                  "  |\n"
                                                  "2 |   - taks: 2\n"
                                                  "  |     ^^^^\n"
                                                  "  = note: one\n"
                                                  "          two\n"
                                                  "  = help: did you mean \"tasks\"?\n");
}

static void a_conflict_shows_both_lines_in_order(void **state)
{
    struct capture *capture = *state;
    struct error error = {.arena = capture->arena};
    const struct source *source = source_of(capture, "a.yaml", "a: cpu\n\n\n\n\n\n\n\n\nb: gpu");
    error_at(&error, (struct place){source, 10, 4, 3}, "incompatible types");
    error_other(&error, (struct place){source, 1, 4, 3}, "set here");
    assert_string_equal(printed(capture, &error), "error: incompatible types\n"
                                                  "  --> a.yaml:10:4\n"
                                                  "   |\n"
                                                  " 1 | a: cpu\n"
                                                  "   |    --- set here\n"
                                                  "...\n"
                                                  "10 | b: gpu\n"
                                                  "   |    ^^^\n");

    error.other_place.source = source_of(capture, "cluster.yaml", "c: xyz");
    assert_contains(printed(capture, &error), "   |    ^^^\n"
                                              "  ::: cluster.yaml:1:4\n"
                                              "   |\n"
                                              " 1 | c: xyz\n"
                                              "   |    --- set here\n");
    error.other_place = (struct place){0};
    assert_contains(printed(capture, &error), "   = note: set here\n");
}

static void the_caret_stays_under_its_character(void **state)
{
    assert_contains(printed_at(*state, "\ta:\tb", 1, 5, 1), "1 |     a:    b\n"
                                                            "  |           ^\n");
    assert_contains(printed_at(*state, "训练: e\u0301 模型", 1, 8, 2), "  |         ^^^^\n");
    assert_contains(printed_at(*state, "\033[2J x", 1, 6, 1), "1 | \\x1b[2J x\n"
                                                              "  |         ^\n");
    assert_contains(printed_at(*state, "\uFEFFab", 1, 2, 0), "1 | ab\n  |  ^\n");
    assert_contains(printed_at(*state, "a\rbc\r", 2, 2, 99), "2 | bc\n  |  ^\n");
}

static void a_place_past_the_end_is_still_shown(void **state)
{
    assert_contains(printed_at(*state, "a: [\n", 2, 1, 0), "2 |\n  | ^\n");
    assert_contains(printed_at(*state, "a: [", 1, 40, 3), "1 | a: [\n  |     ^\n");
    assert_contains(printed_at(*state, "", 9, 9, 9), "9 |\n  | ^\n");
    assert_string_equal(printed_at(*state, "a", 0, 0, 0), "error: bad\n --> a.yaml\n");
}

static void a_long_line_is_cut_around_the_place(void **state)
{
    struct capture *capture = *state;
    char *line = memset(arena_alloc(capture->arena, 1000001, 1), 'a', 1000000);
    line[500000] = 'X';
    capture->terminal.width = 38;
    assert_contains(printed_at(capture, line, 1, 500001, 1), "1 | …aaaaaaaaaaXaaaaaaaaaaaaaaaaaa…\n"
                                                             "  |            ^\n");
    assert_in_range(strlen(printed_at(capture, line, 1, 1, 1000000)), 80, 140);
    assert_in_range(strlen(printed(capture, &(struct error){.message = line})), 100, 5000);
}

static void messages_and_paths_cannot_drive_the_terminal(void **state)
{
    struct capture *capture = *state;
    struct error error = {.arena = capture->arena};
    error_at(&error, (struct place){.source = source_of(capture, "\033]0;\n", "")}, "\033[2J");
    error_help(&error, "\r\a");
    report_notice(&capture->terminal, "%s", "\033c");
    report_warning(&capture->terminal, &error);
    assert_string_equal(capture_take(capture), "note: \\x1bc\n"
                                               "warning: \\x1b[2J\n"
                                               " --> \\x1b]0;\\n\n"
                                               "  = help: \\r\\x07\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        CAPTURE_TEST(an_error_has_place_caret_notes_and_help),
        CAPTURE_TEST(a_conflict_shows_both_lines_in_order),
        CAPTURE_TEST(the_caret_stays_under_its_character),
        CAPTURE_TEST(a_place_past_the_end_is_still_shown),
        CAPTURE_TEST(a_long_line_is_cut_around_the_place),
        CAPTURE_TEST(messages_and_paths_cannot_drive_the_terminal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
