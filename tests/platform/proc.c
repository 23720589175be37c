/* The reader of the small files in /proc. */
#include "platform/linux/proc.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

static uint64_t field_of(const char *line, enum sci_stat_field wanted)
{
    FILE *file = tmpfile();
    cr_assert(file && fputs(line, file) >= 0 && fflush(file) == 0);
    char path[SCI_PROC_PATH_BYTES];
    sci_proc_path(path, "/proc/self/fd/", (uint32_t)fileno(file), "");
    uint64_t value = sci_read_stat_field(path, wanted);
    fclose(file);
    return value;
}

Test(proc, spells_the_least_and_the_greatest_number_in_a_path)
{
    char path[SCI_PROC_PATH_BYTES];
    cr_assert_str_eq(sci_proc_path(path, "fd/", 0, ""), "fd/0");
    cr_assert_str_eq(sci_proc_path(path, SCI_TASK_FOLDER, UINT32_MAX, "/syscall"),
                     "/proc/self/task/4294967295/syscall");
}

Test(proc, takes_numbers_one_after_another)
{
    const char *text = "230 0x7ffe1a 6.1-rc";
    cr_assert_eq(sci_take_proc_number(&text, 10), 230);
    cr_assert_eq(sci_take_proc_number(&text, 16), 0x7ffe1a);
    cr_assert_eq(sci_take_proc_number(&text, 10), 6);
    cr_assert_eq(sci_take_proc_number(&text, 10), 1);
    cr_assert_str_eq(text, "rc");
}

Test(proc, counts_stat_fields_from_the_end_of_the_name)
{
    cr_assert_eq(field_of("1 (a) 7 (b) S 4 5 6 7 -1 4194304 10\n", SCI_STAT_FLAGS), 4194304);
}

Test(proc, gives_0_for_a_stat_field_that_is_cut_short_or_missing)
{
    cr_assert_eq(field_of("1 (a) S 4 5 6 7 -1 4194", SCI_STAT_FLAGS), 0);
    cr_assert_eq(field_of("1 (a) S 4 5\n", SCI_STAT_FLAGS), 0);
    cr_assert_eq(sci_read_stat_field("/proc/self/no such file", SCI_STAT_FLAGS), 0);
}

Test(proc, sees_anonymous_memory_become_resident)
{
    enum { SIZE = 16 << 20 };
    char *memory = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_neq(memory, MAP_FAILED);
    uint64_t before = sci_os_resident_anonymous_bytes();
    memset(memory, 1, SIZE);
    cr_assert_geq(sci_os_resident_anonymous_bytes(), before + SIZE / 2);
    munmap(memory, SIZE);
}
