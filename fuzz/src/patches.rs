//! Every file that a patch names is judged, in a tool's argument or in a shell command.

use std::sync::LazyLock;

use callgate_json::quoted;
use callgate_policy::{Access, Decision, Policy, Verdict};

use crate::{Target, world};

pub const TARGET: Target = Target {
    check,
    seeds,
    words: "\n \r\n \t *** Add Update Delete File: Move to: @@ + - / .. ./ ~ $ ` \\ ' link private/ EOF é \u{a0}",
};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    world::user_policy("default = 'allow'\nrule = [{ decision = 'deny', delete = 'private/**' }]")
});

fn seeds() -> Vec<String> {
    [
        "*** Add File: web/new.js\n+a\n+*** Delete File: b",
        "*** Update File: README.md\n*** Move to: docs/a b.md\n@@ title\n-a\n+b\n*** End of File",
        "*** Update File: db://$ME:correct-horse@example.com",
        "  *** Delete File: /work/web/app.js \n*** Add File: ../out",
    ]
    .map(|body| format!("*** Begin Patch\n{body}\n*** End Patch\n"))
    .into()
}

fn apply(patch: &str) -> Verdict {
    world::judge(&POLICY, "apply_patch", &format!(r#"{{"input":{}}}"#, quoted(patch)))
}

fn effects(verdict: &Verdict) -> Vec<(Access, &str)> {
    let effects = verdict.steps.iter().flat_map(|it| &it.step.effects).filter(|it| it.explained);
    effects.map(|effect| (effect.access, effect.target.exact.as_str())).collect()
}

fn check(input: &[u8]) {
    let Ok(patch) = str::from_utf8(input) else { return };
    let verdict = apply(patch);
    let found = effects(&verdict);
    assert!(!found.is_empty() || verdict.decision != Decision::Allow);
    assert_eq!(effects(&apply(&patch.replace('\n', "\r\n"))), found);

    for (header, access) in [
        ("*** Add File: ", Access::Write),
        ("*** Update File: ", Access::Write),
        ("*** Move to: ", Access::Write),
        ("*** Delete File: ", Access::Delete),
    ] {
        let names = patch.lines().filter_map(|line| line.trim().strip_prefix(header));
        for name in names.filter(|name| name.bytes().all(|it| it.is_ascii_alphabetic())) {
            let path = format!("/work/{name}");
            assert!(found.contains(&(access, &path)) || name == "link", "{path} in {found:?}");
        }
    }

    // Nothing before or after a header hides it.
    let (before, after) = patch.split_once("@@").unwrap_or((patch, ""));
    for header in ["*** Delete File: link/a.txt", "*** Update File: private/a.txt\n*** Move to: b"]
    {
        let patch = format!("{before}\n{header}\n{after}");
        assert_eq!(apply(&patch).decision, Decision::Deny);
        if !patch.contains("EOF") {
            let command = quoted(&format!("apply_patch <<'EOF'\n{patch}\nEOF"));
            let verdict = world::judge(&POLICY, "Bash", &format!(r#"{{"command":{command}}}"#));
            assert_ne!(verdict.decision, Decision::Allow);
        }
    }
}
