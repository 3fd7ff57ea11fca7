#include "config/uuid.h"

#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "engine/cluster.h"

const char *uuid_read(struct arena *arena, const char *text, struct place place,
                      struct error *error)
{
    enum { PREFIX_LENGTH = 4, DRIVER_LENGTH = PREFIX_LENGTH + 36 };
    text = gpu_uuid_with_prefix(arena, text);
    size_t length = strlen(text);
    char *respelled = NULL;
    bool valid = length > PREFIX_LENGTH &&
                 (strncasecmp(text, "GPU-", 4) == 0 || strncasecmp(text, "MIG-", 4) == 0);
    for (size_t i = 0; i < length && valid; i++) {
        unsigned char c = (unsigned char)text[i];
        valid = isalnum(c) || strchr("-_/", c);
        int proper = i < PREFIX_LENGTH ? toupper(c) : length == DRIVER_LENGTH ? tolower(c) : c;
        if (proper == c)
            continue;
        if (!respelled)
            respelled = text_copy(arena, text, length);
        respelled[i] = (char)proper;
    }
    if (valid)
        return respelled ? respelled : text;
    error_at(error, place, "\"%s\" is not a GPU's UUID", text);
    error_help(error, "copy it from `nvidia-smi -L`, with its GPU- or MIG-");
    return NULL;
}
