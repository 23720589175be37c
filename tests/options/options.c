/* Options: the forms that people type, and the messages for those that cannot be read. */
#include "support/child.h"
#include "support/setting.h"

#include <sancommon/options.h>
#include <sancommon/process.h>

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(options, .timeout = 120);

static bool verbose;
static uint64_t max_bytes = 7;
static int64_t exit_code = 66;
static unsigned format;
static char title[16] = "none", path[32];
static sc_log output;
static const sc_option list[] = {
    SC_OPTION_FLAG("verbose", &verbose, "Say more."),
    SC_OPTION_NUMBER("max_bytes", &max_bytes, 2, UINT64_MAX - 1, "The bound."),
    SC_OPTION_SIGNED("exitcode", &exit_code, INT64_MIN, 255, "The status."),
    SC_OPTION_CHOICE("format", &format, "pprof|folded", "What to write."),
    SC_OPTION_TEXT("title", title, "A heading."),
    SC_OPTION_PATH("path", path, "A file."),
    SC_OPTION_LOG_PATH(&output),
};
static const sc_options options = SC_OPTIONS("TOOL_OPTIONS", list);
static char messages[4096];

static sc_status parse(const char *text)
{
    sc_writer writer = sc_writer_to_buffer(messages, sizeof messages);
    return sc_options_parse(&options, text, &writer);
}

Test(options, reads_every_spelling_of_one_setting_alike)
{
    const char *spellings[] = {
        "verbose=1:max_bytes=2048:format=folded:title=Abc",
        "verbose=yes,max_bytes=2k;format=folded title='Abc'",
        "\xef\xbb\xbfVERBOSE=True\r\nMax-Bytes=0X800\r\n\r\nformat=FOLDED\r\ntitle=\"Abc\"\r\n",
        "  verbose = on :: max_bytes\t=\t2KiB , format= folded : title =Abc\xc2\xa0 ",
        "\"verbose=1:max_bytes=' 2048 ':format=folded:title=Abc\"",
        "max_bytes=9:verbose=0:title=:verbose=1:max_bytes=02048:format=folded:title=Abc:",
    };
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        cr_assert_eq(parse("verbose=no:max_bytes=2:format=pprof:title="), SC_OK);
        cr_assert(!verbose && max_bytes == 2 && format == 0 && !*title);
        cr_assert_eq(parse(spellings[i]), SC_OK, "%s", messages);
        cr_assert(verbose && max_bytes == 2048 && format == 1, "%s", spellings[i]);
        cr_assert_str_eq(title, "Abc");
        cr_assert_str_empty(messages);
    }
}

Test(options, keeps_separators_inside_quotes_and_an_empty_value_before_a_space)
{
    cr_assert_eq(parse("title='a: \"b\", c'"), SC_OK);
    cr_assert_str_eq(title, "a: \"b\", c");
    cr_assert_eq(parse("title= max_bytes=3G"), SC_OK);
    cr_assert(!*title && max_bytes == UINT64_C(3) << 30);
    cr_assert_eq(parse("title=a=b"), SC_OK);
    cr_assert_str_eq(title, "a=b");
}

Test(options, names_each_mistake_and_changes_nothing)
{
    const char *cases[][2] = {
        {"colour=1", "TOOL_OPTIONS: \"colour\" is an unknown option"},
        {"verbose=2", "\"verbose\" cannot be \"2\"; it takes one of 0|1|false|true"},
        {"verbose=", "\"verbose\" cannot be \"\""},
        {"verbose", "\"verbose\" is not name=value"},
        {"max_bytes=1", "\"max_bytes\" cannot be \"1\"; it takes a whole number from 2 to"},
        {"max_bytes=-5", "cannot be \"-5\""},
        {"max_bytes=1.5M", "cannot be \"1.5M\""},
        {"max_bytes=0x", "cannot be \"0x\""},
        {"max_bytes=18446744073709551615", "cannot be"},
        {"max_bytes=18446744073709551620", "cannot be"},
        {"max_bytes=17179869185G", "cannot be"},
        {"max_bytes=10,000", "\"000\" is not name=value"},
        {"format=fold", "it takes one of pprof|folded"},
        {"title=0123456789abcdef", "it takes text of up to 15 bytes"},
        {"title=my run", "\"run\" is not name=value; quote a value"},
        {"title='abc", "\"title\" has a quote that is never closed"},
        {"title=\xe2\x80\x9cxyz\xe2\x80\x9d", "curly quote"},
        {"=1", "\"\" is an unknown option"},
        {"\x1b[2J=1", "\"\\x1b[2J\" is an unknown"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        char text[128];
        sc_snprintf(text, sizeof text, "format=folded:%s", cases[i][0]);
        cr_assert_eq(parse(text), SC_BAD_FORMAT, "%s", text);
        assert_contains(messages, cases[i][1]);
        cr_assert(format == 0 && max_bytes == 7);
    }
    cr_assert_eq(parse("a=1:verbose=1:b=2"), SC_BAD_FORMAT);
    cr_assert_eq(count_of(messages, "unknown option"), 2);
    cr_assert_eq(parse("\xff\xfe"
                       "v"),
                 SC_BAD_FORMAT);
    assert_contains(messages, "UTF-16");
}

Test(options, refuses_a_text_past_the_limit)
{
    static char text[SC_OPTIONS_MAX_BYTES + 2];
    memset(text, ':', SC_OPTIONS_MAX_BYTES);
    cr_assert_eq(parse(text), SC_OK);
    text[SC_OPTIONS_MAX_BYTES] = ':';
    cr_assert_eq(parse(text), SC_LIMIT_REACHED);
    assert_contains(messages, "longer than 65536 bytes");
}

Test(options, makes_paths_absolute_but_not_the_names_of_streams)
{
    cr_assert_eq(chdir("/tmp"), 0);
    cr_assert_eq(parse("path=a/b:log_path=STDOUT"), SC_OK);
    cr_assert_str_eq(path, "/tmp/a/b");
    cr_assert_str_eq(output.path, "stdout");
    cr_assert_eq(parse("path=/c:log_path=run"), SC_OK);
    cr_assert_str_eq(path, "/c");
    cr_assert_str_eq(output.path, "/tmp/run");
    cr_assert_eq(parse("path=0123456789012345678901234567"), SC_BAD_FORMAT);
}

Test(options, prints_help_with_the_values_in_force)
{
    cr_assert_eq(parse("help=1:format=folded"), SC_OK);
    assert_contains(messages, "  format=folded (one of pprof|folded)\n      What to write.\n");
    assert_contains(messages, "  max_bytes=7 (a whole number from 2 to 18446744073709551614)\n");
    assert_contains(messages, "  title=\"none\" (text of up to 15 bytes)\n");
    cr_assert_eq(count_of(messages, "verbose=0"), 1);
    cr_assert_eq(parse("help=0"), SC_OK);
    cr_assert_str_empty(messages);
}

Test(options, loads_from_the_environment)
{
    cr_assert_eq(sc_options_load(&options), SC_OK);
    cr_assert_eq(max_bytes, 7);
    setenv("TOOL_OPTIONS", "max_bytes=8", 1);
    cr_assert_eq(sc_options_load(&options), SC_OK);
    cr_assert_eq(max_bytes, 8);
}

Test(options, reads_signed_numbers_to_the_ends_of_their_range)
{
    cr_assert(parse("exitcode=-1") == SC_OK && exit_code == -1);
    cr_assert(parse("exitcode=+255:max_bytes=+9") == SC_OK && exit_code == 255 && max_bytes == 9);
    cr_assert(parse("exitcode = -0x2k") == SC_OK && exit_code == -2048);
    cr_assert(parse("exitcode=-9223372036854775808") == SC_OK && exit_code == INT64_MIN);
    const char *bad[] = {"256", "-9223372036854775809", "9223372036854775808", "-", "--1", "-+1"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
        char text[64];
        snprintf(text, sizeof text, "exitcode=%s", bad[i]);
        cr_assert_eq(parse(text), SC_BAD_FORMAT, "%s", text);
        assert_contains(messages, "a whole number from -9223372036854775808 to 255");
    }
    cr_assert_eq(parse("exitcode=-3:help=1"), SC_OK);
    assert_contains(messages, "  exitcode=-3 (");
}

Test(options, may_only_warn_of_another_tools_options)
{
    static const sc_options shared = SC_OPTIONS_IGNORING_UNKNOWN("TSAN_OPTIONS", list);
    const char *text = "halt_on_error=1 history_size=7,exitcode=-1:strip_path_prefix=:verbose=1 "
                       "stack_trace_format='#%n %p, %F':external_symbolizer_path=/usr/bin/a";
    sc_writer writer = sc_writer_to_buffer(messages, sizeof messages);
    cr_assert_eq(sc_options_parse(&shared, text, &writer), SC_OK);
    cr_assert(verbose && exit_code == -1);
    assert_contains(messages,
                    "TSAN_OPTIONS: \"history_size\" is an unknown option, and is ignored\n");
    cr_assert_eq(count_of(messages, "\n"), 5);
    cr_assert_eq(sc_options_parse(&shared, "other=1:verbose=maybe", &writer), SC_BAD_FORMAT);
    cr_assert_eq(parse(text), SC_BAD_FORMAT);
}

static char folder[] = "/tmp/sancommon-options-XXXXXX";

static void remove_folder(void)
{
    run_command("rm -r %s", folder);
}

static void enter_new_folder(void)
{
    cr_assert(mkdtemp(folder) && chdir(folder) == 0 && atexit(remove_folder) == 0);
}

static void write_file(const char *name, const char *text)
{
    FILE *file = fopen(name, "w");
    cr_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

TestSuite(includes, .timeout = 120);

Test(includes, apply_in_their_place_and_leave_nothing_mapped)
{
    enter_new_folder();
    size_t before = baseline_bytes();
    write_file("outer", "\xef\xbb\xbf# Shared.\r\nmax_bytes=3 # Small.\r\ntitle=\r\n# None.\r\n"
                        "include=inner\r\nformat=folded\r\n");
    write_file("inner", "format=pprof\nexitcode=4\nverbose=1");
    cr_assert_eq(parse("max_bytes=2:include=outer:verbose=0"), SC_OK, "%s", messages);
    cr_assert(max_bytes == 3 && format == 1 && exit_code == 4 && !verbose && !*title);
    cr_assert_eq(parse("include=/dev/null:include=:include_if_exists=missing"), SC_OK);
    cr_assert_str_empty(messages);
    cr_assert_eq(sc_mapped_bytes(), before);
}

Test(includes, are_named_with_the_line_of_a_mistake_and_change_nothing)
{
    enter_new_folder();
    write_file("bad", "max_bytes=3\r\n\r\nformat=svg\n");
    cr_assert_eq(parse("verbose=1:include_if_exists=bad"), SC_BAD_FORMAT);
    assert_contains(messages, "TOOL_OPTIONS: \"bad\", line 3: \"format\" cannot be \"svg\"");
    cr_assert_eq(parse("verbose=1:include=missing"), SC_BAD_FORMAT);
    assert_contains(messages, "TOOL_OPTIONS: \"missing\" cannot be read: ");
    cr_assert_eq(parse("include=/dev/zero"), SC_BAD_FORMAT);
    assert_contains(messages, "longer than 65536 bytes");
    write_file("loop", "include=loop include=loop");
    cr_assert_eq(parse("include=loop"), SC_BAD_FORMAT);
    cr_assert_eq(count_of(messages, "does one include itself?"), 1);
    cr_assert(!verbose && max_bytes == 7);
}

Test(includes, may_be_named_after_the_program_and_the_process)
{
    enter_new_folder();
    char name[64];
    snprintf(name, sizeof name, "run.%d.%%x", getpid());
    write_file(name, "max_bytes=5");
    cr_assert_eq(parse("include=%b.%p.%x"), SC_OK, "%s", messages);
    cr_assert_eq(max_bytes, 5);
    cr_assert_eq(parse("include=%d/run"), SC_BAD_FORMAT);
    assert_contains(messages, "longer than 65536 bytes");
}
