/* Literals and expressions, as c++filt prints them. */
#include "demangle/expect.h"

TestSuite(demangle_expressions, .timeout = 120);

Test(demangle_expressions, prints_literals_by_their_type)
{
    expect("_Z1fILi1ELin2ELj3ELl4ELm5ELx6ELy7EEvv", "void f<1, -2, 3u, 4l, 5ul, 6ll, 7ull>()");
    expect("_Z1fILb0ELb1ELb2ELc97EL1En1EEvv", "void f<false, true, (bool)2, (char)97, (E)-1>()");
    expect("_Z1fILf3f800000ELDnELDn0ELPi0EEvv",
           "void f<(float)[3f800000], decltype(nullptr), (decltype(nullptr))0, (int*)0>()");
    expect("_Z1fIXadL_Z1gvEEXadL_ZN1A1gEvEEXadL_ZNK1A1gEvEEL_Z1xEEvv",
           "void f<&(g()), &A::g, &(A::g() const), x>()");
    expect("_Z1fIXtl1AtlA2_cLc97EEEEEvv", "void f<A{char [2]{(char)97}}>()");
    expect("_Z1fIXadL_ZN1A1gIiEEvvEEEvv", "void f<&(void A::g<int>())>()");
}

Test(demangle_expressions, prints_operators_calls_and_casts)
{
    expect("_Z1fIiEDTclL_Z1giEfp_EET_", "decltype (g({parm#1})) f<int>(int)");
    expect("_Z1fIiEDTplfp_ngfp0_ET_S1_", "decltype ({parm#1}+(-{parm#2})) f<int>(int, int)");
    expect("_Z1fIiEDTqugtfp_Li0Epp_fp_mmfp_ET_",
           "decltype ((({parm#1}>(0)))?(++{parm#1}) : ({parm#1}--)) f<int>(int)");
    expect("_Z1fIiEDTixfp_Li0EET_", "decltype ({parm#1}[0]) f<int>(int)");
    expect("_Z1fIiEDTcldtfp_1gIiEEET_", "decltype (({parm#1}.(g<int>))()) f<int>(int)");
    expect("_Z1fIiEDTptfpT1xEv", "decltype (this->x) f<int>()");
    expect("_Z1fIiEDTclonplfp_fp_EET_", "decltype ((operator+)({parm#1}, {parm#1})) f<int>(int)");
    expect("_Z1fIiEDTcmcvT_fp_cvT__fp_fp_EET_",
           "decltype (((int){parm#1}),((int)({parm#1}, {parm#1}))) f<int>(int)");
    expect("_Z1fIiEDTscT_dcT_ccT_rcT_fp_ET_", "decltype "
                                              "(static_cast<int>(dynamic_cast<int>(const_cast<int>("
                                              "reinterpret_cast<int>({parm#1}))))) f<int>(int)");
    expect("_Z1fIiEDTplplstT_szfp_plat1Aazfp_ET_",
           "decltype (((sizeof (int))+(sizeof {parm#1}))+((alignof A)+(alignof {parm#1}))) "
           "f<int>(int)");
}

Test(demangle_expressions, counts_and_folds_packs)
{
    expect("_Z1fIJicEEDTsZT_Ev", "decltype (2) f<int, char>()");
    expect("_Z1fIJicEEDTsPiDpT_EEv", "decltype (3) f<int, char>()");
    expect("_Z1fIJiEEDTcl1gspfp_EEDpT_", "decltype (g({parm#1}...)) f<int>(int)");
    expect("_Z1fIJiEEDTflplfp_EDpT_", "decltype ((...+{parm#1})) f<int>(int)");
    expect("_Z1fIJLi1ELi2EEEDTfrplT_Ev", "decltype (((1, 2)+...)) f<1, 2>()");
    expect("_Z1fIJiEEDTfLplLi0Efp_EDpT_", "decltype (((0)+...+{parm#1})) f<int>(int)");
    expect("_Z1fIJiEEDTfRplfp_Li0EEDpT_", "decltype (({parm#1}+...+(0))) f<int>(int)");
}

Test(demangle_expressions, prints_keyword_expressions_and_initializers)
{
    expect("_Z1fIiEDTcmtwfp_trET_", "decltype ((throw {parm#1}),(throw)) f<int>(int)");
    expect("_Z1fIiEDTgsnwfp__T_piLi1EEET_", "decltype (::new ({parm#1}) int(1)) f<int>(int)");
    expect("_Z1fIiEDTnw_T_ilLi1EEEv", "decltype (new int{1}) f<int>()");
    expect("_Z1fIiEDTnw_T_EEv", "decltype (new int) f<int>()");
    expect("_Z1fIiEDTcmgsdlfp_dafp_ET_",
           "decltype ((::delete {parm#1}),(delete[] {parm#1})) f<int>(int)");
    expect("_Z1fIiEDTawfp_ET_", "decltype (co_await {parm#1}) f<int>(int)");
    expect("_Z1fI1AEDTtlT_di1xdxLi0ELi1EdXLi1ELi2EilEEEv",
           "decltype (A{.x[0]=(1), [1 ... 2]={}}) f<A>()");
    expect("_Z1fIiEDTu6__uuidT_EEv", "decltype (__uuid(int)) f<int>()");
}

Test(demangle_expressions, prints_unresolved_names)
{
    expect("_Z1fI1AEDTsrT_1xEv", "decltype (A::x) f<A>()");
    expect("_Z1fIiEDTsr1AIT_E1xEv", "decltype (A<int>::x) f<int>()");
    expect("_Z1fIiEDTsr1A1BIT_EE1xEv", "decltype (A::B<int>::x) f<int>()");
    expect("_Z1fI1AEDTsrNT_1BE1xEv", "decltype (A::B::x) f<A>()");
    expect("_Z1fI1AEDTclsrT_1gIiEEEv", "decltype ((A::g<int>)()) f<A>()");
    expect("_Z1fIiEDTgssr1AE1xEv", "decltype (::A::x) f<int>()");
    expect("_Z1fILi1EEvRAplT_Li1E_i", "void f<1>(int (&) [(1)+(1)])");
    expect("_Z1fIiEDTcl1gIT_EEEv", "decltype ((g<int>)()) f<int>()");
    expect("_Z1fIiEDTdtfp_srT_1xEv", "decltype ({parm#1}.int::x) f<int>()");
    expect("_Z1fIiEDTclsr1AE1gB3tagEEv", "decltype (A::g[abi:tag]()) f<int>()");
}
