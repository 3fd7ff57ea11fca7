#include "base/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR, WEEK = 7 * DAY };

#define LONGEST_DURATION (36525 * (int64_t)DAY)
#define HIGHEST_SPEED 1000000000000000u
#define LARGEST_DENOMINATOR 1000000000000000000u

static const char size_prefixes[] = "KMGTPE";

// whole + numerator / denominator
struct decimal {
    unsigned __int128 whole; // stops growing once past UINT64_MAX
    uint64_t numerator, denominator;
};

// One parse in progress.
struct units_parser {
    const char *text, *at;
    const char *wanted, *example;
    struct place place;
    struct error *error;
};

static void skip_spaces(struct units_parser *parser)
{
    for (;;) {
        if (isspace((unsigned char)*parser->at))
            parser->at++;
        else if (strncmp(parser->at, "\u00a0", 2) == 0)
            parser->at += 2;
        else
            return;
    }
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool refuse(const struct units_parser *parser)
{
    error_at(parser->error, parser->place, "\"%s\" is not %s", parser->text, parser->wanted);
    return error_help(parser->error, "write it like %s", parser->example);
}

static bool too_large(const struct units_parser *parser, const char *limit)
{
    error_at(parser->error, parser->place, "\"%s\" is too large", parser->text);
    return error_help(parser->error, "the limit is %s", limit);
}

static bool refuse_ambiguous(const struct units_parser *parser, const char *start)
{
    if (*parser->at == ',' && is_digit(parser->at[1])) {
        error_at(parser->error, parser->place, "the comma in \"%s\" is ambiguous", parser->text);
        return error_help(parser->error, "write 1024 for 1,024, and 0.5 for 0,5");
    }
    if (start[0] == '0' && is_digit(start[1])) {
        error_at(parser->error, parser->place, "\"%s\" has a leading zero, which can mean octal",
                 parser->text);
        return error_help(parser->error, "write 10 for 010, and 1024 for 1,024");
    }
    return true;
}

// Also skips the spaces around the number.
static bool read_decimal(struct units_parser *parser, struct decimal *number)
{
    skip_spaces(parser);
    if (parser->at[0] == '-' && (is_digit(parser->at[1]) || parser->at[1] == '.')) {
        error_at(parser->error, parser->place, "\"%s\" is negative", parser->text);
        return error_help(parser->error, "write it like %s", parser->example);
    }
    const char *start = parser->at + (*parser->at == '+'), *at = start;
    if (!is_digit(at[*at == '.']))
        return refuse(parser);

    *number = (struct decimal){.denominator = 1};
    for (; is_digit(*at); at += at[1] == '_' && is_digit(at[2]) ? 2 : 1)
        if (number->whole <= UINT64_MAX)
            number->whole = 10 * number->whole + (*at - '0');
    for (at += *at == '.'; is_digit(*at); at++) {
        if (number->denominator < LARGEST_DENOMINATOR) {
            number->numerator = 10 * number->numerator + (*at - '0');
            number->denominator *= 10;
        }
    }
    parser->at = at;
    if (!refuse_ambiguous(parser, start))
        return false;
    skip_spaces(parser);
    return true;
}

// Rounds down. `unit` is at most 2^60, so nothing wraps.
static unsigned __int128 scale(struct decimal number, uint64_t unit)
{
    return number.whole * unit + (unsigned __int128)number.numerator * unit / number.denominator;
}

bool units_parse_count(const char *text, struct place place, uint64_t least, uint64_t most,
                       uint64_t *count, struct error *error)
{
    struct units_parser parser = {text, text, "a whole number", "8", place, error};
    struct decimal number;
    if (!read_decimal(&parser, &number))
        return false;
    if (*parser.at || number.numerator)
        return refuse(&parser);
    if (number.whole > most)
        return too_large(&parser, units_count(error->arena, most));
    if (number.whole < least) {
        error_at(error, place, "\"%s\" is too small", text);
        return error_help(error, "write %" PRIu64 " or more", least);
    }
    *count = (uint64_t)number.whole;
    return true;
}

bool units_parse_thousandths(const char *text, struct place place, uint64_t *thousandths,
                             struct error *error)
{
    struct units_parser parser = {text, text, "a number", "2 or 0.25", place, error};
    struct decimal number;
    if (!read_decimal(&parser, &number))
        return false;
    if (*parser.at)
        return refuse(&parser);
    if (number.whole > 1000000000 || scale(number, 1000) > 1000000000000)
        return too_large(&parser, "1,000,000,000");
    uint64_t value = (uint64_t)scale(number, 1000);
    if ((unsigned __int128)number.numerator * 1000 % number.denominator) {
        error_at(error, place, "\"%s\" has more than three decimal places", text);
        return error_help(error, "write %s", units_thousandths(error->arena, MAX(value, 1)));
    }
    *thousandths = value;
    return true;
}

// 0 if there is no unit here.
static uint64_t read_size_unit(struct units_parser *parser)
{
    const char *at = parser->at;
    const char *prefix = *at ? strchr(size_prefixes, toupper((unsigned char)*at)) : NULL;
    at += prefix != NULL;
    bool binary = prefix && (*at == 'i' || *at == 'I');
    at += binary;
    bool in_bytes = *at == 'b' || *at == 'B';
    parser->at = at + in_bytes;
    skip_spaces(parser);

    uint64_t unit = prefix || in_bytes;
    for (const char *step = size_prefixes; prefix && step <= prefix; step++)
        unit *= in_bytes && !binary ? 1000 : 1024;
    return unit;
}

bool units_parse_size(const char *text, struct place place, uint64_t *bytes, struct error *error)
{
    struct units_parser parser = {text, text, "a size", "80GiB or 512MB", place, error};
    struct decimal number;
    if (!read_decimal(&parser, &number))
        return false;
    uint64_t unit = read_size_unit(&parser);
    if (*parser.at)
        return refuse(&parser);
    if (!unit && (number.whole || number.numerator)) {
        error_at(error, place, "the size \"%s\" needs a unit", text);
        return error_help(error, "write %sGiB or %sMiB", text, text);
    }
    if (number.whole > INT64_MAX || scale(number, unit) > INT64_MAX)
        return too_large(&parser, "just under 8EiB");
    *bytes = (uint64_t)scale(number, unit);
    return true;
}

static bool skip_word(struct units_parser *parser, const char *word)
{
    bool found = strncasecmp(parser->at, word, strlen(word)) == 0;
    parser->at += found ? strlen(word) : 0;
    return found;
}

static bool ambiguous_speed(const struct units_parser *parser, const char *unit)
{
    int length = (int)(unit - parser->text), prefix = toupper((unsigned char)*unit);
    error_at(parser->error, parser->place, "\"%s\" could be in bits or in bytes", parser->text);
    return error_help(parser->error, "write %.*s%cb/s for bits, or %.*s%cB/s for bytes", length,
                      parser->text, prefix, length, parser->text, prefix);
}

// Gives the bits a second in one unit.
static bool read_speed_unit(struct units_parser *parser, uint64_t *bits)
{
    const char *unit = parser->at;
    const char *prefix = *unit ? strchr(size_prefixes, toupper((unsigned char)*unit)) : NULL;
    parser->at += prefix != NULL;
    bool binary = prefix && skip_word(parser, "i"), in_bytes = *parser->at == 'B', spelled = true;
    if (skip_word(parser, "bits") || skip_word(parser, "bit"))
        in_bytes = false;
    else if (skip_word(parser, "bytes") || skip_word(parser, "byte"))
        in_bytes = true;
    else if (skip_word(parser, "b"))
        spelled = false;
    else
        return refuse(parser);
    if (!skip_word(parser, "/sec") && !skip_word(parser, "/s") && !skip_word(parser, "ps"))
        return refuse(parser);
    // Whoever types all in one case means nothing by the case of the b.
    bool one_case = in_bytes ? parser->at[-1] < 'a' : *unit >= 'a';
    skip_spaces(parser);
    if (*parser->at || (prefix && *prefix == 'E'))
        return refuse(parser);
    if (prefix && !spelled && one_case)
        return ambiguous_speed(parser, unit);
    *bits = in_bytes ? 8 : 1;
    for (const char *step = size_prefixes; prefix && step <= prefix; step++)
        *bits *= binary ? 1024 : 1000;
    return true;
}

bool units_parse_speed(const char *text, struct place place, uint64_t *speed, struct error *error)
{
    struct units_parser parser = {text,  text, "a speed", "400Gb/s for bits, or 50GB/s for bytes",
                                  place, error};
    struct decimal number;
    uint64_t bits = 0;
    if (!read_decimal(&parser, &number) || !read_speed_unit(&parser, &bits))
        return false;
    if (number.whole > INT64_MAX || scale(number, bits) / 8 > HIGHEST_SPEED)
        return too_large(&parser, "1PB/s");
    if (scale(number, bits) < 8) {
        error_at(error, place, "a speed must be more than 0");
        return error_help(error, "leave it out where it is not known");
    }
    *speed = (uint64_t)(scale(number, bits) / 8);
    return true;
}

// 0 if there is no unit here.
static uint64_t read_time_unit(struct units_parser *parser)
{
    static const struct {
        const char *name;
        uint64_t seconds;
    } units[] = {
        {"s", 1},        {"sec", 1},      {"secs", 1},      {"second", 1},      {"seconds", 1},
        {"m", MINUTE},   {"min", MINUTE}, {"mins", MINUTE}, {"minute", MINUTE}, {"minutes", MINUTE},
        {"h", HOUR},     {"hr", HOUR},    {"hrs", HOUR},    {"hour", HOUR},     {"hours", HOUR},
        {"d", DAY},      {"day", DAY},    {"days", DAY},    {"w", WEEK},        {"week", WEEK},
        {"weeks", WEEK},
    };
    const char *word = parser->at;
    while (isalpha((unsigned char)*parser->at))
        parser->at++;
    size_t length = parser->at - word;
    skip_spaces(parser);
    for (size_t i = 0; i < COUNT_OF(units); i++)
        if (strlen(units[i].name) == length && strncasecmp(word, units[i].name, length) == 0)
            return units[i].seconds;
    return 0;
}

bool units_parse_duration(const char *text, struct place place, int64_t *seconds,
                          struct error *error)
{
    struct units_parser parser = {text, text, "a duration", "90s, 12h, 1h30m or 2d", place, error};
    unsigned __int128 total = 0;
    for (bool first = true; first || *parser.at; first = false) {
        while (!first && parser.at[0] == '0' && is_digit(parser.at[1]))
            parser.at++; // "1h05m" is no octal number
        struct decimal number;
        if (!read_decimal(&parser, &number))
            return false;
        if (first && !*parser.at && (number.whole || number.numerator)) {
            error_at(error, place, "the duration \"%s\" needs a unit", text);
            return error_help(error, "write %ss, %sm or %sh", text, text, text);
        }
        bool bare_zero = first && !*parser.at;
        uint64_t unit = read_time_unit(&parser);
        if (!unit && !bare_zero)
            return refuse(&parser);
        total += scale(number, unit);
        if (total > LONGEST_DURATION)
            return too_large(&parser, "100 years");
    }
    *seconds = (int64_t)total;
    return true;
}

bool units_parse_time_limit(const char *text, struct place place, int64_t *seconds,
                            struct error *error)
{
    static const char *const others[] = {"unlimited", "infinite", "inf",   "forever",
                                         "never",     "off",      "false", "no"};
    if (strcasecmp(text, "none") == 0) {
        *seconds = NO_TIME_LIMIT;
        return true;
    }
    bool means_none = text_equal(text, "0") || text_equal(text, "-1");
    for (size_t i = 0; i < COUNT_OF(others); i++)
        means_none |= strcasecmp(text, others[i]) == 0;
    int64_t limit = 0;
    if (!means_none && !units_parse_duration(text, place, &limit, error))
        return false;
    if (limit > 0) {
        *seconds = limit;
        return true;
    }
    error_at(error, place, "a time limit must be a second or more, not \"%s\"", text);
    return error_help(error, "for no limit, write none");
}

const char *units_count(struct arena *arena, uint64_t count)
{
    if (count < 1000)
        return text_format(arena, "%" PRIu64, count);
    return text_format(arena, "%s,%03" PRIu64, units_count(arena, count / 1000), count % 1000);
}

// `text` has a point.
static const char *drop_trailing_zeros(char *text)
{
    char *last = text + strlen(text) - 1;
    while (*last == '0')
        last--;
    last[*last != '.'] = '\0';
    return text;
}

const char *units_thousandths(struct arena *arena, uint64_t thousandths)
{
    return drop_trailing_zeros(
        text_format(arena, "%" PRIu64 ".%03" PRIu64, thousandths / 1000, thousandths % 1000));
}

const char *units_real(struct arena *arena, double real, int digits)
{
    // Rounding may carry into another digit, as from 0.99996, so printf finds the exponent.
    const char *exponent = strchr(text_format(arena, "%.*e", digits - 1, real), 'e');
    int decimals = exponent ? MAX(digits - 1 - (int)strtol(exponent + 1, NULL, 10), 0) : 0;
    char *text = text_format(arena, "%.*f", decimals, real);
    return decimals ? drop_trailing_zeros(text) : text;
}

const char *units_size(struct arena *arena, uint64_t bytes)
{
    if (bytes < 1024)
        return text_format(arena, "%" PRIu64 "B", bytes);
    for (int power = 1;; power++) {
        uint64_t tenths = (uint64_t)((((unsigned __int128)bytes * 20 >> 10 * power) + 1) / 2);
        if (tenths < 10240)
            return text_format(arena, "%s%ciB", units_thousandths(arena, tenths * 100),
                               size_prefixes[power - 1]);
    }
}

const char *units_exact_size(struct arena *arena, uint64_t bytes)
{
    const char *shortest = text_format(arena, "%" PRIu64 "B", bytes);
    uint64_t binary = 1, decimal = 1;
    for (const char *prefix = size_prefixes; bytes && *prefix; prefix++) {
        binary *= 1024;
        decimal *= 1000;
        if (bytes % binary == 0)
            shortest = text_format(arena, "%" PRIu64 "%ciB", bytes / binary, *prefix);
        else if (bytes % decimal == 0)
            shortest = text_format(arena, "%" PRIu64 "%cB", bytes / decimal, *prefix);
    }
    return shortest;
}

const char *units_exact_speed(struct arena *arena, uint64_t speed, bool in_bits)
{
    // The largest unit in which three decimal places are exact.
    uint64_t amount = in_bits ? 8 * speed : speed, unit = 1;
    int power = 0;
    for (; power < 4 && amount >= 1000 * unit && amount % unit == 0; power++)
        unit *= 1000;
    return text_format(arena, "%s%.*s%c/s", units_thousandths(arena, amount * 1000 / unit),
                       power > 0, size_prefixes + MAX(power, 1) - 1, in_bits ? 'b' : 'B');
}

const char *units_duration(struct arena *arena, int64_t seconds)
{
    static const int64_t lengths[] = {DAY, HOUR, MINUTE, 1};
    static const char letters[] = "dhms";
    for (size_t i = 0; i + 1 < COUNT_OF(lengths); i++) {
        int64_t large = seconds / lengths[i], small = seconds % lengths[i] / lengths[i + 1];
        if (large > 0 && small > 0)
            return text_format(arena, "%" PRId64 "%c %" PRId64 "%c", large, letters[i], small,
                               letters[i + 1]);
        if (large > 0)
            return text_format(arena, "%" PRId64 "%c", large, letters[i]);
    }
    return text_format(arena, "%" PRId64 "s", seconds);
}
