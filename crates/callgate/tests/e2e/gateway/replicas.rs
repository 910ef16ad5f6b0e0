//! Two gateways on one PostgreSQL.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use super::*;
use crate::postgres::Postgres;

struct Team {
    replicas: [Gateway; 2],
    key: String,
    world: World,
    postgres: Postgres,
}

impl Team {
    fn start(policy: &str) -> Self {
        let (world, postgres) = (World::new(policy), Postgres::start());
        let store = ["--store", &postgres.url()];
        let replicas = [(); 2].map(|()| world.serve(&recording_settings(), &store));
        Self {
            replicas,
            key: world.key(&[&["--agent", "bot"][..], &store].concat()),
            world,
            postgres,
        }
    }

    fn json(&self, arguments: &[&str]) -> Vec<Value> {
        self.world.json(&[arguments, &["--store", &self.postgres.url()]].concat())
    }

    /// The chain must verify.
    fn allowed(&self) -> Vec<Value> {
        assert_eq!(self.json(&["audit", "verify"])[0]["ok"], true);
        self.json(&["audit", "export"])
            .into_iter()
            .filter(|it| it["outcome"] == "allowed")
            .collect()
    }

    /// Makes the calls at once, at each replica in turn, and returns how many ran.
    fn race(&self, count: usize, tool: &str) -> usize {
        let ask = |number: usize| {
            post_aside(
                &self.replicas[number % 2],
                &self.key,
                &[],
                &tool_call(number, tool, json!({})),
            )
        };
        let answers: Vec<_> = (0..count).map(ask).collect();
        answers
            .into_iter()
            .map(|it| outcome(&it.join().unwrap().json()))
            .filter(|it| it == "ran")
            .count()
    }
}

#[test]
fn one_approval_runs_once_and_a_limit_of_25_admits_25() {
    let team = Team::start(&format!("{MIXED}[[limit]]\ntool = 'send'\nmax = 25\nper = '1h'"));
    assert_eq!(team.race(20, "pay"), 0);
    let pending = team.json(&["approvals"]);
    assert_eq!(pending.len(), 1);
    team.json(&["approve", &text(&pending[0]["id"]), "--by", "dana"]);
    assert_eq!((team.race(40, "pay"), team.race(100, "send")), (1, 25));
    assert_eq!((team.world.seen().len(), team.allowed().len()), (26, 26));
}

#[test]
fn a_yes_a_pause_and_a_policy_given_at_one_replica_hold_at_the_other() {
    let team = Team::start(&holding());
    let ([one, other], key) = (&team.replicas, &team.key);
    let [approver, admin] = ["--approver", "--admin"]
        .map(|right| text(&team.json(&["key", "create", right, "dana"])[0]["key"]));
    let held = post_aside(other, key, &[], &tool_call(1, "pay", json!({})));
    let id = text(&eventually(|| team.json(&["approvals"]).pop())["id"]);
    assert_eq!(
        one.send("POST", &format!("/v1/approvals/{id}/approve"), &approver, &[], "{}").status,
        200
    );
    assert_eq!(outcome(&held.join().unwrap().json()), "ran");

    for (path, then) in [("/v1/sessions/pause", "paused"), ("/v1/sessions/resume", "ran")] {
        assert_eq!(one.send("POST", path, &admin, &[], r#"{"session":"bot"}"#).status, 200);
        assert_eq!(outcome(&other.call(key, "t", json!({}))), then);
    }
    let stranger =
        text(&team.json(&["key", "create", "--agent", "bot", "--tenant", "other"])[0]["key"]);
    for (policy, status, then) in [
        ("default = 'deny'", 200, "denied"),
        ("default = 'alow'", 400, "denied"),
        (ALLOW, 200, "ran"),
    ] {
        assert_eq!(
            one.send(
                "POST",
                "/v1/policy/versions",
                &admin,
                &[],
                &json!({"text": policy}).to_string()
            )
            .status,
            status
        );
        assert_eq!([other, one].map(|it| outcome(&it.call(key, "t", json!({})))), [then; 2]);
        assert_eq!(
            ["t", "wipe"].map(|tool| outcome(&other.call(&stranger, tool, json!({})))),
            ["ran", "denied"]
        );
    }
}

#[test]
fn after_a_killed_replica_and_a_crashed_database_all_that_ran_is_on_record() {
    let team = Team::start(ALLOW);
    let (next, ran, is_over) = (AtomicUsize::new(0), AtomicUsize::new(0), AtomicBool::new(false));
    let runs_some_more = || {
        let before = ran.load(Ordering::SeqCst);
        eventually(|| (ran.load(Ordering::SeqCst) > before + 40).then_some(()));
    };
    let survivor = &team.replicas[1];
    let ready = || survivor.send("GET", "/readyz", "", &[], "").status;
    thread::scope(|scope| {
        for replica in team.replicas.iter().cycle().take(8) {
            scope.spawn(|| {
                let started = std::time::Instant::now();
                while !is_over.load(Ordering::SeqCst) && started.elapsed() < 3 * PATIENCE {
                    let message = tool_call(
                        1,
                        &format!("t{}", next.fetch_add(1, Ordering::SeqCst)),
                        json!({}),
                    );
                    match replica
                        .try_post(&team.key, &[], &message)
                        .ok()
                        .and_then(Events::try_finish)
                    {
                        Some(answer) if answer.body.contains(r#""content":[]"#) => {
                            _ = ran.fetch_add(1, Ordering::SeqCst)
                        }
                        _ => thread::sleep(std::time::Duration::from_millis(20)),
                    }
                }
            });
        }
        runs_some_more();
        team.replicas[0].signal(rustix::process::Signal::KILL);
        runs_some_more();
        team.postgres.stop();
        eventually(|| (ready() == 503).then_some(()));
        assert_ne!(outcome(&survivor.call(&team.key, "meanwhile", json!({}))), "ran");
        assert_eq!(survivor.send("GET", "/healthz", "", &[], "").status, 200);
        team.postgres.restart();
        runs_some_more();
        is_over.store(true, Ordering::SeqCst);
    });
    assert_eq!(ready(), 200);
    let recorded: HashSet<String> =
        team.allowed().iter().map(|record| text(&record["tool"])).collect();
    let seen: Vec<String> =
        team.world.seen().iter().map(|call| text(&call["params"]["name"])).collect();
    assert!(
        seen.len() > 120 && seen.iter().all(|tool| recorded.contains(tool) && tool != "meanwhile")
    );
    assert_eq!(seen.iter().collect::<HashSet<_>>().len(), seen.len(), "a call ran twice");
    assert!(!json!(survivor.log()).to_string().contains(team.postgres.password()));
}

#[test]
fn a_replica_with_another_secret_key_does_not_start() {
    let (team, elsewhere) = (Team::start(ALLOW), World::new(ALLOW));
    let store = ["--store", &team.postgres.url()];
    let ran = Ran::from(elsewhere.serve_command("", &store).output().unwrap());
    assert_eq!(ran.code, 2);
    assert_says(&ran.err, &["another secret key"]);
    let third = elsewhere
        .serve(&format!("secret_key = '{}'", team.world.path("gate/key").display()), &store);
    assert_eq!(third.send("GET", "/readyz", "", &[], "").status, 200);
}
