/* Names of functions and data, as c++filt prints them. */
#include "demangle/expect.h"

TestSuite(demangle_names, .timeout = 120);

Test(demangle_names, prints_scopes_and_method_qualifiers)
{
    expect("_Z1fv", "f()");
    expect("_ZN2ns5valueE", "ns::value");
    expect("_ZL6hiddenv", "hidden()");
    expect("_ZN12_GLOBAL__N_11fEv", "(anonymous namespace)::f()");
    expect("_ZNK1A3getEv", "A::get() const");
    expect("_ZNR1A3getEv", "A::get() &");
    expect("_ZN1AL1x_0E", "A::x");
    expect("_ZL1x_0", "x");
}

Test(demangle_names, names_constructors_after_their_class)
{
    expect("_ZN1AC2Ev", "A::A()");
    expect("_ZN1AIiED0Ev", "A<int>::~A()");
    expect("_ZN1BCI11AEi", "B::A(int)");
    expect("_ZN1AB3tagC1Ev", "A[abi:tag]::A()");
    expect("_Z1fB5cxx11B1xv", "f[abi:cxx11][abi:x]()");
    expect("_ZN1AC1IiEET_", "A::A<int>(int)");
}

Test(demangle_names, spells_out_standard_abbreviations)
{
    expect(
        "_ZNSsC1Ev",
        "std::basic_string<char, std::char_traits<char>, std::allocator<char> >::basic_string()");
    expect("_ZNSdD1Ev", "std::basic_iostream<char, std::char_traits<char> >::~basic_iostream()");
    expect("_ZNSaIcEC1Ev", "std::allocator<char>::allocator()");
    expect("_ZNSbIwE4sizeEv", "std::basic_string<wchar_t>::size()");
    expect("_ZSt4swapRSiRSo", "std::swap(std::basic_istream<char, std::char_traits<char> >&, "
                              "std::basic_ostream<char, std::char_traits<char> >&)");
}

Test(demangle_names, prints_operators_and_conversions)
{
    expect("_ZN1AplERKS_", "A::operator+(A const&)");
    expect("_ZN1AltIiEEbT_", "bool A::operator< <int>(int)");
    expect("_ZnamSt11align_val_t", "operator new[](unsigned long, std::align_val_t)");
    expect("_ZdlPv", "operator delete(void*)");
    expect("_ZN1AawEv", "A::operator co_await()");
    expect("_Zli3_kmy", "operator\"\" _km(unsigned long long)");
    expect("_ZN1AcvPKcEv", "A::operator char const*()");
    expect("_ZN1AcvT_IiEEv", "A::operator int<int>()");
    expect("_ZN1AcvPT_IcEEv", "A::operator char*<char>()");
    expect("_ZN1Av13fooEv", "A::operator foo()");
}

Test(demangle_names, prints_unnamed_types_bindings_and_modules)
{
    expect("_ZN1AUt0_1fEv", "A::{unnamed type#2}::f()");
    expect("_ZDC1a1bE", "[a, b]");
    expect("_ZN1ADC1a1bEE", "A::[a, b]");
    expect("_ZW3modW4part1fv", "f@mod.part()");
    expect("_ZW3modWP4part1fS0_1A", "f@mod:part(A@mod:part)");
    expect("_ZN2nsW3mod1A1fES1_", "ns::A@mod::f(ns::A@mod)");
    expect("_ZN2nsW3mod1AC1Ev", "ns::A@mod::A()");
    expect("_ZGIW3mod", "initializer for module mod");
}

Test(demangle_names, prints_local_names_and_lambdas)
{
    expect("_ZZ1fvE1x", "f()::x");
    expect("_ZZ1fvE1x_0", "f()::x");
    expect("_ZZ1fvE1x__12_", "f()::x");
    expect("_ZZ1fvEs", "f()::string literal");
    expect("_ZZ1fIiEvT_EN1A1gEv", "f<int>(int)::A::g()");
    expect("_ZZ1fiEd0_NKUlvE_clEv", "f(int)::{default arg#2}::{lambda()#1}::operator()() const");
    expect("_ZZ1fvENKUliE0_clEi", "f()::{lambda(int)#2}::operator()(int) const");
    expect("_ZZ1fvENKUlT_RT0_E_clIicEEDaS_S1_",
           "auto f()::{lambda(auto:1, auto:2&)#1}::operator()<int, char>(int, char&) const");
    expect("_ZZ1fvENKUlTyTniT_E_clIcLi1EEEDaS_",
           "auto f()::{lambda<typename $T0, int $N1>($T0)#1}::operator()<char, 1>(char) const");
    expect(
        "_ZZ1fvENKUlTpTyDpT_E_clIJicEEEDaS0_",
        "auto f()::{lambda<typename... $T0>(($T0)...)#1}::operator()<int, char>(int, char) const");
    expect("_ZZ1fvENKUlTtTyET_IiEE_clI1AEEDav",
           "auto f()::{lambda<template<typename> class $TT0>($TT0<int>)#1}::operator()<A>() const");
    expect(
        "_ZZ1fvENKUlTyT_T0_E_clIicEEDaS_S0_",
        "auto f()::{lambda<typename $T0>($T0, auto:2)#1}::operator()<int, char>(int, char) const");
    expect("_ZZ1fvENUlvE_D2Ev", "f()::{lambda()#1}::~f()");
}

Test(demangle_names, keeps_clone_suffixes)
{
    expect("_Z1fv.cold", "f() [clone .cold]");
    expect("_Z1fv.isra.0.constprop.12.cold",
           "f() [clone .isra.0] [clone .constprop.12] [clone .cold]");
    expect("_Z1fv.llvm.123456", "f() [clone .llvm.123456]");
    expect("_Z1fv.__uniq.123.part.0", "f() [clone .__uniq.123] [clone .part.0]");
}

Test(demangle_names, describes_special_names)
{
    expect("_ZTV1A", "vtable for A");
    expect("_ZTT1A", "VTT for A");
    expect("_ZTIPKc", "typeinfo for char const*");
    expect("_ZTS1A", "typeinfo name for A");
    expect("_ZThn8_N1A1fEv", "non-virtual thunk to A::f()");
    expect("_ZTv0_n24_N1AD1Ev", "virtual thunk to A::~A()");
    expect("_ZTch0_v0_n32_N1A1fEv", "covariant return thunk to A::f()");
    expect("_ZTC1B8_1A", "construction vtable for A-in-B");
    expect("_ZTH1x", "TLS init function for x");
    expect("_ZTW1x", "TLS wrapper function for x");
    expect("_ZTAXtl1ALi1EEE", "template parameter object for A{1}");
    expect("_ZGVZ1fvE1x", "guard variable for f()::x");
    expect("_ZGRZ1fvE1x_", "reference temporary #0 for f()::x");
    expect("_ZGA1fv", "hidden alias for f()");
    expect("_ZGTt1fv", "transaction clone for f()");
    expect("_ZGTn1fv", "non-transaction clone for f()");
    expect("_ZThn8_Z1fvEN1A1gIiEEvv", "non-virtual thunk to f()::A::g<int>()");
}
