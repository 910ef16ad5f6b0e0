//! Which records are wanted, and which blocks cannot hold any.

use std::collections::HashSet;

use jiff::Timestamp;
use wildmatch::WildMatch;

use super::sieve::Bits;
use super::summary::Summary;
use super::terms::{self, NAMES, fold};
use crate::Fields;

/// A record must meet all that is asked. Letter case counts only in ids.
#[derive(Debug, Default)]
pub struct Query {
    /// Only records with a higher `seq`.
    pub after: u64,
    /// Only records with a lower `seq`.
    pub before: Option<u64>,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    tests: Vec<Test>,
    /// Of each inner list, a block must hold one.
    clues: Vec<Vec<Bits>>,
}

#[derive(Debug)]
enum Test {
    Name(&'static str, Vec<WildMatch>),
    Word(String),
    Id(HashSet<String>),
}

impl Query {
    pub fn after(seq: u64) -> Self {
        Self { after: seq, ..Self::default() }
    }

    pub fn between(since: Option<Timestamp>, until: Option<Timestamp>) -> Self {
        Self { since, until, ..Self::default() }
    }

    /// The field matches one of the globs. With none, nothing is asked.
    pub fn named<'a>(
        mut self,
        key: &'static str,
        globs: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let globs: Vec<String> = globs.into_iter().map(fold).collect();
        let clue = |glob: &String| match glob.contains(['*', '?']) {
            _ if !NAMES.contains(&key) => Bits::default(),
            true => Bits::of_text(glob.split(['*', '?'])),
            false => Bits::of_term(key, glob),
        };
        if !globs.is_empty() {
            self.clues.push(globs.iter().map(clue).collect());
            self.tests.push(Test::Name(key, globs.iter().map(|it| WildMatch::new(it)).collect()));
        }
        self
    }

    /// Each word is a part of some text in the record, or one of its ids.
    pub fn with_words(mut self, words: &str) -> Self {
        for word in words.split_whitespace().map(fold) {
            self.clues.push(vec![Bits::of_text([&*word]), Bits::of_term("id", &word)]);
            self.tests.push(Test::Word(word));
        }
        self
    }

    /// The record has one of these ids, or refers to one.
    pub fn citing(mut self, ids: impl IntoIterator<Item = String>) -> Self {
        let ids: HashSet<String> = ids.into_iter().collect();
        self.clues.push(ids.iter().map(|id| Bits::of_term("id", id)).collect());
        self.tests.push(Test::Id(ids));
        self
    }

    pub(super) fn matches(&self, record: &Fields) -> bool {
        let is_timely = || record.time().is_some_and(|time| self.covers(time));
        self.tests.iter().all(|test| test.holds(record))
            && (self.since.or(self.until).is_none() || is_timely())
    }

    pub(super) fn may_match(&self, summary: &Summary) -> bool {
        self.since.is_none_or(|since| summary.latest >= since)
            && self.until.is_none_or(|until| summary.earliest < until)
            && self.clues.iter().all(|any| any.iter().any(|bits| summary.sieve.may_hold(bits)))
    }

    pub(super) fn covers(&self, time: Timestamp) -> bool {
        self.since.is_none_or(|since| time >= since) && self.until.is_none_or(|until| time < until)
    }
}

impl Test {
    fn holds(&self, record: &Fields) -> bool {
        match self {
            Self::Name(key, globs) => {
                let name = record.json().text(key).map(|name| fold(&name));
                name.is_some_and(|name| globs.iter().any(|glob| glob.matches(&name)))
            }
            Self::Word(word) => {
                terms::texts(record).iter().any(|text| fold(text).contains(word))
                    || terms::ids(record).any(|id| id == *word)
            }
            Self::Id(ids) => terms::ids(record).any(|id| ids.contains(&*id)),
        }
    }
}
