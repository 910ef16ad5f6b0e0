use crate::support::*;

fn mistake(text: &str) -> Diagnostic {
    load(Tier::User, &[("/policy.toml", text)]).unwrap_err()
}

#[test]
fn a_mistake_is_shown_in_its_line() {
    let expected = "\
error: `alow` is not a value of `decision`
 --> /policy.toml:2:12
  |
2 | decision = \"alow\"
  |            ^^^^^^
  |
  = help: did you mean `allow`?";
    assert_eq!(mistake("[[rule]]\ndecision = \"alow\"\n").render(false), expected);
}

#[test]
fn each_mistake_underlines_its_cause_and_says_what_to_do() {
    let rule = |line: &str| format!("[[rule]]\ndecision = 'deny'\n{line}");
    for (text, underlined, help) in [
        ("Default = 'ask'".to_owned(), "Default", "`default`"),
        ("default = 'block'".to_owned(), "'block'", "`allow`, `ask`, `deny`"),
        ("version = 2".to_owned(), "2", "upgrade"),
        ("[[rules]]".to_owned(), "rules", "`rule`"),
        ("[[rule]]\ntool = 'a'".to_owned(), "[[rule]]", "decision ="),
        ("[approvals]\ntimeout = 15".to_owned(), "15", "\"15m\""),
        ("[approvals]\nwait = '-1s'".to_owned(), "'-1s'", "unit"),
        ("include = 'builtin:startr'".to_owned(), "'builtin:startr'", "`builtin:starter`"),
        ("include = 'policy.toml'".to_owned(), "'policy.toml'", "remove"),
        ("[override.x]\nenabled = false".to_owned(), "[override.x]", "include"),
        (rule("tools = 'a'"), "tools", "`tool`"),
        (rule("mode = 'observe'"), "mode", "top of the file"),
        (rule("tool = []"), "[]", "name what"),
        (rule("tool = ['a', 1]"), "1", "quotes"),
        (rule("tool = 'a, b'"), "'a, b'", "list"),
        (rule("tool = 'a'\nprompt = 'b'"), "'b'", "one rule for each"),
        (rule("path = '~/notes/[a-z]*'"), "'~/notes/[a-z]*'", "wildcards"),
        (rule("path = ['[ab]', '[aa]', '!a']"), "'!a'", "except"),
        (rule("path = '**/[Ss]ecret'"), "'**/[Ss]ecret'", "wildcards"),
        (rule("path = ['app/[id]/a,b', '~/a/**,~/b']"), "'~/a/**,~/b'", "list"),
        (rule("path = '${HOME}/a'"), "'${HOME}/a'", "~/"),
        (rule("host = ['example.com.', '.example.com']"), "'.example.com'", "leading dot"),
        (rule("except = {}"), "{}", "add a selector"),
        (rule("except = { agnet = 'a' }"), "agnet", "`agent`"),
        (rule("when = 'argz.a > 1'"), "argz", "`args`"),
        (rule("when = 'amount > 1'"), "amount", "`args.amount`"),
        (rule("when = 'args.a.startswith(\"x\")'"), "startswith", "`startsWith`"),
        (rule("when = 'args.a.matches(\"x(\")'"), "x(", "unclosed"),
        (rule("when = 'args.a = 1'"), "'args.a = 1'", "=="),
    ] {
        let mistake = mistake(&text);
        assert_eq!(text.get(mistake.span.clone().unwrap()), Some(underlined), "{mistake}");
        assert!(mistake.help.contains(help), "{mistake}");
    }
}

#[test]
fn files_as_people_save_them_load_or_name_the_cause() {
    assert_eq!(
        decide(
            &policy(
                "\u{feff}default = 'allow' \r\n\r\n[[ rule ]]\r\n\tdecision='DENY'\r\ntool = 'a'"
            ),
            "a"
        ),
        Deny
    );
    for (text, cause) in [
        ("default = “deny”", "curly"),
        ("default\u{a0}= 'deny'", "non-breaking"),
        ("default = 'deny'\rmode = 'enforce'", "carriage return"),
        ("include = \"C:\\Users\\team.toml\"", "backslash"),
        ("d\0e\0f\0", "UTF-16"),
    ] {
        assert!(mistake(text).render(false).contains(cause), "{}", mistake(text));
    }
}

#[test]
fn huge_conditions_are_refused_without_exhausting_the_stack() {
    let refuse = || {
        for condition in [
            "1+".repeat(2000) + "1",
            "(".repeat(2000),
            "!".repeat(4000),
            format!("args{}", ".a".repeat(2000)),
            "a".repeat(5000),
        ] {
            mistake(&format!("[[rule]]\ndecision = 'deny'\nwhen = '{condition}'"));
        }
    };
    // The size of the threads that load policy.
    std::thread::Builder::new().stack_size(8 << 20).spawn(refuse).unwrap().join().unwrap();
}

#[test]
fn no_pattern_is_written_that_would_be_a_mistake() {
    let loads = |key: &str, pattern: &str| {
        let text = format!("[[rule]]\ndecision = 'deny'\n{key} = '{pattern}'");
        load(Tier::User, &[("/policy.toml", &text)]).is_ok()
    };
    for path in ["/a/[id]", "/a/[0-9]", "/a/[Ss]", "/a/[ab]", "/a,b", "/a,.b", "/a,", "/a{b"] {
        let is_written = SelectorText::path(path, None, None).is_some();
        assert_eq!(is_written, loads("path", &format!("{path}/**")), "{path}");
    }
    for host in ["a.test", ".a.test", "a..test"] {
        assert_eq!(SelectorText::host(host).is_some(), loads("host", host), "{host}");
    }
}
