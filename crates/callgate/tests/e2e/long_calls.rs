//! Calls that span several messages: rounds of input, and tasks.

use crate::support::*;

fn round(id: u32, amount: u32, state: &str) -> String {
    let answers = json!({"q": {"action": "accept"}});
    request(
        id,
        "tools/call",
        json!({"name": "pay", "arguments": {"amount": amount}, "requestState": state, "inputResponses": answers}),
    )
}

fn wants_input(id: u32, state: &str) -> String {
    result(id, json!({"resultType": "input_required", "requestState": state}))
}

/// A call that was approved once and now awaits input with the state `one`.
fn started(world: &World) -> (Proxy, Stream) {
    let (proxy, server) = world.puppet(&[]);
    proxy.client.ask(call(1, "pay", json!({"amount": 5})));
    world.json(&["approve", &world.only_pending()]);
    proxy.passes_up(&server, call(2, "pay", json!({"amount": 5})));
    proxy.passes_down(&server, wants_input(2, "one"));
    (proxy, server)
}

#[test]
fn a_chain_of_rounds_is_one_call_on_one_approval() {
    let world = World::new(MIXED);
    let (proxy, server) = started(&world);
    proxy.passes_up(&server, round(3, 5, "one"));
    proxy.passes_down(&server, wants_input(3, "two"));
    proxy.passes_up(&server, round(4, 5, "two"));
    proxy.passes_down(&server, result(4, json!({"resultType": "complete", "content": []})));
    proxy.finish();
    assert_eq!(world.column("decision", "outcome"), "approval_required allowed");
    assert_eq!(world.column("round", "round"), "2 3");
    assert_eq!(world.column("result", "decision"), world.records("decision")[1]["id"]);
}

#[test]
fn a_round_cannot_change_arguments_or_state_or_be_replayed() {
    let world = World::new(MIXED);
    let (proxy, server) = started(&world);
    assert_eq!(outcome(&proxy.client.ask(round(3, 5000, "one"))), "approval_required");
    assert_eq!(outcome(&proxy.client.ask(round(4, 5, "forged"))), "approval_required");
    proxy.passes_up(&server, round(5, 5, "one"));
    assert_eq!(outcome(&proxy.client.ask(round(6, 5, "one"))), "approval_required");
}

#[test]
fn a_new_denial_ends_a_chain() {
    let world = World::new(MIXED);
    let (proxy, _server) = started(&world);
    world.set_policy("default = 'deny'");
    assert_eq!(outcome(&proxy.client.ask(round(3, 5, "one"))), "denied");
    proxy.finish();
    assert_eq!(world.column("result", "status"), "abandoned");
}

#[test]
fn task_results_are_tied_to_their_calls_in_both_eras() {
    let world = World::new(ALLOW);
    let (proxy, server) = world.puppet(&[]);
    proxy.passes_up(&server, request(1, "tools/call", json!({"name": "legacy", "task": {}})));
    proxy.passes_down(
        &server,
        result(1, json!({"task": {"taskId": "legacy", "status": "working"}})),
    );
    for (id, name) in [(2, "polled"), (3, "pushed"), (4, "forgotten")] {
        proxy.passes_up(&server, call(id, name, json!({})));
        proxy.passes_down(
            &server,
            result(id, json!({"resultType": "task", "taskId": name, "status": "working"})),
        );
    }
    let pushed =
        json!({"taskId": "pushed", "status": "failed", "error": {"code": 1, "message": "no"}});
    proxy.passes_down(
        &server,
        json!({"jsonrpc": "2.0", "method": "notifications/tasks", "params": pushed}).to_string(),
    );
    for state in
        [json!({"status": "working"}), json!({"status": "completed", "result": {"content": []}})]
    {
        proxy.passes_up(&server, request(5, "tasks/get", json!({"taskId": "polled"})));
        proxy.passes_down(&server, result(5, state));
    }
    proxy.passes_up(&server, request(6, "tasks/result", json!({"taskId": "legacy"})));
    proxy.passes_down(&server, result(6, json!({"content": [], "isError": true})));
    proxy.finish();
    assert_eq!(world.column("result", "tool"), "pushed polled legacy forgotten");
    assert_eq!(world.column("result", "status"), "error ok tool_error lost");
    assert_eq!(world.records("result")[2]["decision"], world.records("decision")[0]["id"]);
}
