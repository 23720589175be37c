/* Suppressions: reading them however they were saved, and matching names. */
#include "support/child.h"
#include "support/failures.h"
#include "support/random.h"
#include "support/setting.h"

#include <sancommon/process.h>
#include <sancommon/suppressions.h>

#include <criterion/criterion.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

TestSuite(suppressions, .timeout = 120);

#define SAMPLE SOURCE_DIR "/tests/options/sample.supp"

static sc_suppressions known = {.kinds = "leak|race"};
static char messages[4096];
static sc_writer writer;

static sc_writer *fresh_messages(void)
{
    writer = sc_writer_to_buffer(messages, sizeof messages);
    return &writer;
}

static sc_status parse(const char *text)
{
    sc_suppressions_destroy(&known);
    return sc_suppressions_parse(&known, text, strlen(text), fresh_messages());
}

static bool leaks(const char *name)
{
    return sc_suppressions_match(&known, "leak", name);
}

Test(suppressions, reads_every_way_of_saving_two_lines_alike)
{
    const char *texts[] = {
        "leak:^a b$\nrace:^f()::{lambda()#1}$\n",
        "\xef\xbb\xbfleak:^a b$\r\n\r\nrace:^f()::{lambda()#1}$",
        "# Title\rleak:^a b$\r  # race:x\rrace:^f()::{lambda()#1}$\r",
        "\t LEAK : ^a b$ \xc2\xa0\n \nRace:^f()::{lambda()#1}$\t# Why.\n",
        "leak:\"^a b$\"\n'race:^f()::{lambda()#1}$'\n",
    };
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        cr_assert_eq(parse(texts[i]), SC_OK, "%s", messages);
        cr_assert(leaks("a b") && sc_suppressions_match(&known, "race", "f()::{lambda()#1}"));
        cr_assert_not(leaks("A B") || leaks("f()::{lambda()#1}") || leaks("x"));
    }
}

Test(suppressions, names_each_bad_line_and_adds_none)
{
    cr_assert_eq(parse("leak:good\r\n\r\nmalloc\r\nlaek:x\r\nleak:\r\n:x\r\nleak:caf\xe9\r\n"
                       "leak:\xe2\x80\x9cx\xe2\x80\x9d"),
                 SC_BAD_FORMAT);
    assert_contains(messages, "line 3: \"malloc\" has no colon; write KIND:PATTERN, with KIND one "
                              "of leak|race\n");
    assert_contains(messages, "line 4: \"laek:x\" has an unknown kind");
    assert_contains(messages, "line 5: \"leak:\" has no pattern");
    assert_contains(messages, "line 6: \":x\" has an unknown kind");
    assert_contains(messages, "line 7: \"leak:caf\\xe9\" is not UTF-8");
    assert_contains(messages, "line 8: ");
    cr_assert_not(leaks("good"));
    cr_assert_eq(sc_suppressions_parse(&known, "\xff\xfel\0e\0", 6, fresh_messages()),
                 SC_BAD_FORMAT);
    assert_contains(messages, "UTF-16");
}

Test(suppressions, refuses_lines_and_texts_past_the_limits)
{
    static char text[SC_SUPPRESSIONS_MAX_BYTES + 2] = "leak:";
    memset(text + 5, 'x', SC_SUPPRESSION_MAX_LINE_BYTES - 5);
    cr_assert_eq(parse(text), SC_OK);
    text[SC_SUPPRESSION_MAX_LINE_BYTES] = 'x';
    cr_assert_eq(parse(text), SC_BAD_FORMAT);
    assert_contains(messages, "xx...\" is longer than 4096 bytes");
    memset(text, '\n', SC_SUPPRESSIONS_MAX_BYTES);
    cr_assert_eq(parse(text), SC_OK);
    text[SC_SUPPRESSIONS_MAX_BYTES] = '\n';
    cr_assert_eq(parse(text), SC_LIMIT_REACHED);
    assert_contains(messages, "larger than 1 MiB");
}

static void random_word(uint64_t *seed, char word[8], const char *letters)
{
    size_t length = 1 + random_below(seed, 7);
    for (size_t i = 0; i < length; i++)
        word[i] = letters[random_below(seed, (uint32_t)strlen(letters))];
    word[length] = '\0';
}

Test(suppressions, matches_as_fnmatch_does_with_a_star_at_each_free_end)
{
    uint64_t seed = 3;
    for (unsigned round = 0; round < 2000; round++) {
        char core[8], name[8], line[32], glob[32];
        random_word(&seed, core, "aab*");
        bool at_start = round & 1, at_end = round & 2;
        snprintf(line, sizeof line, "leak:%s%s%s", at_start ? "^" : "", core, at_end ? "$" : "");
        snprintf(glob, sizeof glob, "%s%s%s", at_start ? "" : "*", core, at_end ? "" : "*");
        parse(line);
        for (unsigned i = 0; i < 20; i++) {
            random_word(&seed, name, "aab");
            if (leaks(name) != (fnmatch(glob, name, 0) == 0))
                cr_assert(false, "%s on %s", line, name);
        }
    }
    parse("leak:*\nrace:a$b^");
    cr_assert(!leaks("") && !leaks(NULL) && sc_suppressions_match(&known, "race", "xa$b^x"));
}

Test(suppressions, adds_a_file_to_earlier_lines_and_prints_those_used)
{
    parse("leak:unused\nleak:built_in");
    cr_assert_eq(sc_suppressions_load(&known, "", NULL), SC_OK);
    cr_assert_eq(sc_suppressions_load(&known, SAMPLE, NULL), SC_OK);
    sc_print_suppressions(fresh_messages(), &known);
    cr_assert_str_empty(messages);
    cr_assert(leaks("built_in") && leaks("/lib/libfontconfig.so.1") && leaks("libfontconfig.so"));
    sc_print_suppressions(fresh_messages(), &known);
    cr_assert_str_eq(messages, "Suppressions used:\n      1 leak:built_in\n"
                               "      2 leak:libfontconfig.so\n");
}

Test(suppressions, names_a_file_that_it_cannot_read)
{
    cr_assert_eq(sc_suppressions_load(&known, "/no/such.supp", fresh_messages()), SC_NOT_FOUND);
    assert_contains(messages, "/no/such.supp: cannot read suppressions");
    cr_assert_eq(sc_suppressions_load(&known, "/", fresh_messages()), SC_IO_ERROR);
    assert_contains(messages, "not a regular file");
}

Test(suppressions, keeps_earlier_lines_after_each_failed_call)
{
    parse("leak:built_in");
    size_t before = baseline_bytes();
    const enum os_call calls[] = {OS_OPEN, OS_READ, OS_MAP, OS_MAP};
    for (unsigned i = 0; i < 4; i++) {
        fail_once(calls[i], i == 3);
        cr_assert_neq(sc_suppressions_load(&known, SAMPLE, fresh_messages()), SC_OK);
        cr_assert(stop_failing(calls[i]));
        assert_contains(messages, "cannot read suppressions");
        cr_assert(leaks("built_in") && !leaks("libfontconfig.so"));
        cr_assert_eq(sc_mapped_bytes(), before);
    }
}

Test(suppressions, takes_the_null_device_for_an_empty_file)
{
    cr_assert_eq(sc_suppressions_load(&known, "/dev/null", fresh_messages()), SC_OK);
    cr_assert_str_empty(messages);
    cr_assert_eq(sc_suppressions_load(&known, "/dev/zero", fresh_messages()), SC_LIMIT_REACHED);
}

Test(suppressions, looks_for_a_relative_path_beside_the_program_too)
{
    const char *beside = BUILD_DIR "/tests/options/beside.supp";
    cr_assert(succeeded(run_command("echo leak:found > %s", beside)));
    cr_assert_eq(chdir("/usr"), 0);
    cr_assert_eq(sc_suppressions_load(&known, "beside.supp", NULL), SC_OK);
    cr_assert(leaks("found"));
    /* As SC_OPTION_PATH leaves it. */
    cr_assert_eq(sc_suppressions_load(&known, "/usr/beside.supp", NULL), SC_OK);
    cr_assert_eq(sc_suppressions_load(&known, "/beside.supp", fresh_messages()), SC_NOT_FOUND);
    unlink(beside);
}

static void random_text(uint64_t *seed, char *text, size_t length, const char *letters)
{
    for (size_t i = 0; i < length; i++)
        text[i] = letters[random_below(seed, (uint32_t)strlen(letters))];
    text[length] = '\0';
}

Test(suppressions, count_a_hit_for_the_first_of_many_lines_that_matches)
{
    enum { LINES = 300 };
    static char lines[LINES][32], globs[LINES][32];
    uint64_t seed = 5;
    unsigned match_count = 0;
    for (unsigned round = 0; round < 100; round++) {
        char core[20], name[80], expected[64] = "";
        random_text(&seed, name, 1 + random_below(&seed, sizeof name - 1), "aaaabbbbc");
        parse("");
        for (unsigned i = 0; i < LINES; i++) {
            bool at_start = random_below(&seed, 3) == 0, at_end = random_below(&seed, 3) == 0;
            random_text(&seed, core, 10 + random_below(&seed, 9), round % 2 ? "ab" : "aaabbb*");
            snprintf(lines[i], sizeof *lines, "%s:%s%s%s", i % 5 ? "leak" : "race",
                     at_start ? "^" : "", core, at_end ? "$" : "");
            snprintf(globs[i], sizeof *globs, "%s%s%s", at_start ? "" : "*", core,
                     at_end ? "" : "*");
            if (!*expected && i % 5 && fnmatch(globs[i], name, 0) == 0)
                snprintf(expected, sizeof expected, "Suppressions used:\n      1 %.31s\n",
                         lines[i]);
            sc_suppressions_parse(&known, lines[i], strlen(lines[i]), NULL);
        }
        match_count += leaks(name);
        sc_print_suppressions(fresh_messages(), &known);
        cr_assert_str_eq(messages, expected, "%s", name);
    }
    cr_assert(match_count > 15 && match_count < 85, "%u", match_count);
}
