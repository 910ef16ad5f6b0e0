//! Brace expansion: `src/{a,b}` and `{1..5}`.

use crate::step::NUMBER;
use crate::syntax::{Part, Word};

const MAX_ATOMS: usize = 1024;
const MAX_WORDS: usize = 256;

pub(super) enum Expansion {
    None,
    Words(Vec<Word>),
    Unknown,
}

/// Only unquoted characters take part; any other part moves as a whole.
#[derive(Clone, Copy)]
enum Atom<'a> {
    Bare(char),
    Other(&'a Part),
}

pub(super) fn expand(word: &Word) -> Expansion {
    let has = |wanted: &str| {
        word.iter().any(|part| matches!(part, Part::Bare(text) if text.contains(wanted)))
    };
    if !(has("{") && has("}") && (has(",") || has(".."))) {
        return Expansion::None;
    }
    let mut atoms = Vec::new();
    for part in word {
        match part {
            Part::Bare(text) => atoms.extend(text.chars().map(Atom::Bare)),
            other => atoms.push(Atom::Other(other)),
        }
    }
    // Braces expand first, so `$a{b,c}` names the variables `ab` and `ac`.
    let changes_meaning = atoms.windows(2).any(|pair| match pair {
        [Atom::Other(Part::Variable { quoted: false, .. }), Atom::Bare('{' | ',' | '}')] => true,
        [Atom::Other(Part::Quoted(text)), Atom::Bare('{' | ',' | '}')] => text == "$",
        _ => false,
    });
    if changes_meaning || atoms.len() > MAX_ATOMS {
        return Expansion::Unknown;
    }
    let (mut unfinished, mut words) = (vec![atoms], Vec::new());
    while let Some(atoms) = unfinished.pop() {
        match expand_first(&atoms) {
            Err(Odd) => return Expansion::Unknown,
            Ok(Some(alternatives)) => unfinished.extend(alternatives.into_iter().rev()),
            Ok(None) => words.push(assemble(&atoms)),
        }
        if unfinished.len() + words.len() > MAX_WORDS {
            return Expansion::Unknown;
        }
    }
    Expansion::Words(words)
}

/// Braces that bash may pair differently from this reader.
struct Odd;

fn expand_first<'a>(atoms: &[Atom<'a>]) -> Result<Option<Vec<Vec<Atom<'a>>>>, Odd> {
    let Some(open) = atoms.iter().position(|atom| matches!(atom, Atom::Bare('{'))) else {
        return Ok(None);
    };
    let (before, rest) = atoms.split_at(open);
    let (mut choices, mut choice, mut depth) = (Vec::new(), Vec::new(), 0_usize);
    let mut rest = rest.iter().skip(1).copied();
    loop {
        match (rest.next().ok_or(Odd)?, depth) {
            (Atom::Bare('}'), 0) => break,
            (Atom::Bare(','), 0) => choices.push(std::mem::take(&mut choice)),
            (atom, _) => {
                depth = depth + usize::from(matches!(atom, Atom::Bare('{')))
                    - usize::from(matches!(atom, Atom::Bare('}')));
                choice.push(atom);
            }
        }
    }
    if choices.is_empty() {
        choices = sequence(&choice).ok_or(Odd)?
    } else {
        choices.push(choice)
    }
    let after: Vec<Atom<'a>> = rest.collect();
    Ok(Some(choices.into_iter().map(|choice| [before, &choice, &after].concat()).collect()))
}

fn sequence<'a>(inside: &[Atom<'a>]) -> Option<Vec<Vec<Atom<'a>>>> {
    let text: String = inside
        .iter()
        .map(|atom| if let Atom::Bare(character) = atom { Some(*character) } else { None })
        .collect::<Option<_>>()?;
    let (first, last) = text.split_once("..")?;
    let (from, to) = (first.parse::<u32>().ok()?, last.parse::<u32>().ok()?);
    let is_padded = first.len() > 1 && first.starts_with('0') || last.starts_with('0');
    if is_padded || to < from || to - from > 64 {
        return Some(vec![vec![Atom::Bare(NUMBER)]]);
    }
    Some((from..=to).map(|number| number.to_string().chars().map(Atom::Bare).collect()).collect())
}

fn assemble(atoms: &[Atom<'_>]) -> Word {
    let mut word = Word::new();
    for atom in atoms {
        match (atom, word.last_mut()) {
            (Atom::Bare(character), Some(Part::Bare(text))) => text.push(*character),
            (Atom::Bare(character), _) => word.push(Part::Bare(character.to_string())),
            (Atom::Other(part), _) => word.push((*part).clone()),
        }
    }
    word
}
