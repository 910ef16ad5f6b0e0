//! Prometheus metrics. No label takes a value that a caller chooses.

use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Request {
    route: &'static str,
    status: u16,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Decision {
    server: String,
    outcome: &'static str,
}

pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<Request, Counter>,
    decisions: Family<Decision, Counter>,
    durations: Histogram,
    pub unrecorded: Counter,
    pub restarts: Counter,
    pub holding: Gauge,
    pub sessions: Gauge,
}

impl Metrics {
    pub fn new() -> Self {
        let mut all = Self {
            registry: Registry::with_prefix("callgate"),
            requests: Family::default(),
            decisions: Family::default(),
            durations: Histogram::new(exponential_buckets(0.000_25, 4.0, 10)),
            unrecorded: Counter::default(),
            restarts: Counter::default(),
            holding: Gauge::default(),
            sessions: Gauge::default(),
        };
        all.registry.register(
            "requests",
            "HTTP requests, by route and status",
            all.requests.clone(),
        );
        all.registry.register(
            "decisions",
            "Decisions, by server and outcome",
            all.decisions.clone(),
        );
        all.registry.register(
            "request_duration_seconds",
            "Time to the last byte of an answer",
            all.durations.clone(),
        );
        all.registry.register(
            "unrecorded_refusals",
            "Calls refused because the store failed",
            all.unrecorded.clone(),
        );
        all.registry.register(
            "server_exits",
            "Times that a server's process ended by itself",
            all.restarts.clone(),
        );
        all.registry.register(
            "holding",
            "Requests and sessions with a call that waits for a person",
            all.holding.clone(),
        );
        all.registry.register("sessions", "Open handshake-era sessions", all.sessions.clone());
        all
    }

    pub fn count_request(&self, route: &'static str, status: u16, duration: Duration) {
        self.requests.get_or_create(&Request { route, status }).inc();
        self.durations.observe(duration.as_secs_f64());
    }

    pub fn count_decision(&self, server: &str, outcome: &'static str) {
        self.decisions.get_or_create(&Decision { server: server.to_owned(), outcome }).inc();
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        let _ = encode(&mut text, &self.registry);
        text
    }
}
