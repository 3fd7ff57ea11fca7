#include "report/yaml_text.h"

#include "report/unicode.h"

static bool stays(char byte)
{
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
}

const char *escape_yaml(struct arena *arena, const char *text)
{
    struct text out = {.arena = arena};
    for (const char *at = text;; text = at) {
        while (stays(*at))
            at++;
        if (!*at && !out.length)
            return text;
        text_add(&out, text, at - text);
        if (!*at)
            return out.bytes;

        struct character character = unicode_first(at);
        if (*at == '\n')
            text_add_string(&out, "\\n");
        else if (*at == '"' || *at == '\\')
            text_add(&out, (char[]){'\\', *at}, 2);
        else
            text_add_format(&out, "\\U%08x",
                            character.code == UNICODE_INVALID ? 0xfffd : character.code);
        at += character.length;
    }
}
