//! Sorts a program's arguments into subcommands, flags and operands, and gives each a role.

use std::borrow::Cow;

use wildmatch::WildMatch;

use super::table::{self, Entry, Opt, Role, Traits};
use crate::paths::file_name;
use crate::step::{Field, UNKNOWN, is_unknown};
use crate::{Class, Flag, Invocation, Operand};

/// Conditions look through the flags for each operand, so their number is bounded.
const MAX_FLAGS: usize = 2048;

pub(crate) struct Reading<'a> {
    pub invocation: Invocation,
    pub class: Class,
    pub traits: Traits,
    /// Option values, then operands.
    pub(super) values: Vec<(Role, Cow<'a, Field>)>,
    /// The words from the start of a wrapped command on.
    pub(super) tail: Option<(Role, &'a [Field])>,
    pub(super) opaque: Option<&'static str>,
    entries: &'static [Entry],
    /// The entries whose words have all been met, in table order.
    active: Vec<&'static Entry>,
    /// The operands after the subcommands.
    operands: Vec<&'a Field>,
    /// The program's own flags, without those of a wrapped command.
    given: Vec<Cow<'static, str>>,
    /// For each flag with a value, its name and the value's place in `values`.
    valued: Vec<(Cow<'static, str>, usize)>,
    /// A rule's pattern is split like a command, but its operands are never a wrapped command.
    is_pattern: bool,
}

impl<'a> Reading<'a> {
    pub fn new(program: &str, arguments: &'a [Field], is_pattern: bool) -> Self {
        let program = file_name(program).trim_end_matches(".exe");
        let entries = table::entries(program);
        let mut reading = Self {
            invocation: Invocation { program: program.to_owned(), ..Invocation::default() },
            class: Class::Unknown,
            traits: Traits::default(),
            values: Vec::new(),
            tail: None,
            opaque: None,
            entries,
            active: Vec::new(),
            operands: Vec::new(),
            given: Vec::new(),
            valued: Vec::new(),
            is_pattern,
        };
        reading.activate();
        reading.sort(arguments);
        if reading.invocation.flags.len() > MAX_FLAGS {
            reading.opaque = Some("it has too many flags to follow");
        }
        reading.conclude(arguments);
        reading
    }

    fn activate(&mut self) {
        let met = &self.invocation.subcommands;
        self.active.extend(
            self.entries
                .iter()
                .filter(|entry| entry.words.len() == met.len() && starts_with(entry, met)),
        );
        self.active
            .iter()
            .filter(|entry| entry.conditions.is_empty())
            .for_each(|entry| self.traits.add(entry.traits));
    }

    fn sort(&mut self, arguments: &'a [Field]) {
        let (mut rest, mut options_ended, mut may_be_value) = (arguments, false, false);
        while let Some((field, after)) = rest.split_first() {
            if self.invocation.flags.len() > MAX_FLAGS {
                break;
            }
            let text = field.text.as_str();
            let is_option = !options_ended
                && text.len() > 1
                && (text.starts_with('-')
                    || (text.starts_with('+') && self.option(text).is_some()));
            self.invocation.has_unknown_flags |= !options_ended
                && (field.may_split || text.trim_start_matches('-').starts_with(UNKNOWN));
            let from_here = std::mem::replace(&mut rest, after);
            if is_option && text == "--" {
                (options_ended, may_be_value) = (true, false);
                self.given.push("--".into());
            } else if is_option {
                may_be_value = self.flags(field, &mut rest);
            } else if self.is_no_operand(text) {
                continue;
            } else if from_here.len() == arguments.len()
                && self.invocation.program.ends_with("tar")
                && !self.entries.is_empty()
            {
                self.dashless_flags(text, &mut rest);
            } else if let Some(role) = self.operand(field, std::mem::take(&mut may_be_value)) {
                self.tail = Some((role, from_here));
            }
        }
    }

    /// `cargo +nightly`, `env -`, and the empty suffix of `sed -i ''` on macOS.
    fn is_no_operand(&self, text: &str) -> bool {
        self.invocation.operands.is_empty()
            && match self.invocation.program.as_str() {
                "cargo" => text.starts_with('+'),
                "env" => text == "-",
                "sed" => text.is_empty() && self.given.last().is_some_and(|flag| flag == "-i"),
                _ => false,
            }
    }

    /// Returns the operand's role if a wrapped command starts with it.
    fn operand(&mut self, field: &'a Field, may_be_value: bool) -> Option<Role> {
        self.invocation.operands.push(Operand { text: field.text.clone(), may_be_value });
        if self.tail.is_some() {
            return None;
        }
        let met = &self.invocation.subcommands;
        let mut next_words = self
            .entries
            .iter()
            .filter(|entry| starts_with(entry, met))
            .filter_map(|entry| entry.words.get(met.len()))
            .peekable();
        if self.operands.is_empty() && next_words.peek().is_some() {
            if !field.is_known()
                && !may_be_value
                && self.roles().is_empty()
                && (field.text.starts_with(is_unknown) || field.may_split)
                && met.is_empty()
            {
                self.opaque = Some("its subcommand cannot be known from the text");
            } else if next_words.any(|word| is_one_of(word, &field.text)) {
                if met.is_empty() {
                    self.settle_global_flags();
                }
                self.invocation.subcommands.push(field.text.clone());
                self.activate();
                return None;
            } else if may_be_value && self.roles().is_empty() {
                self.values.push((Role::Other, Cow::Borrowed(field)));
                return None;
            }
        }
        // No table starts a wrapped command later than this.
        let roles = if self.operands.len() < 3 { self.roles() } else { &[] };
        let role = roles
            .get(self.operands.len())
            .map(|(role, _)| *role)
            .filter(|role| matches!(role, Role::Command | Role::Line));
        if role.is_none() || self.is_pattern {
            self.operands.push(field);
            return None;
        }
        role
    }

    /// `git -c` and `git switch -c` are different flags, so what the global ones mean is fixed here.
    fn settle_global_flags(&mut self) {
        for entry in std::mem::take(&mut self.active) {
            if !entry.traits.has(Traits::GLOBAL) {
                self.active.push(entry);
            } else if entry.conditions.iter().all(|condition| self.holds(condition, &[])) {
                self.traits.add(entry.traits);
            }
        }
    }

    /// Reads one word of flags. Returns whether the next word may be the value of the last.
    fn flags(&mut self, field: &'a Field, rest: &mut &'a [Field]) -> bool {
        let text = field.text.as_str();
        let (name, attached) =
            text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value)));
        if text.starts_with("--")
            || self.traits.has(Traits::SINGLE_DASH)
            || (name.len() > 2 && self.option(name).is_some())
        {
            return self.flag(name, attached, true, rest);
        }
        let mut letters = text.get(1..).unwrap_or_default().chars();
        let mut may_take_value = false;
        while let Some(letter) = letters.next().filter(|_| self.invocation.flags.len() <= MAX_FLAGS)
        {
            let name: String = text.chars().take(1).chain([letter]).collect();
            let remainder = letters.as_str();
            if !letter.is_ascii_alphanumeric() && self.option(&name).is_none() {
                self.values
                    .push((Role::Other, Cow::Owned(Field::known(&format!("{letter}{remainder}")))));
                return false;
            }
            if self.option(&name).is_some_and(|option| option.role.is_some()) {
                return self.flag(
                    &name,
                    Some(remainder).filter(|value| !value.is_empty()),
                    true,
                    rest,
                );
            }
            may_take_value = self.flag(&name, None, text.len() <= 4, rest);
            if may_take_value && remainder.len() + 2 == text.len() && remainder.contains('/') {
                self.values.push((Role::Other, Cow::Owned(Field::known(remainder))));
                return false;
            }
        }
        may_take_value
    }

    /// In `tar czf FILE`, the values follow in the order of the letters.
    fn dashless_flags(&mut self, letters: &str, rest: &mut &'a [Field]) {
        for letter in letters.chars().take(32) {
            self.flag(&format!("-{letter}"), None, true, rest);
        }
    }

    fn flag(
        &mut self,
        name: &str,
        attached: Option<&str>,
        is_plain: bool,
        rest: &mut &'a [Field],
    ) -> bool {
        let option = self.option(name).or_else(|| self.abbreviated(name));
        let mut value = attached.map(|text| Cow::Owned(Field::known(text)));
        if value.is_none()
            && option.is_some_and(|option| option.role.is_some() && !option.only_attached)
            && let Some((next, after)) = rest.split_first()
        {
            self.invocation.has_unknown_flags |= next.may_split;
            (value, *rest) = (Some(Cow::Borrowed(next)), after);
        }
        let canonical: Cow<'static, str> = option
            .and_then(|option| option.spellings.first())
            .map_or_else(|| name.to_owned().into(), |first| (*first).into());
        let is_plain = option.is_some() || (is_plain && name.len() <= 32);
        self.invocation.flags.push(Flag {
            name: canonical.clone(),
            value: value.as_ref().map(|value| value.text.clone()),
            is_plain,
        });
        // What follows the start of a wrapped command is that command's, though rules may match it.
        if self.tail.is_none() {
            self.valued.extend(value.as_ref().map(|_| (canonical.clone(), self.values.len())));
            self.given.push(canonical);
            self.values.extend(value.map(|value| {
                (option.and_then(|option| option.role).unwrap_or(Role::Other), value)
            }));
            if option.is_none()
                && self.traits.has(Traits::STRICT)
                && !name.chars().skip(1).all(|digit| digit.is_ascii_digit())
            {
                self.opaque = Some("it has an option that may change what it runs");
            }
        }
        option.is_none() && attached.is_none()
    }

    fn options(&self) -> impl Iterator<Item = &'static Opt> {
        self.active
            .iter()
            .rev()
            .filter(|entry| self.tail.is_none() && entry.conditions.is_empty())
            .flat_map(|entry| &entry.options)
    }

    fn option(&self, name: &str) -> Option<&'static Opt> {
        self.options().find(|option| option.spellings.contains(&name))
    }

    /// Most programs accept the start of a long option, and Go's accept one dash or two.
    fn abbreviated(&self, name: &str) -> Option<&'static Opt> {
        if self.traits.has(Traits::SINGLE_DASH) {
            return self.option(name.strip_prefix('-')?);
        }
        let mut candidates = self.options().filter(|option| {
            name.len() > 3
                && name.starts_with("--")
                && option.spellings.iter().any(|full| full.starts_with(name))
        });
        // A guess must not swallow the next word, which may be an operand.
        candidates.next().filter(|option| option.role.is_none() || option.only_attached)
    }

    /// The roles that the operands would have, going by the flags so far.
    fn roles(&self) -> &'static [(Role, bool)] {
        let applies =
            |entry: &&&Entry| entry.conditions.iter().all(|condition| self.holds(condition, &[]));
        self.active
            .iter()
            .rev()
            .filter(applies)
            .find_map(|entry| entry.operands.as_deref())
            .unwrap_or_default()
    }

    fn holds(&self, condition: &str, arguments: &[Field]) -> bool {
        match condition.split_at_checked(1) {
            Some(("!", opposite)) => !self.holds(opposite, arguments),
            Some(("+", "")) => {
                let Invocation { operands, subcommands, has_unknown_flags, .. } = &self.invocation;
                operands.len() > subcommands.len() || *has_unknown_flags
            }
            Some(("~", globs)) => arguments.iter().any(|field| any_matches(globs, &field.text)),
            _ => condition.split('|').any(|flag| match flag.split_once('=') {
                Some((name, glob)) => self.invocation.flags.iter().any(|flag| {
                    flag.name == name
                        && flag.value.as_ref().is_some_and(|value| any_matches(glob, value))
                }),
                None => self.given.iter().any(|given| given == flag),
            }),
        }
    }

    fn conclude(&mut self, arguments: &[Field]) {
        let mut roles: &[(Role, bool)] = &[];
        for entry in self.active.clone() {
            if entry.conditions.iter().all(|condition| self.holds(condition, arguments)) {
                self.class = entry.class.unwrap_or(self.class);
                self.traits.add(entry.traits);
                roles = entry.operands.as_deref().unwrap_or(roles);
                for option in entry.options.iter().filter(|_| !entry.conditions.is_empty()) {
                    for (_, at) in
                        self.valued.iter().filter(|(name, _)| option.spellings.contains(&&**name))
                    {
                        self.values
                            .get_mut(*at)
                            .into_iter()
                            .zip(option.role)
                            .for_each(|(value, role)| value.0 = role);
                    }
                }
                self.given.extend(entry.implies.map(Cow::from));
                self.invocation.flags.extend(
                    entry.implies.filter(|_| !self.is_pattern).map(|name| Flag {
                        name: name.into(),
                        value: None,
                        is_plain: true,
                    }),
                );
            }
        }
        if self.operands.is_empty()
            && self.given == ["--help"]
            && !self.entries.is_empty()
            && self.tail.is_none()
        {
            self.class = Class::Read;
        }
        let repeated = roles.iter().position(|(_, repeats)| *repeats).unwrap_or(roles.len());
        let trailing = roles.len().saturating_sub(repeated + 1);
        let count = self.operands.len();
        for (index, field) in std::mem::take(&mut self.operands).into_iter().enumerate() {
            let position = if index < repeated {
                index
            } else if count - index <= trailing {
                roles.len() - (count - index)
            } else {
                repeated
            };
            self.values.push((
                roles.get(position).map_or(Role::Other, |(role, _)| *role),
                Cow::Borrowed(field),
            ));
        }
    }
}

fn starts_with(entry: &Entry, subcommands: &[String]) -> bool {
    entry.words.len() >= subcommands.len()
        && entry.words.iter().zip(subcommands).all(|(word, given)| is_one_of(word, given))
}

/// `choices` has `|` between globs.
fn any_matches(choices: &str, text: &str) -> bool {
    choices.split('|').any(|choice| is_one_of(&[choice], text))
}

/// Case is ignored, as `redis-cli` and `curl -X` do. A wildcard stands at one end or both.
fn is_one_of(globs: &[&str], text: &str) -> bool {
    globs.iter().any(|glob| match glob.starts_with('*') || glob.ends_with('*') {
        true => WildMatch::new_case_insensitive(glob).matches(text),
        false => glob.eq_ignore_ascii_case(text),
    })
}
