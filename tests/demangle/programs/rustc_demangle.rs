// Prints each line of stdin as rustc-demangle does without hashes. The standard library has a copy
// of that crate, which RUSTC_BOOTSTRAP=1 lets a program use.
// It is also the input of the comparison, so it uses much of the mangling grammar.
#![feature(rustc_private, adt_const_params, unsized_const_params)]
#![allow(incomplete_features, uncommon_codepoints)]
extern crate rustc_demangle;

use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;
use std::io::{BufRead, BufWriter, Write};
use std::marker::ConstParamTy;

#[derive(PartialEq, Eq, ConstParamTy)]
struct Point { x: i8, y: (bool, [u8; 2]) }
#[derive(PartialEq, Eq, ConstParamTy)]
enum Shape { Empty, Dot(Point) }

fn größe<T: ?Sized>() {}
fn 数<const N: i128, const C: char, const B: bool>() {}
fn text<const S: &'static str>() {}
fn shape<const S: Shape>() {}

fn use_grammar() {
    größe::<for<'a, 'b> unsafe extern "C-unwind" fn(&'a mut [u8], &'b str) -> &'a (u8,)>();
    größe::<dyn for<'a> Fn(&'a i32) -> [*const f32; 3] + Send>();
    größe::<dyn Iterator<Item = (*mut u128, ())>>();
    größe::<extern "C" fn(i16, ...) -> !>();
    数::<-7, '\'', true>();
    数::<{ i128::MAX }, 'é', false>();
    text::<"a \"é\"\n\u{1b}'">();
    shape::<{ Shape::Empty }>();
    shape::<{ Shape::Dot(Point { x: -1, y: (true, [1, 2]) }) }>();
    let table: HashMap<String, BTreeMap<u32, Box<dyn FnOnce()>>> = HashMap::new();
    black_box(std::thread::spawn(|| format!("{:?}", [1.5])).join().is_ok() && table.is_empty());
}

fn main() {
    use_grammar();
    let mut out = BufWriter::new(std::io::stdout().lock());
    for line in std::io::stdin().lock().lines() {
        writeln!(out, "{:#}", rustc_demangle::demangle(&line.unwrap())).unwrap();
    }
}
