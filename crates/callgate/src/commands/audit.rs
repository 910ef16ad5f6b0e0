//! `callgate audit`

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use callgate_api::Fault;
use callgate_api::ledger::Verification;
use callgate_store::{Break, Verifier};
use clap::Subcommand;

use crate::desk::Desk;
use crate::failure::Failure;
use crate::options::Options;
use crate::records::Records;
use crate::terminal::{self, BAD, GOOD, Painted, Safe};

/// Far above any record, and keeps a file without line breaks from filling memory.
const MAX_LINE: u64 = 64 << 20;

#[derive(Subcommand)]
pub enum Audit {
    /// Check the hash chain, and name the first broken record
    Verify {
        /// Check this export, or - for standard input, instead of the store
        #[arg(long, value_name = "FILE")]
        file: Option<PathBuf>,
    },
    /// Print every record, one JSON object a line
    Export,
}

impl Audit {
    pub fn execute(self, options: &Options) -> Result<(), Failure> {
        match self {
            Self::Verify { file } => verify(file.as_deref(), options),
            Self::Export => export(options),
        }
    }
}

fn export(options: &Options) -> Result<(), Failure> {
    let (desk, mut out) = (Desk::open(options)?, terminal::out());
    for entry in Records::after(&desk, 0) {
        terminal::json_line(&mut out, entry?.to_json())?;
    }
    Ok(out.flush()?)
}

fn verify(file: Option<&Path>, options: &Options) -> Result<(), Failure> {
    let mut verifier = Verifier::default();
    let broken = match file {
        Some(path) => verify_file(path, &mut verifier)
            .map_err(|error| Failure::usage(format!("cannot read {}: {error}", path.display())))?,
        None => verify_store(options, &mut verifier)?,
    };
    let (records, mut out) = (verifier.records(), terminal::out());
    let written = match (&broken, options.json) {
        (broken, true) => terminal::row(&mut out, Verification::of(&verifier, broken.as_ref())),
        (None, false) if records == 0 => writeln!(out, "There are no records to verify."),
        (None, false) => writeln!(
            out,
            "{} {records} records, ending in {}",
            Painted(GOOD, "Intact:"),
            verifier.last_hash()
        ),
        (Some(broken), false) => writeln!(out, "{} {}.", Painted(BAD, "Broken:"), Safe(broken)),
    };
    // A closed pipe must not turn a failed verification into exit code 0.
    let written = written.and_then(|()| out.flush());
    broken.map_or(written.map_err(Failure::from), |_| Err(Failure::No))
}

/// The hashes are computed here, so a gateway's word is not taken for them.
fn verify_store(options: &Options, verifier: &mut Verifier) -> Result<Option<Break>, Failure> {
    for entry in Records::after(&Desk::open(options)?, 0) {
        let entry = entry.map_err(|failure| {
            let is_no = failure.is(Fault::STORE_MISSING) || failure.is(Fault::STORE_DAMAGED);
            if is_no { Failure::Refused(failure.to_string()) } else { failure }
        })?;
        if let Err(broken) = verifier.check_entry(entry) {
            return Ok(Some(broken));
        }
    }
    Ok(None)
}

fn verify_file(path: &Path, verifier: &mut Verifier) -> io::Result<Option<Break>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut source = BufReader::new(source);
    loop {
        let mut line = Vec::new();
        if source.by_ref().take(MAX_LINE).read_until(b'\n', &mut line)? == 0 {
            return Ok(None);
        }
        if line.starts_with("\u{feff}".as_bytes()) {
            line.drain(..3);
        }
        let ended = line.ends_with(b"\n");
        if !line.trim_ascii().is_empty()
            && let Err(broken) = verifier.check_line(line, ended)
        {
            return Ok(Some(broken));
        }
    }
}
