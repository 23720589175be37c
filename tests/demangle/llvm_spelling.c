/* C++ names as llvm-cxxfilt 22 prints them, where that differs from c++filt. */
#include "demangle/demangle.h"

#include <criterion/criterion.h>

TestSuite(demangle_llvm, .timeout = 120);

static void expect(const char *name, const char *wanted)
{
    char text[1024];
    sci_demangle(name, SCI_LLVM_SPELLING, text, sizeof text);
    cr_assert_str_eq(text, wanted, "%s\n  gave   %s\n  wanted %s", name, text, wanted);
}

Test(demangle_llvm, spells_names)
{
    expect("_Z1fI1AIiEEvv", "void f<A<int>>()");
    expect("_ZN1AltIiEEbT_", "bool A::operator<<int>(int)");
    expect("_ZlsRSoRKSs", "operator<<(std::ostream&, std::string const&)");
    expect("_ZNSsC1Ev",
           "std::basic_string<char, std::char_traits<char>, std::allocator<char>>::basic_string()");
    expect("_ZN1BCI11AEi", "B::B(int)");
    expect("_Z1fv.isra.0.cold", "f() (.isra.0.cold)");
    expect("_ZTH1x", "thread-local initialization routine for x");
    expect("_ZGR1x0_", "reference temporary for x");
    expect("_ZN1AIiEF1fEv", "A<int>::friend f()");
    expect("_ZNH1S1fERS_i", "S::f(this S&, int)");
    expect("_ZN4shop4main17h0123456789abcdefE", "shop::main::h0123456789abcdef");
}

Test(demangle_llvm, spells_lambdas_and_local_names)
{
    expect("_ZZ1fvENKUliE0_clEi", "f()::'lambda0'(int)::operator()(int) const");
    expect("_ZN1AUt_1fEv", "A::'unnamed'::f()");
    expect("_ZZ1fIiEvT_ENKUlvE_clEv", "void f<int>(int)::'lambda'()::operator()() const");
    expect("_ZZ1fvENKUlT_RT0_E_clIicEEDaS_S1_",
           "auto f()::'lambda'(auto, auto&)::operator()<int, char>(auto, auto&) const");
    expect("_ZZ1fvENKUlTyTniTpTyT_E_clIcLi1EJEEEDaS_",
           "auto f()::'lambda'<typename $T, int $N, typename ...$T0>($T)::operator()<char, 1>($T) "
           "const");
    expect("_ZZ1fvENUlvE_D2Ev", "f()::'lambda'()::~()");
    expect("_ZZ1fiEd0_NKUlvE_clEv", "f(int)::'lambda'()::operator()() const");
}

Test(demangle_llvm, spells_types)
{
    expect("_Z1fDnCdDv4_f", "f(std::nullptr_t, double complex, float vector[4])");
    expect("_Z1fPFPFviEcE", "f(void (* (*)(char))(int))");
    expect("_Z1fM1AKDoFvvRE", "f(void (A::*)() const & noexcept)");
    expect("_Z1fM1AA3_i", "f(int(A::*) [3])");
    expect("_Z1fIKiEvRKT_", "void f<int const>(int const const&)");
    expect("_Z1fIJEEvDpT_i", "void f<>(int)");
}

Test(demangle_llvm, spells_expressions)
{
    expect("_Z1fIiEDTmlplfp_ngfp0_Li2EET_S1_", "decltype((fp + -fp0) * 2) f<int>(int, int)");
    expect("_Z1fIiEDTqugtfp_Li0Epp_fp_mmfp_ET_", "decltype((fp > 0) ? ++fp : fp--) f<int>(int)");
    expect("_Z1fIiEDTaSfp_cvT_szfp_ET_", "decltype(fp = (int)(sizeof (fp))) f<int>(int)");
    expect("_Z1fIJiEEDTfLplLi0Efp_EDpT_", "decltype((0 + ... + (fp...))) f<int>(int)");
    expect("_Z1fIJicEEDTsZT_Ev", "decltype(sizeof...(int, char)) f<int, char>()");
    expect("_Z1fIiEDTgsnwfp__T_piLi1EEET_", "decltype(::new(fp) int(1)) f<int>(int)");
    expect("_Z1fILDnEXLA3_KcEEEvv", "void f<nullptr, \"<char const [3]>\">()");
    expect("_Z1fI1AEDTtlT_di1xLi1EEEv", "decltype(A{.x = 1}) f<A>()");
}

Test(demangle_llvm, spells_constraints)
{
    expect("_Z1fIiEvT_Q1CIT_E", "void f<int>(int) requires C<T>");
    expect("_Z1fIiEvT_QrQT__XplfL0p_Li1ENR1CITL0__ETT_QLb1EE",
           "void f<int>(int) requires requires (T) { {fp + 1} noexcept -> C<TL0_>; typename T; "
           "requires true; }");
}
