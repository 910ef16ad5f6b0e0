//! Links the binary so that it starts quickly and keeps few pages, on Linux.

use std::path::Path;
use std::{env, fs, io};

const HOT_CODE: &str = "hot-code.txt";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={HOT_CODE}");
    let variable = |name| env::var(name).unwrap_or_default();
    let link = |argument: &str| println!("cargo::rustc-link-arg-bins={argument}");
    // A position-independent binary patches some 40,000 pointers each time that it starts, which costs
    // about a millisecond and 1.5 MiB in every gate. Libraries, heap and stacks stay randomised.
    if variable("TARGET").ends_with("-linux-gnu") {
        link("-no-pie");
    }
    // Other linkers, such as mold, take no script.
    let is_usual_linker = variable("RUSTC_LINKER").is_empty()
        && !variable("CARGO_ENCODED_RUSTFLAGS").contains("link");
    if variable("TARGET") == "x86_64-unknown-linux-gnu"
        && variable("PROFILE") == "release"
        && is_usual_linker
    {
        let script = Path::new(&variable("OUT_DIR")).join("hot-code.ld");
        fs::write(&script, gathering(&fs::read_to_string(HOT_CODE)?))?;
        link(&format!("-T{}", script.display()));
        // With its own unwinder, it loads one library less.
        link("-Wl,--push-state,-Bstatic,--whole-archive,-lgcc_eh,--pop-state");
    }
    Ok(())
}

/// The kernel maps code 64 KiB at a time, so the functions that a gate runs are put side by side.
/// `scripts/hot-code` lists them.
fn gathering(functions: &str) -> String {
    let sections = functions.lines().map(|name| format!(".text.{name} .text.unlikely.{name}\n"));
    format!(
        "SECTIONS {{ .text.hot : {{ *({}) }} }} INSERT BEFORE .text;",
        String::from_iter(sections)
    )
}
