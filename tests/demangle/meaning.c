/* Names that c++filt 2.40 gets wrong or does not read. The source is beside those from compilers.
 */
#include "demangle/demangle.h"
#include "demangle/expect.h"

TestSuite(demangle_meaning, .timeout = 120);

/* template <class T> void outer(T &) calls template <class U> void inner(U &) with a local. */
Test(demangle_meaning, reads_a_shared_parameter_in_the_template_that_uses_it)
{
    expect("_Z5innerIZ5outerIiEvRT_E5LocalEvS2_",
           "void inner<outer<int>(int&)::Local>(outer<int>(int&)::Local&)");
}

/* Each function takes (P *, P *). */
Test(demangle_meaning, counts_unnamed_types_and_decltype_scopes_once)
{
    expect("_ZN1SUt_1fEP1PS2_", "S::{unnamed type#1}::f(P*, P*)");
    expect("_Z1fI1AEvNDTcvT__EE1BEP1PS5_", "void f<A>(decltype ((A)())::B, P*, P*)");
}

/* inline auto lam = [](P *, const Q &, Q *) {}; from gcc 12, then from clang. */
Test(demangle_meaning, reads_a_variables_lambda_from_either_compiler)
{
    const char *call = "lam::{lambda(P*, Q const&, Q*)#1}::operator()(P*, Q const&, Q*) const";
    expect("_ZNK3lamMUlP1PRK1QPS1_E_clES0_S3_S4_", call);
    expect("_ZNK3lamMUlP1PRK1QPS2_E_clES1_S4_S5_", call);
    expect("_ZNK3lamMUlP1PE_clES0_", "lam::{lambda(P*)#1}::operator()(P*) const");
    expect("_ZNK3lamMUlP1PE_clES1_", "lam::{lambda(P*)#1}::operator()(P*) const");
}

/* inline auto all = [](auto &&...) {}; likewise. */
Test(demangle_meaning, reads_a_variables_generic_lambda_from_either_compiler)
{
    const char *call =
        "auto all::{lambda((auto:1&&)...)#1}::operator()<int, char&>(int&&, char&) const";
    expect("_ZNK3allMUlDpOT_E_clIJiRcEEEDaS1_", call);
    expect("_ZNK3allMUlDpOT_E_clIJiRcEEEDaS2_", call);
}

/* The same lambdas as template arguments, where no operator() repeats their parameters. */
Test(demangle_meaning, reads_a_variables_lambda_within_other_names)
{
    /* From gcc 12. By the ABI's numbering these have the variable as a type, arguments to a type
     * that is no template, and a template parameter outside any template. */
    expect("_ZN1AIN3lamMUlvE_EE1fES0_", "A<lam::{lambda()#1}>::f(lam::{lambda()#1})");
    expect("_Z1fIN3lamMUlP1PE_EEv1AIiES4_IcE", "void f<lam::{lambda(P*)#1}>(A<int>, A<char>)");
    expect("_ZN1AIN3lamMUlOT_E_EEC1ES2_",
           "A<lam::{lambda(auto:1&&)#1}>::A(lam::{lambda(auto:1&&)#1})");
    expect("_ZN3lamMUlP1PE_4_FUNES0_", "lam::{lambda(P*)#1}::_FUN(P*)");
    expect("_ZNK3lamMUlP1PE_cvPFvS0_EEv", "lam::{lambda(P*)#1}::operator void (*)(P*)() const");
}

#define DISPUTED "_ZN1AIN3lamMUlP1PE_EE1fES2_"
#define AS_OLD_GCC "A<lam::{lambda(P*)#1}>::f(lam::{lambda(P*)#1})"
#define AS_ABI "A<lam::{lambda(P*)#1}>::f(P*)"

Test(demangle_meaning, refuses_a_variables_lambda_that_fits_both_numberings)
{
    expect_refusal(DISPUTED);
    expect_refusal("_ZTIN3lamMUlP1PS0_E_E");            /* It takes (P *, P *), or else (P *, P). */
    expect_refusal("_Z1fIN3lamMUlvE_E1AIiE1BIS2_EEvv"); /* B<A<int> >, or else B<A>. */
}

static void expect_from(enum sci_compiler compiler, const char *wanted)
{
    char text[100];
    sci_demangle_from(compiler, DISPUTED, text, sizeof text);
    cr_assert_str_eq(text, wanted);
}

Test(demangle_meaning, numbers_as_the_producer_of_a_unit_does)
{
    expect_from(sci_compiler_in_producer("GNU C++17 12.2.0 -mtune=generic -g"), AS_OLD_GCC);
    expect_from(sci_compiler_in_producer("GNU C++ 4.8.5 20150623 (Red Hat 4.8.5-44)"), AS_OLD_GCC);
    expect_from(sci_compiler_in_producer("GNU GIMPLE 13.1.0 -O2"), AS_ABI);
    expect_from(sci_compiler_in_producer("Debian clang version 14.0.6"), AS_ABI);
    expect_from(sci_compiler_in_producer("GNU C++17 14.1.0 -fabi-version=17"), "");
    expect_from(sci_compiler_in_producer("clang version 12.0.1"), "");
    expect_from(sci_compiler_in_producer("GNU "), "");
    expect_from(sci_compiler_in_producer(NULL), "");
}

Test(demangle_meaning, numbers_as_old_gcc_does_in_a_binary_that_it_alone_made)
{
    static const char old[] =
        "GCC: (Debian 12.2.0-14) 12.2.0\0GCC: (GNU) 4.8.5 (Red Hat)\0Linker: LLD 22",
                      with_new[] = "GCC: (GNU) 4.8.5\0GCC: (conda-forge gcc 13.1.0-1) 13.1.0",
                      with_clang[] = "GCC: (GNU) 12.2.0\0Debian clang version 22.1.8";
    expect_from(sci_compiler_in_comment(old, sizeof old), AS_OLD_GCC);
    expect_from(sci_compiler_in_comment(old, sizeof old - 1), "");
    expect_from(sci_compiler_in_comment(with_new, sizeof with_new), "");
    expect_from(sci_compiler_in_comment(with_clang, sizeof with_clang), "");
    expect_from(sci_compiler_in_comment("", 0), "");
}

/* struct S { void f(this S &, int); template <class T> void g(this T &&); }, and a lambda. */
Test(demangle_meaning, marks_an_explicit_object_parameter)
{
    expect("_ZNH1S1fERS_i", "S::f(this S&, int)");
    expect("_ZNH1S1gIRS_EEvOT_", "void S::g<S&>(this S&)");
    expect("_ZZ1fvENHUlT_iE_clIS0_EEDaS_i",
           "auto f()::{lambda(auto:1, int)#1}::operator()<{lambda(auto:1, int)#1}>(this "
           "{lambda(auto:1, int)#1}, int)");
    expect("_ZZNH1S1fES_ENKUliE_clEi", "S::f(this S)::{lambda(int)#1}::operator()(int) const");
}

/* template <class T> void f(I<T::B::v>, P *, P *). In clang's name S6_ is P *; for gcc it is P. */
Test(demangle_meaning, refuses_a_name_that_two_compilers_mean_differently)
{
    expect_refusal("_Z1fI1AIiEEv1IIXsrNT_1BE1vEEP1PS6_");
    expect("_Z1fI1AIiEEv1IIXsrNT_1BE1vEEP1PS7_", "void f<A<int> >(I<A<int>::B::v>, P*, P*)");
    expect("_Z1fI1AIiEEvT_1IIXsrNS2_1BE1vEES1_",
           "void f<A<int> >(A<int>, I<A<int>::B::v>, A<int>)");
}

Test(demangle_meaning, keeps_the_brackets_of_an_array_new)
{
    expect("_Z1fIiEDTna_T_EEv", "decltype (new[] int) f<int>()");
}

Test(demangle_meaning, leaves_out_clangs_constraints_and_parameter_declarations)
{
    expect("_Z1aITnDk1CLi1EEvP1PS1_", "void a<1>(P*, P*)");
    expect("_ZN1AIiE1mIlQ1CITL0__EEEvT_iP1PS5_", "void A<int>::m<long>(long, int, P*, P*)");
    expect("_Z1fITkSt8integraliQrQT__XplfL0p_Li1ENRSt7same_asIS0_ETS0_QLb1EEEvS0_",
           "void f<int>(int)");
    expect("_Z1fIiEvT_QrqXfp_E", "void f<int>(int)");
    expect_refusal("_Z1fIiEv1IIXrqXfp_EEE");
}

Test(demangle_meaning, reads_newer_parts_of_the_grammar)
{
    expect("_ZNrVKO1A3getEv", "A::get() const volatile restrict &&");
    expect("_ZGR1x0_", "reference temporary #1 for x");
    expect("_Z1fDB8_DU9_", "f(_BitInt(8), unsigned _BitInt(9))");
    expect("_Z1fTs1ATu1BTe1C", "f(struct A, union B, enum C)");
    expect("_Z1fIiEDTnxfp_ET_", "decltype (noexcept({parm#1})) f<int>(int)");
    expect("_Z1fIiEDTcmtiT_tefp_ET_", "decltype ((typeid (int)),(typeid ({parm#1}))) f<int>(int)");
    expect("_Z1fIiEDTcldtfp_dn1AEET_", "decltype (({parm#1}.(~A))()) f<int>(int)");
    expect("_Z1fI1AEDTclsrT_dnT_EEv", "decltype (A::~A()) f<A>()");
    expect("_Z1fIXLA3_KcEEEvv", "void f<char const [3]>()");
    expect("_ZN1AIiEF1fEv", "A<int>::f[friend]()");
    expect("_Z1fIiEvDk1CIiE", "void f<int>(C<int> auto)");
    expect("_ZL4data.0", "data [clone .0]");
    expect("_Z1fIiEvT_PDtfL0p_E", "void f<int>(int, decltype ({parm#1})*)");
    expect("_Z1fIJiEEDTsZfp_EDpT_", "decltype (sizeof...({parm#1})) f<int>(int)");
}

Test(demangle_meaning, gives_a_conversion_the_arguments_that_follow_it)
{
    expect("_ZN1AcvP1BIT_EIiEEv", "A::operator B<int>*<int>()");
    expect("_ZN1AcvPT_B1xIiEEv", "A::operator int*[abi:x]<int>()");
}

Test(demangle_meaning, refuses_what_is_not_a_whole_valid_name)
{
    static const char *const names[] = {
        "",
        "_",
        "_Z",
        "main",
        "i",
        "_GLOBAL__sub_I_a.cpp",
        "_Z3fo",
        "_Z0v",
        "_Z99999999999f",
        "_Z1fv?",
        "_Z1fvE",
        "_Z1fv.",
        "_ZN1a",
        "_ZNE",
        "_Z1fS_",
        "_Z1fSz",
        "_Z1fT_",
        "_Z1fIiEvT0_",
        "_Z1fIiEvTL0__",
        "_Z1fIJiiEEvT_",
        "_Z1fIJiiEJiEEvDp1AIT_T0_E",
        "_ZC1v",
        "_ZN1AC9Ev",
        "_Z1fILiEEvv",
        "_Z1fILinEEvv",
        "_Z1fIXzzEEvv",
        "_Z1fDF_",
        "_ZGI1a",
        "_ZN1AS_1fEv",
        "_ZN1AcvT_IS0_EEv",
    };
    for (size_t index = 0; index < sizeof names / sizeof *names; index++)
        expect_refusal(names[index]);
    expect_refusal(NULL);
}
