/* Announced .eh_frame data, in each encoding, whole and malformed. */
#include "generated.h"
#include "support/child.h"

#include <string.h>

TestSuite(unwind_data, .timeout = 120);

struct frames {
    uint8_t *bytes;
    size_t size;
};

static void put(struct frames *frames, const void *bytes, size_t size)
{
    memcpy(frames->bytes + frames->size, bytes, size);
    frames->size += size;
}

#define PUT_BYTES(frames, ...) put(frames, (uint8_t[]){__VA_ARGS__}, sizeof(uint8_t[]){__VA_ARGS__})

static void set_length(struct frames *frames, size_t record)
{
    memcpy(frames->bytes + record, &(uint32_t){(uint32_t)(frames->size - record - 4)}, 4);
}

/* A CIE as a C++ compiler writes it, with a personality routine and exception tables. */
static void put_cie(struct frames *frames, uint8_t encoding)
{
    PUT_BYTES(frames, 0, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'P', 'L', 'R', 0, 1, 0x78, RETURN_REGISTER);
    PUT_BYTES(frames, 7, 0x9b, 1, 2, 3, 4, 0x1b, encoding, RULES_AT_ENTRY);
    set_length(frames, 0);
}

static void put_pointer(struct frames *frames, uint8_t encoding, int64_t value)
{
    static const size_t sizes[] = {8, 0, 2, 4, 8};
    if (sizes[encoding & 7])
        put(frames, &value, sizes[encoding & 7]);
    else
        PUT_BYTES(frames, (uint8_t)(value | 0x80), (uint8_t)(value >> 7 & 0x7f));
}

static void put_fde(struct frames *frames, uint8_t encoding, const char *code, const char *text)
{
    size_t record = frames->size;
    put(frames, (uint32_t[]){0, (uint32_t)record + 4}, 8);
    const void *bases[] = {NULL, frames->bytes + frames->size, text, NULL};
    put_pointer(frames, encoding, (intptr_t)code - (intptr_t)bases[encoding >> 4 & 3]);
    put_pointer(frames, encoding, sizeof machine_code);
    PUT_BYTES(frames, 4, 9, 9, 9, 9, LATER_RULES);
    set_length(frames, record);
}

static sc_status announce_frames(const char *code, size_t code_bytes, const void *frames,
                                 size_t frame_bytes)
{
    return sc_jit_announce(
        &(sc_jit_code){code, code_bytes, "generated", NULL, 0, frames, frame_bytes});
}

Test(unwind_data, finds_the_caller_of_code_with_no_frame_pointer)
{
    char *code = generate(1);
    assert_ok(announce(code, "generated"));
    sc_stack_id stack = capture_through(code);
    cr_assert_str_eq(name_of_frame(stack, 0), "generated");
    cr_assert(found_caller(stack));
}

Test(unwind_data, is_forgotten_with_the_code)
{
    char *code = generate(1);
    assert_ok(announce(code, "described"));
    cr_assert(found_caller(capture_through(code)));
    assert_ok(sc_jit_withdraw(code));
    assert_ok(announce_span(code, SLOT_BYTES, "bare"));
    sc_stack_id stack = capture_through(code);
    cr_assert_str_eq(name_of_frame(stack, 0), "bare");
    cr_assert_not(found_caller(stack));
}

Test(unwind_data, survives_the_copy_in_each_pointer_encoding)
{
    static const uint8_t encodings[] = {0x00, 0x04, 0x0c, 0x19, 0x1a, 0x1b, 0x1c, 0x21, 0x22, 0x23};
    char *code = generate(8);
    for (size_t i = 0; i < sizeof encodings; i++) {
        struct frames frames = {(uint8_t *)code + SLOT_BYTES, 0};
        put_cie(&frames, encodings[i]);
        put_fde(&frames, encodings[i], code, code);
        assert_ok(announce_frames(code, SLOT_BYTES, frames.bytes, frames.size));
        memset(frames.bytes, 0xff, frames.size);
        cr_assert(found_caller(capture_through(code)), "encoding %#x", encodings[i]);
        assert_ok(sc_jit_withdraw(code));
    }
}

Test(unwind_data, picks_among_unordered_fdes_and_stops_at_a_terminator)
{
    enum { COUNT = 101 };
    static uint8_t bytes[COUNT * 64];
    char *code = generate(COUNT);
    struct frames frames = {bytes, 0};
    put_cie(&frames, 0);
    for (size_t i = 0; i < COUNT; i++)
        put_fde(&frames, 0, code + i * 37 % COUNT * SLOT_BYTES, NULL);
    PUT_BYTES(&frames, 0, 0, 0, 0, 0xff, 0xff);
    assert_ok(announce_frames(code, (size_t)(COUNT - 1) * SLOT_BYTES, bytes, frames.size));
    for (size_t i = 0; i < COUNT; i++)
        cr_assert_eq(found_caller(capture_through(code + i * SLOT_BYTES)), i < COUNT - 1, "%zu", i);
}

Test(unwind_data, is_refused_if_cut_inside_a_record)
{
    char *code = generate(1);
    struct unwind_data data = unwind_data_for(code);
    for (size_t size = 1; size < sizeof data; size++)
        if (size != sizeof data.cie)
            assert_status(announce_frames(code, SLOT_BYTES, &data, size), SC_BAD_FORMAT);
    cr_assert_str_empty(name_now(code));
}

#define assert_refused(change, status)                                                \
    do {                                                                              \
        struct unwind_data data = unwind_data_for(code);                              \
        change;                                                                       \
        assert_status(announce_frames(code, SLOT_BYTES, &data, sizeof data), status); \
    } while (0)

Test(unwind_data, is_refused_with_a_named_status_if_malformed)
{
    enum { SET_LOCATION = 1, DEFINE_BY_EXPRESSION = 0x0f };
    char *code = generate(2);
    assert_refused(data.cie.version = 9, SC_BAD_FORMAT);
    assert_refused(data.cie.length = 1000, SC_BAD_FORMAT);
    assert_refused(data.cie.augmentation = 'q', SC_UNSUPPORTED);
    assert_refused(data.cie.rules[10] = CFA_DEFINE, SC_BAD_FORMAT);
    assert_refused(data.fde.distance_to_cie = 1000, SC_BAD_FORMAT);
    assert_refused(data.fde.distance_to_cie = 4, SC_BAD_FORMAT);
    assert_refused(data.fde.start = code + SLOT_BYTES, SC_BAD_FORMAT);
    assert_refused(data.fde.size_bytes = UINT64_MAX, SC_BAD_FORMAT);
    assert_refused(data.fde.rules[0] = 0x3f, SC_UNSUPPORTED);
    assert_refused(data.fde.rules[0] = SET_LOCATION, SC_UNSUPPORTED);
    assert_refused(data.fde.rules[0] = DEFINE_BY_EXPRESSION; data.fde.rules[1] = 99, SC_BAD_FORMAT);
    cr_assert_str_empty(name_now(code));
}

Test(unwind_data, is_refused_with_pointers_that_need_an_unknown_base)
{
    enum { FROM_DATA = 0x3b, INDIRECT = 0x9b };
    char *code = generate(8);
    for (size_t i = 0; i < 2; i++) {
        struct frames frames = {(uint8_t *)code + SLOT_BYTES, 0};
        put_cie(&frames, i ? FROM_DATA : INDIRECT);
        put_fde(&frames, i ? FROM_DATA : INDIRECT, code, code);
        assert_status(announce_frames(code, SLOT_BYTES, frames.bytes, frames.size), SC_UNSUPPORTED);
    }
}

Test(unwind_data, is_refused_with_an_overlong_cie)
{
    static uint8_t bytes[1024];
    char *code = generate(1);
    struct frames frames = {bytes, 0};
    put_cie(&frames, 0);
    frames.size = 600;
    set_length(&frames, 0);
    put_fde(&frames, 0, code, NULL);
    assert_status(announce_frames(code, SLOT_BYTES, bytes, frames.size), SC_LIMIT_REACHED);
}

Test(unwind_data, is_used_for_code_that_can_run_but_not_be_read)
{
    char *code = generate(1);
    cr_assert_eq(mprotect(code, SLOT_BYTES, PROT_EXEC), 0);
    assert_ok(announce(code, "described"));
    cr_assert(found_caller(capture_through(code)));
    assert_ok(sc_jit_withdraw(code));
    assert_ok(announce_span(code, SLOT_BYTES, "bare"));
    cr_assert_str_eq(name_of_frame(capture_through(code), 0), "bare");
}

Test(unwind_data, may_come_alone_as_a_section_or_as_one_fde)
{
    static uint8_t bytes[256];
    char *code = generate(3), *second = code + SLOT_BYTES, *third = second + SLOT_BYTES;
    struct frames frames = {bytes, 0};
    put_cie(&frames, 0);
    put_fde(&frames, 0, second, NULL);
    put_fde(&frames, 0, code, NULL);
    struct unwind_data data = unwind_data_for(third);
    assert_ok(sc_jit_announce_frames(bytes));
    assert_ok(sc_jit_announce_frames(&data.fde));
    memset(bytes, 0xff, sizeof bytes);
    for (size_t i = 0; i < 3; i++) {
        sc_stack_id stack = capture_through(code + i * SLOT_BYTES);
        cr_assert(found_caller(stack), "%zu", i);
        cr_assert_str_empty(name_of_frame(stack, 0));
    }
    assert_status(sc_jit_withdraw(code), SC_NOT_FOUND);
    assert_status(sc_jit_withdraw_frames(code), SC_NOT_FOUND);
    assert_ok(sc_jit_withdraw_frames(bytes));
    assert_status(sc_jit_withdraw_frames(bytes), SC_NOT_FOUND);
    cr_assert_not(found_caller(capture_through(second)));
    cr_assert(found_caller(capture_through(third)));
    assert_status(sc_jit_announce_frames(NULL), SC_INVALID_ARGUMENT);
}

Test(unwind_data, that_came_alone_serves_code_that_is_announced_too)
{
    char *code = generate(1);
    struct unwind_data data = unwind_data_for(code);
    assert_ok(sc_jit_announce_frames(&data.fde));
    assert_ok(announce_span(code, SLOT_BYTES, "named"));
    sc_stack_id stack = capture_through(code);
    cr_assert(found_caller(stack));
    assert_ok(sc_jit_withdraw(code));
    cr_assert_str_empty(name_of_frame(capture_through(code), 0));
    cr_assert_str_eq(name_of_frame(stack, 0), "named");
}

Test(unwind_data, reaches_both_the_library_and_libgcc_through_register_frame)
{
    struct outcome program = run_command(BUILD_DIR "/tests/programs/jit_registering");
    cr_assert(succeeded(program), "%s", program.errors);
}
