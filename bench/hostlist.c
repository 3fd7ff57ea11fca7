// Times expanding and folding host lists, in this process.
#include <stdio.h>

#include "base/hostlist.h"
#include "os/clock.h"

enum { RUNS = 200 };

int main(void)
{
    static const char *const lists[] = {"gpu[00001-16384]", "rack[001-512]-node[01-32]"};
    printf("\nHost lists of 16,384 names, best of %d\n\n", RUNS);
    printf("| %-25s | expand ms | fold ms |\n| %.25s | --------: | ------: |\n", "list",
           "-------------------------");
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        double expand = 1, fold = 1;
        for (int run = 0; run < RUNS; run++) {
            struct arena arena = {0};
            struct error error = {.arena = &arena};
            struct strings names = {0};
            double start = clock_seconds();
            if (!hostlist_expand(&arena, lists[i], (struct place){0}, &names, &error))
                return 1;
            double middle = clock_seconds();
            if (!text_equal(hostlist_fold(&arena, names.items, names.count), lists[i]))
                return 1;
            double end = clock_seconds();
            expand = MIN(expand, middle - start);
            fold = MIN(fold, end - middle);
            arena_free(&arena);
        }
        printf("| %-25s | %9.2f | %7.2f |\n", lists[i], 1000 * expand, 1000 * fold);
    }
    return 0;
}
