// Standard output as a whole screen that is drawn again and again. The terminal is put back as it
// was when the screen closes, and when a signal ends or stops the program.
#pragma once

#include "base/error.h"

enum screen_event { SCREEN_TIME_UP, SCREEN_NEEDS_DRAWING, SCREEN_QUIT };

void screen_open(void);
void screen_close(void);
// Writes only the lines that have changed, over the old ones. Each must fit the terminal.
void screen_draw(const char *lines);
// Sleeps until the clock_seconds() `until`, a change of size, or the key q.
enum screen_event screen_wait(double until);
