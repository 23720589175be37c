/* Types and template arguments, as c++filt prints them. */
#include "demangle/expect.h"

TestSuite(demangle_types, .timeout = 120);

Test(demangle_types, prints_builtin_and_qualified_types)
{
    expect("_Z1fabcdefghijlmnostwxyz",
           "f(signed char, bool, char, double, long double, float, __float128, unsigned char, int, "
           "unsigned int, long, unsigned long, __int128, unsigned __int128, short, unsigned short, "
           "wchar_t, long long, unsigned long long, ...)");
    expect("_Z1fDaDcDnDuDsDiDfDdDeDh",
           "f(auto, decltype(auto), decltype(nullptr), char8_t, char16_t, char32_t, decimal32, "
           "decimal64, decimal128, half)");
    expect("_Z1fDF16_DF32xDF16b", "f(_Float16, _Float32x, std::bfloat16_t)");
    expect("_Z1fu3fooS_", "f(foo, foo)");
    expect("_Z1fCdGf", "f(double _Complex, float _Imaginary)");
    expect("_Z1fDv4_fS_", "f(float __vector(4), float __vector(4))");
    expect("_Z1fILi4EEvDv_T__f", "void f<4>(float __vector(4))");
    expect("_Z1fPrVKiS_", "f(int const volatile restrict*, int const volatile restrict)");
    expect("_Z1fPU3fooIiEi", "f(int foo<int>*)");
}

Test(demangle_types, nests_declarators_inside_out)
{
    expect("_Z1fPFviE", "f(void (*)(int))");
    expect("_Z1fPFPFviEcE", "f(void (*(*)(char))(int))");
    expect("_Z1fPFRFviEcE", "f(void (& (*)(char))(int))");
    expect("_Z1fRKPFYvvE", "f(void (* const&)())");
    expect("_Z1fPA2_A3_i", "f(int (*) [2][3])");
    expect("_Z1fRA_Kc", "f(char const (&) [])");
    expect("_Z1fPA2_PFvvE", "f(void (* (*) [2])())");
    expect("_Z1fPA2_PA3_i", "f(int (* (*) [2]) [3])");
    expect("_Z1fPFPA3_ivE", "f(int (*(*)()) [3])");
    expect("_Z1fM1Ai", "f(int A::*)");
    expect("_Z1fM1AKFviES1_", "f(void (A::*)(int) const, void (A::*)(int) const)");
    expect("_Z1fM1AFPFvvEvOE", "f(void (* (A::*)() &&)())");
    expect("_Z1fM1AA3_i", "f(int (A::*) [3])");
    expect("_Z1fPM1AFvvRE", "f(void (A::**)() &)");
    expect("_Z1fPDoFvvE", "f(void (*)() noexcept)");
    expect("_Z1fM1AKDoFvvRE", "f(void (A::*)() noexcept const &)");
    expect("_Z1fPDwiEFvvE", "f(void (*)() throw(int))");
    expect("_Z1fPDxFvvE", "f(void (*)() transaction_safe)");
    expect("_Z1fILb1EEvPDOT_EFvvE", "void f<true>(void (*)() noexcept(true))");
}

Test(demangle_types, applies_declarators_to_template_arguments)
{
    expect("_Z1fIiEPFvT_Ev", "void (*f<int>())(int)");
    expect("_Z1fIiERA3_T_v", "int (&f<int>()) [3]");
    expect("_Z1fIA3_cEvRKT_", "void f<char [3]>(char const (&) [3])");
    expect("_Z1fIFvvEEvRKT_", "void f<void ()>(void ( const&)())");
    expect("_Z1fIKiEvRKT_", "void f<int const>(int const&)");
    expect("_Z1fIVKiEvRKT_", "void f<int const volatile>(int volatile const&)");
    expect("_Z1fIA3_KcEvRKT_", "void f<char const [3]>(char const (&) [3])");
    expect("_Z1fIRiEvOT_", "void f<int&>(int&)");
    expect("_Z1fIOiEvRT_OT_", "void f<int&&>(int&, int&&)");
    expect("_Z1fI1AEvT_IiES2_", "void f<A>(A<int>, A<int>)");
    expect("_Z1fI1AEvNT_4typeE", "void f<A>(A::type)");
    expect("_Z1fIiEvNDtfp_E4typeE", "void f<int>(decltype ({parm#1})::type)");
}

Test(demangle_types, expands_packs)
{
    expect("_Z1fIJicEEvDpRKT_", "void f<int, char>(int const&, char const&)");
    expect("_Z1fIJEEviDpT_", "void f<>(int)");
    expect("_Z1fIJEEvDpT_i", "void f<>(, int)");
    expect("_Z1fI1AIiEJEEvv", "void f<A<int>>()");
    expect("_Z1fIJicEJlsEEvDp1AIT_T0_E",
           "void f<int, char, long, short>(A<int, long>, A<char, short>)");
    expect("_Z1fIJicEEvDp1AIT_DpT_E", "void f<int, char>(A<int, int, char>, A<char, int, char>)");
    expect("_Z1fIIicEEvDpT_", "void f<int, char>(int, char)");
    expect("_Z1fIFPFvvEiEEvv", "void f<void (*(int))()>()");
    expect("_Z1fIA2_PFvvEEvv", "void f<void (* [2])()>()");
}
