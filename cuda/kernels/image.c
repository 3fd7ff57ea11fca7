#include "cuda/kernels/host.h"

#ifdef KERNEL_FATBIN

__asm__(".pushsection .rodata\n"
        ".balign 16\n"
        ".globl kernel_image\n"
        "kernel_image:\n"
        ".incbin \"" KERNEL_FATBIN "\"\n"
        ".popsection\n");
const bool kernel_image_is_empty = false;

#else

const char kernel_image[] = ".version 6.0\n.target sm_50\n.address_size 64\n";
const bool kernel_image_is_empty = true;

#endif
