//! The files that a patch in the agents' own format touches.

use super::{Access, Step};

/// The step's folder, if it runs the program that Codex's shell has for patches.
pub(super) fn applied_in(step: &Step) -> Option<String> {
    let command = step.command.as_ref()?;
    matches!(&*command.program, "apply_patch" | "applypatch").then(|| command.cwd.clone())
}

/// Empty if the text is no such patch.
pub(super) fn files(patch: &str) -> Vec<(Access, String)> {
    let mut files: Vec<(Access, String)> = Vec::new();
    let headers =
        patch.lines().filter_map(|line| line.trim().strip_prefix("*** ")?.split_once(':'));
    for (header, path) in headers {
        let accesses: &[Access] = match header {
            "Add File" => &[Access::Write],
            "Update File" => &[Access::Read, Access::Write],
            "Delete File" => &[Access::Delete],
            "Move to" => {
                files.extend(files.last().map(|(_, source)| (Access::Delete, source.clone())));
                &[Access::Write]
            }
            _ => &[],
        };
        files.extend(accesses.iter().map(|access| (*access, path.trim().to_owned())));
    }
    files
}
