//! Settings that are not rules, and how several files' settings combine.

use std::time::Duration;

use crate::Decision;

/// The settings in force.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub wait: Wait,
    /// Life of an unanswered request.
    pub timeout: Duration,
    /// Life of an unspent yes.
    pub grant: Duration,
    pub durability: Durability,
    /// The least strict decision for a step that cannot be known from its text.
    pub opaque: Decision,
}

/// How long a call is held before it is answered "pending".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    For(Duration),
    /// Hold only if a person can be reached.
    Auto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// Records survive a killed process.
    Normal,
    /// Records also survive power loss.
    Full,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Mode {
    Observe,
    Enforce,
}

/// Declares each setting once, with the function that picks the stricter of two values.
macro_rules! stated {
    ($($name:ident: $type:ty = $stricter:path,)*) => {
        /// The settings that a file states.
        #[derive(Clone, Debug, Default)]
        pub(crate) struct Stated {
            $(pub $name: Option<$type>,)*
        }

        impl Stated {
            /// These settings, with gaps filled from `fallback`.
            pub fn or(self, fallback: &Self) -> Self {
                Self { $($name: self.$name.or_else(|| fallback.$name.clone()),)* }
            }

            /// The stricter value wherever both state one.
            pub fn tightened(self, other: &Self) -> Self {
                Self { $($name: self.$name.into_iter().chain(other.$name.clone()).reduce($stricter),)* }
            }
        }
    };
}

stated! {
    mode: Mode = Ord::max,
    wait: Wait = Ord::min,
    timeout: Duration = Ord::min,
    grant: Duration = Ord::min,
    durability: Durability = Ord::max,
    opaque: Decision = Ord::max,
}

impl Settings {
    /// Applies defaults to what the trusted layers state, then whatever `project` makes stricter.
    pub(crate) fn resolve(trusted: Stated, project: &Stated) -> Self {
        fn pick<T: Copy>(
            trusted: Option<T>,
            default: T,
            project: Option<T>,
            stricter: fn(T, T) -> T,
        ) -> T {
            project.into_iter().fold(trusted.unwrap_or(default), stricter)
        }
        let minutes = |count: u64| Duration::from_secs(60 * count);
        Self {
            opaque: pick(trusted.opaque, Decision::Ask, project.opaque, Ord::max),
            wait: pick(trusted.wait, Wait::Auto, None, Ord::min),
            timeout: pick(trusted.timeout, minutes(15), project.timeout, Ord::min),
            grant: pick(trusted.grant, minutes(10), project.grant, Ord::min),
            durability: pick(trusted.durability, Durability::Normal, project.durability, Ord::max),
        }
    }
}
