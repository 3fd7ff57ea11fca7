#include "report/terminal.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "report/progress.h"
#include "tests/support/capture.h"

static void colour_needs_a_terminal_that_wants_it(void **state)
{
    (void)state;
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    assert_true(master >= 0 && unlockpt(master) == 0);
    assert_int_equal(ioctl(master, TIOCSWINSZ, &(struct winsize){.ws_col = 132}), 0);
    FILE *screen = fdopen(open(ptsname(master), O_WRONLY | O_NOCTTY), "w"), *file = tmpfile();
    assert_true(screen && file);

    setenv("TERM", "xterm", 1);
    setenv("NO_COLOR", "", 1);
    assert_true(terminal_open(screen).colour);
    assert_int_equal(terminal_open(screen).width, 132);
    assert_false(terminal_open(file).colour);
    assert_int_equal(terminal_open(file).width, 0);
    setenv("NO_COLOR", "1", 1);
    assert_false(terminal_open(screen).colour);
    assert_true(terminal_open(screen).interactive);
    unsetenv("NO_COLOR");
    setenv("TERM", "dumb", 1);
    assert_false(terminal_open(screen).colour);
    assert_false(terminal_open(screen).interactive);
    fclose(file);
    fclose(screen);
    close(master);
}

static void only_styles_write_escapes(void **state)
{
    struct capture *capture = *state;
    terminal_print(&capture->terminal, STYLE_BAD, "%s\n", "\033[1m");
    assert_string_equal(capture_take(capture), "\\x1b[1m\n");
    capture->terminal.colour = true;
    terminal_write(&capture->terminal, STYLE_BAD, "\033[1m");
    assert_string_equal(capture_take(capture), "\033[1;31m\\x1b[1m\033[0m");
}

static void text_is_measured_and_cut_by_columns(void **state)
{
    struct capture *capture = *state;
    assert_int_equal(terminal_text_width("e\u0301训练█"), 6);
    assert_string_equal(terminal_fit(capture->arena, "训练ab", 6), "训练ab");
    assert_string_equal(terminal_fit(capture->arena, "训练ab", 5), "训练…");
    assert_string_equal(terminal_fit(capture->arena, "训练ab", 4), "训…");
}

static double seconds;

static double read_seconds(void)
{
    return seconds;
}

static void progress_shows_only_on_a_terminal_and_wipes_itself(void **state)
{
    struct capture *capture = *state;
    struct progress progress = progress_start(capture->terminal.file, "checking", 4, read_seconds);
    seconds += 1;
    progress_update(&progress, 1);
    progress_clear(&progress);
    assert_string_equal(capture_take(capture), "");

    progress.terminal = (struct terminal){capture->terminal.file, .interactive = true, .width = 80};
    progress_update(&progress, 1);
    assert_string_equal(capture_take(capture), "\rchecking ██████░░░░░░░░░░░░░░░░░░ 1/4\033[K");
    progress_update(&progress, 2);
    assert_string_equal(capture_take(capture), ""); // too soon to draw again
    seconds += 1;
    progress_update(&progress, 3);
    assert_non_null(strstr(capture_take(capture), "3/4"));
    progress_clear(&progress);
    progress_clear(&progress);
    assert_string_equal(capture_take(capture), "\r\033[K");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(colour_needs_a_terminal_that_wants_it),
        CAPTURE_TEST(only_styles_write_escapes),
        CAPTURE_TEST(text_is_measured_and_cut_by_columns),
        CAPTURE_TEST(progress_shows_only_on_a_terminal_and_wipes_itself),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
