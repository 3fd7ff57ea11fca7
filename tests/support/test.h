// cmocka, with the headers that it needs before it.
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#define assert_contains(text, part)                                                             \
    do {                                                                                        \
        const char *whole_text = (text), *wanted_part = (part);                                 \
        if (!whole_text || !strstr(whole_text, wanted_part))                                    \
            fail_msg("\"%s\" is not in:\n%s", wanted_part, whole_text ? whole_text : "(null)"); \
    } while (0)
