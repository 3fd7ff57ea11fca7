#include "config/hostfile.h"

#include <string.h>
#include <strings.h>

#include "base/hostlist.h"
#include "base/units.h"

struct hostfile_reader {
    struct arena *arena;
    const struct cluster *cluster; // NULL if any name will do
    struct error *error;
    struct strings *names; // without a cluster, one for each entry
    struct given_order order;
    const char *at;
    struct place place; // of `at`
    size_t line_start;  // the first entry of this line
    bool is_rankfile;
    LIST(uint32_t) ranks; // of a rankfile, one for each entry
};

struct hostfile_word {
    char *text;
    struct place place;
};

// Quotes are separators too, since spreadsheets and scripts put them around names.
static size_t separator_length(const char *at)
{
    return *at && strchr(" \t,;\"'", *at) ? 1 : strncmp(at, "\u00a0", 2) == 0 ? 2 : 0;
}

static void advance(struct hostfile_reader *reader, size_t bytes)
{
    for (; bytes; bytes--)
        reader->place.column += (*reader->at++ & 0xc0) != 0x80;
}

// Its text is empty at the end of the line. Brackets keep a list's commas, and "slots = 8" is one
// word.
static struct hostfile_word next_word(struct hostfile_reader *reader)
{
    while (separator_length(reader->at))
        advance(reader, separator_length(reader->at));
    struct text text = {.arena = reader->arena};
    struct place place = reader->place;
    for (bool in_brackets = false; *reader->at && !strchr("#\n", *reader->at);) {
        const char *at = reader->at;
        size_t spaces = strspn(at, " \t");
        if (spaces && (at[spaces] == '=' || at[-1] == '=')) {
            advance(reader, spaces);
            continue;
        }
        if (!in_brackets && separator_length(at))
            break;
        in_brackets = *at == '[' || (in_brackets && *at != ']');
        text_add(&text, at, MAX(spaces, 1));
        advance(reader, MAX(spaces, 1));
    }
    place.length = reader->place.column - place.column;
    text_add(&text, "", 0);
    return (struct hostfile_word){text.bytes, place};
}

static bool is_one_of(const char *word, const char *const *words)
{
    for (; *words; words++)
        if (strcasecmp(word, *words) == 0)
            return true;
    return false;
}

static bool is_known_host(const struct hostfile_reader *reader, const char *word)
{
    return reader->cluster && cluster_match_host(reader->cluster, word) != NO_HOST;
}

// The heading that squeue, sinfo or a spreadsheet puts above the names.
static bool is_heading(const struct hostfile_reader *reader, const char *word)
{
    static const char *const headings[] = {"host", "hosts", "hostname", "hostnames", "name",
                                           "node", "nodes", "nodelist", "nodename",  NULL};
    return !reader->order.count && is_one_of(word, headings) && !is_known_host(reader, word);
}

// A column of other numbers, such as ranks or racks, would be taken for counts.
static bool check_other_headings(struct hostfile_reader *reader)
{
    static const char *const counts[] = {"slots", "count", "tasks", "gpus", "cpus", NULL};
    struct hostfile_word word = next_word(reader);
    if (is_one_of(word.text, counts))
        word = next_word(reader);
    if (!*word.text)
        return true;
    error_at(reader->error, word.place, "a hostfile has no column \"%s\"", word.text);
    return error_help(reader->error, "keep only the hosts, in rank order, and their slots");
}

static bool fail_unknown_host(const struct hostfile_reader *reader, const char *name,
                              struct place place)
{
    const struct cluster *cluster = reader->cluster;
    error_at(reader->error, place, "the cluster has no host \"%s\"", name);
    error_note(reader->error, "the cluster's first host is \"%s\"", cluster->hosts.items->name);
    return error_help(reader->error, "start a title or a remark with #, or give the cluster that "
                                     "has these hosts with --cluster FILE");
}

static bool parse_tasks(const struct hostfile_reader *reader, const char *text, struct place place,
                        uint32_t *tasks)
{
    uint64_t count;
    if (!units_parse_count(text, place, 0, MAX_RANKS, &count, reader->error))
        return false;
    *tasks = (uint32_t)count;
    return true;
}

// "gpu[01-04]", "ann@gpu01", "gpu01*8" or "gpu01:8".
static bool add_hosts(struct hostfile_reader *reader, struct hostfile_word word)
{
    char *list = strchr(word.text, '@') ? strchr(word.text, '@') + 1 : word.text;
    char *count = strpbrk(list, "*:");
    uint32_t tasks = TASKS_UNSTATED;
    if (count && !parse_tasks(reader, count + 1, word.place, &tasks))
        return false;
    if (count)
        *count = '\0';

    struct arena scratch = {0};
    struct strings names = {0};
    bool ok = hostlist_expand(&scratch, list, word.place, &names, reader->error);
    if (ok && reader->order.count + names.count > MAX_RANKS)
        ok = error_at(reader->error, word.place, "the file names hosts more than %s times",
                      units_count(reader->arena, MAX_RANKS));
    for (size_t i = 0; ok && i < names.count; i++) {
        uint32_t host = reader->cluster ? cluster_match_host(reader->cluster, names.items[i]) : 0;
        if (!reader->cluster)
            LIST_ADD(reader->arena, reader->names,
                     text_format(reader->arena, "%s", names.items[i]));
        if (host == NO_HOST)
            ok = fail_unknown_host(reader, names.items[i], word.place);
        else
            LIST_ADD(reader->arena, &reader->order,
                     (struct given_host){host, tasks, word.place.line});
    }
    arena_free(&scratch);
    return ok;
}

// Gives the count to the hosts of this line that have none yet.
static bool set_tasks(struct hostfile_reader *reader, const char *text, struct place place)
{
    uint32_t tasks;
    if (reader->line_start == reader->order.count) {
        error_at(reader->error, place, "a count has no host before it");
        return error_help(reader->error, "write a line such as `gpu01 slots=8`");
    }
    if (!parse_tasks(reader, text, place, &tasks))
        return false;
    for (; reader->line_start < reader->order.count; reader->line_start++)
        reader->order.items[reader->line_start].tasks = tasks;
    return true;
}

// Open MPI has four words for the count. Its other settings do not move a rank.
static bool take_setting(struct hostfile_reader *reader, struct hostfile_word word)
{
    static const char *const counts[] = {"slots", "count", "cpu", "cpus", NULL};
    static const char *const others[] = {"max_slots", "max-slots", "maxslots", "slots_max",
                                         "slots-max", "port",      "username", "user",
                                         "binding",   "ifhn",      NULL};
    char *value = strchr(word.text, '=');
    *value++ = '\0';
    if (is_one_of(word.text, counts))
        return set_tasks(reader, value, word.place);
    if (is_one_of(word.text, others))
        return true;
    error_at(reader->error, word.place, "unknown setting \"%s\"", word.text);
    return error_help(reader->error, "write a line such as `gpu01 slots=8`");
}

// What follows "rank": "3=gpu01 slot=0-7". The slots are CPUs.
static bool take_rank(struct hostfile_reader *reader)
{
    struct hostfile_word word = next_word(reader);
    char *host = strchr(word.text, '=');
    uint32_t rank;
    if (host)
        *host++ = '\0';
    if (host && (!parse_tasks(reader, word.text, word.place, &rank) ||
                 !add_hosts(reader, (struct hostfile_word){host, word.place})))
        return false;
    if (!host || reader->order.count != reader->ranks.count + 1) {
        error_at(reader->error, word.place, "a rankfile needs one rank and one host on each line");
        return error_help(reader->error, "write lines such as `rank 0=gpu01 slot=0`");
    }
    LIST_ADD(reader->arena, &reader->ranks, rank);
    return true;
}

static bool is_number(const char *text)
{
    return !text[strspn(text, "0123456789")];
}

static bool read_line(struct hostfile_reader *reader)
{
    reader->line_start = reader->order.count;
    struct hostfile_word word = next_word(reader);
    if (!*word.text)
        return true;
    if (is_heading(reader, word.text))
        return check_other_headings(reader);
    reader->is_rankfile |= !reader->order.count && strcasecmp(word.text, "rank") == 0 &&
                           !is_known_host(reader, word.text);
    if (reader->is_rankfile)
        return take_rank(reader);
    for (; *word.text; word = next_word(reader)) {
        bool is_count = reader->line_start < reader->order.count && is_number(word.text) &&
                        !is_known_host(reader, word.text);
        if (!(strchr(word.text, '=') ? take_setting(reader, word)
              : is_count             ? set_tasks(reader, word.text, word.place)
                                     : add_hosts(reader, word)))
            return false;
    }
    return true;
}

// A rankfile's lines may be in any order.
static bool sort_by_rank(struct hostfile_reader *reader)
{
    size_t count = reader->order.count;
    struct given_host *sorted = NEW_ARRAY(reader->arena, struct given_host, count);
    for (size_t i = 0; i < count; i++) {
        uint32_t rank = reader->ranks.items[i];
        struct given_host entry = reader->order.items[i];
        if (rank >= count || sorted[rank].line) {
            error_at(reader->error, (struct place){reader->place.source, entry.line, 0, 0},
                     rank < count ? "rank %u is given twice" : "a rank before %u is missing", rank);
            return error_help(reader->error, "give each rank from 0 to %zu one line", count - 1);
        }
        sorted[rank] = (struct given_host){entry.host, 1, entry.line};
    }
    reader->order.items = sorted;
    reader->order.capacity = count;
    return true;
}

static bool read_lines(struct hostfile_reader *reader)
{
    const struct source *source = reader->order.source;
    reader->at = source->text;
    for (uint32_t line = 1; *reader->at; line++) {
        reader->place = (struct place){source, line, 1, 0};
        if (!read_line(reader))
            return false;
        reader->at += strcspn(reader->at, "\n");
        reader->at += *reader->at == '\n';
    }
    if (reader->order.count)
        return true;
    error_at(reader->error, (struct place){.source = source}, "the file names no host");
    return error_help(reader->error, "list the hosts%s, one on each line",
                      reader->cluster ? " in rank order" : "");
}

bool hostfile_read(struct arena *arena, const struct source *source, const struct cluster *cluster,
                   struct given_order *order, struct error *error)
{
    struct hostfile_reader reader = {arena, cluster, error, .order.source = source};
    if (!read_lines(&reader) || (reader.is_rankfile && !sort_by_rank(&reader)))
        return false;
    *order = reader.order;
    return true;
}

bool hostfile_read_names(struct arena *arena, const struct source *source, struct strings *names,
                         struct error *error)
{
    return read_lines(&(struct hostfile_reader){arena, NULL, error, names, .order.source = source});
}
