#include "report/unicode.h"

#include <locale.h>
#include <wchar.h>

bool unicode_is_control(uint32_t code)
{
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069) || code == UTF8_INVALID;
}

uint32_t unicode_width(uint32_t code)
{
    // Latin, punctuation and our own glyphs are all narrow, and need no locale to be loaded.
    if (code < 0x300 || (code >= 0x2010 && code <= 0x2027) || (code >= 0x2190 && code <= 0x21ff) ||
        (code >= 0x2500 && code <= 0x25ef))
        return 1;
    static _Thread_local locale_t utf8;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    locale_t before = uselocale(utf8);
    int width = wcwidth((wchar_t)code);
    uselocale(before);
    return width < 0 ? 1 : (uint32_t)width;
}
