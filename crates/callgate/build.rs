//! Links the binary at a fixed address on Linux.
//!
//! A position-independent one patches some 40,000 pointers each time that it starts, which costs
//! about a millisecond and 1.5 MiB in every gate. Libraries, heap and stacks stay randomised.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
