/* Expands every public macro. It is built and run as each language that the headers serve. */
#include <sancommon/sancommon.h>

#include <stdlib.h>
#include <string.h>

#if SC_VERSION < SC_MAKE_VERSION(0, 1, 0) || \
    SC_MAKE_VERSION(0, 999, 999) >= SC_MAKE_VERSION(1, 0, 0)
#error "versions do not compare"
#endif

/* Refuses an initializer that would have to run, as C does. */
#if defined(__cplusplus) && defined(__clang__)
#define CONSTANT __attribute__((require_constant_initialization))
#elif defined(__cplusplus)
#define CONSTANT __constinit
#else
#define CONSTANT
#endif

enum { OUTER, INNER };
CONSTANT static const sc_lock_type types[] = {
    SC_LOCK_TYPE("outer", SC_BIT(INNER), SC_LOCK_MULTI | SC_LOCK_ANY_ORDER),
    SC_LOCK_TYPE("inner", 0, SC_LOCK_LEAF)};
CONSTANT static sc_lock_table table = SC_LOCK_TABLE(types);
CONSTANT static sc_mutex outer = SC_MUTEX(&table, OUTER);
CONSTANT static sc_mutex inner = SC_MUTEX(&table, INNER);
CONSTANT static sc_depot depot = SC_DEPOT(1 << 20, 16);
CONSTANT static sc_registry registry = SC_REGISTRY(8, 16, NULL, NULL);

static bool flag;
static uint64_t number;
static unsigned choice;
static char text[16], path[SC_PATH_BYTES];
static sc_log messages;
static sc_profile_file profile;
CONSTANT static const sc_option list[] = {SC_OPTION_FLAG("flag", &flag, ""),
                                          SC_OPTION_NUMBER("number", &number, 1, 9, ""),
                                          SC_OPTION_CHOICE("choice", &choice, "a|b", ""),
                                          SC_OPTION_TEXT("text", text, ""),
                                          SC_OPTION_PATH("path", path, ""),
                                          SC_OPTION_LOG_PATH(&messages),
                                          SC_OPTION_PROFILE_FILE(&profile)};
CONSTANT static const sc_options options = SC_OPTIONS("MACROS_OPTIONS", list);

static void use_initialized_objects(void)
{
    sc_mutex_lock(&outer);
    sc_mutex_read_lock(&inner);
    sc_mutex_read_unlock(&inner);
    sc_mutex_unlock(&outer);

    sc_stack_id stack = sc_depot_capture(&depot, 0);
    sc_thread_id self = sc_registry_self(&registry);
    SC_CHECK(stack != SC_STACK_NONE && sc_depot_payload(&depot, stack));
    SC_CHECK(self != SC_THREAD_NONE && sc_registry_payload(&registry, self));
    SC_CHECK_EQ(sc_options_parse(&options, "flag=1 number=7 choice=b text=t", NULL), SC_OK);
    SC_CHECK(flag && number == 7 && choice == 1 && text[0] == 't');
}

static void check_each_kind_of_operand(void)
{
    const size_t size = sizeof text;
    const char *end = text + size;
    SC_CHECK_EQ(size, 16);
    SC_CHECK_EQ(flag, true);
    SC_CHECK_NE(end, NULL);
    SC_CHECK_NE(&use_initialized_objects, NULL);
    SC_CHECK_LT(text, end);
    SC_CHECK_LT(-1, text[0]);
    SC_CHECK_LE(0.5, 1.5);
    SC_CHECK_GT(number, choice);
    SC_CHECK_GE(SC_THREAD_JOINED, SC_THREAD_RUNNING);
    SC_CHECK_EQ(SC_REAL(getenv)("NO SUCH NAME"), NULL);
#ifdef __cplusplus
    enum class scoped { value };
    SC_CHECK_EQ(scoped::value, scoped::value);
    SC_CHECK_NE(end, nullptr);
#endif
}

/* The only way to exit with success. */
static void check_operands_and_exit(const sc_check_failure *failure)
{
    exit(strcmp(failure->left, "-2") != 0 || strcmp(failure->right, "116") != 0);
}

int main(void)
{
    char version[16];
    sc_snprintf(version, sizeof version, "%d.%d.%d", SC_VERSION_MAJOR, SC_VERSION_MINOR,
                SC_VERSION_PATCH);
    SC_CHECK_EQ(strcmp(version, SC_VERSION_STRING), 0);
    use_initialized_objects();
    check_each_kind_of_operand();
    sc_set_check_handler(check_operands_and_exit);
    SC_CHECK_EQ(-2, text[0]);
    return EXIT_FAILURE;
}
