//! What is known of the shell at one point of a command.

use std::rc::Rc;

use crate::step::{NUMBER, UNKNOWN};

/// These keep the cost of a state constant. Past them, values are unknown.
const MAX_VARIABLES: usize = 64;
const MAX_VALUE: usize = 16 << 10;
const MAX_STATES: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct State {
    pub cwd: Rc<str>,
    /// A variable that is not here is unknown.
    variables: Rc<Vec<(Rc<str>, Rc<str>)>>,
}

/// Each way that the shell may stand, since any command may have failed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct States(Vec<State>);

/// The states after a command, by its exit status.
#[derive(Debug, Default)]
pub(super) struct Outcome {
    pub success: States,
    pub failure: States,
}

impl State {
    pub fn new(cwd: &str, home: Option<&str>) -> Self {
        let variables = home.map(|home| ("HOME".into(), home.into())).into_iter().collect();
        Self { cwd: cwd.into(), variables: Rc::new(variables) }
    }

    pub fn lost() -> Self {
        Self::new(&format!("/{UNKNOWN}"), None)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.iter().find(|(known, _)| **known == *name).map(|(_, value)| &**value)
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.forget(name);
        if self.variables.len() < MAX_VARIABLES && value.len() <= MAX_VALUE {
            let variables = Rc::make_mut(&mut self.variables);
            variables.insert(
                variables.partition_point(|(other, _)| **other < *name),
                (name.into(), value.into()),
            );
        }
    }

    pub fn forget(&mut self, name: &str) {
        if self.get(name).is_some() {
            Rc::make_mut(&mut self.variables).retain(|(known, _)| **known != *name);
        }
    }

    /// The state of a new shell. Which variables were exported is not followed.
    pub fn child(&self) -> Self {
        Self::new(&self.cwd, self.get("HOME"))
    }

    /// What holds in both.
    fn shared_with(self, other: &Self) -> Self {
        let shared = |(name, value): &(Rc<str>, Rc<str>)| match other.get(name)? {
            same if same == &**value => Some((name.clone(), value.clone())),
            different => (is_number(value) && is_number(different))
                .then(|| (name.clone(), NUMBER.to_string().into())),
        };
        let cwd = if self.cwd == other.cwd { self.cwd.clone() } else { Self::lost().cwd };
        Self { cwd, variables: Rc::new(self.variables.iter().filter_map(shared).collect()) }
    }
}

pub(super) fn is_number(text: &str) -> bool {
    text.trim_start_matches('-')
        .chars()
        .all(|character| character.is_ascii_digit() || character == NUMBER)
}

impl States {
    pub fn one(state: State) -> Self {
        Self(vec![state])
    }

    pub fn add(&mut self, others: Self) {
        for state in others.0 {
            if !self.0.contains(&state) {
                self.0.push(state);
            }
        }
        if self.0.len() > MAX_STATES {
            *self = std::mem::take(self).blurred();
        }
    }

    pub fn and(mut self, others: Self) -> Self {
        self.add(others);
        self
    }

    /// One state that covers them all.
    pub fn blurred(self) -> Self {
        Self(self.0.into_iter().reduce(|all, next| all.shared_with(&next)).into_iter().collect())
    }

    /// Code that seems unreachable is still read, in the states from before.
    pub fn or(self, fallback: &Self) -> Self {
        if self.0.is_empty() { fallback.clone() } else { self }
    }

    pub fn iter(&self) -> impl Iterator<Item = &State> {
        self.0.iter()
    }
}

impl Outcome {
    pub fn either(states: States) -> Self {
        Self { success: states.clone(), failure: states }
    }

    pub fn add(&mut self, other: Self) {
        self.success.add(other.success);
        self.failure.add(other.failure);
    }

    pub fn all(self) -> States {
        self.success.and(self.failure)
    }
}
