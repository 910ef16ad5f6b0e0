//! The policy under which calls are measured: the starter, and rules such as a team adds to it.

pub const USUAL: usize = 50;

/// Each is a decision and its selectors. `#` stands for the round, so that no two rules are alike.
/// None stops a measured call, but the gate must look at those of the first two groups to know that.
const MIX: [(&str, &str); 25] = [
    // Candidates for a call of `echo` or `report`.
    (
        "allow",
        "server = ['bench', 'local', 'remote', 'mirror#']\ntool = ['echo', 'report', 'list_*']",
    ),
    ("deny", "tool = ['echo', 'report']\nwhen = \"has(args.channel) && args.channel == 'all-#'\""),
    ("ask", "agent = 'intern#-*'\nclass = ['write', 'unknown']"),
    ("ask", "server = ['bench', 'local', 'remote']\ntool = '*_admin#'"),
    // Candidates for `cargo test … | tail -20`.
    ("allow", "command = ['cargo test', 'cargo build', 'just check#']"),
    ("ask", "command = ['cargo install tool#', 'cargo yank']"),
    ("deny", "tool = 'Bash'\nwhen = \"args.command.contains('PROD#_DATABASE')\""),
    ("deny", "path = '**/secrets#/**'"),
    ("deny", "read = ['**/*.key#', '~/finance#/**']"),
    // The rest.
    ("deny", "tool = 'merge_pull_request#'"),
    ("ask", "tool = 'send_mail#_*'"),
    ("allow", "tool = ['search_docs#', 'get_page#']"),
    ("deny", "server = 'production#'"),
    ("ask", "server = 'billing#'\ntool = 'create_*'"),
    ("ask", "tool = 'refund#'\nwhen = 'args.amount > 10000'\nexcept = { agent = 'refund-bot' }"),
    ("allow", "server = 'warehouse#'\nclass = 'read'"),
    ("deny", "server = 'crm#'\nclass = 'destructive'"),
    ("deny", "agent = 'reviewer#'\nwrite = '**'"),
    ("ask", "command = 'git push origin release-#'"),
    ("deny", "command = 'kubectl drain node-#'"),
    ("ask", "command = ['make deploy#', 'npm run migrate#']"),
    ("ask", "write = 'migrations#/**'\nexcept = { write = '**/*.md' }"),
    ("ask", "delete = 'data#/**'"),
    ("deny", "host = ['paste#.example', '*.tunnel#.example']"),
    ("ask", "host = '*.corp#.example'\nexcept = { host = 'wiki.corp#.example' }"),
];

/// `more` is TOML that stands above the rules: settings first, then any tables.
pub fn policy(count: usize, more: &str) -> String {
    let rule = |(number, (decision, selectors)): (usize, &(&str, &str))| {
        let selectors = selectors.replace('#', &(number / MIX.len()).to_string());
        format!("[[rule]]\nname = 'rule {number}'\ndecision = '{decision}'\n{selectors}\n\n")
    };
    let rules: String = MIX.iter().cycle().take(count).enumerate().map(rule).collect();
    format!("include = ['builtin:starter']\n{more}\n\n{rules}")
}

pub fn usual() -> String {
    policy(USUAL, "")
}
