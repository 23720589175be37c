/* Once the main thread has ended, /proc/self shows no mappings, descriptors or program. */
#include "platform/os.h"
#include "support/child.h"

#include <criterion/criterion.h>
#include <pthread.h>
#include <sancommon/sancommon.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(main_thread_ended, .timeout = 120);

static char program[SCI_PATH_BYTES];
static void (*check)(void);

static void *check_when_alone(void *unused)
{
    for (char byte; readlink("/proc/self/exe", &byte, 1) == 1;)
        usleep(1000);
    check();
    _exit(EXIT_SUCCESS);
    return unused;
}

static void end_main_thread(void)
{
    pthread_t thread;
    SC_CHECK_EQ(pthread_create(&thread, NULL, check_when_alone, NULL), 0);
    pthread_exit(NULL);
}

static void assert_passes_without_main_thread(void (*body)(void))
{
    cr_assert_not_null(realpath("/proc/self/exe", program));
    check = body;
    struct outcome child = run_in_child(end_main_thread);
    cr_assert(succeeded(child), "%s", child.errors);
}

static void find_own_mapping(void)
{
    char path[SCI_PATH_BYTES];
    struct sci_mapped_file file = {.path = path};
    SC_CHECK_EQ(sci_os_find_mapped_file((uintptr_t)find_own_mapping, &file), SC_OK);
    SC_CHECK_EQ(strcmp(path, program), 0);
}

Test(main_thread_ended, finds_a_mapped_file)
{
    assert_passes_without_main_thread(find_own_mapping);
}

static void open_own_program(void)
{
    char path[SCI_PATH_BYTES];
    sci_fd fd = SCI_NO_FD;
    SC_CHECK_EQ(sci_os_open(sci_os_program_file(), &fd), SC_OK);
    SC_CHECK(sci_os_file_path(fd, path, sizeof path));
    SC_CHECK_EQ(strcmp(path, program), 0);
}

Test(main_thread_ended, opens_the_program_and_finds_its_path)
{
    assert_passes_without_main_thread(open_own_program);
}

static void name_own_function(void)
{
    sc_place place = {0};
    SC_CHECK_EQ(sc_symbolize(&place, (uintptr_t)name_own_function + 1, SC_RETURN_ADDRESS, 0),
                SC_OK);
    SC_CHECK(place.frame_count > 0 && place.frames[0].function);
    SC_CHECK_EQ(strcmp(place.frames[0].function, __func__), 0);
}

Test(main_thread_ended, names_a_function)
{
    assert_passes_without_main_thread(name_own_function);
}
