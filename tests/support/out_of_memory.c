#include <stdlib.h>

#include "base/arena.h"

_Noreturn void out_of_memory(void)
{
    abort();
}
