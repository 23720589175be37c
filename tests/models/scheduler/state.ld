/* Gathers the static data of the library and the cases, so that one copy resets it. */
SECTIONS {
    .model_state : {
        model_state_start = .;
        */instrumented/*(.data .data.* .bss .bss.*)
        model_state_end = .;
    }
} INSERT AFTER .data;
