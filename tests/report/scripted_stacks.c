/* Line shapes, options and trimming, on stacks that tests/report/programs/report_script.c makes up.
 */
#include "printed.h"

#define LIBC "@/lib/libc.so.6 "
#define LOADER "@/lib64/ld-linux-x86-64.so.2 "

TestSuite(stack_text, .timeout = 120);
TestSuite(clean_stacks, .timeout = 120);

static const char *print_script(const char *script)
{
    struct outcome run = run_command("$EMULATOR " PROGRAMS "report_script %s", script);
    cr_assert(succeeded(run), "%s: %s", script, run.errors);
    return run.output;
}

static void assert_shows(const char *script, const char *functions)
{
    const char *shown = functions_in(print_script(script));
    cr_assert_str_eq(shown, functions, "%s shows \"%s\"", script, shown);
}

Test(stack_text, has_the_sanitizers_line_shapes)
{
    cr_assert_str_eq(print_script("start_pool=src/pool.c run@/usr/lib/libapp.so @/usr/bin/app "
                                  "=a.s generated@ @ @gone"),
                     "    #0 0x1000 in start_pool src/pool.c:35:9\n"
                     "    #1 0x2000 in run (/usr/lib/libapp.so+0x2000)\n"
                     "    #2 0x3000  (/usr/bin/app+0x3000) (BuildId: 9f2c)\n"
                     "    #3 0x4000  a.s:35:9\n"
                     "    #4 0x5000 in generated\n"
                     "    #5 0x6000  (<unknown module>)\n"
                     "    #6 0x7000  (<unloaded code>)\n");
}

Test(stack_text, is_bare_addresses_on_a_port_without_names)
{
    cr_assert_str_eq(print_script("-bare a b"), "    #0 0x1000\n    #1 0x2000\n");
    const char *symbols = run_command("nm " PROGRAMS "report_script").output;
    assert_contains(symbols, "sc_print_stack");
    assert_lacks(symbols, "sc_symbolize");
    assert_lacks(symbols, "sc_depot_capture");
}

Test(stack_text, drops_only_whole_folders_of_a_path_prefix)
{
    const char *text = print_script("-drop /src/app a=/src/app/a.c b=/src/apple/b.c c@/src/app/c");
    assert_contains(text, " in a a.c:35:9\n");
    assert_contains(text, " in b /src/apple/b.c:35:9\n");
    assert_contains(text, " in c (c+0x3000)\n");
    assert_contains(print_script("-drop /src/ a=/src/a.c"), " in a a.c:35:9\n");
}

Test(stack_text, keeps_every_frame_and_whole_module_paths_for_offline_use)
{
    cr_assert_str_eq(print_script("-offline -drop /usr rt_a=a.c@/usr/a _start"),
                     "    #0 0x1000  (/usr/a+0x1000) (BuildId: 9f2c)\n"
                     "    #1 0x2000  (/app+0x2000) (BuildId: 9f2c)\n");
}

Test(stack_text, escapes_every_name)
{
    const char *script = "'f\n\033[2J=a\r.c' '\377@/m\n'";
    cr_assert_str_eq(print_script(script), "    #0 0x1000 in f\\x0a\\x1b[2J a\\x0d.c:35:9\n"
                                           "    #1 0x2000 in \\xff (/m\\x0a+0x2000)\n");
}

Test(stack_text, can_be_json)
{
    cr_assert_str_eq(print_script("-json -color -cut 'in\"ner=a.c+outer' @gone"),
                     "{\"frames\":[{\"pc\":\"0x1000\",\"function\":\"in\\\"ner\",\"file\":\"a.c\","
                     "\"line\":35,\"column\":9,\"inlined\":true,\"module\":\"/app\","
                     "\"offset\":\"0x1000\",\"build_id\":\"9f2c\"},"
                     "{\"pc\":\"0x1000\",\"function\":\"outer\",\"module\":\"/app\","
                     "\"offset\":\"0x1000\",\"build_id\":\"9f2c\"},"
                     "{\"pc\":\"0x2000\",\"note\":\"unloaded code\"}],"
                     "\"cut\":true,\"note\":\"stack cut: the next caller could not be found\"}");
}

Test(stack_text, can_be_coloured)
{
    cr_assert_str_eq(print_script("-color f=a.c"),
                     "    #0 0x1000 in \033[33mf\033[0m \033[36ma.c:35:9\033[0m\n");
}

Test(clean_stacks, lose_the_runtimes_frames_only_from_the_top)
{
    assert_shows("rt_a rt_b+rt_c+user+rt_d rt_e main", "user rt_d rt_e main ");
    assert_shows("user rt_a main", "user rt_a main ");
    assert_shows("rt_a @ rt_b main", "? rt_b main ");
}

Test(clean_stacks, match_prefixes_after_a_templates_return_type)
{
    assert_shows("'unsigned int rt::f<a b>(c d)' 'operator new(unsigned long)' user", "user ");
    assert_shows("'decltype (a, b) rt::f<int>()' 'rt::A::operator int()' user", "user ");
    assert_shows("'(anonymous namespace)::A rt::f<int>()' user", "user ");
    assert_shows("'rt::A mine<int>()' user", "rt::A user ");
    assert_shows("'A::operator rt::B()' user", "A::operator user ");
}

Test(clean_stacks, lose_this_librarys_frames_but_not_lookalikes)
{
    assert_shows("sci_wait helper=/lib/src/mutex/queue.c+sc_mutex_lock user", "user ");
    assert_shows("sc_connect@/usr/lib/libopensc.so user", "sc_connect user ");
    assert_shows("helper=/lib/src/mine.c user", "helper user ");
    assert_shows("helper=/lib/tests/mutex/a.c user", "helper user ");
    assert_shows("-own src/report/a.c src/base/b.c helper=src/base/mine.c user", "helper user ");
    assert_shows("-own /moved/x/a.c /moved/y/b.c helper=/moved/z/c.c user", "user ");
    assert_shows("-own /v/sancommon.c /v/sancommon.c helper=/v/sancommon.c user=/v/user.c main",
                 "user main ");
}

Test(clean_stacks, are_never_stripped_to_nothing)
{
    assert_shows("rt_a+rt_b sc_once", "rt_a rt_b sc_once ");
    assert_shows("rt_a start_thread" LIBC "clone3" LIBC, "rt_a ");
    assert_shows("__libc_start_main" LIBC "_start", "__libc_start_main _start ");
}

Test(clean_stacks, end_at_main_or_where_a_stripped_main_must_be)
{
    assert_shows("f main __libc_start_call_main" LIBC "__libc_start_main_impl" LIBC "_start",
                 "f main ");
    assert_shows("main f main anything", "main f main ");
    assert_shows("@/app @/app " LIBC "__libc_start_main" LIBC "@/app", "? ? ");
    assert_shows("f libc_start_main_stage2@/lib/ld-musl-x86_64.so.1 _start", "f ");
    assert_shows("f " LIBC "exit" LIBC LIBC "__libc_start_main" LIBC "_start", "f ? exit ");
}

Test(clean_stacks, end_at_main_whatever_wraps_it)
{
    assert_shows("f main wrapper@plugin " LIBC "__libc_start_main" LIBC "_start", "f main ");
    assert_shows("f main " LIBC, "f main ");
}

Test(clean_stacks, keep_the_callers_of_another_main)
{
    assert_shows("main@plugin load @/app " LIBC "__libc_start_main" LIBC "@/app", "main load ? ");
    assert_shows("main@plugin load fiber", "main load fiber ");
    assert_shows("main@ run_compiled fiber", "main run_compiled fiber ");
    assert_shows("main routine start_thread clone3", "main routine ");
    assert_shows("main.handle http.serve runtime.goexit", "main.handle http.serve runtime.goexit ");
}

Test(clean_stacks, end_at_a_threads_start_routine)
{
    assert_shows("f start_thread" LIBC "__clone3" LIBC, "f ");
    assert_shows("f " LIBC LIBC, "f ");
    assert_shows("f sci_thread_start@/rt.so other_wrapper@/tool.so " LIBC LIBC, "f ");
    assert_shows("f start __clone", "f ");
    assert_shows("f _pthread_start@/p.dylib thread_start@/p.dylib", "f ");
}

Test(clean_stacks, keep_a_start_routine_that_is_named_like_libcs)
{
    assert_shows("f start_thread " LIBC LIBC, "f start_thread ");
    assert_shows("f start_thread start_thread clone3", "f start_thread ");
    assert_shows("f start sci_thread_start start_thread clone3", "f start ");
    assert_shows("f start __libc_start_call_main __libc_start_main _start", "f start ");
    assert_shows("f start", "f start ");
    assert_shows("f _start_engine", "f _start_engine ");
}

Test(clean_stacks, end_at_a_global_constructor)
{
    assert_shows("ctor __do_global_ctors_aux _init __libc_csu_init __libc_start_main" LIBC "_start",
                 "ctor ");
    assert_shows("ctor call_init+__libc_start_main_impl" LIBC "_start", "ctor ");
    assert_shows("ctor call_init __libc_start_main _start", "ctor ");
    assert_shows("ctor call_init.part.0" LOADER "_dl_init" LOADER "_dl_start_user" LOADER, "ctor ");
    assert_shows("ctor " LOADER LOADER LOADER, "ctor ");
    assert_shows("ctor _dl_init" LOADER "dlopen" LIBC "main", "ctor _dl_init dlopen main ");
}

Test(clean_stacks, keep_their_last_frames_if_those_may_not_be_the_outermost)
{
    assert_shows("-cut f " LIBC LIBC, "f ? ? ");
    assert_shows("f " LIBC, "f ? ");
}

Test(clean_stacks, are_marked_as_cut_unless_they_reach_a_start_up_frame)
{
    const char *mark = "    <stack cut: the next caller could not be found>\n";
    assert_contains(print_script("-cut f g"), mark);
    assert_contains(print_script("-cut f main"), mark);
    assert_contains(print_script("-cut main loader"), mark);
    assert_contains(print_script("-cut f " LIBC LIBC), mark);
    assert_contains(print_script("-cut -all f main libc_start_main_stage2"), mark);
    assert_lacks(print_script("-cut f main libc_start_main_stage2"), "cut");
    assert_lacks(print_script("-cut f main @/lib/ld-musl-x86_64.so.1"), "cut");
    assert_lacks(print_script("f g"), "cut");
}

Test(clean_stacks, show_everything_on_request)
{
    assert_shows("-all sc_once rt_a main _start", "sc_once rt_a main _start ");
}
