//! The npm tarballs, installed with no registry.

use std::fs;

use crate::sdks::{CLIENTS, drive, installed, node_server, tool};
use crate::support::*;

#[test]
fn the_npm_launcher_gates_a_real_server() {
    let world = World::bare().furnished();
    let run = |program: &str, arguments: &[&str]| {
        let ran = Ran::from(world.program(program).args(arguments).output().unwrap());
        assert_eq!(ran.code, 0, "{ran:?}");
        ran.out
    };
    // A debug build is too large to compress quickly.
    let program = world.write("callgate", format!("#!/bin/sh\nexec '{CALLGATE}' \"$@\"\n"));
    let tarballs = run("node", &[&installed("packaging/npm/pack.mjs"), &program, "."]);
    let tarballs: Vec<String> = tarballs.lines().map(|name| format!("./{name}")).collect();
    world.write("project/package.json", "{}");
    run("npm", &["install", "--offline", "--ignore-scripts", &tarballs[0], &tarballs[1]]);

    let launcher = world.path("project/node_modules/.bin/callgate").display().to_string();
    let start = [&launcher, "run", "--"].map(String::from);
    let command = [&start[..], &node_server("server-filesystem"), &[".".to_owned()]].concat();
    world.write("project/.env", "text");
    let calls = ["README.md", ".env"].map(|path| tool("read_text_file", json!({"path": path})));
    drive(&world, CLIENTS[0], &command, &calls);
    assert_eq!(world.column("result", "status"), "ok");
    assert_eq!(world.records("decision").len(), 2);

    let exit =
        |arguments: &[&str]| Ran::from(world.program(&launcher).args(arguments).output().unwrap());
    assert_eq!(exit(&["run", "--", "sh", "-c", "exit 7"]).code, 7);
    let platform = tarballs[0].rsplit_once('-').unwrap().0;
    fs::remove_dir_all(world.path("project/node_modules").join(platform)).unwrap();
    let ran = exit(&["hook", "claude-code"]);
    assert_eq!(ran.code, 2);
    assert_says(&ran.err, &["is missing"]);
}
