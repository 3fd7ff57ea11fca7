#include "report/pairs.h"

#include <ctype.h>
#include <math.h>

#include "base/hostlist.h"
#include "base/units.h"
#include "report/escape.h"
#include "report/rows.h"

// From worst to best.
static const struct {
    enum pair_verdict verdict;
    enum style style;
    const char *word, *phrase;
} verdicts[] = {
    {PAIRED_FAILED, STYLE_BAD, "failed", "the test fails with"},
    {PAIRED_SLOW, STYLE_BAD, "slow", "the test is slow with"},
    {PAIRED_UNREACHABLE, STYLE_BAD, "unreachable", "no test could start on"},
    {PAIRED_UNKNOWN, STYLE_WARNING, "unknown", "cannot tell about"},
    {PAIRED_UNTESTED, STYLE_DIM, "untested", "not tested:"},
    {PAIRED_GOOD, STYLE_GOOD, "passed", NULL},
};

static const char *figure_text(struct arena *arena, bool is_bandwidth, double figure)
{
    return is_bandwidth ? text_format(arena, "%s GB/s", units_real(arena, figure, 3))
                        : text_format(arena, "%.2f s", figure);
}

static const char *test_text(struct arena *arena, const struct pair_test *test)
{
    if (test->failure)
        return test->failure;
    const char *own = figure_text(arena, test->bandwidth >= 0,
                                  test->bandwidth >= 0 ? test->bandwidth : test->seconds);
    return test->result == PAIR_SLOW
               ? text_format(arena, "%s, where %s is usual", own,
                             figure_text(arena, test->bandwidth >= 0, test->usual))
           : test->usual < 0 ? text_format(arena, "%s, with no pair to compare", own)
                             : own;
}

const char *pairs_evidence(struct arena *arena, const struct pair_search *search, uint32_t host)
{
    const struct paired_host *own = &search->hosts.items[host];
    struct strings parts = {0};
    if (own->why_left_out)
        LIST_ADD(arena, &parts, own->why_left_out);
    for (uint32_t i = 0; i < own->test_count; i++) {
        const struct pair_test *test = &search->tests.items[own->tests[i]];
        LIST_ADD(arena, &parts,
                 text_format(arena, "with %s: %s",
                             search->hosts.items[pair_test_partner(test, host)].name,
                             test_text(arena, test)));
    }
    return parts.count ? text_join(arena, &parts, "; ") : "no good host was free to test it with";
}

// NULL if there are none.
static const char *hosts_with(struct arena *arena, const struct pair_search *search,
                              enum pair_verdict verdict)
{
    struct strings names = {0};
    LIST_EACH (host, &search->hosts)
        if (host->verdict == verdict)
            LIST_ADD(arena, &names, host->name);
    return names.count ? hostlist_fold(arena, names.items, names.count) : NULL;
}

// Bad tests that are neither host's fault: a passing trouble, or a fault on the path between them.
static void add_unexplained(struct arena *arena, const struct pair_search *search,
                            struct strings *parts)
{
    enum { MOST_NAMED = 3 };
    size_t count = 0;
    LIST_EACH (test, &search->tests) {
        const struct paired_host *a = &search->hosts.items[test->hosts[0]];
        const struct paired_host *b = &search->hosts.items[test->hosts[1]];
        if (test->result != PAIR_PASSED && a->verdict == PAIRED_GOOD && b->verdict == PAIRED_GOOD &&
            count++ < MOST_NAMED)
            LIST_ADD(arena, parts,
                     text_format(arena, "%s and %s %s together, but passed with others", a->name,
                                 b->name, test->failure ? "failed" : "were slow"));
    }
    if (count > MOST_NAMED)
        LIST_ADD(arena, parts, text_format(arena, "so did %zu more", count - MOST_NAMED));
}

const char *pairs_conclusion(struct arena *arena, const struct pair_search *search)
{
    size_t good = pair_search_count(search, PAIRED_GOOD);
    bool none_passed = search->tests.count > 0;
    LIST_EACH (test, &search->tests)
        none_passed &= test->result == PAIR_FAILED;
    struct strings parts = {0};
    for (size_t i = 0; verdicts[i].phrase; i++) {
        const char *hosts = hosts_with(arena, search, verdicts[i].verdict);
        if (none_passed && verdicts[i].verdict == PAIRED_UNKNOWN)
            LIST_ADD(arena, &parts,
                     search->tests.count == 1
                         ? "cannot tell which of two hosts is at fault, or whether the command is"
                         : "cannot tell: the test failed on every pair, so look at the command, "
                           "or at what the hosts share");
        else if (hosts)
            LIST_ADD(arena, &parts, text_format(arena, "%s %s", verdicts[i].phrase, hosts));
    }
    LIST_ADD(arena, &parts,
             text_format(arena, "%s host%s passed, in %u round%s", units_count(arena, good),
                         text_plural(good), search->rounds, text_plural(search->rounds)));
    add_unexplained(arena, search, &parts);
    return text_join(arena, &parts, "; ");
}

static void add_row(struct arena *arena, struct rows *rows, const struct pair_search *search,
                    uint32_t host, struct output_cell result)
{
    const struct paired_host *own = &search->hosts.items[host];
    double bandwidth = -1, seconds = -1;
    for (uint32_t i = 0; i < own->test_count; i++) {
        const struct pair_test *test = &search->tests.items[own->tests[i]];
        if (test->failure)
            continue;
        bandwidth = MAX(bandwidth, test->bandwidth);
        seconds = seconds < 0 ? test->seconds : MIN(seconds, test->seconds);
    }
    const char *best =
        seconds < 0 ? NULL
                    : figure_text(arena, bandwidth >= 0, bandwidth >= 0 ? bandwidth : seconds);
    rows_add(rows,
             (struct output_cell[]){
                 cell_text(own->name), result, bandwidth < 0 ? cell_null() : cell_real(bandwidth),
                 seconds < 0 ? cell_null() : cell_real(round(seconds * 1000) / 1000),
                 cell_text(pairs_evidence(arena, search, host)), cell_text(best)});
}

// A table would cut it short.
static void write_evidence(struct arena *arena, const struct terminal *terminal,
                           const struct pair_search *search)
{
    enum { MOST_HOSTS = 6 };
    size_t count = 0;
    for (size_t i = 0; verdicts[i].verdict != PAIRED_GOOD; i++)
        for (uint32_t host = 0; host < search->hosts.count && count < MOST_HOSTS; host++)
            if (search->hosts.items[host].verdict == verdicts[i].verdict)
                terminal_print(terminal, STYLE_PLAIN, "%s%s: %s\n", count++ ? "" : "\n",
                               search->hosts.items[host].name,
                               escape_terminal(arena, pairs_evidence(arena, search, host)));
}

void report_pairs(struct arena *arena, const struct terminal *terminal, enum form form,
                  const struct pair_search *search)
{
    static const struct column columns[] = {
        {.name = "host"},
        {.name = "result"},
        {.name = "bandwidth", .use = COLUMN_DATA_ONLY},
        {.name = "seconds", .use = COLUMN_DATA_ONLY},
        {.name = "evidence", .use = COLUMN_DATA_ONLY},
        {.name = "best", .use = COLUMN_TABLE_ONLY, .right = true},
        {0}};
    struct rows *rows = rows_begin(arena, terminal, form, &(struct sheet){.columns = columns});
    for (size_t i = 0; i < COUNT_OF(verdicts); i++)
        for (uint32_t host = 0; host < search->hosts.count; host++)
            if (search->hosts.items[host].verdict == verdicts[i].verdict)
                add_row(arena, rows, search, host,
                        cell_styled(cell_text(verdicts[i].word), verdicts[i].style));
    rows_end(rows);
    if (form != FORM_TABLE)
        return;
    write_evidence(arena, terminal, search);
    const char *conclusion = pairs_conclusion(arena, search);
    terminal_print(terminal, STYLE_BOLD, "\n%c%s.\n", toupper(conclusion[0]), conclusion + 1);
}
