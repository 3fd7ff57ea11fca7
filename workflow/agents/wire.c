#include "workflow/agents/wire.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/hostlist.h"

#define OPENING "@dpengine "

struct message message_of_text(uint32_t host, enum verb verb, uint32_t number, const char *text)
{
    return (struct message){host, verb, number, text ? text : "", text ? strlen(text) : 0};
}

void wire_add(struct text *lines, const struct message *message, bool padded)
{
    static const char hex[] = "0123456789abcdef";
    size_t done = 0;
    do {
        char frame[WIRE_FRAME];
        size_t start = lines->length;
        text_add_format(lines, OPENING "%u %c %u ", message->host + 1, message->verb,
                        message->number);
        size_t room = WIRE_FRAME - (lines->length - start), used = 0;
        while (done < message->length && used + sizeof "%XX+" <= room) {
            unsigned char byte = message->bytes[done++];
            if (byte < ' ' || byte == '%') {
                frame[used++] = '%';
                frame[used++] = hex[byte / 16];
                byte = hex[byte % 16];
            }
            frame[used++] = (char)byte;
        }
        frame[used++] = done < message->length ? '+' : '|';
        while (padded && used < room - 1)
            frame[used++] = ' ';
        frame[used++] = '\n';
        text_add(lines, frame, used);
    } while (done < message->length);
}

uint32_t wire_digest(uint32_t digest, const struct message *message)
{
    digest = digest * 31 + message->number;
    for (size_t i = 0; i < message->length; i++)
        digest = digest * 31 + (unsigned char)message->bytes[i];
    return digest;
}

void wire_receive(struct wire_reader *reader, const char *bytes, size_t length)
{
    struct text *input = &reader->input;
    if (reader->start) {
        input->length -= reader->start;
        memmove(input->bytes, input->bytes + reader->start, input->length);
        reader->start = 0;
    }
    text_add(input, bytes, length);
}

static bool read_number(char **at, uint32_t most, uint32_t *number)
{
    if (!isdigit((unsigned char)**at))
        return false;
    unsigned long long value = strtoull(*at, at, 10);
    *number = (uint32_t)value;
    return value <= most && *(*at)++ == ' ';
}

// Decodes in place. `*last` tells whether the message ends with this line.
static bool parse_frame(char *line, struct message *frame, bool *last)
{
    char *at = strstr(line, OPENING);
    if (!at)
        return false;
    at += strlen(OPENING);
    if (!read_number(&at, MAX_HOSTS, &frame->host) || !isalpha((unsigned char)at[0]) ||
        at[1] != ' ')
        return false;
    frame->verb = (enum verb)at[0];
    at += 2;
    if (!read_number(&at, UINT32_MAX, &frame->number))
        return false;
    char *end = at + strlen(at);
    while (end > at && (end[-1] == ' ' || end[-1] == '\r'))
        end--;
    if (end == at || (end[-1] != '|' && end[-1] != '+'))
        return false;
    *last = *--end == '|';

    char *decoded = at;
    frame->bytes = at;
    while (at < end)
        if (*at == '%' && end - at >= 3) {
            *decoded++ = (char)strtoul((char[]){at[1], at[2], '\0'}, NULL, 16);
            at += 3;
        } else {
            *decoded++ = *at++;
        }
    frame->length = decoded - frame->bytes;
    return true;
}

bool wire_receive_from(struct wire_reader *reader, int descriptor)
{
    char bytes[1 << 16];
    ssize_t length = read(descriptor, bytes, sizeof bytes);
    if (length <= 0)
        return length < 0 && errno == EINTR;
    wire_receive(reader, bytes, length);
    return true;
}

bool wire_has_more(const struct wire_reader *reader)
{
    const struct text *input = &reader->input;
    return reader->start < input->length &&
           memchr(input->bytes + reader->start, '\n', input->length - reader->start);
}

bool wire_next(struct wire_reader *reader, struct message *message)
{
    struct text *input = &reader->input;
    while (reader->start < input->length) {
        char *line = input->bytes + reader->start;
        char *end = memchr(line, '\n', input->length - reader->start);
        if (!end)
            return false;
        *end = '\0';
        reader->start += end + 1 - line;

        bool last;
        if (!parse_frame(line, message, &last)) {
            *message = message_of_text(WIRE_ALL_HOSTS, VERB_NOISE, 0, line);
            return true;
        }
        while (reader->partial.count <= message->host)
            LIST_ADD(input->arena, &reader->partial, (struct text){.arena = input->arena});
        struct text *whole = &reader->partial.items[message->host--];
        text_add(whole, message->bytes, message->length);
        if (last) {
            message->bytes = whole->bytes;
            message->length = whole->length;
            whole->length = 0;
            return true;
        }
    }
    return false;
}
