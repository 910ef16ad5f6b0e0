//! Who gets in, and which requests are turned away.

use super::*;
use crate::postgres::Postgres;
use crate::support::gateway::recording_settings;

pub(super) fn link(world: &World, gateway: &str, key: &str) -> Result<String, Ran> {
    let mut command = world.command(&["console", "--json", "--no-browser", "--gateway", gateway]);
    let ran = Ran::from(command.env("CALLGATE_KEY", key).output().unwrap());
    if ran.code == 0 { Ok(text(&parse(&ran.out)["open"])) } else { Err(ran) }
}

#[test]
fn a_link_works_once_for_its_own_console_and_fetching_it_uses_nothing() {
    let world = World::new(MIXED);
    let (console, other) = (Console::start(&world), Console::start(&world));
    let gateway = world.serve("", &[]);
    let (address, code) = console.link.split_once('#').unwrap();
    let preview = send(&format!("{address}?credential={code}"), &[], None);
    assert_eq!((preview.status, preview.headers.get("set-cookie")), (200, None));
    let elsewhere = other.tab().site;
    for site in [&elsewhere, &gateway.url] {
        assert_eq!(Tab::sign_in(site, code).err(), Some(401));
    }

    let attempts: Vec<_> = std::thread::scope(|scope| {
        let attempts = [(); 6].map(|()| scope.spawn(|| Tab::of_link(&console.link)));
        attempts.into_iter().filter_map(|it| it.join().unwrap().ok()).collect()
    });
    let [tab] = &attempts[..] else { panic!("{} signed in", attempts.len()) };
    assert_eq!(Tab::of_link(&console.link).err(), Some(401));
    for site in [elsewhere, gateway.url.clone()] {
        assert_eq!(Tab { site, ..tab.clone() }.get("timeline").status, 401);
    }
    assert!(!world.store_holds(code) && !world.store_holds(&tab.cookie.replace("callgate=", "")));

    tab.shows("timeline", &["Timeline"]);
    assert_eq!(tab.post("sign-out", &[]).status, 303);
    assert_eq!(tab.get("timeline").status, 401);
}

#[test]
fn a_link_is_no_cookie_and_runs_out_after_five_minutes() {
    let world = World::new(MIXED);
    let key = world.key(&["--approver", "lead"]);
    let gateway = world.serve("", &[]);
    for (seconds, works) in [(240, true), (301, false)] {
        let link = link(&world, &gateway.url, &key).unwrap();
        let cookie = format!("callgate={}", link.split_once('#').unwrap().1);
        assert_eq!(
            send(&format!("{}/console/inbox", gateway.url), &[("cookie", &cookie)], None).status,
            401
        );
        world
            .database()
            .execute("UPDATE parked SET expires = expires - ? * 1000", [seconds])
            .unwrap();
        assert_eq!(Tab::of_link(&link).is_ok(), works);
    }
}

#[test]
fn a_forged_request_changes_nothing() {
    let world = World::new(MIXED);
    assert_eq!(world.recording(&[]).outcome("pay", json!({})), "approval_required");
    let (id, console, other) =
        (world.only_pending(), Console::start(&world), Console::start(&world));
    let (tab, others_token) = (console.tab(), other.tab().csrf);
    let yes = |tab: &Tab, headers: &[(&str, &str)], csrf: &str| {
        tab.send("answer", headers, Some(&[("id", &id), ("answer", "once"), ("csrf", csrf)])).status
    };
    for cookie in ["a=b".to_owned(), format!("{}0", tab.cookie)] {
        let stranger = Tab { cookie, ..tab.clone() };
        assert_eq!([yes(&stranger, &[], &tab.csrf), stranger.get("inbox").status], [401; 2]);
        assert!(!stranger.get(&format!("card?id={id}")).body.contains("payments"));
    }
    let foreign =
        [("host", "rebound.example"), ("origin", "http://127.0.0.1:1"), ("origin", "null")];
    for header in foreign {
        assert_eq!(
            [yes(&tab, &[header], &tab.csrf), tab.send("inbox", &[header], None).status],
            [403; 2]
        );
    }
    assert_eq!([yes(&tab, &[], ""), yes(&tab, &[], &others_token)], [403; 2]);
    assert_eq!(tab.get(&format!("answer?id={id}&answer=once&csrf={}", tab.csrf)).status, 404);
    // The console alone is served, and no API.
    assert_eq!(send(&format!("{}/console/links", tab.site), &[], Some(&[])).status, 404);
    assert_eq!(world.only_pending(), id);

    assert_eq!(yes(&tab, &[("origin", &tab.site)], &tab.csrf), 200);
    assert_eq!(world.column("approval", "state"), "pending approved");
    assert_eq!(world.run(&["console", "--no-browser", "--listen", "0.0.0.0:0"]).code, 2);
}

#[test]
fn every_answer_is_locked_down_and_the_cookie_is_secure_under_tls() {
    let world = World::new(MIXED);
    let key = world.key(&["--approver", "lead"]);
    let proxied = "url = 'https://gate.example/team'\norigins = ['https://app.example']";
    let [plain, proxied] = ["", proxied].map(|settings| world.serve(settings, &[]));
    let sign_in = |site: &str, origin: &str| {
        send(
            &format!("{site}/console/sign-in"),
            &[("origin", origin)],
            Some(&[("credential", &key)]),
        )
    };
    let answer = sign_in(&proxied.url, "https://gate.example");
    assert_says(
        header(&answer, "set-cookie"),
        &["; Path=/team/console/; HttpOnly; SameSite=Strict; Secure"],
    );
    assert_eq!(header(&answer, "location"), "/team/console/inbox");
    assert_eq!(sign_in(&proxied.url, "https://app.example").status, 403);
    assert!(
        header(&sign_in(&plain.url, &plain.url), "set-cookie")
            .ends_with("HttpOnly; SameSite=Strict")
    );

    let tab = Tab::sign_in(&plain.url, &key).unwrap();
    let refused = tab.send("inbox", &[("origin", "null")], None);
    for answer in [tab.get("inbox"), tab.get("nowhere"), tab.get("console.js"), refused, answer] {
        let policy = header(&answer, "content-security-policy");
        assert_says(policy, &["default-src 'none'", "frame-ancestors 'none'"]);
        assert!(!policy.contains("unsafe"));
        let others = ["cache-control", "referrer-policy", "x-content-type-options"];
        assert_eq!(
            others.map(|name| header(&answer, name)),
            ["no-store", "same-origin", "nosniff"]
        );
    }
}

#[test]
fn only_people_sign_in_and_each_with_the_rights_of_the_key() {
    let world = World::new(MIXED);
    let [agent, monitor, approver, admin] = ["--agent", "--monitor", "--approver", "--admin"]
        .map(|right| world.key(&[right, &right.replace('-', "")]));
    let gateway = world.serve(&recording_settings(), &["--no-auth"]);
    for (key, status) in [(agent.as_str(), 403), (&monitor, 403), ("", 401), ("cgk_00_00", 401)] {
        assert_eq!(Tab::sign_in(&gateway.url, key).err(), Some(status), "{key}");
        assert!(link(&world, &gateway.url, key).is_err());
    }
    let [approver, admin] = [approver, admin].map(|key| Tab::sign_in(&gateway.url, &key).unwrap());

    gateway.call(&agent, "pay", json!({}));
    let yes = [("id", &*world.only_pending()), ("answer", "once")];
    assert!(!admin.shows("inbox", &["Deny", "takes the approver right"]).contains("Approve once"));
    assert_eq!([&admin, &approver].map(|tab| tab.post("answer", &yes).status), [403, 200]);

    approver.shows("policy", &["no wiping"]);
    let stamp = field(&admin.get("edit").body, "stamp");
    let review = admin.post("edit", &[("text", ALLOW), ("stamp", &stamp)]).body;
    let save = [("text", ALLOW), ("stamp", &stamp), ("reviewed", &field(&review, "reviewed"))];
    assert_eq!(["edit", "try", "pins"].map(|page| approver.get(page).status), [403; 3]);
    assert_eq!(approver.post("edit", &save).status, 403);
    assert_eq!(outcome(&gateway.call(&agent, "wipe", json!({}))), "denied");
    assert_eq!([(); 2].map(|()| admin.post("edit", &save).status), [303, 409]);
    assert_eq!(outcome(&gateway.call(&agent, "wipe", json!({}))), "ran");
    assert_eq!(world.column("policy_version", "by"), "admin");
    assert_eq!(std::fs::read_to_string(world.path("gate/policy.toml")).unwrap(), MIXED);
}

#[test]
fn a_sign_in_holds_on_every_replica_in_its_own_tenant_until_its_key_ends() {
    let (world, database) = (World::new(MIXED), Postgres::start());
    let url = database.url();
    let key = |holder: [&str; 2], tenant| {
        world
            .json(&[&["key", "create", "--store", &url, "--tenant", tenant], &holder[..]].concat())
            .remove(0)
    };
    let agent = text(&key(["--agent", "bot"], "acme")["key"]);
    let [own, foreign] = ["acme", "other"].map(|tenant| key(["--approver", "lead"], tenant));
    let [one, two] = [(); 2].map(|()| world.serve(&recording_settings(), &["--store", &url]));
    let link_of = |key: &Value| link(&world, &one.url, &text(&key["key"])).unwrap();
    let [tab, stranger] = [&own, &foreign].map(|key| {
        let tab = Tab::of_link(&link_of(key).replace(&one.url, &two.url)).unwrap();
        Tab { site: one.url.clone(), ..tab }
    });

    let id = text(&decision(&one.call(&agent, "pay", json!({})))["approval"]);
    for page in [format!("decision?id={id}"), format!("card?id={id}"), "session?id=bot".to_owned()]
    {
        assert_eq!([&tab, &stranger].map(|tab| tab.get(&page).status), [200, 404], "{page}");
    }
    for page in ["inbox", "timeline", "overview"] {
        assert_eq!(
            [&tab, &stranger].map(|tab| tab.shows(page, &[]).contains("payments")),
            [true, false]
        );
    }
    ["sessions", "grants", "policy", "ledger"]
        .into_iter()
        .for_each(|page| drop(tab.shows(page, &[])));
    let cookie = stranger.cookie.replace(&hex::encode("other"), &hex::encode("acme"));
    assert_eq!(Tab { cookie, ..stranger.clone() }.get("inbox").status, 401);
    let yes = [("id", id.as_str()), ("answer", "once")];
    assert_eq!([&stranger, &tab].map(|tab| tab.post("answer", &yes).status), [404, 200]);

    let unused = link_of(&own);
    world.json(&["key", "revoke", &text(&own["id"]), "--store", &url, "--tenant", "acme"]);
    assert_eq!([&tab, &stranger].map(|tab| tab.get("inbox").status), [401, 200]);
    assert_eq!(Tab::of_link(&unused).err(), Some(401));
}
