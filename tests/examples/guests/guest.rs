// Threads, a panic that is caught, and a child process.
use std::{collections::BTreeMap, panic, process, thread};

fn count_digits(count: usize) -> usize {
    let names: BTreeMap<_, _> = (0..count).map(|n| (n, n.to_string())).collect();
    names.values().map(String::len).sum()
}

fn main() {
    let workers: Vec<_> = (1..5).map(|n| thread::spawn(move || count_digits(n * 5000))).collect();
    for worker in workers {
        println!("{}", worker.join().unwrap());
    }
    panic::set_hook(Box::new(|_| println!("panicked")));
    println!("{}", panic::catch_unwind(|| panic!("on purpose")).is_err());
    println!("{:?}", process::Command::new("sh").args(["-c", "exit 5"]).status().unwrap().code());
    process::exit(3);
}
