//! `callgate login`, against a server on loopback that is its own OAuth issuer.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use sha2::{Digest, Sha256};

use crate::support::web::{Visit, Web};
use crate::support::*;

type Form = HashMap<String, String>;

/// Only the newest tokens are good, and a refresh token is good once.
#[derive(Default)]
struct Issuer {
    /// Every request for a token, with its Authorization header.
    grants: Vec<(Form, String)>,
    has_expired: bool,
    has_revoked: bool,
    is_short_lived: bool,
    page: Option<&'static str>,
    refusals: usize,
}

struct Rig {
    world: World,
    web: Web,
    issuer: Arc<Mutex<Issuer>>,
}

fn form(text: &str) -> Form {
    url::form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

impl Issuer {
    fn answer(&mut self, visit: Visit) {
        let (origin, newest) = (format!("http://{}", visit.header("host")), self.grants.len());
        match &*visit.target {
            "/.well-known/oauth-protected-resource/mcp" => visit.end_with(
                200,
                json!({"resource": format!("{origin}/mcp"), "authorization_servers": [origin], "scopes_supported": ["notes"]}),
            ),
            "/.well-known/oauth-authorization-server" => visit.end_with(200, json!({
                "issuer": origin,
                "authorization_endpoint": self.page.map_or(format!("{origin}/sign-in"), str::to_owned),
                "token_endpoint": format!("{origin}/grant"),
                "registration_endpoint": format!("{origin}/clients"),
                "response_types_supported": ["code"],
                "code_challenge_methods_supported": ["S256"],
            })),
            "/clients" => {
                let addresses = visit.json()["redirect_uris"].take();
                visit.end_with(201, json!({"client_id": "made", "client_secret": "hush", "redirect_uris": addresses}));
            }
            "/grant" => {
                let grant = form(&visit.body);
                if self.has_revoked || grant.get("refresh_token").is_some_and(|it| *it != format!("refresh-{newest}")) {
                    return visit.end_with(400, json!({"error": "invalid_grant"}));
                }
                self.grants.push((grant, visit.header("authorization").to_owned()));
                self.has_expired = false;
                let (number, life) = (newest + 1, if self.is_short_lived { 0 } else { 3600 });
                visit.end_with(200, json!({
                    "token_type": "bearer", "expires_in": life,
                    "access_token": format!("access-{number}"), "refresh_token": format!("refresh-{number}"),
                }));
            }
            "/mcp" if !self.has_expired && visit.header("authorization") == format!("Bearer access-{newest}") => {
                visit.reply(text_result(&format!("token {newest}")));
            }
            "/mcp" => {
                self.refusals += usize::from(visit.body.contains("tools/call"));
                let metadata = format!("{origin}/.well-known/oauth-protected-resource/mcp");
                visit.begin(401, &[&format!("WWW-Authenticate: Bearer resource_metadata=\"{metadata}\"")]);
            }
            _ => visit.end(404),
        }
    }
}

impl Rig {
    fn new() -> Self {
        let issuer: Arc<Mutex<Issuer>> = Arc::default();
        let shared = issuer.clone();
        let web = Web::answering(move |visit| {
            shared.lock().unwrap().answer(visit);
            None
        });
        Self { world: World::new(ALLOW), web, issuer }
    }

    fn issuer(&self) -> std::sync::MutexGuard<'_, Issuer> {
        self.issuer.lock().unwrap()
    }

    fn proxy(&self) -> Proxy {
        Proxy::start(self.world.command(&["run", "--url", &self.web.url()]))
    }

    /// With the parameters of the page that it asks the user to open.
    fn begin_login(&self, arguments: &[&str]) -> (Proxy, Form) {
        let login = Proxy::start(
            self.world.command(&[&["login", "--no-browser", "--json"], arguments].concat()),
        );
        let Some(line) = login.client.next() else { panic!("{:?}", login.wait()) };
        (login, form(text(&parse(line)["open"]).split_once('?').unwrap().1))
    }

    fn login(&self, arguments: &[&str]) -> Form {
        let (login, page) = self.begin_login(arguments);
        assert!(come_back(&page, &format!("code=c1&state={}", page["state"])));
        let ran = login.wait();
        assert_eq!(ran.code, 0, "{ran:?}");
        page
    }
}

/// Whether the browser's return was accepted.
fn come_back(page: &Form, query: &str) -> bool {
    let browser: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    browser.get(format!("{}?{query}", page["redirect_uri"])).call().is_ok()
}

fn said(proxy: &Proxy) -> String {
    words(&proxy.client.ask(call(1, "list", json!({}))))
}

#[test]
fn a_login_reaches_a_running_proxy_and_its_tokens_are_private() {
    let rig = Rig::new();
    let (proxy, url) = (rig.proxy(), rig.web.url());
    assert_says(&said(&proxy), &["callgate login", "did not run"]);
    let page = rig.login(&[&url]);
    assert_eq!(said(&proxy), "token 1");

    let grant = rig.issuer().grants[0].0.clone();
    assert_eq!(
        page["code_challenge"],
        URL_SAFE_NO_PAD.encode(Sha256::digest(&grant["code_verifier"]))
    );
    assert_eq!([&page["resource"], &grant["resource"], &page["scope"]], [&url, &url, "notes"]);
    for file in fs::read_dir(rig.world.path("gate/tokens")).unwrap().map(|it| it.unwrap().path()) {
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_eq!(rig.world.check_shell(&format!("cat {}", file.display())), "deny");
    }
    assert_eq!(rig.world.check_shell(&format!("callgate login {url}")), "deny");
    assert_eq!(rig.world.check_shell("cat ~/gate/policy.toml"), "allow");
    assert!(!rig.world.store_holds("access-1"));

    rig.world.json(&["login", "--logout", &url]);
    assert_says(&said(&rig.proxy()), &["callgate login"]);
}

#[test]
fn proxies_that_are_refused_together_refresh_once() {
    let rig = Rig::new();
    rig.login(&[&rig.web.url()]);
    let proxies = [(); 4].map(|()| rig.proxy());
    proxies.iter().for_each(|proxy| assert_eq!(said(proxy), "token 1"));
    rig.issuer().has_expired = true;
    proxies.iter().for_each(|proxy| proxy.client.send(call(1, "list", json!({}))));
    proxies.iter().for_each(|proxy| assert_eq!(words(&proxy.client.json()), "token 2"));

    let mut issuer = rig.issuer();
    assert!(
        issuer.grants[1].1.starts_with("Basic ") && issuer.grants[1].0["resource"] == rig.web.url()
    );
    (issuer.has_expired, issuer.has_revoked) = (true, true);
    drop(issuer);
    assert_says(&said(&proxies[0]), &["callgate login", "did not run"]);
}

#[test]
fn a_token_that_is_due_is_replaced_before_it_is_refused() {
    let rig = Rig::new();
    rig.issuer().is_short_lived = true;
    rig.login(&[&rig.web.url()]);
    rig.issuer().is_short_lived = false;
    assert_eq!([said(&rig.proxy()), said(&rig.proxy())], ["token 2"; 2]);
    assert_eq!(rig.issuer().refusals, 0);
}

#[test]
fn a_wrapped_server_is_found_by_its_name() {
    let rig = Rig::new();
    rig.world.write(
        ".cursor/mcp.json",
        json!({"mcpServers": {"notes": {"url": rig.web.url()}}}).to_string(),
    );
    assert_says(&rig.world.run(&["setup", "--yes"]).err, &["callgate login notes"]);
    assert_says(
        &rig.world.run(&["login", "other"]).err,
        &["no agent has a remote server named other"],
    );
    let page = rig.login(&["notes", "--client-id", "mine", "--scope", "read,write"]);
    assert_eq!([&page["client_id"], &page["scope"]], ["mine", "read write"]);
    assert_eq!(said(&rig.proxy()), "token 1");
}

#[test]
fn a_refusal_a_stray_return_or_another_issuers_code_gives_no_token() {
    let rig = Rig::new();
    for (query, expected) in
        [("error=access_denied", "access_denied"), ("code=c1&iss=https://other.invalid", "issuer")]
    {
        let (login, page) = rig.begin_login(&[&rig.web.url()]);
        assert!(!come_back(&page, "code=c1&state=stray"));
        assert!(come_back(&page, &format!("{query}&state={}", page["state"])));
        let ran = login.wait();
        assert!(ran.code == 1 && ran.err.contains(expected), "{ran:?}");
    }
    rig.issuer().page = Some("file:///sign-in");
    let ran = rig.world.run(&["login", "--no-browser", &rig.web.url()]);
    assert!(ran.code == 1 && ran.out.is_empty(), "{ran:?}");
    assert!(rig.issuer().grants.is_empty());
}
