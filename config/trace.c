#include "config/trace.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/units.h"
#include "config/csv_number.h"
#include "config/field.h"
#include "config/trace_header.h"

// About 146 million years, in milliseconds.
#define MAX_DURATIONS (UINT64_C(1) << 62)
#define MAX_DIGITS 15
#define MAX_JOBS 4194304
#define DIGITS "0123456789"

struct trace_reader {
    struct arena *arena;
    struct csv csv;
    struct trace trace;
    struct trace_header header;
    struct csv_numbers numbers;
    uint64_t all_durations;
    uint64_t all_gpus; // the sum of that column
    size_t named_jobs;
    struct map sizes;
    struct text key;
};

static struct csv_field cell(const struct trace_reader *reader, enum trace_column column)
{
    return csv_field(&reader->csv, reader->header.field_of[column]);
}

// Each of these leaves the value as it is if the cell is empty.
static bool read_count(struct trace_reader *reader, enum trace_column column, uint32_t least,
                       uint32_t *count, struct error *error)
{
    struct csv_field field = cell(reader, column);
    uint64_t value;
    if (!*field.text)
        return true;
    if (!csv_number_respell(&reader->numbers, &field, error))
        return false;
    const char *point = strchr(field.text, '.');
    if (point && !point[1 + strspn(point + 1, "0")])
        field.text = text_copy(reader->arena, field.text, point - field.text);
    if (!units_parse_count(field.text, field.place, least, MAX_RANKS, &value, error))
        return false;
    *count = (uint32_t)value;
    return true;
}

// Rounds down to thousandths, so that three shares of 0.333333 fit one GPU. A spreadsheet's
// rounding error is forgiven: 0.29999999999999993 is 0.3.
static bool read_decimal(struct trace_reader *reader, struct csv_field field, uint64_t *thousandths,
                         struct error *error)
{
    if (!*field.text)
        return true;
    if (!csv_number_respell(&reader->numbers, &field, error))
        return false;
    const char *point = field.text + strspn(field.text, DIGITS);
    size_t places = *point == '.' ? strspn(point + 1, DIGITS) : 0;
    if (places > 3 && !point[1 + places] && point - field.text <= MAX_DIGITS) {
        const char *rounded = text_format(reader->arena, "%.9f", strtod(field.text, NULL));
        field.text = text_copy(reader->arena, rounded, strlen(rounded) - 6);
    }
    return units_parse_thousandths(field.text, field.place, thousandths, error);
}

static bool read_size(struct trace_reader *reader, enum trace_column column, uint64_t *bytes,
                      struct error *error)
{
    struct csv_field field = cell(reader, column);
    if (!*field.text || text_equal(field.text, "0"))
        return true;
    if (!csv_number_respell(&reader->numbers, &field, error))
        return false;
    if (reader->header.units[column] == UNIT_MEBIBYTES)
        field.text = text_format(reader->arena, "%s MiB", field.text);
    return units_parse_size(field.text, field.place, bytes, error);
}

static bool read_share(struct trace_reader *reader, struct demand *demand, struct error *error)
{
    struct csv_field field = cell(reader, SHARE);
    size_t length = strlen(field.text);
    bool percent = length > 1 && field.text[length - 1] == '%';
    bool in_thousandths = length && reader->header.units[SHARE] == UNIT_THOUSANDTHS;
    uint64_t share = WHOLE_GPU, scale = percent ? 100 : in_thousandths ? 1000 : 1;
    if (percent)
        field.text = text_copy(reader->arena, field.text, length - 1);
    if (!read_decimal(reader, field, &share, error))
        return false;
    if (share > WHOLE_GPU * scale || (share < scale && demand->gpus)) {
        if (in_thousandths) {
            error_at(error, field.place, "gpu_milli is from 1 to 1000, not \"%s\"",
                     cell(reader, SHARE).text);
            return error_help(error, "write 500 for half of each GPU, or nothing for all of it");
        }
        error_at(error, field.place, "a share is from 0.001 to 1, not \"%s\"",
                 cell(reader, SHARE).text);
        return error_help(error,
                          "write the part of each GPU, such as 0.25, or nothing for all of it");
    }
    demand->share = (uint32_t)(share / scale);
    return true;
}

static struct strings split_models(struct arena *arena, const char *text)
{
    struct strings models = {0};
    while (*(text += strspn(text, "| \t"))) {
        size_t length = strcspn(text, "|");
        LIST_ADD(arena, &models, text_copy(arena, text, length));
        text += length;
    }
    return models;
}

// The index of the demand among the trace's sizes, to which it is added if it is new.
static uint32_t intern_size(struct trace_reader *reader, struct demand demand, const char *models)
{
    uint64_t numbers[] = {demand.gpus,   demand.tasks, demand.share,
                          demand.memory, demand.cpus,  demand.host_memory};
    struct text *key = &reader->key;
    key->length = 0;
    text_add(key, (const char *)numbers, sizeof numbers);
    text_add_string(key, models);
    uint32_t size = map_find(&reader->sizes, key->bytes, key->length);
    if (size != MAP_ABSENT)
        return size;
    demand.models = split_models(reader->arena, models);
    LIST_ADD(reader->arena, &reader->trace.sizes, demand);
    return map_add(reader->arena, &reader->sizes, text_copy(reader->arena, key->bytes, key->length),
                   key->length, (uint32_t)reader->trace.sizes.count - 1);
}

static bool read_demand(struct trace_reader *reader, uint32_t *size, struct error *error)
{
    struct demand demand = {.tasks = 1};
    if (!*cell(reader, GPUS).text) {
        error_at(error, cell(reader, GPUS).place, "this job has no \"gpus\"");
        return error_help(error, "give the GPUs of each task, or 0 for a CPU job");
    }
    if (!read_count(reader, GPUS, 0, &demand.gpus, error) ||
        !read_count(reader, TASKS, 1, &demand.tasks, error) ||
        !read_share(reader, &demand, error) || !read_size(reader, MEMORY, &demand.memory, error) ||
        !read_decimal(reader, cell(reader, CPUS), &demand.cpus, error) ||
        !read_size(reader, HOST_MEMORY, &demand.host_memory, error))
        return false;
    if ((uint64_t)demand.gpus * demand.tasks > MAX_RANKS) {
        error_at(error, cell(reader, TASKS).place, "a job may have at most %s ranks",
                 units_count(reader->arena, MAX_RANKS));
        return error_help(error, "\"gpus\" counts the GPUs of each task, not of the whole job");
    }
    if (strlen(cell(reader, MODEL).text) > LONGEST_WORD) {
        error_at(error, cell(reader, MODEL).place, "this list of models is too long");
        return error_help(error, "the limit is %d bytes", LONGEST_WORD);
    }
    if (reader->header.units[CPUS] == UNIT_THOUSANDTHS)
        demand.cpus /= 1000;
    if (!demand.gpus)
        demand.memory = demand.share = 0;
    *size = intern_size(reader, demand, demand.gpus ? cell(reader, MODEL).text : "");
    return true;
}

// In milliseconds; further decimals are dropped.
static bool read_seconds(struct trace_reader *reader, struct csv_field field, uint64_t *time,
                         struct error *error)
{
    if (!csv_number_respell(&reader->numbers, &field, error))
        return false;
    size_t whole = strspn(field.text, DIGITS);
    const char *decimals = field.text + whole + (field.text[whole] == '.');
    size_t places = strspn(decimals, DIGITS);
    if (decimals[places] || whole > MAX_DIGITS || (*field.text && !whole && !places)) {
        error_at(error, field.place, "\"%s\" is not a number of seconds", field.text);
        return error_help(error, "write it like 3600 or 0.5, in at most %d digits", MAX_DIGITS);
    }
    *time = 0;
    for (size_t i = 0; i < whole + 3; i++)
        *time = *time * 10 + (i < whole            ? field.text[i] - '0'
                              : i - whole < places ? decimals[i - whole] - '0'
                                                   : 0);
    return true;
}

static bool read_times(struct trace_reader *reader, struct trace_job *job, struct error *error)
{
    struct csv_field submit = cell(reader, SUBMIT), duration = cell(reader, DURATION);
    uint64_t begins, lasts;
    if (!read_seconds(reader, submit, &begins, error) ||
        !read_seconds(reader, duration, &lasts, error))
        return false;
    if (reader->header.field_of[END] != NO_FIELD) {
        // One that never started is taken to have wanted all the time until its end.
        struct csv_field start = *cell(reader, START).text ? cell(reader, START) : submit;
        uint64_t started, ended;
        duration = cell(reader, END);
        if (!read_seconds(reader, start, &started, error) ||
            !read_seconds(reader, duration, &ended, error))
            return false;
        if (*duration.text && ended < started) {
            error_at(error, duration.place, "this job ends before it starts");
            return error_help(error, "give all its times in seconds from one origin");
        }
        lasts = *duration.text ? ended - started : 0;
    }
    reader->all_durations += lasts;
    if (reader->all_durations >= MAX_DURATIONS) {
        error_at(error, duration.place, "the durations add up to more than can be counted");
        return error_help(error, "give seconds, and no duration for a job that never ends");
    }
    job->submit = (int64_t)begins;
    job->duration = *duration.text ? (int64_t)lasts : NEVER;
    return true;
}

// Whether the text is the word, or begins or ends with it: "Total GPUs", "Grand total:".
static bool has_label(const char *text, const char *word)
{
    size_t length = strlen(word), end = strlen(text);
    end -= end && text[end - 1] == ':';
    return (!strncasecmp(text, word, length) && strchr(" :", text[length])) ||
           (end > length && text[end - length - 1] == ' ' &&
            !strncasecmp(text + end - length, word, length));
}

// A spreadsheet's row of totals. A job may be called "sum", or have no name, so such a row counts
// as one only if its GPUs are no number, or the sum of those above it.
static bool is_total(struct trace_reader *reader)
{
    static const char *const sure[] = {"total", "totals", "subtotal", "gesamt", "gesamtergebnis"};
    static const char *const likely[] = {"sum", "summe", "all"};
    const struct csv_field *first = reader->csv.fields.items;
    while (!*first->text)
        first++;
    const char *name = cell(reader, NAME).text, *gpus = cell(reader, GPUS).text;
    size_t jobs = reader->trace.jobs.count;
    bool is_sure = false, is_labelled = false;
    for (size_t i = 0; i < COUNT_OF(sure); i++)
        is_sure |= has_label(name, sure[i]) || (!*name && has_label(first->text, sure[i]));
    for (size_t i = 0; i < COUNT_OF(likely); i++)
        is_labelled |= has_label(*name ? name : first->text, likely[i]);
    if (is_sure || (is_labelled && !isdigit((unsigned char)*gpus)))
        return true;
    uint32_t count = 0;
    return (is_labelled || (!*name && reader->named_jobs == jobs)) && jobs > 1 &&
           reader->all_gpus &&
           read_count(reader, GPUS, 0, &count, &(struct error){.arena = reader->arena}) &&
           count == reader->all_gpus;
}

static bool read_job(struct trace_reader *reader, struct error *error)
{
    const struct csv *csv = &reader->csv;
    if (csv->fields.count > reader->header.width) {
        error_at(error, csv_field(csv, csv->fields.count - 1).place,
                 "this row has %zu fields, but the header has %zu", csv->fields.count,
                 reader->header.width);
        error_other(error, reader->header.place, "the header");
        return error_help(error, "put quotes around a value that has the separator in it");
    }
    if (is_total(reader)) {
        LIST_ADD(reader->arena, &reader->trace.total_lines, csv->fields.items[0].place.line);
        return true;
    }
    if (reader->trace.jobs.count == MAX_JOBS) {
        error_at(error, csv->fields.items[0].place, "a trace may have at most %s jobs",
                 units_count(reader->arena, MAX_JOBS));
        return error_help(error, "replay a shorter period");
    }
    struct trace_job job = {cell(reader, NAME).text, .line = csv->fields.items[0].place.line};
    if (!read_demand(reader, &job.size, error) || !read_times(reader, &job, error))
        return false;
    reader->all_gpus += reader->trace.sizes.items[job.size].gpus;
    reader->named_jobs += *job.name != '\0';
    if (!*job.name)
        job.name = text_format(reader->arena, "job%zu", reader->trace.jobs.count + 1);
    LIST_ADD(reader->arena, &reader->trace.jobs, job);
    return true;
}

bool trace_read(struct arena *arena, const struct source *source, struct trace *trace,
                struct error *error)
{
    struct trace_reader reader = {arena, csv_open(arena, source), .trace.source = source,
                                  .key.arena = arena};
    if (!trace_header_read(&reader.csv, &reader.header, error))
        return false;
    const size_t *at = reader.header.field_of;
    reader.trace.ignored_columns = reader.header.ignored;
    // A trace that has shares lists pods, and a pod is on one host.
    reader.trace.counts_whole_jobs = reader.header.units[GPUS] == UNIT_WHOLE_JOB &&
                                     at[TASKS] == NO_FIELD && at[SHARE] == NO_FIELD;
    size_t numeric[] = {at[GPUS],        at[TASKS],  at[SHARE],    at[MEMORY], at[CPUS],
                        at[HOST_MEMORY], at[SUBMIT], at[DURATION], at[START],  at[END]};
    reader.numbers =
        (struct csv_numbers){&reader.csv, numeric, COUNT_OF(numeric), .text.arena = arena};
    while (csv_next(&reader.csv, error)) {
        if (!reader.csv.fields.count) {
            *trace = reader.trace;
            return true;
        }
        if (!read_job(&reader, error))
            break;
    }
    return false;
}
