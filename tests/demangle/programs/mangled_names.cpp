/* Compiled only for its symbols, which use as much of the mangling grammar as one file can. */
#include <algorithm>
#include <compare>
#include <concepts>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <ranges>
#include <regex>
#include <string>
#include <tuple>
#include <variant>
#include <vector>

template <class... T> void keep(T &&...)
{
}

/* clang-format off */
struct Point {
    int x, y;
    int get() const & { return x; }
    int take() && noexcept { return y; }
    int plain(int) { return 0; }
    static int shared(int) { return 0; }
    template <class T> operator T *() const { return nullptr; }
    auto operator<=>(const Point &) const = default;
};
struct Base { Base(int) {} virtual ~Base() {} virtual Base *copy() { return this; } };
struct Other { virtual ~Other() {} };
struct Derived : Other, virtual Base { using Base::Base; Derived *copy() override { return this; } };
struct [[gnu::abi_tag("one", "two")]] Tagged { Tagged() {} ~Tagged() {} };
namespace { enum class Colour { red = -1 }; }
template <auto...> struct Values {};
template <class...> struct Types {};
template <template <class...> class T, class... U> T<U...> apply_to(U...) { return {}; }
unsigned long long operator""_km(unsigned long long n) { return n; }
auto [first, second] = Point{1, 2};
thread_local std::string per_thread = "x";
inline const int &extended = 1 + first;
inline auto global_lambda = [](auto &&...items) { keep(items...); };
inline auto compare_points = [](Point *a, Point *b) { return a < b; };
#if __cpp_explicit_this_parameter
struct Explicit { template <class T> void get(this T &&, int) {} void copy(this Explicit) {} };
void use_explicit(Explicit object) { object.get(1), object.copy(), [](this auto self) {}(); }
#endif
inline void defaulted(int = [] { return 1; }()) {}

#define RETURNS(name, ...) \
    template <class T, class... U> auto name(T a, U... b) -> decltype(__VA_ARGS__) \
    { keep(a, b...); throw 0; }
RETURNS(arithmetic, -a * (a + 1) % 2u > (a << 3l) ? ~a : !a)
RETURNS(steps, ++a, a--, a += 2, a = 'c')
RETURNS(folds, (b + ...) + (... * b) + (a - ... - b) + (b / ... / a))
RETURNS(casts, static_cast<long>(a) + T(a) + T() + T{a} + *reinterpret_cast<T *>(const_cast<T *>(&a)))
RETURNS(sizes, sizeof(T) + sizeof a + alignof(T) + sizeof...(U) + sizeof...(b))
RETURNS(calls, keep(a, std::forward<U>(b)...))
RETURNS(members, a.x + (&a)->get() + a.*&T::y + T::shared(1) + a.T::plain(2))
RETURNS(destroys, a.~T())
RETURNS(allocates, new T, ::new (&a) T(b...), new T{a}, new T[2], delete &a, delete[] &a)
RETURNS(indexes, (&a)[0] + 1.5 + 2.0f + true)
RETURNS(designates, T{.x = 1, .y = 2})
RETURNS(throws, a ? throw a : throw)
RETURNS(traits, std::is_same<T, int>::value + std::decay<T>::type::shared(1))
template <class T> void later(T a, decltype(a) *, Values<sizeof(T) * 2> = {}) {}
template <class T, std::enable_if_t<std::is_integral_v<T>, int> = 0> void enabled(T) {}
template <std::integral T> requires (sizeof(T) > 1) && requires(T a) { { a + 1 } -> std::same_as<T>; }
void constrained(T, std::floating_point auto) {}
template <class T, int N> T (&same_array(T (&items)[N]))[N] { return items; }
template <class T> void (*handler(const T &))(T) { return nullptr; }

template <class T> void local_types(T value)
{
    struct Local { static void run(T) {} };
    static std::string once;
    Local::run(value);
    auto outer = [&](auto item) { return [=]<class U, int N>(U (&)[N]) { keep(item); }; };
    outer(value)("text");
    keep(outer, Local{}, Types<Local, T>{});
    std::once_flag flag;
    std::call_once(flag, [value] { keep(value); });
}

void use_language()
{
    typedef float Vector __attribute__((vector_size(16)));
    int grid[2][3] = {};
    Point point{};
    keep(Types<void (*)(int), int (*(*)(char))[3], void (*[2])(), int Point::*, void() const &&,
               int (Point::*const *)() noexcept, const volatile int *__restrict, Vector,
               _Complex double, char8_t, __int128, decltype(nullptr), void(int, ...)>{});
    keep(Values<1, -2l, 3ull, 'a', true, Colour::red, nullptr, &Point::x, &Point::get,
                &Point::shared, &use_language>{});
    keep(Values<Point{1, 2}>{}, grid, "text", use_language, Tagged{}, extended, 1_km, per_thread);
    keep(apply_to<std::tuple>(1, 'c'), apply_to<Types>(), static_cast<char *>(point), point < point);
    keep(&Point::take, Derived(1), same_array(grid), handler(1), handler(&use_language));
    arithmetic(1), steps(1), folds(1, 2, 3), casts(1), sizes(1, 2), calls(1, 2, 'c'), calls(1);
    members(point), destroys(point), allocates(1, 2), indexes(1), designates(point), throws(1);
    traits(point), later(1, nullptr), enabled(1), constrained(1, 2.0);
    local_types(1), local_types(std::string()), global_lambda(1, point), defaulted();
    keep(compare_points, compare_points(&point, &point));
}
/* clang-format on */

void use_library(std::vector<std::string> &words)
{
    std::map<std::string, std::variant<int, std::string, std::unique_ptr<Point>>> table;
    std::visit([](auto &value) { keep(value); }, table["key"]);
    std::ranges::sort(words, {}, &std::string::size);
    auto is_word = [](const auto &word) { return std::regex_match(word, std::regex("a+")); };
    for (auto size : words | std::views::filter(is_word) |
                         std::views::transform(&std::string::size) | std::views::take(3))
        keep(std::tuple_cat(std::tuple(size), std::tie(words)));
    std::function<int()> bound = std::bind(&Point::plain, std::make_shared<Point>(), 1);
    keep(std::async([bound](int more) { return bound() + more; }, 1).get());
}
