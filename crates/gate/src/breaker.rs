//! Pauses a session that keeps failing, or keeps doing the same.

use callgate_policy::{Breaker, Call, Verdict, fold};
use callgate_store::{Person, Record, StoreError, Streak, Transaction};

use crate::key::Key;
use crate::{Completion, Running, Status};

const SEARCH_WORDS: &[&str] = &["search", "grep", "find", "glob", "lookup"];
/// These exit with 1 when they find nothing, or when the answer is merely no.
const SEARCH_PROGRAMS: &[&str] = &[
    "grep", "egrep", "fgrep", "zgrep", "rg", "ag", "ack", "pgrep", "which", "test", "[", "diff",
    "cmp",
];
const NOTHING_FOUND: &[&str] = &[
    "no match",
    "no result",
    "no files found",
    "no files match",
    "nothing found",
    "found 0 ",
    "found no ",
];

/// One result, as the breaker counts it.
#[derive(Clone, Copy)]
pub(crate) struct Beat {
    signature: i64,
    failed: bool,
}

/// What the words of an error say about a search.
#[derive(Clone, Copy, Debug, Default, serde::Serialize, serde::Deserialize)]
pub(crate) struct Wording {
    says_nothing_found: bool,
    /// It is empty, or no more than an exit code of 1 or a "not found".
    is_bare: bool,
}

impl Wording {
    pub fn of(error: &str) -> Self {
        // A long error that happens to hold these words is about something else.
        let text = if error.len() <= 400 { error.to_lowercase() } else { return Self::default() };
        let words: Vec<&str> =
            text.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty()).collect();
        let is_filler = |word: &&str| {
            "1 code command error exit exited failed found none not output no process status stderr stdout with".split(' ').any(|it| it == *word)
        };
        Self {
            says_nothing_found: NOTHING_FOUND.iter().any(|phrase| text.contains(phrase)),
            is_bare: words.iter().all(is_filler),
        }
    }
}

/// Whether the tool is named for a search, or its command ends in one.
pub(crate) fn is_search(call: &Call<'_>, verdict: &Verdict) -> bool {
    match verdict.steps.iter().rev().find_map(|verdict| verdict.step.command.as_ref()) {
        Some(last) => {
            SEARCH_PROGRAMS.contains(&last.program.as_str()) || last.subcommands == ["grep"]
        }
        None => {
            let name = fold(call.action.label());
            SEARCH_WORDS.iter().any(|word| name.contains(word))
        }
    }
}

impl Beat {
    /// None for a call without a result, which says nothing about the agent.
    pub fn of(running: &Running, completion: &Completion, key: &Key) -> Option<Self> {
        running.breaker?;
        let Wording { says_nothing_found, is_bare } = completion.wording;
        let failed = match completion.status {
            Status::Ok => false,
            Status::ToolError => !(running.is_search && (says_nothing_found || is_bare)),
            Status::Error => true,
            Status::Cancelled | Status::Abandoned | Status::Lost | Status::Unsent => return None,
        };
        // The same error from the same tool is the same failure, however the arguments were varied.
        let content = completion.digest?;
        let signature = if failed {
            key.mac("failure", [running.server.as_bytes(), running.tool.as_bytes(), &content])
        } else {
            blake3::keyed_hash(running.fingerprint.as_bytes(), &content)
        };
        Some(Self { signature: i64::from_le_bytes(*signature.as_bytes().first_chunk()?), failed })
    }

    pub fn is_failure(self) -> bool {
        self.failed
    }

    pub fn count(self, running: &Running, store: &mut Transaction<'_>) -> Result<(), StoreError> {
        let (Some(breaker), Some(session)) =
            (running.breaker, store.session_mut(&running.session)?)
        else {
            return Ok(());
        };
        let Streak { last, alike, failures } = session.streak;
        session.streak = Streak {
            last: self.signature,
            alike: if last == self.signature { alike.saturating_add(1) } else { 1 },
            failures: if self.failed { failures.saturating_add(1) } else { 0 },
        };
        let Some(reason) = trips(breaker, session.streak, &running.tool) else { return Ok(()) };
        session.streak = Streak::default();
        if breaker.is_enforced {
            return store
                .pause(Some(&running.session), &Person::named("the breaker"), Some(&reason))
                .map(drop);
        }
        let record = Record::new("pause").with("state", "observed").with("by", "the breaker");
        store.append(record.with("session", &running.session).with("reason", reason))
    }
}

fn trips(breaker: Breaker, streak: Streak, tool: &str) -> Option<String> {
    let (alike, failures) = (u64::from(streak.alike), u64::from(streak.failures));
    if failures > 0 && alike >= breaker.same_failure {
        Some(format!("{tool} failed in the same way {alike} times running."))
    } else if failures >= breaker.failures {
        Some(format!("{failures} calls failed running."))
    } else if alike >= breaker.repeats {
        Some(format!("{alike} identical calls of {tool} gave the same result running."))
    } else {
        None
    }
}
