#include "config/timestamp.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#include "base/units.h"

enum { SECOND = 1000 }; // in milliseconds
enum { DAY = 24 * 60 * 60, LAST_YEAR = 9999 };

// A date and a time of day, as on a wall clock.
struct typed_time {
    struct tm clock;
    bool has_date, has_time, has_fraction, has_offset;
    int milliseconds;
    long offset; // seconds ahead of UTC
};

static bool suggest_forms(struct error *error)
{
    return error_help(error,
                      "write it as \"2027-01-02 03:00\", 2027-01-02T03:00:00Z or \"2h ago\"");
}

static const char *skip_spaces(const char *at)
{
    while (isspace((unsigned char)*at))
        at++;
    return at;
}

static bool take_word(const char **at, const char *word)
{
    size_t length = strlen(word);
    if (strncasecmp(*at, word, length) || isalpha((unsigned char)(*at)[length]))
        return false;
    *at = skip_spaces(*at + length);
    return true;
}

static void set_date(struct typed_time *typed, const struct tm *date)
{
    typed->clock.tm_year = date->tm_year;
    typed->clock.tm_mon = date->tm_mon;
    typed->clock.tm_mday = date->tm_mday;
}

// Sets the date to `days_back` before today, in the time zone that was typed or else the local one.
static void set_recent_date(struct typed_time *typed, int64_t now, int days_back)
{
    struct tm date = {0};
    if (typed->has_offset)
        gmtime_r(&(time_t){now + typed->offset}, &date);
    else
        localtime_r(&(time_t){now}, &date);
    date.tm_mday -= days_back;
    timegm(&date);
    set_date(typed, &date);
}

// Only formats in which day and month cannot be confused: 2027-01-02 or 2 Jan 2027, not 1/2/2027.
static bool take_date(const char **at, struct typed_time *typed)
{
    static const char *const formats[] = {"%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%b %d %Y",
                                          "%b %d, %Y"};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct tm date = {0};
        const char *end = strptime(*at, formats[i], &date);
        if (!end || isdigit((unsigned char)*end) || date.tm_year < 1970 - 1900)
            continue;
        set_date(typed, &date);
        *at = skip_spaces(end + (toupper((unsigned char)*end) == 'T' || *end == ','));
        return true;
    }
    return false;
}

static const char *take_fraction(const char *at, struct typed_time *typed)
{
    for (int worth = SECOND / 10; isdigit((unsigned char)*at); worth /= 10) {
        typed->milliseconds += worth * (*at++ - '0');
        typed->has_fraction = true;
    }
    return at;
}

static bool take_time(const char **at, struct typed_time *typed)
{
    static const char *const formats[] = {"%I:%M:%S %p", "%I:%M %p", "%I %p", "%H:%M:%S", "%H:%M"};
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        struct tm time = {0};
        const char *end = strptime(*at, formats[i], &time);
        if (!end || isdigit((unsigned char)*end))
            continue;
        if (!strcmp(formats[i], "%H:%M:%S") && (*end == '.' || *end == ','))
            end = take_fraction(end + 1, typed);
        typed->clock.tm_hour = time.tm_hour;
        typed->clock.tm_min = time.tm_min;
        typed->clock.tm_sec = MIN(time.tm_sec, 59);
        *at = skip_spaces(end);
        return true;
    }
    return false;
}

static bool take_offset(const char **at, struct typed_time *typed)
{
    bool named = take_word(at, "Z") || take_word(at, "UTC") || take_word(at, "GMT");
    struct tm zone = {0};
    const char *end = **at == '+' || **at == '-' ? strptime(*at, "%z", &zone) : NULL;
    if (!end || labs(zone.tm_gmtoff) >= DAY)
        return named;
    typed->offset = zone.tm_gmtoff;
    *at = skip_spaces(end);
    return true;
}

static long local_offset(int64_t moment)
{
    struct tm local = {0};
    localtime_r(&(time_t){moment}, &local);
    return local.tm_gmtoff;
}

// The moments at which local clocks showed `wall`, which is counted as if it were UTC. There is
// usually one, but none in the hour that daylight saving skips, and two in the hour that it
// repeats.
static size_t find_moments(const struct typed_time *typed, int64_t wall, int64_t moments[2])
{
    if (typed->has_offset) {
        moments[0] = wall - typed->offset;
        return 1;
    }
    long before = local_offset(wall - DAY), after = local_offset(wall + DAY);
    size_t count = 0;
    moments[0] = wall - before;
    if (local_offset(wall - before) == before)
        count++;
    if (after != before && local_offset(wall - after) == after)
        moments[count++] = wall - after;
    return count;
}

static const char *offset_text(struct arena *arena, int64_t offset)
{
    int minutes = (int)llabs(offset) / 60;
    return text_format(arena, "%c%02d:%02d", offset < 0 ? '-' : '+', minutes / 60, minutes % 60);
}

static bool resolve(const char *text, const struct typed_time *typed, struct period *period,
                    struct error *error)
{
    struct tm clock = typed->clock;
    int64_t wall = timegm(&clock), moments[2];
    if (clock.tm_mday != typed->clock.tm_mday) {
        error_fail(error, STATUS_INPUT, "\"%s\" is a day that its month does not have", text);
        return suggest_forms(error);
    }
    size_t count = find_moments(typed, wall, moments);
    period->first = moments[0] * SECOND + typed->milliseconds;
    period->last = period->first + (typed->has_fraction ? 0 : SECOND - 1);
    if (!typed->has_time) {
        find_moments(typed, wall + DAY, moments);
        period->last = moments[0] * SECOND - 1;
        return true;
    }
    if (count == 1)
        return true;
    if (count == 0) {
        error_fail(error, STATUS_INPUT, "\"%s\" never happened here: the clocks skipped it", text);
        return error_help(error, "give a time after the change, or add Z for UTC");
    }
    error_fail(error, STATUS_INPUT,
               "\"%s\" is ambiguous: the clocks went back, and showed it twice", text);
    return error_help(error, "add %s for the first time, or %s for the second",
                      offset_text(error->arena, wall - moments[0]),
                      offset_text(error->arena, wall - moments[1]));
}

static bool explain(const char *text, const struct typed_time *typed, const char *rest,
                    struct error *error)
{
    static const char digits[] = "0123456789";
    const char *start = skip_spaces(text);
    size_t first = strspn(start, digits);
    if (typed->has_time && !typed->has_offset && isalpha((unsigned char)*rest)) {
        error_fail(error, STATUS_INPUT, "\"%s\" is ambiguous: zones share names like \"%s\"", text,
                   rest);
        return error_help(error,
                          "give an offset such as -06:00, Z for UTC, or none for local time");
    }
    if (first && first <= 2 && start[first] && strchr("/-.", start[first]) &&
        isdigit((unsigned char)start[first + 1]))
        error_fail(error, STATUS_INPUT,
                   "\"%s\" is ambiguous: day and month could be in either order", text);
    else if (first && !start[first])
        error_fail(error, STATUS_INPUT, "\"%s\" is ambiguous: it could be a date or a count", text);
    else
        error_fail(error, STATUS_INPUT, "\"%s\" is not a time", text);
    return suggest_forms(error);
}

// "2h ago" or just "2h", since every query is about the past.
static bool parse_ago(const char *text, int64_t now, struct period *period, struct arena *arena)
{
    size_t length = strlen(text);
    while (length && isspace((unsigned char)text[length - 1]))
        length--;
    if (length > 3 && !strncasecmp(text + length - 3, "ago", 3))
        length -= 3;
    char *duration = text_copy(arena, text, length);
    struct error ignored = {.arena = arena};
    int64_t seconds;
    if (!duration[strspn(duration, "0123456789 ")] ||
        !units_parse_duration(duration, (struct place){0}, &seconds, &ignored))
        return false;
    period->first = period->last = seconds > now / SECOND ? 0 : now - seconds * SECOND;
    return true;
}

static bool parse_seconds(const char *text, struct period *period, struct error *error)
{
    uint64_t seconds, most = (uint64_t)timegm(&(struct tm){.tm_year = LAST_YEAR - 1900});
    if (!units_parse_count(text, (struct place){0}, 0, most, &seconds, error))
        return false;
    *period = (struct period){(int64_t)seconds * SECOND, ((int64_t)seconds + 1) * SECOND - 1};
    return true;
}

bool timestamp_parse(const char *text, int64_t now, struct period *period, struct error *error)
{
    tzset();
    const char *at = skip_spaces(text);
    if (*at == '@')
        return parse_seconds(at + 1, period, error);
    const char *after_now = at;
    if (take_word(&after_now, "now") && !*after_now) {
        *period = (struct period){now, now};
        return true;
    }
    if (parse_ago(at, now, period, error->arena))
        return true;

    struct typed_time typed = {0};
    int days_back = take_word(&at, "yesterday") ? 1 : take_word(&at, "today") ? 0 : -1;
    typed.has_date = days_back < 0 && take_date(&at, &typed);
    typed.has_time = take_time(&at, &typed);
    // After a bare date, "-03" is likelier to be a slip than an offset.
    typed.has_offset = (typed.has_time || isalpha((unsigned char)*at)) && take_offset(&at, &typed);
    if (*at || !(typed.has_date || typed.has_time || days_back >= 0))
        return explain(text, &typed, at, error);

    if (!typed.has_date)
        set_recent_date(&typed, now / SECOND, MAX(days_back, 0));
    if (!resolve(text, &typed, period, error))
        return false;
    if (typed.has_date || days_back >= 0 || period->first <= now)
        return true;
    // A time of day alone is the last time that the clock showed it.
    set_recent_date(&typed, now / SECOND, 1);
    return resolve(text, &typed, period, error);
}
