#include "cuda/message.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char *message_text(struct arena *arena, json_t *message)
{
    char *own = json_dumps(message, JSON_COMPACT);
    const char *text = own ? text_copy(arena, own, strlen(own)) : "{}";
    free(own);
    json_decref(message);
    return text;
}

void message_send(json_t *message)
{
    json_dumpf(message, stdout, JSON_COMPACT);
    putchar('\n');
    fflush(stdout);
    json_decref(message);
}

void message_send_step(const char *step, double fraction, bool starts_driver)
{
    message_send(
        json_pack("{ss sf sb}", "step", step, "fraction", fraction, "starting", starts_driver));
}

const char *message_string(struct arena *arena, const json_t *message, const char *key)
{
    const char *text = json_string_value(json_object_get(message, key));
    return text ? text_copy(arena, text, strlen(text)) : NULL;
}

int64_t message_integer(const json_t *message, const char *key)
{
    return json_integer_value(json_object_get(message, key));
}

bool message_flag(const json_t *message, const char *key)
{
    return json_is_true(json_object_get(message, key));
}

json_t *message_of_string(const char *text)
{
    json_t *string = json_string(text);
    if (string || !text)
        return string;
    struct arena arena = {0};
    string = json_string(text_printable(&arena, text));
    arena_free(&arena);
    return string;
}

void message_send_string(const char *key, const char *text)
{
    message_send(json_pack("{so}", key, message_of_string(text)));
}

json_t *message_of_finding(struct finding finding)
{
    return json_pack("{ss ss sf ss* so*}", "test", finding.test, "result", finding.result, "value",
                     finding.value, "unit", finding.unit, "detail",
                     message_of_string(finding.detail));
}

bool message_read_finding(struct arena *arena, const json_t *message, struct finding *finding)
{
    *finding = (struct finding){
        .test = message_string(arena, message, "test"),
        .result = message_string(arena, message, "result"),
        .value = json_number_value(json_object_get(message, "value")),
        .unit = message_string(arena, message, "unit"),
        .detail = message_string(arena, message, "detail"),
    };
    return finding->test && finding->result;
}
