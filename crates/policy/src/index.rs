//! Finds the few rules that could match, so that rules about other tools cost nothing.

use std::collections::{BTreeSet, HashMap};

use crate::rule::Rule;
use crate::selector::Subject;

#[derive(Debug, Default)]
pub(crate) struct Index {
    by_tool: PrefixMap,
    /// Rules that name no tool.
    general: Vec<usize>,
}

/// Rule numbers by the literal start of a glob.
#[derive(Debug, Default)]
struct PrefixMap {
    rules: HashMap<String, Vec<usize>>,
    lengths: BTreeSet<usize>,
}

impl Index {
    pub fn new(rules: &[Rule]) -> Self {
        let mut index = Self::default();
        for (number, rule) in rules.iter().enumerate() {
            if rule.selector.tool.is_empty() {
                index.general.push(number);
            }
            for glob in &rule.selector.tool {
                index.by_tool.insert(&glob.prefix, number);
            }
        }
        index
    }

    /// Rule numbers, in order and each once.
    pub fn candidates(&self, subject: &Subject<'_>) -> Vec<usize> {
        let mut found = self.general.clone();
        if let Some(tool) = subject.tool() {
            self.by_tool.find(&tool.folded, &mut found);
        }
        found.sort_unstable();
        found.dedup();
        found
    }
}

impl PrefixMap {
    fn insert(&mut self, prefix: &str, rule: usize) {
        self.lengths.insert(prefix.len());
        self.rules.entry(prefix.to_owned()).or_default().push(rule);
    }

    fn find(&self, name: &str, found: &mut Vec<usize>) {
        let prefixes = self.lengths.range(..=name.len()).filter_map(|&length| name.get(..length));
        found.extend(prefixes.filter_map(|prefix| self.rules.get(prefix)).flatten());
    }
}
