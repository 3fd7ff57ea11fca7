#include "engine/secrets.h"

#include <ctype.h>
#include <string.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-."
#define WORD_CHARACTERS "abcdefghijklmnopqrstuvwxyz_."
#define SPACES " \t\r\n"

enum { SHORTEST_TOKEN = 20, SHORTEST_RANDOM_RUN = 16, LONGEST_TOKEN_ID = 6, LONGEST_LOOK = 256 };

struct span {
    const char *start, *end;
};

static bool span_is(struct span span, const char *word)
{
    size_t length = span.end - span.start;
    return strlen(word) == length && strncasecmp(span.start, word, length) == 0;
}

static bool span_is_any(struct span span, const char *const *words)
{
    while (*words && !span_is(span, *words))
        words++;
    return *words;
}

static bool span_ends_with_any(struct span span, const char *const *words)
{
    for (; *words; words++)
        if (strlen(*words) <= (size_t)(span.end - span.start) &&
            span_is((struct span){span.end - strlen(*words), span.end}, *words))
            return true;
    return false;
}

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

// Takes the last word off a name such as HF_TOKEN_2, --api-key or clientSecret.
static struct span take_last_word(struct span *name)
{
    while (name->end > name->start && !isalpha((unsigned char)name->end[-1]))
        name->end--;
    struct span word = {name->end, name->end};
    while (word.start > name->start && isalpha((unsigned char)word.start[-1]) &&
           !(word.start < word.end && isupper((unsigned char)*word.start) &&
             islower((unsigned char)word.start[-1])))
        word.start--;
    name->end = word.start;
    return word;
}

static bool span_has(struct span span, int (*is_of_class)(int))
{
    while (span.start < span.end && !is_of_class((unsigned char)*span.start))
        span.start++;
    return span.start < span.end;
}

static bool span_contains_any(struct span span, const char *const *words)
{
    char text[LONGEST_LOOK];
    size_t length = MIN((size_t)(span.end - span.start), sizeof text - 1);
    memcpy(text, span.start, length);
    text[length] = '\0';
    while (*words && !strcasestr(text, *words))
        words++;
    return *words;
}

// The values that a name makes secrets of.
enum secret_values {
    SECRET_NONE,
    SECRET_IF_RANDOM,   // --token_backup, --key-file
    SECRET_UNLESS_WORD, // --caption_key, --start_token_id
    SECRET_UNLESS_FLAG, // --api-key, HF_TOKEN
    SECRET_ALL,         // env NAME=VALUE
};

// The last word counts most. Language models and data sets have tokens and keys of their own, which
// the word before or the value gives away.
static enum secret_values values_of_name(struct span name)
{
    struct span rest = name, last = take_last_word(&rest);
    bool is_id = span_is(last, "id");
    if (is_id || span_is_any(last, WORDS("base", "value", "read", "write", "prod", "dev")))
        last = take_last_word(&rest);
    struct span before = take_last_word(&rest);
    if (span_is(before, "no"))
        return SECRET_NONE;
    if (span_ends_with_any(last, WORDS("password", "passwd", "passphrase", "secret", "apikey",
                                       "accesskey", "secretkey", "apitoken", "authtoken",
                                       "accesstoken", "hftoken")) ||
        span_is_any(last, WORDS("pass", "pw", "pat", "auth", "authorization", "cookie",
                                "credential", "credentials", "creds", "dsn")) ||
        (span_is(last, "pwd") && before.start < before.end) ||
        (span_is(last, "keys") && span_is(before, "api")))
        return SECRET_UNLESS_FLAG;
    if (!span_is_any(last, WORDS("token", "key")) ||
        span_is_any(before, WORDS("bos", "eos", "eod", "pad", "unk", "sep", "cls", "mask", "stop",
                                  "image", "special", "max", "per", "next", "input", "output",
                                  "label", "text", "prompt", "chosen", "rejected", "json", "sort",
                                  "metric", "cache", "public")))
        return span_is_any(last, WORDS("sig", "signature")) ||
                       (span_contains_any(name,
                                          WORDS("token", "key", "secret", "passw", "webhook")) &&
                        !span_contains_any(name, WORDS("tokeniz", "cache", "public")))
                   ? SECRET_IF_RANDOM
                   : SECRET_NONE;
    bool is_credential = span_is_any(
        before, WORDS("", "api", "access", "secret", "auth", "private", "admin", "master",
                      "license", "encryption", "signing", "session", "bearer", "client", "app",
                      "hf", "huggingface", "hub", "wandb", "openai", "github", "notebook",
                      "jupyter", "service", "server", "user", "bot"));
    return !span_has(name, islower) || (is_credential && !is_id) ? SECRET_UNLESS_FLAG
                                                                 : SECRET_UNLESS_WORD;
}

// Names such as hf_checkpoint_directory have no long run of letters and digits.
static bool looks_random(struct span value)
{
    size_t run = 0;
    for (const char *at = value.start; at < value.end && run < SHORTEST_RANDOM_RUN; at++)
        run = isalnum((unsigned char)*at) ? run + 1 : 0;
    return run == SHORTEST_RANDOM_RUN;
}

static bool is_issued_token(struct span word)
{
    static const char *const prefixes[] = {
        "hf_",    "sk-", "sk_",  "ghp_", "gho_", "ghs_",   "ghu_",      "github_pat_",
        "glpat-", "xox", "AKIA", "ASIA", "AIza", "nvapi-", "wandb_v1_", "eyJ"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncmp(word.start, prefixes[i], strlen(prefixes[i])) == 0)
            return word.end - word.start >= SHORTEST_TOKEN && looks_random(word);
    return false;
}

static bool is_secret_value(enum secret_values values, struct span value)
{
    if (values == SECRET_ALL || values == SECRET_NONE)
        return values == SECRET_ALL;
    while (value.start < value.end && strchr("\"'", *value.start))
        value.start++;
    while (value.start < value.end && strchr("\"',]", value.end[-1]))
        value.end--;
    size_t length = value.end - value.start;
    if (values == SECRET_IF_RANDOM)
        return looks_random(value) && !strchr("/~.", *value.start);
    bool is_number = strspn(value.start, "0123456789") >= length;
    if ((is_number && length <= 2) || span_is_any(value, WORDS("true", "false", "none", "null")))
        return false;
    bool is_word = is_number ? length <= LONGEST_TOKEN_ID
                             : (*value.start == '<' && length < LONGEST_LOOK) ||
                                   strspn(value.start, WORD_CHARACTERS) >= length;
    return values == SECRET_UNLESS_FLAG || !is_word || looks_random(value);
}

// Past `$NAME` or `${NAME}`, or at the start of a `$(command)`, which is searched in its turn.
static bool is_reference(struct span value)
{
    const char *at = value.start + (*value.start == '"');
    if (*at == '`' || (at[0] == '$' && at[1] == '('))
        return true;
    if (*at++ != '$')
        return false;
    while (at < value.end && (isalnum((unsigned char)*at) || strchr("_{}\"", *at)))
        at++;
    return at == value.end;
}

// The shell word at `start`. It may itself be inside quotes, whose end it then stops at.
static struct span value_at(const char *start)
{
    const char *at = start;
    while (*at && !strchr(SPACES ";&|", *at)) {
        if (*at == '`' || (at[0] == '$' && at[1] == '('))
            return (struct span){start, at == start ? at + 1 : at};
        bool is_quote = *at == '"' || *at == '\'';
        if (is_quote && at > start && strchr(SPACES ";&|),}]", at[1]))
            break;
        char quote = *at;
        at += 1 + (*at == '\\' && at[1]);
        if (!is_quote)
            continue;
        while (*at && *at != quote)
            at += 1 + (*at == '\\' && at[1] && quote == '"');
        at += *at == quote;
        if (strchr("),}]", *at))
            break;
    }
    return (struct span){start, at};
}

static const char *skip_spaces(const char *at)
{
    while (*at && (strchr(SPACES, *at) || (at[0] == '\\' && strchr("\r\n", at[1]))))
        at++;
    return at;
}

// Where the value starts in NAME=x, --name x, ["--name", "x"], "name": "x" or Authorization: Bearer
// x; else NULL.
static const char *value_of_name(struct span name)
{
    const char *at = name.end + strspn(name.end, "\\\"']"), *next = at + strspn(at, " \t");
    if (next[0] == '=' && next[1] == '=' && strchr(SPACES, next[2]))
        return NULL;
    if (*at == '=')
        return at + 1;
    if (*next != ':' && *next != '=') {
        next = skip_spaces(at + (*at == ','));
        bool has_value = next > at && strncmp(next + strspn(next, "\"'"), "--", 2) != 0;
        return *name.start == '-' && has_value ? next : NULL;
    }
    next += 1 + strspn(next + 1, " \t");
    struct span scheme = {next, next + strspn(next, NAME_CHARACTERS)};
    return *scheme.end == ' ' && span_is_any(scheme, WORDS("Bearer", "Basic", "Token"))
               ? skip_spaces(scheme.end)
               : next;
}

// In scheme://user:password@host, or a token in the user's place.
static struct span secret_of_url(struct span scheme)
{
    const char *user = scheme.end + strlen("://");
    const char *at = memrchr(user, '@', strcspn(user, "/'\"" SPACES));
    const char *colon = at ? memchr(user, ':', at - user) : NULL;
    if (colon || (at && at - user >= SHORTEST_TOKEN))
        return (struct span){colon ? colon + 1 : user, at};
    return (struct span){0};
}

// Programs that take a password under an option whose name does not say so.
static const struct password_option {
    const char *program, *option, *long_option;
} password_options[] = {{"curl", "-u", "--user"},
                        {"login", "-p", NULL},
                        {"sshpass", "-p", NULL},
                        {"mysql", "-p", NULL},
                        {"redis-cli", "-a", NULL}};

// What the words so far in one command say of the next.
struct secret_scan {
    bool in_env;      // `env NAME=VALUE program`, whose values are withheld as a request's are
    bool in_wandb;    // `wandb login KEY`
    bool value_next;  // the next word that stands alone, and is no option, is a secret
    bool random_next; // so is a random one, as in `aws configure set aws_secret_access_key KEY`
    const struct password_option *password;
};

// Notes a word, and tells which values that it names are secrets.
static enum secret_values take_name(struct secret_scan *scan, struct span name)
{
    bool is_option = *name.start == '-', of_env = scan->in_env && *name.end == '=' && !is_option;
    scan->in_env = span_is(name, "env") ? strchr(SPACES, *name.end) != NULL
                                        : of_env || (scan->in_env && is_option);
    scan->value_next |= scan->in_wandb && span_is(name, "login");
    scan->in_wandb = span_is(name, "wandb");
    const struct password_option *password = scan->password;
    if (password && span_is_any(name, WORDS(password->option, password->long_option))) {
        scan->password = NULL;
        return SECRET_ALL;
    }
    for (size_t i = 0; i < COUNT_OF(password_options); i++)
        if (span_is(name, password_options[i].program))
            scan->password = &password_options[i];
    enum secret_values values = of_env ? SECRET_ALL : values_of_name(name);
    scan->random_next = values == SECRET_UNLESS_FLAG;
    return values;
}

// As in `mysql -pPASSWORD`.
static bool has_password_attached(const struct secret_scan *scan, const char *word)
{
    return scan->password && strncmp(word, scan->password->option, 2) == 0 &&
           !strchr(SPACES, word[2]);
}

// The secret that a word is, or introduces; empty if there is none.
static struct span secret_at(struct secret_scan *scan, struct span word, const char *text,
                             bool is_argument)
{
    bool stands_alone = (word.start == text || strchr(SPACES "\"'=", word.start[-1])) &&
                        *word.start != '-' && *word.end != ':';
    if (stands_alone &&
        (scan->value_next || (scan->random_next && *word.end != '=' && looks_random(word)))) {
        scan->value_next = false;
        return (struct span){word.start, word.end + strcspn(word.end, SPACES "\"';&|)")};
    }
    const char *value = has_password_attached(scan, word.start) ? word.start + 2 : NULL;
    enum secret_values values = take_name(scan, value ? (struct span){word.start, value} : word);
    if (is_issued_token(word))
        return word;
    if (strncmp(word.end, "://", strlen("://")) == 0)
        return secret_of_url(word);
    if (values == SECRET_NONE || !(value = value ? value : value_of_name(word)))
        return (struct span){0};
    // A value that stays is searched in its turn, so finding the end of each would take n^2 steps.
    if (values == SECRET_IF_RANDOM &&
        !is_secret_value(values, (struct span){value, value + strnlen(value, LONGEST_LOOK)}))
        return (struct span){0};
    struct span secret =
        is_argument ? (struct span){value, value + strlen(value)} : value_at(value);
    scan->random_next = false;
    return is_secret_value(values, secret) ? secret : (struct span){0};
}

// In a script a value ends as a shell word does. One that an argument begins with, as in
// `--password=two words`, lasts to the argument's end.
static const char *withhold(struct arena *arena, struct secret_scan *scan, const char *text,
                            bool is_script, struct strings *found)
{
    struct text kept = {.arena = arena};
    const char *copied = text;
    for (const char *at = text; *at;) {
        struct span word = {at, at + strspn(at, NAME_CHARACTERS)};
        if (word.end == at) {
            if (strchr(";&|\n", *at))
                *scan = (struct secret_scan){0};
            scan->value_next &= !strchr("$`", *at);
            at = *at == '\\' && skip_spaces(at) > at ? skip_spaces(at) : at + 1;
            continue;
        }
        bool is_argument = !is_script && at == text;
        struct span secret = secret_at(scan, word, text, is_argument);
        at = word.end;
        if (secret.start == secret.end)
            continue;
        if (!is_argument && is_reference(secret)) {
            at = scan->in_env ? secret.end : at;
            continue;
        }
        if (found)
            LIST_ADD(arena, found, text_copy(arena, secret.start, secret.end - secret.start));
        text_add(&kept, copied, secret.start - copied);
        text_add_string(&kept, WITHHELD);
        copied = at = secret.end;
    }
    if (copied == text)
        return text;
    text_add_string(&kept, copied);
    return text_string(&kept);
}

const char *secrets_withhold_in_text(struct arena *arena, const char *text)
{
    return withhold(arena, &(struct secret_scan){0}, text, true, NULL);
}

static struct strings withhold_in_command(struct arena *arena, const struct strings *command,
                                          struct strings *found)
{
    struct strings kept = {0};
    struct secret_scan scan = {0};
    bool is_script = false;
    enum secret_values values = SECRET_NONE; // of the option before
    LIST_EACH (word, command) {
        struct span whole = {*word, *word + strlen(*word)};
        bool is_option = **word == '-' && !(*word)[strspn(*word, NAME_CHARACTERS)] &&
                         !has_password_attached(&scan, *word);
        if (strncmp(*word, "--", 2) != 0 && is_secret_value(values, whole)) {
            LIST_ADD(arena, &kept, WITHHELD);
            LIST_ADD(arena, found, *word);
            is_script = false;
            values = SECRET_NONE;
            continue;
        }
        LIST_ADD(arena, &kept, is_option ? *word : withhold(arena, &scan, *word, is_script, found));
        values = is_option ? take_name(&scan, whole) : SECRET_NONE;
        is_script = is_option && (*word)[1] != '-' && whole.end[-1] == 'c'; // -c, or bash's -lc
    }
    return kept;
}

struct strings secrets_withhold(struct arena *arena, const struct strings *command)
{
    return withhold_in_command(arena, command, &(struct strings){0});
}

void secrets_list(struct arena *arena, const struct strings *command, struct strings *found)
{
    withhold_in_command(arena, command, found);
}
