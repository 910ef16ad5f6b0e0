//! `callgate::Gate`, beside the command that shares its home.

use std::sync::atomic::{AtomicUsize, Ordering};

use callgate::{Builder, Gate, Refused};

use crate::support::*;

fn world(more: &str) -> (World, Builder) {
    let world = World::new(&format!("{MIXED}[approvals]\ndesktop = false\n{more}"));
    let builder =
        Gate::builder("billing").agent("bot").home(world.path("gate")).root(world.path("project"));
    (world, builder)
}

fn echo(gate: &Gate, tool: &str, arguments: Value) -> Result<Value, Refused> {
    gate.invoke(tool, arguments, Ok::<_, String>).map(Result::unwrap)
}

#[test]
fn each_refusal_has_its_type_and_its_ids() {
    let (world, builder) = world(
        "[[limit]]\ntool = 'fast'\nmax = 1\nper = '1h'\n[[limit]]\ntool = 'dear'\nmax = 0\nper = 'run'",
    );
    let gate = builder.session("s").open().unwrap();
    let refuse = |tool| {
        gate.invoke(tool, json!({}), |_| -> Result<(), String> { panic!("{tool} ran") })
            .unwrap_err()
    };
    assert_eq!(echo(&gate, "fast", json!({"n": 1})).unwrap(), json!({"n": 1}));
    let mut refusals = vec![refuse("wipe"), refuse("pay"), refuse("fast"), refuse("dear")];
    world.json(&["pause", "s"]);
    refusals.push(refuse("echo"));
    let [
        Refused::Denied(denied),
        Refused::Pending(pending),
        Refused::RateLimited(limited),
        Refused::OverBudget(_),
        Refused::Paused(_),
    ] = &refusals[..]
    else {
        panic!("{refusals:?}")
    };
    assert!(
        denied.rule() == "no wiping"
            && denied.to_string().contains("Archive it.")
            && limited.retry_at().is_some()
    );
    for (refused, record) in refusals.iter().zip(&world.records("decision")[1..]) {
        let refusal = refused.refusal();
        assert_eq!(
            [refusal.decision_id(), refusal.correlation_id()],
            [record["id"].as_str(), record["correlation_id"].as_str()]
        );
    }

    world.json(&["resume", "s"]);
    world.json(&["approve", pending.approval().unwrap()]);
    let token = &world.json(&["token", "issue", "pay"])[0]["token"];
    assert_eq!(
        [json!({}), json!({"approval_token": token})].map(|it| echo(&gate, "pay", it).unwrap()),
        [json!({}), json!({})]
    );
    assert!(matches!(
        (refuse("pay"), echo(&gate, "echo", json!([]))),
        (Refused::Pending(_), Err(Refused::Denied(_)))
    ));
    assert_eq!(world.column("result", "status"), "ok ok ok");
}

#[test]
fn a_tools_errors_come_back_and_feed_the_breaker() {
    let (_world, builder) = world("[breaker]\nsame_failure = 2");
    let gate = builder.open().unwrap();
    let fail = || gate.invoke("echo", json!({}), |_| Err::<(), _>("broken"));
    assert!(matches!(
        [fail(), fail(), fail()],
        [Ok(Err("broken")), Ok(Err("broken")), Err(Refused::Paused(_))]
    ));
}

#[test]
fn results_are_masked_or_withheld() {
    let (_world, builder) = world("");
    let (gate, key) = (builder.open().unwrap(), made_up_key());
    let masked = gate.invoke("read", json!({}), |_| Ok::<_, String>((1, key.clone())));
    assert_eq!(masked.unwrap(), Ok((1, "[callgate:masked:aws-access-key-id]".to_owned())));
    let Err(Refused::Withheld(refusal)) =
        gate.invoke("read", json!({}), |_| Err::<(), _>(format!("bad {key}")))
    else {
        panic!()
    };
    assert_says(&refusal.to_string(), &["The call did run", "bad [callgate:masked:"]);
    assert!(matches!(echo(&gate, "send", json!({"a": key})), Err(Refused::Pending(_))));
}

#[test]
fn threads_share_a_gate_and_a_tool_may_call_another() {
    let (_world, builder) = world("[[limit]]\ntool = 'inner'\nmax = 30\nper = 'session'");
    let (gate, runs) = (builder.open().unwrap(), AtomicUsize::new(0));
    let inner = |_| {
        gate.invoke("inner", json!({}), |_| Ok::<_, String>(runs.fetch_add(1, Ordering::SeqCst)))
    };
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                (0..10).for_each(|_| drop(gate.invoke("outer", json!({}), inner).unwrap()))
            });
        }
    });
    assert_eq!(runs.into_inner(), 30);
}

#[test]
fn opening_fails_without_a_valid_policy_or_a_required_tenant() {
    let (world, builder) = world("");
    let error =
        |builder: Builder| builder.open().err().map(|error| error.to_string()).unwrap_or_default();
    assert_says(&error(builder.clone().policy(world.write("bad.toml", "defalt = 1"))), &["defalt"]);
    let enterprise = builder.policy("builtin:enterprise");
    assert_says(&error(enterprise.clone().tenant(" ")), &["requires a tenant"]);
    assert_eq!(error(enterprise.tenant("a")), "");
}
