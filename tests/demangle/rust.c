/* Rust names, as rustc-demangle prints them without hashes. */
#include "demangle/expect.h"

TestSuite(demangle_rust, .timeout = 120);

Test(demangle_rust, prints_legacy_names_and_their_escapes)
{
    expect("_ZN4shop4main17h0123456789abcdefE", "shop::main");
    expect("_ZN4shop4main28_$u7b$$u7b$closure$u7d$$u7d$17h0123456789abcdefE",
           "shop::main::{{closure}}");
    expect("_ZN52_$LT$shop..Basket$LT$T$GT$$u20$as$u20$shop..Fill$GT$4fill17h0123456789abcdefE",
           "<shop::Basket<T> as shop::Fill>::fill");
    expect("_ZN1a25$RF$$BP$$LP$x$C$y$RP$$SP$17h0123456789abcdefE", "a::&*(x,y)@");
    expect("_ZN1a14gr$uf6$$udf$e.17h0123456789abcdefE", "a::größe.");
    expect("_ZN1a9b$XY$$LT$17h0123456789abcdefE", "a::b$XY$$LT$");
    expect("_ZN1a5b$u7$17h0123456789abcdefE", "a::b$u7$");
}

Test(demangle_rust, keeps_suffixes_but_not_the_hash_of_llvm)
{
    expect("_ZN1a1b17h0123456789abcdefE.llvm.12AB", "a::b");
    expect("_ZN1a1b17h0123456789abcdefE.cold.1", "a::b.cold.1");
    expect("_RNvC1a1b.llvm.123", "a::b");
    expect("_RNvC1a1b.cold.llvm.9", "a::b.cold");
    expect("_RNvC1a1b.llvm.x", "a::b.llvm.x");
}

Test(demangle_rust, prints_paths)
{
    expect("_RNvCs1234_4shop4main", "shop::main");
    expect("_RNCNvC4shop4mains0_0B3_", "shop::main::{closure#2}");
    expect("_RNSNvC1a1f6vtable", "a::f::{shim:vtable#0}");
    expect("_RNXNvC1a1f0", "a::f::{X#0}");
    expect("_RNvMC4shopNtB2_6Basket3new", "<shop::Basket>::new");
    expect("_RNvXs_C4shopINtB4_6BasketmENtB4_4Fill4fill",
           "<shop::Basket<u32> as shop::Fill>::fill");
    expect("_RNvYhNtC1a1T1f", "<u8 as a::T>::f");
    expect("_RINvC1a1fINtB2_1SlEEB2_", "a::f::<a::S<i32>>");
    expect("_RNvNcNtC1a1S03_1st", "a::S::1st");
}

Test(demangle_rust, prints_types)
{
    expect("_RINvC1a1fabcdefhijlmnopstuvxyzE",
           "a::f::<i8, bool, char, f64, str, f32, u8, isize, usize, i32, u32, i128, u128, _, i16, "
           "u16, (), ..., i64, u64, !>");
    expect("_RINvC1a1fRhQhPhOhAhj3_ShTEThETheEE",
           "a::f::<&u8, &mut u8, *const u8, *mut u8, [u8; 3], [u8], (), (u8,), (u8, str)>");
    expect("_RINvC1a1fFG0_UK8C_unwindQL1_hRL0_eERL1_hE",
           "a::f::<for<'a, 'b> unsafe extern \"C-unwind\" fn(&'a mut u8, &'b str) -> &'a u8>");
    expect("_RINvC1a1fFKCEuL_E", "a::f::<extern \"C\" fn(), '_>");
    expect("_RINvC1a1fDG_INtB2_2FnTRL0_lEEp6OutputuNtB2_4SendEL_E",
           "a::f::<dyn for<'a> a::Fn<(&'a i32,), Output = ()> + a::Send>");
    expect("_RINvC1a1fDNtC1a1Tp1AhEL_DB8_EL_E", "a::f::<dyn a::T<A = u8>, dyn a::T>");
    expect("_RINvC1a1fFG_DNtC1a1TEL0_EuE", "a::f::<for<'a> fn(dyn a::T + 'a)>");
    expect("_RINvC1a1fWmRm1_m9_E", "a::f::<u32 is 1..=9>");
}

Test(demangle_rust, prints_const_generics)
{
    expect("_RINvC1a1fKj2a_Kan7_Kb1_Kb0_KpE", "a::f::<42, -7, true, false, _>");
    expect("_RINvC1a1fKo10000000000000000_Kyffffffffffffffff_E",
           "a::f::<0x10000000000000000, 18446744073709551615>");
    expect("_RINvC1a1fKc27_Kc22_Kce9_Kca_Kc1b_E", "a::f::<'\\'', '\"', 'é', '\\n', '\\u{1b}'>");
    expect("_RINvC1a1fKRe6122c3a92700_Ke61_E", "a::f::<\"a\\\"é'\\0\", {*\"a\"}>");
    expect("_RINvC1a1fKAh1_h2_EKTb1_EKQh3_E", "a::f::<{[1, 2]}, {(true,)}, {&mut 3}>");
    expect("_RINvC1a1fKVNtC1a1SUKVNtC1a1STh1_EKVNtC1a1SS1xh1_1yh2_EE",
           "a::f::<{a::S}, {a::S(1)}, {a::S { x: 1, y: 2 }}>");
    expect("_RINvC1a1fKj7_KB8_E", "a::f::<7, 7>");
}

Test(demangle_rust, decodes_punycode)
{
    expect("_RNvC1au9gre_6ka8i", "a::größe");
    expect("_RNvC1au3kfv", "a::斶");
    expect("_RNvC1au24ihqwcrb4cv8a8dqg056pqjye", "a::他们为什么不说中文");
}

Test(demangle_rust, leaves_names_without_a_hash_to_cxx)
{
    expect("_ZN1a17h0123456789abcdegE", "a::h0123456789abcdeg");
    expect("_ZN1a17h0123456789abcdefEv", "a::h0123456789abcdef()");
}

Test(demangle_rust, refuses_what_is_not_a_whole_valid_name)
{
    static const char *const names[] = {
        "_R",
        "_RC",
        "_R0NvC1a1b",
        "_RNvC1a2b",
        "_RNvC1a1b?",
        "_RNvC1a1b. x",
        "_RN0C1a1b",
        "_RB_",
        "_RNvB_1a",
        "_RNvCszzzzzzzzzzzz_1a1b",
        "_RINvC1a1fh",
        "_RINvC1a1fRL0_hE",
        "_RINvC1a1fKb2_E",
        "_RINvC1a1fKcd800_E",
        "_RINvC1a1fKRec3_E",
        "_RINvC1a1fKRe616_E",
        "_RINvC1a1fKf0_E",
        "_RNvC1au2a_",
        "_RNvC1au9999999999",
        "_RUN_TESTS",
    };
    for (size_t index = 0; index < sizeof names / sizeof *names; index++)
        expect_refusal(names[index]);
}
