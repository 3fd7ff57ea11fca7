#include "cli/manual.h"

#include <ctype.h>
#include <string.h>

#include "cli/commands.h"
#include "cli/help.h"

struct manual_term {
    const char *name, *meaning;
};

static const char introduction[] =
    "dpengine gives every rank of a job a device, tests those devices, and records the placement "
    "so that nobody else gets them. `dpengine COMMAND --help` prints a command's part of this page."
    "\n\n"
    "Results go to standard output, and everything else to standard error. A FILE of `-` is "
    "standard "
    "input. A REF is a placement's id, or a name, which means your newest placement of that name.";

static const struct manual_term exit_statuses[] = {
    {"0", "The command succeeded."},
    {"1", "The store, the GPU driver or writing the output failed."},
    {"2",
     "The command line or a file is wrong, a request contradicts itself, or a REF is unknown."},
    {"3", "No plan was found."},
    {"4", "A device failed its check, and nothing could take its place."},
    {"125",
     "`run` itself failed. Otherwise `run` exits with the status of the first task to fail."},
    {0},
};

static const struct manual_term variables[] = {
    {"DPENGINE_DB",
     "The store's file, unless `--db` names one. Without either it is "
     "`/var/lib/dpengine/placements.db` "
     "where an administrator has made that folder, and otherwise "
     "`$XDG_STATE_HOME/dpengine/placements.db`, which is under `~/.local/state` by default."},
    {"DPENGINE_SITE", "A folder to use in place of `/var/lib/dpengine`, for the site's store, "
                      "`limits.yaml` and `cluster.yaml`."},
    {"DPENGINE_CLAIMS_DIR",
     "The folder for the files that keep this machine's GPUs from users of other "
     "stores. By default runs' leases are in `/dev/shm`, and the markers of held plans and drains "
     "in `/var/tmp`."},
    {"DPENGINE_GPU_TIMEOUT", "How long the GPU driver may take to answer, such as `2m`. The "
                             "default is 15 seconds, or a minute while it starts."},
    {"DPENGINE_FSROOT",
     "In a container, the folder under which the host's `/sys`, `/dev` and `/proc` are mounted."},
    {"DPENGINE_DEBUG", "If it is `1`, `plan` and `run` print each strategy that the solver tried, "
                       "and the one that won, on standard error."},
    {"DPENGINE_HOST_TIMEOUT",
     "How long another host may take to answer, such as `5m`. The default is a minute."},
    {"CUDA_VISIBLE_DEVICES", "Which of this machine's GPUs may be used, and in which order."},
    {"CUDA_DEVICE_ORDER", "What the indices in `CUDA_VISIBLE_DEVICES` mean, as it does for CUDA."},
    {"SLURM_JOB_ID", "Inside a Slurm allocation, the default cluster is that allocation, and "
                     "names and holds belong to it."},
    {"NO_COLOR", "Turns colour off. Colour is only ever used on a terminal."},
    {0},
};

// The parts that a page is made of, in one markup language.
struct markup {
    void (*heading)(FILE *out, int depth, const char *text);
    void (*prose)(FILE *out, const char *text);
    void (*code)(FILE *out, struct strings lines);
    void (*terms)(FILE *out, const char *title, const struct manual_term *terms);
};

static void print_command(struct arena *arena, FILE *out, const struct markup *markup,
                          const struct command *command)
{
    markup->heading(out, 2, command->name);
    struct strings usage = {0}, lines = {0};
    LIST_ADD(arena, &usage, help_usage(arena, command));
    markup->code(out, usage);
    markup->prose(out, command->description);

    LIST(struct manual_term) terms = {0};
    for (const struct option_spec *option = command_options(command); option->name; option++)
        LIST_ADD(arena, &terms,
                 (struct manual_term){help_option_form(arena, option), option->help});
    LIST_ADD(arena, &terms, (struct manual_term){0});
    if (terms.count > 1)
        markup->terms(out, "Option", terms.items);

    struct help_examples examples = help_examples(arena, command);
    LIST_EACH (example, &examples) {
        if (example->purpose)
            LIST_ADD(arena, &lines, text_format(arena, "# %s", example->purpose));
        LIST_ADD(arena, &lines, example->line);
    }
    markup->code(out, lines);
}

static void print_reference(struct arena *arena, FILE *out, const struct markup *markup)
{
    markup->prose(out, introduction);
    markup->heading(out, 1, "Commands");
    struct commands commands = commands_for_users(arena);
    struct manual_term *summaries = NEW_ARRAY(arena, struct manual_term, commands.count + 1);
    for (size_t i = 0; i < commands.count; i++)
        summaries[i] = (struct manual_term){commands.items[i]->name, commands.items[i]->summary};
    markup->terms(out, "Command", summaries);
    LIST_EACH (command, &commands)
        print_command(arena, out, markup, *command);

    markup->heading(out, 1, "Exit status");
    markup->terms(out, "Status", exit_statuses);
    markup->heading(out, 1, "Environment");
    markup->terms(out, "Variable", variables);
}

// Ends the line too. What is between backquotes is bold.
static void roff_text(FILE *out, const char *text)
{
    fputs("\\&", out);
    for (bool bold = false; *text; text++) {
        if (*text == '`') {
            bold = !bold;
            fputs(bold ? "\\fB" : "\\fR", out);
        } else if (*text == '\n' && text[1]) {
            fputs(text[1] == '\n' ? "\n.PP" : "\n\\&", out);
        } else if (strchr("-\\'~^", *text)) {
            static const char *const glyphs[] = {
                ['-'] = "\\-", ['\\'] = "\\e", ['\''] = "\\(aq", ['~'] = "\\(ti", ['^'] = "\\(ha"};
            fputs(glyphs[(int)*text], out);
        } else if (*text != '\n') {
            fputc(*text, out);
        }
    }
    fputc('\n', out);
}

static void roff_heading(FILE *out, int depth, const char *text)
{
    fputs(depth == 1 ? ".SH " : ".SS ", out);
    for (; *text; text++)
        fputc(depth == 1 ? toupper(*text) : *text, out);
    fputc('\n', out);
}

static void roff_prose(FILE *out, const char *text)
{
    fputs(".PP\n", out);
    roff_text(out, text);
}

static void roff_code(FILE *out, struct strings lines)
{
    fputs(".PP\n.EX\n", out);
    LIST_EACH (line, &lines)
        roff_text(out, *line);
    fputs(".EE\n", out);
}

static void roff_terms(FILE *out, const char *title, const struct manual_term *terms)
{
    (void)title;
    for (; terms->name; terms++) {
        fputs(".TP\n.B\n", out);
        roff_text(out, terms->name);
        roff_text(out, terms->meaning);
    }
}

void manual_print_man_page(struct arena *arena, FILE *out)
{
    fputs(".TH DPENGINE 1 \"\" \"dpengine " DPENGINE_VERSION "\"\n.nh\n.ad l\n"
          ".SH NAME\ndpengine \\- " PROGRAM_SUMMARY "\n"
          ".SH SYNOPSIS\n.B dpengine\n.I COMMAND\n[options] [arguments]\n"
          ".SH DESCRIPTION\n",
          out);
    print_reference(arena, out, &(struct markup){roff_heading, roff_prose, roff_code, roff_terms});
    roff_heading(out, 1, "Files");
    roff_terms(out, NULL,
               (const struct manual_term[]){
                   {"share/dpengine/samples", "Requests and clusters to start from."},
                   {"share/dpengine/schemas", "JSON Schemas of both kinds of file, for editors."},
                   {"share/doc/dpengine", "The manual, with the keys of requests and clusters."},
                   {0},
               });
    roff_prose(out, "These are under the prefix that dpengine was installed to.");
}

static void markdown_heading(FILE *out, int depth, const char *text)
{
    fprintf(out, "\n%.*s %s\n", depth + 1, "###", text);
}

static void markdown_prose(FILE *out, const char *text)
{
    fprintf(out, "\n%s\n", text);
}

static void markdown_code(FILE *out, struct strings lines)
{
    fputs("\n```sh\n", out);
    LIST_EACH (line, &lines)
        fprintf(out, "%s\n", *line);
    fputs("```\n", out);
}

static void markdown_cell(FILE *out, const char *text)
{
    for (; *text; text++)
        fprintf(out, *text == '|' ? "\\%c" : "%c", *text);
}

static void markdown_terms(FILE *out, const char *title, const struct manual_term *terms)
{
    fprintf(out, "\n| %s | Meaning |\n|---|---|\n", title);
    for (; terms->name; terms++) {
        fputs("| `", out);
        markdown_cell(out, terms->name);
        fputs("` | ", out);
        markdown_cell(out, terms->meaning);
        fputs(" |\n", out);
    }
}

void manual_print_markdown(struct arena *arena, FILE *out)
{
    fputs("<!-- `make docs/commands.md` writes this page from the tables in cli/. -->\n"
          "# The command line\n",
          out);
    struct markup markdown = {markdown_heading, markdown_prose, markdown_code, markdown_terms};
    print_reference(arena, out, &markdown);
}
