//! The project root, and the layers of policy.

use crate::support::*;

const INSIDE_ONLY: &str = "default = 'deny'\n[[rule]]\ndecision = 'allow'\nread = '**'";

fn reads(world: &World, proxy: &Proxy, server: &Stream, name: &str) -> bool {
    proxy.client.send(call(1, "read_file", json!({"path": world.path(name)})));
    proxy.client.send(request(2, "ping", json!({})));
    let first = server.json();
    if first["id"] == 1 {
        server.send(result(1, json!({})));
        server.line();
    }
    server.send(result(2, json!({})));
    [proxy.client.json(), proxy.client.json()].iter().all(|reply| outcome(reply) == "ran")
}

fn shake_hands(proxy: &Proxy, server: &Stream, capabilities: Value) {
    proxy.passes_up(server, request(0, "initialize", json!({"capabilities": capabilities})));
    proxy.passes_down(server, result(0, json!({})));
    proxy.passes_up(server, r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#);
}

fn offer(world: &World, proxy: &Proxy, question: &Value, folders: &[&str]) {
    assert_eq!((&question["method"], question["id"].is_u64()), (&json!("roots/list"), true));
    let roots: Vec<Value> = folders.iter().map(|name| json!({"uri": format!("file://{}", world.path(name).display()).replace(' ', "%20")})).collect();
    proxy.client.send(result(question["id"].clone(), json!({"roots": roots})));
}

#[test]
fn the_clients_roots_become_the_project_without_holding_anything_up() {
    let world = World::new(INSIDE_ONLY);
    ["plain docs/a", "app/Cargo.toml", ".claude/a"]
        .iter()
        .for_each(|name| drop(world.write(name, "")));
    let (proxy, server) = world.puppet(&[]);
    let inside = || {
        ["project/a", "plain docs/a", "app/a", ".claude/a"]
            .map(|name| reads(&world, &proxy, &server, name))
    };
    shake_hands(&proxy, &server, json!({"roots": {}}));
    let first = proxy.client.json();
    assert_eq!(inside(), [true, false, false, false]);

    offer(&world, &proxy, &first, &["", "/", ".claude", "plain docs", "app"]);
    assert_eq!(inside(), [false, true, true, false]);
    let choice = &world.records("roots")[0];
    assert_eq!(
        (&choice["project"], choice["refused"].as_array().unwrap().len()),
        (&json!(world.path("app")), 3)
    );
    assert_eq!(world.records("decision").last().unwrap()["project"], choice["project"]);

    proxy.passes_up(&server, r#"{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}"#);
    offer(&world, &proxy, &proxy.client.json(), &["plain docs"]);
    offer(&world, &proxy, &first, &["app"]);
    assert_eq!(inside(), [false, true, false, false]);
}

#[test]
fn a_client_is_not_asked_if_it_has_no_roots_or_a_launcher_gave_them() {
    let world = World::new(INSIDE_ONLY);
    world.write("app/a", "");
    for (flags, capabilities, inside) in
        [(&[][..], json!({}), "project/a"), (&["--root", "../app"], json!({"roots": {}}), "app/a")]
    {
        let (proxy, server) = world.puppet(flags);
        shake_hands(&proxy, &server, capabilities);
        proxy.is_quiet(&server);
        assert!(reads(&world, &proxy, &server, inside));
    }
    for broad in ["/", "~", "/tmp"] {
        let ran = world.run(&["run", "--root", broad, "--", "true"]);
        assert_eq!(ran.code, 2);
        assert_says(&ran.err, &["too broad"]);
    }
}

#[test]
fn the_root_is_the_nearest_marked_folder_and_never_the_home() {
    let world = World::new(&format!(
        "{INSIDE_ONLY}\n[[rule]]\nname = 'secrets'\ndecision = 'deny'\nread = 'secret/**'"
    ));
    ["project/web/package.json", "loose/sub/a", ".git/HEAD"]
        .iter()
        .for_each(|name| drop(world.write(name, "")));
    let check = |cwd: &str, command| {
        world
            .json(&["check", "--cwd", world.path(cwd).to_str().unwrap(), "--shell", command])
            .remove(0)
    };
    assert_eq!(check("project/web", "cat a")["project"], json!(world.path("project")));
    assert_eq!(check("project/web", "cat secret/a")["decision"], "allow");
    // With no root, a relative pattern matches anywhere for deny and nowhere for allow.
    assert_eq!(
        [&check("loose/sub", "cat a")["rule"], &check("loose/sub", "cat x/secret/a")["rule"]],
        ["default", "secrets"]
    );
}

#[test]
fn a_project_can_only_tighten() {
    let world = World::new(&format!("{MIXED}[[rule]]\ndecision = 'deny'\npath = 'private/**'"));
    let project = r#"
        mode = "observe"
        opaque = "allow"
        rule = [{ decision = "allow", tool = ["wipe", "pay"] }, { decision = "deny", tool = "deploy" }]
        tool = [{ name = "read_file", text = "path" }, { name = "load", read = "title" }]
    "#;
    let proxy = world.recording(&[]);
    let verdicts = || {
        let calls = [
            ("wipe", json!({})),
            ("pay", json!({})),
            ("bash", json!({"command": "$X"})),
            ("read_file", json!({"path": "private/a"})),
            ("other", json!({})),
            ("deploy", json!({})),
            ("load", json!({"title": "private"})),
        ];
        calls
            .map(|(tool, arguments)| outcome(&proxy.client.ask(call(1, tool, arguments))))
            .join(" ")
    };
    assert_eq!(verdicts(), "denied approval_required approval_required denied ran ran ran");
    world.write("project/.callgate/policy.toml", project);
    assert_eq!(verdicts(), "denied approval_required approval_required denied ran denied denied");
}
