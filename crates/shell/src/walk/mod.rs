//! Follows a script through every way that it may go, and collects the steps.

mod braces;
mod builtins;
mod expand;
mod flow;
mod globs;
mod launch;
mod simple;
mod state;

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use self::state::{Outcome, State, States};
use crate::step::is_unknown;
use crate::syntax::{self, Command};
use crate::{MAX_DEPTH, MAX_STEPS, Setting, Step, TooComplex};

/// Bytes of expanded words, with a fixed charge for each command and effect. Loops and variables could
/// otherwise multiply a short text without bound.
const BUDGET: usize = 16 << 20;

pub(crate) struct Walker<'a> {
    setting: Setting<'a>,
    steps: Vec<Step>,
    depth: usize,
    spent: usize,
    exceeded: Option<TooComplex>,
    functions: HashMap<String, Function>,
    /// The states in which `break`, `continue` or `return` was met.
    jumps: States,
    input: Input,
    context: Context,
    changed: Changes,
    written_after_download: HashSet<String>,
}

#[derive(Default)]
struct Function {
    bodies: Vec<Rc<Command>>,
    /// How many of them a call has led to.
    followed: usize,
    is_running: bool,
}

/// What a command's standard input holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
enum Input {
    #[default]
    Inherited,
    File(Rc<str>),
    Text(Rc<str>),
    /// Another command's output, with its text if that is plain to see.
    Pipe(Option<Rc<str>>),
}

/// What holds for all steps inside a wrapper.
#[derive(Clone, Copy, Default)]
struct Context {
    inferred: bool,
    /// On another machine, where this one's paths mean nothing.
    remote: bool,
    /// A variable such as `PATH` was set for it.
    rerouted: bool,
}

/// What earlier steps may have changed for all later ones.
#[derive(Default)]
struct Changes {
    files: bool,
    downloaded: bool,
    programs: bool,
    splitting: bool,
    globbing: bool,
    cd: bool,
}

impl<'a> Walker<'a> {
    pub fn new(setting: Setting<'a>) -> Self {
        Self {
            setting,
            steps: Vec::new(),
            depth: 0,
            spent: 0,
            exceeded: None,
            functions: HashMap::new(),
            jumps: States::default(),
            input: Input::Inherited,
            context: Context::default(),
            changed: Changes::default(),
            written_after_download: HashSet::new(),
        }
    }

    pub fn read(mut self, command: &str) -> Result<Vec<Step>, TooComplex> {
        self.script(command, State::new(self.setting.cwd, self.setting.home));
        self.uncalled_functions();
        self.exceeded.map_or(Ok(self.steps), Err)
    }

    /// Text with unknown parts is read as far as it goes, but those parts could be any code.
    fn script(&mut self, text: &str, state: State) -> Outcome {
        let states = States::one(state);
        if text.contains(is_unknown) {
            self.push(Step::opaque("it runs text that cannot be known"));
        }
        if !self.spend(text.len()) {
            return Outcome::either(states);
        }
        let script = match syntax::parse(text, self.depth) {
            Ok(script) => script,
            Err(limit) => {
                self.exceeded = Some(limit);
                return Outcome::either(states);
            }
        };
        let outcome = self.list(&script.list, states);
        if let Some(why) = script.stuck {
            self.push(Step::opaque(why));
        }
        outcome
    }

    /// A function may be called in ways that the text does not show, such as by a trap.
    fn uncalled_functions(&mut self) {
        while self.exceeded.is_none() {
            let unfollowed = |function: &mut Function| {
                let followed = std::mem::replace(&mut function.followed, function.bodies.len());
                function.bodies.iter().skip(followed).cloned().collect::<Vec<_>>()
            };
            let bodies: Vec<Rc<Command>> =
                self.functions.values_mut().flat_map(unfollowed).collect();
            if bodies.is_empty() {
                return;
            }
            for body in bodies {
                self.command(&body, &States::one(State::lost()));
            }
        }
    }

    fn push(&mut self, mut step: Step) {
        step.inferred |= self.context.inferred;
        if self.context.remote {
            step.effects.clear();
        }
        if self.changed.downloaded {
            let written =
                step.effects.iter().filter(|effect| effect.access == crate::Access::Write);
            self.written_after_download
                .extend(written.map(|effect| crate::normalise(&effect.target)));
        }
        self.spend(128 * step.effects.len());
        self.changed.files |= step.class != crate::Class::Read;
        if self.steps.len() >= MAX_STEPS {
            self.exceeded = Some(TooComplex::Work);
        } else if !self.steps.iter().rev().take(4).any(|earlier| *earlier == step) {
            self.steps.push(step);
        }
    }

    /// Returns whether reading may go on.
    fn spend(&mut self, bytes: usize) -> bool {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent > BUDGET {
            self.exceeded.get_or_insert(TooComplex::Work);
        }
        self.exceeded.is_none()
    }

    fn nested<T: Default>(&mut self, walk: impl FnOnce(&mut Self) -> T) -> T {
        if self.depth > MAX_DEPTH {
            self.exceeded = Some(TooComplex::Depth);
        }
        if !self.spend(16) {
            return T::default();
        }
        self.depth += 1;
        let value = walk(self);
        self.depth -= 1;
        value
    }

    fn within<T>(&mut self, context: Context, walk: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.context, context);
        let value = walk(self);
        self.context = outer;
        value
    }
}
