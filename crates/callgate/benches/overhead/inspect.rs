//! How fast clean text is scanned at two sizes, and what the first scan costs.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;
use std::{fs, io};

use callgate_inspect::Scanner;

use crate::samples::Samples;
use crate::table::{heading, row};

const TURNS: usize = 15;
const SMALL: usize = 64 << 10;
const LARGE: usize = 16 << 20;

pub fn report() -> io::Result<()> {
    let (scanner, started) = (Scanner::default(), Instant::now());
    black_box(scanner.scan(b"The first scan of a process builds the sieve."));
    let first = started.elapsed();

    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut texts = Vec::new();
    for (label, folder, ending) in [
        ("code", "crates/shell/src/walk", ".rs"),
        ("prose", "docs", "y.md"),
        ("a lock file", "tests/peers", "-lock.json"),
    ] {
        let paths = fs::read_dir(root.join(folder))?.filter_map(|entry| Some(entry.ok()?.path()));
        let files =
            paths.filter(|path| path.to_string_lossy().ends_with(ending)).map(fs::read_to_string);
        texts.push((label, files.collect::<io::Result<String>>()?));
    }
    // These make every format start to match, and none finish.
    texts.push((
        "near misses",
        "ignore sk-a eyJaaaaaaaaaaaa-AKIA ://a:b -----BEGIN PRIVATE KEY----- %41 ".to_owned(),
    ));

    heading("scanning clean text, in GB/s", "64 KiB", "16 MiB");
    for (label, text) in &texts {
        let large = text.repeat(LARGE / text.len() + 1).into_bytes();
        let [small, large] = [SMALL, LARGE].map(|size| large.get(..size).unwrap_or_default());
        let inbound = |text: &[u8]| scanner.scan(text).len();
        row(&format!("{label}, as a result"), speed(small, inbound)?, speed(large, inbound)?, "");
        let outbound = |text: &[u8]| scanner.scan_outbound(text).len();
        row(
            &format!("{label}, as an argument"),
            speed(small, outbound)?,
            speed(large, outbound)?,
            "",
        );
    }
    println!("  The first scan of a process took {:.2} ms.", first.as_secs_f64() * 1e3);
    Ok(())
}

fn speed(text: &[u8], scan: impl Fn(&[u8]) -> usize) -> io::Result<f64> {
    let mut samples = Samples::default();
    for _ in 0..TURNS {
        let started = Instant::now();
        if black_box(scan(black_box(text))) > 0 {
            return Err(io::Error::other("the text is not clean"));
        }
        samples.push(started.elapsed());
    }
    Ok(text.len() as f64 / samples.micros(50) / 1e3)
}
