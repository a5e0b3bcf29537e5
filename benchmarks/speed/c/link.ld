/* What the virtual board needs to call `peer_step`. There is no start-up code. */
ntc_uart = 0x40004000;

SECTIONS {
    .text 0 : {
        ntc_vectors = .;
        LONG(ntc_stack_top) LONG(0)
        peer_start = .;
        *(.text .text.* .rodata .rodata.*)
        peer_end = .;
    }
    .bss 0x20000000 (NOLOAD) : {
        ntc_stack_limit = .;
        . += 2048;
        ntc_stack_top = .;
        *(.bss .bss.* COMMON)
        ntc_bss_end = .;
    }
    /DISCARD/ : { *(.ARM.exidx* .ARM.extab*) }
}
