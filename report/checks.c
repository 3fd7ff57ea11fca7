#include "report/checks.h"

#include "base/units.h"
#include "report/escape.h"
#include "report/rows.h"

// From worst to best.
enum check_rating { FAILED, SLOW, BUSY, UNCHECKED, PASSED, RATINGS };

static const struct {
    const char *word;
    enum style style;
} ratings[] = {{"failed", STYLE_BAD},
               {"slow", STYLE_WARNING},
               {"busy", STYLE_WARNING},
               {"unchecked", STYLE_DIM},
               {"passed", STYLE_GOOD}};

static const enum check_rating verdicts[] = {[VERDICT_UNCHECKED] = UNCHECKED,
                                             [VERDICT_PASSED] = PASSED,
                                             [VERDICT_FAILED] = FAILED,
                                             [VERDICT_BUSY] = BUSY};

static enum check_rating rating_of(const struct device_check *check)
{
    bool slow = check->verdict == VERDICT_PASSED && check_find(check, NULL, "slow");
    return slow ? SLOW : verdicts[check->verdict];
}

static void write_findings(struct arena *arena, const struct terminal *terminal, enum form form,
                           const struct device_checks *checks)
{
    static const struct column columns[] = {{.name = "host"},   {.name = "physical"},
                                            {.name = "uuid"},   {.name = "verdict"},
                                            {.name = "test"},   {.name = "result"},
                                            {.name = "value"},  {.name = "unit"},
                                            {.name = "detail"}, {0}};
    struct rows *rows = rows_begin(arena, terminal, form, &(struct sheet){.columns = columns});
    LIST_EACH (check, checks)
        LIST_EACH (finding, &check->findings)
            rows_add(rows, (struct output_cell[]){
                               cell_text(check->device.host),
                               cell_integer_unless(check->device.physical, NO_GPU),
                               cell_text(check->device.uuid),
                               cell_text(verdict_name(check->verdict)),
                               cell_text(finding->test),
                               cell_text(finding->result),
                               finding->unit ? cell_real(finding->value) : cell_null(),
                               cell_text(finding->unit),
                               cell_text(finding->detail),
                           });
    rows_end(rows);
}

// The test's lowest figure, or NULL.
static const struct finding *figure(const struct device_check *check, const char *test)
{
    const struct finding *lowest = NULL;
    LIST_EACH (finding, &check->findings)
        if (text_equal(finding->test, test) && finding->unit &&
            (!lowest || finding->value < lowest->value))
            lowest = finding;
    return lowest;
}

static struct output_cell rate_cell(struct arena *arena, const struct finding *finding)
{
    if (!finding)
        return cell_null();
    const char *text = text_format(
        arena, "%s %s", units_count(arena, (uint64_t)(finding->value + 0.5)), finding->unit);
    return cell_styled(cell_text(text),
                       text_equal(finding->result, "slow") ? STYLE_WARNING : STYLE_PLAIN);
}

struct rated_checks {
    LIST(const struct device_check *) checks, hosts;
    size_t counts[RATINGS], drained;
};

static void write_devices(struct arena *arena, const struct terminal *terminal,
                          const struct rated_checks *rated)
{
    static const struct column columns[] = {{.name = "device"},
                                            {.name = "result"},
                                            {.name = "tested", .right = true},
                                            {.name = "memory", .right = true},
                                            {.name = "clock", .right = true, .dispensable = true},
                                            {.name = "from host", .right = true},
                                            {.name = "to host", .right = true},
                                            {.name = "to peers", .right = true},
                                            {0}};
    struct rows *rows =
        rows_begin(arena, terminal, FORM_TABLE, &(struct sheet){.columns = columns});
    for (size_t i = 0; i < rated->checks.count; i++) {
        const struct device_check *check = rated->checks.items[i];
        const struct finding *tested = figure(check, "memory"),
                             *nvlink = figure(check, "nvlink-copy");
        enum check_rating rating = rating_of(check);
        rows_add(rows, (struct output_cell[]){
                           cell_text(check_subject(arena, check)),
                           cell_styled(cell_text(ratings[rating].word), ratings[rating].style),
                           cell_text(tested ? units_size(arena, (uint64_t)tested->value) : NULL),
                           rate_cell(arena, figure(check, "memory-bandwidth")),
                           rate_cell(arena, figure(check, "clock")),
                           rate_cell(arena, figure(check, "copy-from-host")),
                           rate_cell(arena, figure(check, "copy-to-host")),
                           rate_cell(arena, nvlink ? nvlink : figure(check, "peer-copy")),
                       });
    }
    rows_end(rows);
}

// Those that are down come first.
static void write_ports(struct arena *arena, const struct terminal *terminal,
                        const struct rated_checks *rated)
{
    static const struct column columns[] = {
        {.name = "host"}, {.name = "network port"}, {.name = "rate", .right = true}, {0}};
    struct rows *rows = NULL;
    for (int live = 0; live < 2; live++) {
        LIST_EACH (host, &rated->hosts) {
            LIST_EACH (port, &(*host)->findings) {
                if (!text_equal(port->test, TEST_PORT) ||
                    text_equal(port->result, "passed") != live)
                    continue;
                if (!rows) {
                    terminal_write(terminal, STYLE_PLAIN, "\n");
                    rows = rows_begin(arena, terminal, FORM_TABLE,
                                      &(struct sheet){.columns = columns});
                }
                rows_add(rows,
                         (struct output_cell[]){cell_text((*host)->device.host),
                                                cell_styled(cell_text(port->detail),
                                                            live ? STYLE_PLAIN : STYLE_WARNING),
                                                rate_cell(arena, port->unit ? port : NULL)});
            }
        }
    }
    if (rows)
        rows_end(rows);
}

static void write_notes_of(struct arena *arena, const struct terminal *terminal,
                           const struct device_check *check, size_t *lines)
{
    LIST_EACH (finding, &check->findings) {
        if (text_equal(finding->result, "passed") || text_equal(finding->test, TEST_PORT) ||
            (*lines)++ >= ROWS_SCREEN)
            continue;
        const char *line =
            text_format(arena, "%s %s (%s): %s", check_subject(arena, check), finding->result,
                        finding->test, finding->detail ? finding->detail : "");
        terminal_print(terminal, STYLE_PLAIN, "%s%s\n", *lines == 1 ? "\n" : "",
                       escape_terminal(arena, line));
    }
}

static void write_notes(struct arena *arena, const struct terminal *terminal,
                        const struct rated_checks *rated)
{
    size_t lines = 0;
    LIST_EACH (host, &rated->hosts)
        write_notes_of(arena, terminal, *host, &lines);
    LIST_EACH (check, &rated->checks)
        write_notes_of(arena, terminal, *check, &lines);
    if (lines > ROWS_SCREEN)
        terminal_print(terminal, STYLE_DIM, "… and %zu more\n", lines - ROWS_SCREEN);
}

static void write_totals(struct arena *arena, const struct terminal *terminal,
                         const struct rated_checks *rated)
{
    struct strings parts = {0};
    for (int rating = 0; rating < RATINGS; rating++)
        if (rated->counts[rating] > 0)
            LIST_ADD(arena, &parts,
                     text_format(arena, "%s %s", units_count(arena, rated->counts[rating]),
                                 rating == SLOW ? "passed but slow" : ratings[rating].word));
    terminal_print(terminal, rated->counts[FAILED] ? STYLE_BAD : STYLE_BOLD, "\n%s.",
                   text_join(arena, &parts, ", "));
    terminal_write(terminal, STYLE_PLAIN,
                   !rated->counts[FAILED] ? "\n"
                   : !rated->drained      ? " No GPU is drained for its host's fault.\n"
                   : rated->drained < rated->counts[FAILED]
                       ? " What failed by its own fault is drained, until `dpengine resume`.\n"
                       : " What failed is drained, until `dpengine resume`.\n");
}

void report_checks(struct arena *arena, const struct terminal *terminal, enum form form,
                   const struct device_checks *checks)
{
    if (form != FORM_TABLE) {
        write_findings(arena, terminal, form, checks);
        return;
    }
    struct rated_checks rated = {0};
    for (enum check_rating rating = 0; rating < RATINGS; rating++) {
        LIST_EACH (check, checks) {
            if (check->verdict == VERDICT_HOST || rating_of(check) != rating)
                continue;
            LIST_ADD(arena, &rated.checks, check);
            rated.counts[rating]++;
            rated.drained += check->drained;
        }
    }
    LIST_EACH (check, checks)
        if (check->verdict == VERDICT_HOST)
            LIST_ADD(arena, &rated.hosts, check);
    write_devices(arena, terminal, &rated);
    write_ports(arena, terminal, &rated);
    write_notes(arena, terminal, &rated);
    write_totals(arena, terminal, &rated);
}
