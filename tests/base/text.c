/* The scans that read a block at a time, against ones that read a byte at a time. */
#include "base/bytes.h"

#include <criterion/criterion.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

TestSuite(text, .timeout = 120);

Test(text, ends_a_run_at_each_byte_value_position_and_alignment)
{
    static _Alignas(16) char bytes[64];
    for (unsigned value = 0; value < 256; value++)
        for (size_t start = 0; start < 16; start++)
            for (size_t length = 0; length < 20; length++) {
                memset(bytes, 0, sizeof bytes);
                char *text = memset(bytes + start, length % 2 ? '~' : ' ', 30);
                text[length] = (char)value;
                cr_assert_eq(sci_string_length(text), strlen(text));
                cr_assert_eq(sci_string_length_within(text, 9), strnlen(text, 9));
                bool is_printable = value >= ' ' && value <= '~';
                cr_assert_eq(sci_count_printable_ascii(text), is_printable ? 30 : length);
            }
}

Test(text, reads_nothing_from_the_page_after_a_text)
{
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_eq(mprotect(pages + page, page, PROT_NONE), 0);
    char *end = (char *)memset(pages, 'a', page) + page;
    for (size_t length = 0; length < 20; length++)
        cr_assert_eq(sci_string_length_within(end - length, length), length);
    end[-1] = '\0';
    for (size_t length = 1; length < 20; length++)
        cr_assert_eq(sci_string_length(end - length), length - 1);
}

Test(text, takes_the_base_name_after_the_last_slash)
{
    cr_assert_str_eq(sci_base_name("/usr/lib/libc.so"), "libc.so");
    cr_assert_str_eq(sci_base_name("libc.so"), "libc.so");
    cr_assert_str_eq(sci_base_name("lib/"), "");
}
