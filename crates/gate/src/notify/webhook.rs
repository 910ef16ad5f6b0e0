//! Posts requests and checkpoints to an address, signed as the Standard Webhooks specification says.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::thread;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::json;
use sha2::Sha256;
use ureq::Agent;
use ureq::tls::TlsConfig;

use super::{Notice, without_markup};
use crate::{Config, Home, key, summary};

const TIMEOUT: Duration = Duration::from_secs(5);
/// The waits before the second, third and last try.
pub(super) const BACK_OFF: [Duration; 3] =
    [Duration::from_millis(500), Duration::from_secs(3), Duration::from_secs(15)];

struct Miss {
    cause: String,
    may_pass: bool,
}

pub(super) fn deliver_all(address: &str, notices: &Receiver<Arc<Notice>>, config: &Config) {
    let agent = agent();
    for notice in notices {
        let id = &notice.request.id;
        if let Err(cause) = deliver(&agent, address, (id, &body(&notice)), &BACK_OFF, config) {
            (config.warn)(&format!("a webhook was not told of {id}: {cause}"));
        }
    }
}

/// Tries once, and again after each of the `waits`.
pub(super) fn deliver(
    agent: &Agent,
    address: &str,
    (id, body): (&str, &str),
    waits: &[Duration],
    config: &Config,
) -> Result<(), String> {
    let mut waits = waits.iter();
    while let Err(Miss { cause, may_pass }) = post(agent, address, id, body, config) {
        thread::sleep(*waits.next().filter(|_| may_pass).ok_or(cause)?);
    }
    Ok(())
}

pub(super) fn agent() -> Agent {
    #[allow(
        deprecated,
        reason = "the other provider adds minutes to a build, and work to every start"
    )]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider).build();
    let settings = Agent::config_builder().timeout_global(Some(TIMEOUT)).max_redirects(0);
    settings.tls_config(tls).http_status_as_error(false).build().into()
}

/// Slack shows `text`, and ignores the rest.
fn body(Notice { tenant, request }: &Notice) -> String {
    let mut lines = vec![format!("Callgate: {}.", summary::headline(request))];
    lines.extend(summary::facts(request).iter().map(|(label, value)| format!("{label}: {value}")));
    lines.push(format!("Request {} waits until {:.0}.", request.id, request.expires));
    let text: Vec<String> = lines.iter().map(|line| without_markup(line)).collect();
    json!({
        "text": text.join("\n"),
        "mrkdwn": false,
        "unfurl_links": false,
        "type": "approval_required",
        "tenant": tenant,
        "approval": summary::row(request),
    })
    .to_string()
}

/// A cause never quotes the address, which is often a secret.
fn post(agent: &Agent, address: &str, id: &str, body: &str, config: &Config) -> Result<(), Miss> {
    let time = (config.clock)().as_second().to_string();
    let signature = sign(&[id, &time, body].join("."), &config.home).map_err(|error| Miss {
        cause: format!("{} cannot be used: {error}", config.home.webhook_secret().display()),
        may_pass: false,
    })?;
    let request = agent.post(address).header("webhook-id", id).header("webhook-timestamp", time);
    let request = request.header("webhook-signature", signature).content_type("application/json");
    match request.send(body).map(|response| response.status()) {
        Ok(status) if status.is_success() => Ok(()),
        Ok(status) => Err(Miss {
            cause: format!("it answered {status}"),
            may_pass: status.is_server_error() || matches!(status.as_u16(), 408 | 429),
        }),
        Err(error) => {
            Err(Miss { cause: error.to_string().replace(address, "its address"), may_pass: true })
        }
    }
}

fn sign(content: &str, home: &Home) -> io::Result<String> {
    let new =
        || Ok(format!("whsec_{}\n", BASE64_STANDARD.encode(key::random::<32>()?)).into_bytes());
    let text =
        String::from_utf8(home.read_or_create(&home.webhook_secret(), new)?).unwrap_or_default();
    let encoded = text.trim_start_matches('\u{feff}').trim().strip_prefix("whsec_");
    let secret = encoded.and_then(|it| BASE64_STANDARD.decode(it).ok()).filter(|it| !it.is_empty());
    let secret =
        secret.ok_or_else(|| io::Error::other("it must hold whsec_ and then base64, as UTF-8"))?;
    let mac =
        Hmac::<Sha256>::new_from_slice(&secret).map_err(io::Error::other)?.chain_update(content);
    Ok(format!("v1,{}", BASE64_STANDARD.encode(mac.finalize().into_bytes())))
}
