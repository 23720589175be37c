/* Any format, with arguments that are valid as numbers and as strings. */
#include <sancommon/writer.h>

#include <stdlib.h>
#include <string.h>

enum { MAX_CONVERSIONS = 8, SMALL_BYTES = 32 };

#pragma GCC diagnostic ignored "-Wformat-security"

/* Each conversion takes at most three arguments. */
#define THRICE(value) value, value, value
#define EIGHT(...)                                                                             \
    __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, __VA_ARGS__, \
        __VA_ARGS__

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char whole[1 << 16];
    double real = 0;
    memcpy(&real, data, size < sizeof real ? size : sizeof real);
    char *format = strndup((const char *)data, size);
    char *end = format;
    for (unsigned count = 0; end && count <= MAX_CONVERSIONS; count++)
        end = strchr(end + (count > 0), '%');
    if (end)
        *end = '\0';

    char small[SMALL_BYTES];
    size_t length = sc_snprintf(whole, sizeof whole, format, EIGHT(THRICE("text")), EIGHT(real));
    size_t cut_length =
        sc_snprintf(small, sizeof small, format, EIGHT(THRICE("text")), EIGHT(real));
    if (length != cut_length || length >= sizeof whole || whole[length] ||
        memcmp(small, whole, length < SMALL_BYTES ? length : SMALL_BYTES - 1) != 0)
        abort();
    free(format);
    return 0;
}
