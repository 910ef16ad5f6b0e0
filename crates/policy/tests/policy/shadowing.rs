//! When one selector matches all that another does, as the lint for shadowed rules sees it.

use crate::support::*;

#[test]
fn a_rule_is_shadowed_only_by_one_that_matches_all_that_it_does() {
    for [wider, narrower, expected] in rows(
        "
        tool = 'a*' | tool = ['ab', 'ac'] | true
        tool = 'a*' | tool = ['ab', 'b'] | false
        tool = 'a*' | agent = 'a' | false
        tool = 'a*', except = { agent = 'b' } | tool = 'ab' | false
        after = 'untrusted' | after = 'untrusted', tool = 'a' | true
        after = 'untrusted' | tool = 'a' | false
        class = ['read', 'write'] | class = 'read' | true
        class = 'write' | class = 'read' | false
        when = 'args.a' | when = 'args.a' | true
        when = 'args.a' | when = 'args.b' | false
        command = 'git p*' | command = 'git push -f' | true
        command = 'git push' | command = 'git push origin' | true
        command = 'git push' | command = 'git' | false
        command = 'git push' | command = 'git pull' | false
        command = 'git push' | command = 'own push' | false
        command = 'git push -f' | command = 'git push' | false
        path = 'a/**' | read = 'a/b' | true
        read = 'a' | read = 'a' | true
        read = '/**' | read = '~/a' | true
        read = '**' | read = '~/a' | false
        read = '/a' | read = '/b' | false
        read = 'a/**' | read = 'b/a' | false
        read = 'a/**' | write = 'a/b' | false
        read = 'a/**' | tool = 'a' | false
        host = '*.test' | host = 'a.test' | true
        host = '*.test' | host = 'a.example' | false
        ",
    ) {
        let both =
            [format!("decision = 'deny', {wider}"), format!("decision = 'allow', {narrower}")];
        let warnings = rules("ask", &[&both[0], &both[1]]).lint(&[], &Project::default(), &MACHINE);
        let is_shadowed = warnings.iter().any(|it| it.message.contains("is shadowed"));
        assert_eq!(is_shadowed.to_string(), expected, "{wider} over {narrower}");
    }
}
