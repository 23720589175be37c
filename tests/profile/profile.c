/* Profiles: counters, folded stacks, top functions, and pprof read back by a small decoder. */
#include "stackdepot/depot.h"
#include "support/child.h"
#include "support/failures.h"
#include "support/setting.h"

#include <sancommon/jit.h>
#include <sancommon/profile.h>
#include <sancommon/report.h>
#include <sancommon/suppressions.h>
#include <sancommon/symbolize.h>

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

TestSuite(profile, .timeout = 120);

enum { CALLS, BYTES, COUNTER_COUNT };
static const sc_counter_type types[] = {{"calls", "count"}, {"space", "bytes"}};
static sc_depot sites = {.payload_bytes = COUNTER_COUNT * sizeof(uint64_t)};
static char text[1 << 16];
static sc_writer writer;

static sc_writer *fresh_text(void)
{
    writer = sc_writer_to_buffer(text, sizeof text);
    return &writer;
}

/* Each returns a return address inside itself. */
static __attribute__((noinline)) uintptr_t place_of_call(void)
{
    __asm__ volatile("");
    return (uintptr_t)__builtin_return_address(0);
}
#define PLACE(name)                                       \
    static __attribute__((noinline)) uintptr_t name(void) \
    {                                                     \
        volatile uintptr_t place = place_of_call();       \
        __asm__ volatile("" : : "i"(__LINE__));           \
        return place;                                     \
    }
PLACE(root)
PLACE(branch)
PLACE(leaf)

static sc_stack_id count(uint64_t calls, uint64_t bytes, const uintptr_t *pcs, size_t depth)
{
    sc_stack_id stack = sc_depot_put(&sites, pcs, depth);
    sc_profile_add(&sites, stack, CALLS, calls);
    sc_profile_add(&sites, stack, BYTES, bytes);
    return stack;
}

static void count_samples(void)
{
    count(1, UINT64_C(1) << 40, (uintptr_t[]){leaf(), branch(), root()}, 3);
    count(3, 0, (uintptr_t[]){branch(), root()}, 2);
    count(0, 0, (uintptr_t[]){root()}, 1);
    count(4, 7, (uintptr_t[]){leaf(), 16, root()}, 3);
}

Test(profile, ranks_stacks_by_one_counter)
{
    sc_stack_id stacks[6], top[8];
    const uint64_t calls[] = {5, 9, 0, 5, 1, 7};
    for (uintptr_t i = 0; i < 6; i++)
        stacks[i] = count(calls[i], i, &i, 1);
    sc_stack_id expected[] = {stacks[1], stacks[5], stacks[0], stacks[3], stacks[4]};
    for (size_t capacity = 0; capacity <= 8; capacity++) {
        size_t found = sc_profile_top(&sites, CALLS, top, capacity);
        cr_assert_eq(found, capacity < 5 ? capacity : 5);
        cr_assert_eq(memcmp(top, expected, found * sizeof *top), 0);
    }
    sc_profile_add(&sites, stacks[0], COUNTER_COUNT, 1);
    sc_profile_add(&sites, SC_STACK_NONE, CALLS, 1);
    cr_assert_eq(sc_profile_get(&sites, stacks[0], COUNTER_COUNT), 0);
    sc_profile_clear(&sites);
    cr_assert_eq(sc_profile_top(&sites, CALLS, top, 8) + sc_profile_top(&sites, BYTES, top, 8), 0);
}

Test(profile, folds_the_stacks_that_have_a_count)
{
    count_samples();
    cr_assert_eq(sc_print_folded(fresh_text(), &sites, CALLS), SC_OK);
    cr_assert_str_eq(text, "root;branch;leaf 1\nroot;branch 3\nroot;[unknown];leaf 4\n");
    cr_assert_eq(sc_print_folded(fresh_text(), &sites, BYTES), SC_OK);
    cr_assert_str_eq(text, "root;branch;leaf 1099511627776\nroot;[unknown];leaf 7\n");
    cr_assert_eq(sc_print_folded(fresh_text(), &sites, COUNTER_COUNT), SC_INVALID_ARGUMENT);
}

Test(profile, ranks_functions_by_their_own_counts)
{
    count_samples();
    cr_assert_eq(sc_print_top_functions(fresh_text(), &sites, CALLS, 5), SC_OK);
    cr_assert_str_eq(text, "   62.5%          5  leaf\n   37.5%          3  branch\n");
    cr_assert_eq(sc_print_top_functions(fresh_text(), &sites, CALLS, 1), SC_OK);
    assert_lacks(text, "branch");
}

/* A message's bytes, or a number in `size`. */
struct field {
    const uint8_t *bytes;
    uint64_t size;
};

static uint64_t take_varint(const uint8_t **at)
{
    uint64_t number = 0;
    for (unsigned shift = 0;; shift += 7) {
        number |= (uint64_t)(**at & 0x7f) << shift;
        if (*(*at)++ < 0x80)
            return number;
    }
}

/* Returns a field's `index`th occurrence. Its bytes are NULL if there is none. */
static struct field field_of(struct field message, unsigned number, uint64_t index)
{
    for (const uint8_t *at = message.bytes; at < message.bytes + message.size;) {
        uint64_t tag = take_varint(&at), size = take_varint(&at);
        if (tag >> 3 == number && index-- == 0)
            return (struct field){at, size};
        at += (tag & 7) == 2 ? size : 0;
    }
    return (struct field){0};
}

static struct field with_id(struct field profile, unsigned number, struct field id)
{
    for (uint64_t index = 0;; index++) {
        struct field message = field_of(profile, number, index);
        cr_assert_not_null(message.bytes);
        if (field_of(message, 1, 0).size == id.size)
            return message;
    }
}

static void print_string(FILE *out, struct field profile, struct field index)
{
    struct field string = field_of(profile, 6, index.size);
    fprintf(out, "%.*s ", (int)string.size, string.bytes);
}

/* Returns the types, then each sample's functions and values. */
static char *decode_pprof(void)
{
    static char decoded[1 << 16];
    FILE *out = fmemopen(decoded, sizeof decoded, "w");
    struct field profile = {(const uint8_t *)text, writer.length}, sample, id;
    cr_assert_eq(field_of(profile, 6, 0).size, 0);
    for (unsigned i = 0; i < 2 * COUNTER_COUNT; i++)
        print_string(out, profile, field_of(field_of(profile, 1, i / 2), 1 + i % 2, 0));
    for (uint64_t i = 0; (sample = field_of(profile, 2, i)).bytes; i++) {
        fputs("\n", out);
        for (uint64_t frame = 0; (id = field_of(sample, 1, frame)).bytes; frame++) {
            struct field line = field_of(with_id(profile, 4, id), 4, 0);
            print_string(out, profile, field_of(with_id(profile, 5, field_of(line, 1, 0)), 2, 0));
        }
        fprintf(out, "%ju %ju", (uintmax_t)field_of(sample, 2, 0).size,
                (uintmax_t)field_of(sample, 2, 1).size);
    }
    fputs("\n", out);
    print_string(out, profile, field_of(field_of(profile, 3, 0), 5, 0));
    fclose(out);
    return decoded;
}

Test(profile, writes_pprof_that_reads_back)
{
    count_samples();
    cr_assert_eq(sc_print_pprof(fresh_text(), &sites, types, COUNTER_COUNT), SC_OK);
    char *decoded = decode_pprof();
    assert_contains(decoded, "calls count space bytes \nleaf branch root 1 1099511627776\n"
                             "branch root 3 0\nleaf [unknown] root 4 7\n/");
    assert_contains(decoded, "/tests/profile/run ");
    cr_assert_eq(sc_print_pprof(fresh_text(), &sites, types, 3), SC_INVALID_ARGUMENT);
}

Test(profile, saves_each_profile_to_a_new_file_with_its_period)
{
    sc_profile_file file = {.period = 1 << 19, .period_type = {"space", "bytes"}};
    snprintf(file.path, sizeof file.path, BUILD_DIR "/tests/profile/saved");
    count_samples();
    for (unsigned i = 0; i < 2; i++)
        cr_assert_eq(sc_profile_save(&file, &sites, types, COUNTER_COUNT, fresh_text()), SC_OK);
    FILE *saved = fopen(strtok(text + strlen("profile: "), "\n"), "r");
    struct field profile = {(const uint8_t *)text, fread(text, 1, sizeof text, saved)};
    fclose(saved);
    cr_assert(succeeded(run_command("rm %s.%d %s.%d.1", file.path, getpid(), file.path, getpid())));
    cr_assert_eq(field_of(profile, 12, 0).size, 1 << 19);
    struct field unit = field_of(profile, 6, field_of(field_of(profile, 11, 0), 2, 0).size);
    cr_assert(unit.size == 5 && memcmp(unit.bytes, "bytes", 5) == 0);
}

Test(profile, prints_a_stack_within_a_size_and_counts_what_it_left_out)
{
    enum { DEPTH = 50 };
    uintptr_t pcs[DEPTH];
    for (size_t i = 0; i < DEPTH; i++)
        pcs[i] = branch();
    sc_stack_id stack = count(1, 1, pcs, DEPTH);
    cr_assert_eq(sc_print_stack(fresh_text(), &sites, stack), SC_OK);
    size_t whole_bytes = writer.length;
    cr_assert_eq(sc_print_stack_within(fresh_text(), &sites, stack, 60000), SC_OK);
    cr_assert_eq(writer.length, whole_bytes);
    cr_assert_eq(sc_print_stack_within(fresh_text(), &sites, stack, 1000), SC_OK);
    cr_assert_leq(writer.length, 1000);
    char note[50];
    snprintf(note, sizeof note, "\n    <%u frames left out>\n", DEPTH - count_of(text, "#"));
    assert_contains(text, note);
}

Test(profile, cuts_a_frame_whose_name_alone_is_too_long)
{
    static char code[16], name[4000];
    memset(name, 'n', sizeof name - 1);
    cr_assert_eq(sc_jit_announce(&(sc_jit_code){.start = code, .size_bytes = 16, .name = name}),
                 SC_OK);
    sc_stack_id stack = count(1, 1, (uintptr_t[]){(uintptr_t)code + 1, root()}, 2);
    cr_assert_eq(sc_print_stack_within(fresh_text(), &sites, stack, 1000), SC_OK);
    cr_assert_leq(writer.length, 1000);
    assert_contains(text, "nnn...\n    <1 frames left out>\n");
    cr_assert_eq(sc_print_top_functions(fresh_text(), &sites, CALLS, 1), SC_OK);
    cr_assert_lt(writer.length, 2100);
    assert_contains(text, "nnn...\n");
}

Test(profile, puts_the_program_first_among_the_mappings_of_pprof)
{
    count(1, 1, (uintptr_t[]){(uintptr_t)dlsym(RTLD_NEXT, "qsort") + 1}, 1);
    cr_assert_eq(sc_print_pprof(fresh_text(), &sites, types, COUNTER_COUNT), SC_OK);
    assert_contains(decode_pprof(), "/tests/profile/run ");
}

Test(profile, hides_the_innermost_frames_that_reports_hide)
{
    count(5, 0, (uintptr_t[]){leaf(), leaf()}, 2);
    count_samples();
    count(6, 0, (uintptr_t[]){(uintptr_t)sc_depot_put + 1, branch(), leaf(), root()}, 4);
    sc_report_options options = {.hidden_prefixes = (const char *const[]){"lea", NULL}};
    fresh_text()->options = &options;
    cr_assert_eq(sc_print_folded(&writer, &sites, CALLS), SC_OK);
    cr_assert_str_eq(text, "leaf;leaf 5\nroot;branch 1\nroot;branch 3\nroot;[unknown] 4\n"
                           "root;leaf;branch 6\n");
    fresh_text()->options = &options;
    cr_assert_eq(sc_print_top_functions(&writer, &sites, CALLS, 1), SC_OK);
    assert_contains(text, " 10  branch\n");
    fresh_text()->options = &options;
    cr_assert_eq(sc_print_pprof(&writer, &sites, types, COUNTER_COUNT), SC_OK);
    assert_contains(decode_pprof(), "\nbranch root 1 1099511627776\n");
}

Test(profile, marks_a_stack_whose_walk_stopped_short)
{
    const uintptr_t pcs[] = {leaf(), branch()};
    sc_stack_id cut =
        sci_depot_put_marked(&sites, pcs, 2, (struct sci_stack_marks){.is_cut = true});
    sc_profile_add(&sites, cut, CALLS, 1);
    count(2, 0, pcs, 2);
    sc_print_folded(fresh_text(), &sites, CALLS);
    cr_assert_str_eq(text, "[truncated];branch;leaf 1\nbranch;leaf 2\n");
    sc_print_pprof(fresh_text(), &sites, types, COUNTER_COUNT);
    assert_contains(decode_pprof(), "\nleaf branch [truncated] 1 0\nleaf branch 2 0\n");
}

Test(profile, marks_a_cut_stack_at_its_root)
{
    uintptr_t pcs[SC_STACK_MAX_DEPTH + 1];
    for (size_t i = 0; i <= SC_STACK_MAX_DEPTH; i++)
        pcs[i] = leaf();
    count(2, 3, pcs, SC_STACK_MAX_DEPTH + 1);
    sc_print_folded(fresh_text(), &sites, CALLS);
    cr_assert_eq(strncmp(text, "[truncated];leaf;", 17), 0);
    cr_assert_eq(count_of(text, "leaf"), SC_STACK_MAX_DEPTH);
    sc_print_pprof(fresh_text(), &sites, types, COUNTER_COUNT);
    char *decoded = decode_pprof();
    assert_contains(decoded, "leaf [truncated] 2 3\n");
}

static sc_status print_in_format(unsigned format)
{
    if (format == 0)
        return sc_print_pprof(fresh_text(), &sites, types, COUNTER_COUNT);
    return format == 1 ? sc_print_folded(fresh_text(), &sites, CALLS)
                       : sc_print_top_functions(fresh_text(), &sites, CALLS, 9);
}

Test(profile, reports_each_failed_mapping_or_loses_only_names)
{
    count_samples();
    for (unsigned format = 0; format < 3; format++) {
        print_in_format(format);
        sc_symbols_release();
        size_t before = baseline_bytes();
        for (unsigned successes = 0;; successes++) {
            fail_once(OS_MAP, successes);
            sc_status status = print_in_format(format);
            bool failed = stop_failing(OS_MAP);
            cr_assert(status == SC_OK || (failed && status == SC_NO_MEMORY));
            if (status == SC_OK && format == 1)
                cr_assert_eq(count_of(text, "\n"), 3);
            sc_symbols_release();
            cr_assert_eq(sc_mapped_bytes(), before);
            if (!failed)
                break;
        }
    }
}

Test(profile, returns_the_failure_of_its_writer)
{
    count_samples();
    writer = sc_writer_to_buffer(text, 8);
    cr_assert_eq(sc_print_pprof(&writer, &sites, types, COUNTER_COUNT), SC_TRUNCATED);
}

Test(profile, suppresses_a_stack_by_any_function_file_or_module)
{
    sc_stack_id stack = count(1, 1, (uintptr_t[]){leaf(), 16, root()}, 3);
    const char *lines[] = {"leak:^leaf$", "leak:^root$",   "leak:profile/profile.c$",
                           "leak:/run$",  "leak:^branch$", "race:^leaf$"};
    for (size_t i = 0; i < 6; i++) {
        sc_suppressions known = {0};
        sc_suppressions_parse(&known, lines[i], strlen(lines[i]), NULL);
        cr_assert_eq(sc_suppressions_match_stack(&known, "leak", &sites, stack), i < 4, "%s",
                     lines[i]);
    }
}
