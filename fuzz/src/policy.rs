//! Any text is either a mistake that can be shown, or a policy that can judge and that a project
//! cannot loosen anything with.

use std::sync::{Arc, LazyLock};

use callgate_policy::{Decision, Diagnostic, Layer, PACKS, Policy, Tier};

use crate::Target;
use crate::world::{self, MACHINE};

pub const TARGET: Target = Target {
    check,
    seeds,
    words: "\n \r\n = , . ' \" ''' [ ] { } # [[rule]] [[limit]] [[tool]] [[label]] [[test]] [[workflow]] [inspect] \
        [override. [role. [approvals] [breaker] decision default mode except when count max per by then after tool path \
        command host class opaque trust forbid 'allow' 'ask' 'deny' 'observe' * ** ~/ args. && || ( ) ? .size() \
        .all(x, .matches( 1e99 -1 99999999999999999999 0s 9999999d inf nan é",
};

const CALLS: [(&str, &str); 5] = [
    ("Bash", r#"{"command":"cd web && git push --force; cat ../link/a.txt > /tmp/x; $x"}"#),
    ("Read", r#"{"file_path":"~/.ssh/id"}"#),
    ("WebFetch", r#"{"url":"https://example.com/a"}"#),
    ("create_refund", r#"{"amount":10001.5,"to":["a",null],"note":{"é":"b"}}"#),
    ("git_status", "{}"),
];

static USER: LazyLock<Arc<Layer>> = LazyLock::new(|| {
    let text = "default = 'allow'\nrule = [{ decision = 'deny', path = '~/.ssh/**' }, \
        { decision = 'deny', command = 'git push -f' }, { decision = 'ask', tool = 'create_*' }]";
    world::load(Tier::User, text).unwrap()
});

/// Each table of the packs, and each example in the manual.
fn seeds() -> Vec<String> {
    let tables = PACKS.iter().flat_map(|(_, text)| text.split("\n\n"));
    let pages = [
        include_str!("../../docs/policy.md"),
        include_str!("../../docs/limits.md"),
        include_str!("../../docs/identity.md"),
        include_str!("../../docs/inspection.md"),
    ];
    let blocks = pages.into_iter().flat_map(|page| page.split("```toml\n").skip(1));
    tables.chain(blocks.filter_map(|block| block.split("```").next())).map(String::from).collect()
}

fn check_mistake(mistake: &Diagnostic) {
    assert!(!mistake.message.is_empty() && !mistake.help.is_empty(), "{mistake:?}");
    assert!(mistake.line() <= Some(mistake.source.text.split('\n').count()));
    assert!(mistake.render(false).starts_with("error"));
}

fn check(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    let layer = match world::load(Tier::User, text) {
        Ok(layer) => layer,
        Err(mistake) => return check_mistake(&mistake),
    };
    layer.sources()[0].examples().unwrap();
    let policy = Policy::new(vec![layer]);
    policy.lint(&[], &world::project(), &MACHINE).iter().for_each(check_mistake);

    let as_project = world::load(Tier::Project, text).unwrap();
    let (alone, joined) =
        (Policy::new(vec![USER.clone()]), Policy::new(vec![USER.clone(), as_project]));
    for (tool, arguments) in CALLS {
        let decide = |policy| world::judge(policy, tool, arguments).decision;
        let is_hidden = world::with_call(tool, "{}", |call| policy.always_denies(call, &[]));
        assert!(decide(&policy) == Decision::Deny || !is_hidden, "{tool}");
        assert!(decide(&joined) >= decide(&alone), "{tool}");
    }
}
