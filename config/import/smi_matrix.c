// Pasting loses tabs, so headings run together ("NIC11NIC12", "mlx5_1CPU Affinity") and columns do
// not line up. The rows' labels therefore say what the columns are, and the heading, with its
// blanks removed, only has to agree.
#include "config/import/smi_matrix.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/hostlist.h"
#include "config/source.h"

enum { MOST_DEVICES = 2 * MAX_GPUS };

// The length of a style such as "[4m", with its escape in any form that pasting leaves.
static size_t style_length(const char *text)
{
    static const char *const starts[] = {
        "[",      "\x1b[", "^[[",      "\\e[",          "\\033[",
        "\\x1b[", "ESC[",  "\\u001b[", "\xe2\x90\x9b[", "\xef\xbf\xbd["};
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (strncmp(text, starts[i], strlen(starts[i])) != 0)
            continue;
        const char *codes = text + strlen(starts[i]), *end = codes + strspn(codes, "0123456789;");
        if (*end == 'm' && (end > codes || codes > text + 1))
            return (size_t)(end + 1 - text);
    }
    return 0;
}

static size_t noise_length(const char *text)
{
    if (strchr("\t|`>", *text))
        return 1;
    if (strncmp(text, "\xc2\xa0", 2) == 0)
        return 2;
    if (strncmp(text, "\xe2\x80", 2) == 0 && (text[2] & 0xf0) == 0x80)
        return 3;
    return strchr("\x1b^\\E\xe2\xef[", *text) ? style_length(text) : 0;
}

const char *smi_clean(struct arena *arena, const char *pasted)
{
    char *text = text_copy(arena, pasted, strlen(pasted));
    for (char *at = text; *at;) {
        size_t length = noise_length(at);
        memset(at, ' ', length);
        at += MAX(length, 1);
    }
    return text;
}

struct word {
    const char *start;
    size_t length;
};

// The next word of the line; its length is 0 at the line's end.
static struct word word_at(const char *text)
{
    text += strspn(text, " ");
    return (struct word){text, strcspn(text, " \n")};
}

static struct word word_after(struct word word)
{
    return word_at(word.start + word.length);
}

static const char *line_after(const char *text)
{
    text = strchrnul(text, '\n');
    return text + (*text == '\n');
}

// The first word of the next line that has one, a Markdown table's rule aside.
static struct word next_label(const char *text)
{
    do
        text = line_after(text);
    while (*text && text[strspn(text, " -:")] == '\n');
    return word_at(text);
}

static bool word_is(struct word word, const char *text)
{
    return word.length == strlen(text) && strncasecmp(word.start, text, word.length) == 0;
}

static bool is_numbered(struct word word, const char *stem)
{
    return word.length > 3 && strncasecmp(word.start, stem, 3) == 0 &&
           isdigit((unsigned char)word.start[3]);
}

static bool is_link(struct word word)
{
    uint8_t link;
    return link_parse(word.start, word.length, &link);
}

static bool is_peer_status(struct word word)
{
    static const char *const statuses[] = {"OK", "NS", "CNS", "GNS", "TNS", "DR", "U"};
    for (size_t i = 0; i < COUNT_OF(statuses); i++)
        if (word_is(word, statuses[i]))
            return true;
    return false;
}

struct reading {
    struct arena *arena;
    const struct source *source;
    const char *text;
    struct error *error;
    struct word heading;
    LIST(struct word) labels; // of the rows
    uint32_t gpu_count;
    bool has_cpus, has_numa;
    uint32_t affinity_columns;
    uint8_t *links;     // a row for each label
    const char **cells; // where each link was written
};

static struct place place_of(const struct reading *reading, struct word word)
{
    return source_place(reading->source, (size_t)(word.start - reading->text), word.length);
}

static bool help_save(struct error *error)
{
    return error_help(error, "save it whole, with no terminal to wrap it: "
                             "nvidia-smi topo -m > topo.txt");
}

static bool take(const char **heading, const char *text, size_t length)
{
    bool found = strncasecmp(*heading, text, length) == 0;
    *heading += found ? length : 0;
    return found;
}

static bool take_column(struct reading *reading, const char **heading, const char *name)
{
    bool found = take(heading, name, strlen(name));
    reading->affinity_columns += found;
    return found;
}

// Takes the columns that follow the devices', and returns whether the heading ends there.
static bool take_affinities(struct reading *reading, const char **heading)
{
    reading->has_cpus = take_column(reading, heading, "CPUAffinity");
    reading->has_numa = take_column(reading, heading, "NUMAAffinity");
    take_column(reading, heading, "GPUNUMAID");
    return reading->affinity_columns || !**heading;
}

static bool add_label(struct reading *reading, struct word label)
{
    if (is_numbered(label, "GPU")) {
        const char *due = text_format(reading->arena, "GPU%zu", reading->labels.count);
        if (!word_is(label, due) || reading->gpu_count != reading->labels.count) {
            error_at(reading->error, place_of(reading, label),
                     "the rows must start GPU0, GPU1 and so on, with none missing");
            return help_save(reading->error);
        }
        reading->gpu_count++;
    }
    if (reading->gpu_count > MAX_GPUS || reading->labels.count == MOST_DEVICES)
        return error_at(reading->error, place_of(reading, label),
                        "a host may have at most %d GPUs, and %d with its NICs", MAX_GPUS,
                        MOST_DEVICES);
    LIST_ADD(reading->arena, &reading->labels, label);
    return true;
}

static bool read_labels(struct reading *reading)
{
    struct text joined = {.arena = reading->arena};
    for (struct word word = reading->heading; word.length; word = word_after(word))
        text_add(&joined, word.start, word.length);
    struct word label = next_label(reading->heading.start);
    for (const char *heading = joined.bytes; !take_affinities(reading, &heading);) {
        const char *wanted = heading;
        if (!label.length || !take(&heading, label.start, label.length)) {
            error_at(reading->error, place_of(reading, label.length ? label : reading->heading),
                     "the matrix is cut off after %zu row%s", reading->labels.count,
                     text_plural(reading->labels.count));
            error_note(reading->error, "its heading goes on \"%.20s\"", wanted);
            return help_save(reading->error);
        }
        if (!add_label(reading, label))
            return false;
        label = next_label(label.start);
    }
    if (!label.length || !is_link(word_after(label)))
        return true;
    error_at(reading->error, place_of(reading, label), "the heading is cut off: it lacks this row");
    error_other(reading->error, place_of(reading, reading->heading), "this is the heading");
    return help_save(reading->error);
}

// Shortens a word that has run into the next, such as "SYS0-31", to its link.
static bool read_link(struct word *word, uint8_t *link)
{
    if (link_parse(word->start, word->length, link))
        return true;
    for (size_t length = 3; length <= 4 && length < word->length; length++) {
        if (link_parse(word->start, length, link) && *link < LINK_NVLINK) {
            word->length = length;
            return true;
        }
    }
    return false;
}

static bool fail_cell(const struct reading *reading, struct word label, struct word cell,
                      size_t column)
{
    struct error *error = reading->error;
    if (is_peer_status(cell)) {
        error_at(error, place_of(reading, cell),
                 "this is the peer-to-peer matrix of `topo -p2p`, which does not show the links");
        return error_help(error, "run: nvidia-smi topo -m");
    }
    if (cell.length && isalpha((unsigned char)*cell.start) && !word_is(cell, "N/A")) {
        error_at(error, place_of(reading, cell), "\"%.*s\" is not a link",
                 (int)MIN(cell.length, 40), cell.start);
        return error_help(error, "the links are X, NV#, PIX, PXB, PHB, NODE and SYS");
    }
    error_at(error, place_of(reading, label), "this row is cut off: it has %zu of %zu links",
             column, reading->labels.count);
    return help_save(error);
}

static bool check_cell(const struct reading *reading, size_t row, size_t column, struct word cell)
{
    size_t count = reading->labels.count, mirror = column * count + row;
    uint8_t link = reading->links[row * count + column];
    if ((link == LINK_SELF) != (row == column))
        return error_at(reading->error, place_of(reading, cell),
                        "X belongs where a device meets itself, and nowhere else");
    if (column >= row || column >= reading->gpu_count || link == reading->links[mirror])
        return true;
    struct word from = reading->labels.items[row], to = reading->labels.items[column];
    error_at(reading->error, place_of(reading, cell),
             "the matrix is not symmetric: %.*s to %.*s is %s", (int)from.length, from.start,
             (int)to.length, to.start, link_text(reading->arena, link));
    return error_other(reading->error, place_of(reading, word_at(reading->cells[mirror])),
                       "but the other way it is %s",
                       link_text(reading->arena, reading->links[mirror]));
}

// Empty cells leave no trace, so in a short row only a list is sure to be the CPUs.
static bool read_affinities(const struct reading *reading, struct word word, struct gpu *gpu)
{
    struct arena scratch = {0};
    struct number_list values[3] = {{0}};
    size_t count = 0;
    for (; word.length; word = word_after(word), count++) {
        if (count < reading->affinity_columns &&
            (word_is(word, "N/A") ||
             number_list_parse(&scratch, word.start, word.length, &values[count])))
            continue;
        arena_free(&scratch);
        error_at(reading->error, place_of(reading, word), "%s",
                 count == reading->affinity_columns || is_link(word)
                     ? "this row has more columns than the heading"
                     : "an affinity is a list such as 0-31,64-95, or N/A");
        return help_save(reading->error);
    }
    bool placed = count == reading->affinity_columns || values[0].count > 1;
    if (placed && reading->has_cpus && values[0].count)
        gpu->cpu_affinity = hostlist_fold_numbers(reading->arena, values[0].items, values[0].count);
    if (placed && reading->has_numa && values[reading->has_cpus].count == 1)
        gpu->numa = (int32_t)values[reading->has_cpus].items[0];
    arena_free(&scratch);
    return true;
}

static bool read_rows(struct reading *reading, struct gpu *gpus)
{
    size_t count = reading->labels.count;
    reading->links = arena_alloc(reading->arena, count, count);
    reading->cells = NEW_ARRAY(reading->arena, const char *, count *count);
    for (size_t row = 0; row < count; row++) {
        struct word label = reading->labels.items[row], cell = word_after(label);
        for (size_t column = 0; column < count; column++, cell = word_after(cell)) {
            reading->cells[row * count + column] = cell.start;
            if (!read_link(&cell, &reading->links[row * count + column]))
                return fail_cell(reading, label, cell, column);
            if (!check_cell(reading, row, column, cell))
                return false;
        }
        if (row < reading->gpu_count && !read_affinities(reading, cell, &gpus[row]))
            return false;
    }
    return true;
}

static bool is_heading(struct word word)
{
    if (!is_numbered(word, "GPU") || memchr(word.start, ':', word.length))
        return false;
    struct word next = word_after(word);
    return !is_link(next) && !is_peer_status(next);
}

// Reads the legends, which name the NICs and show whether NVLink was looked for. Returns their end.
static const char *read_legends(const struct reading *reading, struct strings *nics,
                                bool *pcie_only)
{
    const struct word *labels = reading->labels.items + reading->gpu_count;
    for (size_t i = 0; i < reading->labels.count - reading->gpu_count; i++)
        LIST_ADD(reading->arena, nics,
                 is_numbered(labels[i], "NIC")
                     ? NULL
                     : text_copy(reading->arena, labels[i].start, labels[i].length));
    bool explains_pcie = false, explains_nvlink = false;
    struct word word = next_label(reading->labels.items[reading->labels.count - 1].start);
    for (; word.length && !is_heading(word); word = next_label(word.start)) {
        explains_pcie |= word_is(word, "PIX");
        explains_nvlink |= word_is(word, "NV#");
        struct word name = word_after(word);
        size_t nic = is_numbered(word, "NIC") ? strtoul(word.start + 3, NULL, 10) : SIZE_MAX;
        if (nic < nics->count && name.length && word.start[word.length - 1] == ':')
            nics->items[nic] = text_copy(reading->arena, name.start, name.length);
    }
    *pcie_only = explains_pcie && !explains_nvlink;
    return word.start;
}

static const char *read_matrix(struct reading *reading, struct smi_matrix *matrix)
{
    if (!read_labels(reading))
        return NULL;
    size_t gpus = reading->gpu_count, count = reading->labels.count;
    struct gpu_set *set = gpu_set_new(reading->arena, reading->gpu_count);
    if (!read_rows(reading, set->gpus))
        return NULL;
    struct strings nics = {0};
    const char *end = read_legends(reading, &nics, &matrix->pcie_only);
    uint8_t *links = arena_alloc(reading->arena, gpus, gpus);
    uint8_t *nic_links = arena_alloc(reading->arena, gpus * nics.count, 1);
    for (size_t row = 0; row < gpus; row++) {
        memcpy(links + row * gpus, reading->links + row * count, gpus);
        memcpy(nic_links + row * nics.count, reading->links + row * count + gpus, nics.count);
    }
    import_choose_nics(set->gpus, set->count, &nics, nic_links);
    set->links = links;
    gpu_set_finish(set);
    matrix->gpus = set;
    matrix->pcie_only &= set->best_link < LINK_NVLINK;
    return end;
}

bool smi_matrix_read(struct arena *arena, const struct source *source, const char *text,
                     struct smi_matrix *matrix, struct error *error)
{
    for (const char *line = text; *line;) {
        struct reading reading = {arena, source, text, error, .heading = word_at(line)};
        struct word next = word_after(reading.heading);
        if (is_numbered(reading.heading, "GPU") && is_link(next)) {
            error_at(error, place_of(&reading, reading.heading),
                     "the matrix is cut off: this row has no heading above it");
            return help_save(error);
        }
        if (!is_heading(reading.heading)) {
            line = line_after(line);
            continue;
        }
        struct smi_matrix found = {.place = place_of(&reading, reading.heading)};
        if (!(line = read_matrix(&reading, &found)))
            return false;
        if (matrix->gpus) {
            error_at(error, found.place,
                     "this is a second matrix, and one import describes one host");
            error_other(error, matrix->place, "this is the first");
            return error_help(error, "import each by itself, with its own --hosts, and --into");
        }
        *matrix = found;
    }
    return true;
}
