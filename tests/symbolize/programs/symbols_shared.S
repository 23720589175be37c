/* DWARF in two files, as `dwz --multifile` leaves it, so that the tests do not need dwz.
 * With SHARED_PART this is the supplementary file, and without it the library that refers to that.
 * VERSION is 4 for GNU's forms and link, and 5 for the standard ones of `dwz --dwarf-5`. */
#define BUILD_ID 1, 2, 3, 4, 5, 6, 7, 8
#if VERSION == 5
#define SHARED_REFERENCE 0x1c /* DW_FORM_ref_sup4 */
#define SHARED_STRING 0x1d    /* DW_FORM_strp_sup */
#else
#define SHARED_REFERENCE 0x1f20 /* DW_FORM_GNU_ref_alt */
#define SHARED_STRING 0x1f21    /* DW_FORM_GNU_strp_alt */
#endif

    .macro debug_sup is_supplementary, name
    .section .debug_sup, "", %progbits
    .2byte 5
    .byte \is_supplementary
    .asciz "\name"
    .byte 8, BUILD_ID
    .endm

    .section .debug_abbrev, "", %progbits
    .uleb128 1, 0x3c, 1, 0, 0                         /* A partial unit. */
    .uleb128 2, 0x2e, 0, 0x03, 0x08, 0, 0             /* A function with a name. */
    .uleb128 3, 0x11, 1, 0x11, 0x01, 0x12, 0x0b, 0, 0 /* A unit with code. */
    .uleb128 4, 0x2e, 1, 0x11, 0x01, 0x12, 0x0b, 0, 0 /* A function with code. */
    /* Inlined calls with a line: one named by reference, and one, out of order, by string. */
    .uleb128 5, 0x1d, 1, 0x11, 0x01, 0x12, 0x0b, 0x59, 0x0b, 0x31, SHARED_REFERENCE, 0, 0
    .uleb128 9, 0x1d, 0, 0x11, 0x01, 0x12, 0x0b, 0x59, 0x16, 0x03, SHARED_STRING, 0, 0
    .byte 0

    .section .debug_info, "", %progbits
    .4byte 2f - 1f
1:  .2byte 4
    .4byte 0
    .byte 8

#ifdef SHARED_PART
    .byte 1
    .byte 2 /* At offset 12. */
    .asciz "shared_entry"
    .byte 0
2:
    .section .debug_str, "MS", %progbits, 1
    .asciz "shared_string"

#if VERSION == 5
    debug_sup 1, ""
#else
    .section .note.gnu.build-id, "a", %note
    .4byte 4, 8, 3
    .asciz "GNU"
    .byte BUILD_ID
#endif
#else
    .macro entry_with_code abbreviation
    .byte \abbreviation
    .8byte code
    .byte 4
    .endm

    entry_with_code 3
    entry_with_code 4
    entry_with_code 5
    .byte 11
    .4byte 12
    entry_with_code 9
    .byte 0x0b, 22 /* An indirect form, and its value. */
    .4byte 0
    .byte 0, 0, 0
2:
#if VERSION == 5
    debug_sup 0, "shared.debug"
#else
    .section .gnu_debugaltlink, "", %progbits
    .asciz "shared.debug"
    .byte BUILD_ID
#endif

    .text
    .type code, %function
code:
    .4byte 0
    .size code, 4
#endif

    .section .note.GNU-stack, "", %progbits
