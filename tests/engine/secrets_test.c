// Secrets as people type them. Each case marks with [[ and ]] what must be withheld.
#include "engine/known_secrets.h"
#include "engine/secrets.h"
#include "tests/support/test.h"

static const char *with_marks_as(struct arena *arena, const char *marked, const char *instead)
{
    struct text text = {.arena = arena};
    for (const char *start; (start = strstr(marked, "[["));) {
        const char *end = strstr(start, "]]");
        text_add(&text, marked, start - marked);
        text_add_string(&text, instead ? instead : text_copy(arena, start + 2, end - start - 2));
        marked = end + 2;
    }
    text_add_string(&text, marked);
    return text_string(&text);
}

static void in_scripts(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "HF_TOKEN=[[x]] python train.py",
        "export WANDB_API_KEY=[['a b']]; AWS_SECRET_ACCESS_KEY=[[\"a\\\"b\"]] go",
        "cd x && PGPASSWORD=[[a\\ b,c]]|cat",
        "AWS_ACCESS_KEY_ID=[[x]] OPENAI_KEY_2=[[y]] MYSQL_PWD=[['$ecret']] PWD=/here",
        "serve --api-key [[x]] --port 80 --hf_token=[[y]] --password \\\n  [[z]] -token [[w]]",
        "bash -c 'run --token [[x]]' next",
        "env -i A=[[1]] B=$B C=[['2 3']] train lr=3",
        "train wandb.key=[[x]] +hub.accessToken=[[y]] seed=1",
        "curl -H 'Authorization: Bearer [[x]]' -H \"X-Api-Key: [[y]]\" -u [[me:z]] host",
        "curl -d '{\"api_key\": [[\"x\"]], \"n\": 1}' 'https://host/a?token=[[y]]&b=1'",
        "git clone https://me:[[p@ss]]@host/a https://[[0123456789abcdefghij]]@host ssh://git@host",
        "python -c 'login(token=[[\"x\"]]); password = [[\"y\"]]'",
        "wandb login --relogin [[0123abcd]] && train",
        "echo [[hf_AbCdEfGhIjKlMnOpQrStUvWxYz]] >file; use [[sk-proj-AbCdEfGhIjKlMnOpQr]]",
        "TOKEN=[[${TOKEN:-x}]] go",
        "docker login -u me -p [[x]]; sshpass -p[[y]] ssh -p 2222 host; curl -u[[me:z]] host",
        "aws configure set aws_secret_access_key [[wJalrXUtnFEMIK7MDENG/bPxRfiCY]] && go",
        "TOKEN_HF=[[0123456789abcdefAB]] go --api_key_b [[0123456789abcdefAB]] --foo_key [[x9]]",
        "get 'https://host/a?sv=2020&sig=[[0123456789abcdefAB%3D]]'",
        "run(['serve', '--api-key', [['x']], '--port']); go \"--token\" [[\"y\"]]",
        "wandb login --host https://host/a \\\n [[0123abcd]]",
        // None of these has one.
        "curl -O http://host/a; python -u train.py; conda activate env && A=1 go",
        "go --start_token_id 50256 --caption_key text data.reward_fn_key=data_source --pass 2",
        "go --placeholder_token '<cat>' --use_auth_token True --no-auth model.pt; if token == 3",
        "go --tokenizer_revision 0123456789abcdef0123 --key_file /keys/0123456789abcdef0123",
        "HF_TOKEN=$HF_TOKEN A_KEY=\"${B}\" go --api-key $(cat key) --token `cat t`",
        "wandb login $KEY; wandb login && train",
        "train --max-tokens 9 --tokenizer x --token-file t --pad_token '<p>' --input_key k",
        "NCCL_DEBUG=INFO TOKENIZERS_PARALLELISM=false go hf_checkpoint_directory_name --monkey 1",
        "python -u go.py --use-auth-token --next TOKEN= token",
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *typed = with_marks_as(&arena, cases[i], NULL);
        const char *kept = secrets_withhold_in_text(&arena, typed);
        assert_string_equal(kept, with_marks_as(&arena, cases[i], WITHHELD));
        assert_int_equal(kept == typed, !strstr(cases[i], "[["));
    }
    arena_free(&arena);
}

static void in_arguments(void **state)
{
    (void)state;
    static const char *const cases[][8] = {
        {"serve", "--api-key", "[[two words]]", "--port", "80", "--password=[[$a b]]"},
        {"bash", "-lc", "HF_TOKEN=[[x]] python train.py", "--token", "[[-y]]"},
        {"/usr/bin/env", "-i", "A=[[x y]]", "B=[[z]]", "train", "lr=3"},
        {"docker", "run", "-e", "HF_TOKEN=[[x]]", "--env=API_KEY=[[y]]", "image"},
        {"wandb", "login", "--relogin", "[[0123abcd]]", "then"},
        {"curl", "-u", "[[me:x]]", "-H", "Authorization: Basic [[eDp5]]"},
        {"serve", "--api-key", "[[x]]", "[[0123456789abcdefAB]]", "model"},
        {"mysql", "-uroot", "-p[[x y]]", "db"},
        {"go", "--token_id", "50256", "--answer_key", "answer", "--use_auth_token", "True"},
        {"python", "-u", "go.py", "--use_auth_token", "--max_tokens", "9", ""},
    };
    struct arena arena = {0};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct strings typed = {0};
        for (const char *const *word = cases[i]; *word; word++)
            LIST_ADD(&arena, &typed, with_marks_as(&arena, *word, NULL));
        struct strings kept = secrets_withhold(&arena, &typed);
        assert_int_equal(kept.count, typed.count);
        for (size_t word = 0; word < kept.count; word++)
            assert_string_equal(kept.items[word], with_marks_as(&arena, cases[i][word], WITHHELD));
    }
    arena_free(&arena);
}

static void in_what_a_task_printed(void **state)
{
    (void)state;
    static const char *const cases[] = {
        "[[alice]] has [[alice-Zq81xx]], and [[Zq81xx-alice]]",
        "[[second-line]]\n[[third-line]]\n",
        "([[padded]]) INFO 1",
        "rejected [[plain-key]] at [[p4ssw0rd]], not python or 8000",
        "HF_TOKEN=[[x]]",
    };
    struct arena arena = {0};
    struct known_secrets known = {0};
    for (const char *const *value =
             (const char *const[]){"alice", "alice-Zq81xx", "Zq81xx-alice", " padded\n", "INFO", "",
                                   "first-line\r\nsecond-line\r\nthird-line", NULL};
         *value; value++)
        known_secrets_add(&arena, &known, *value);
    const char *command[] = {"python", "--api-key", "plain-key", "--db=pg://me:p4ssw0rd@db:8000"};
    known_secrets_add_command(&arena, &known, &(struct strings){command, COUNT_OF(command), 0});
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(
            known_secrets_withhold_in_text(&arena, &known, with_marks_as(&arena, cases[i], NULL)),
            with_marks_as(&arena, cases[i], WITHHELD));
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(in_scripts), cmocka_unit_test(in_arguments),
                                       cmocka_unit_test(in_what_a_task_printed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
