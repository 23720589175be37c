/* Options: the forms that people type, and the messages for those that cannot be read. */
#include "support/child.h"

#include <sancommon/options.h>

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(options, .timeout = 120);

static bool verbose;
static uint64_t max_bytes = 7;
static unsigned format;
static char title[16] = "none", path[32];
static sc_log output;
static const sc_option list[] = {
    SC_OPTION_FLAG("verbose", &verbose, "Say more."),
    SC_OPTION_NUMBER("max_bytes", &max_bytes, 2, UINT64_MAX - 1, "The bound."),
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
