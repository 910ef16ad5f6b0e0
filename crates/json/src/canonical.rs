//! One spelling for all texts that mean the same value.

use memchr::memchr_iter;

use crate::string::quoted;
use crate::value::{Json, Kind};

impl Json<'_> {
    /// Feeds `out` the value with sorted keys, no spaces and uniform escapes.
    ///
    /// This is RFC 8785 except that numbers keep their digits: the RFC would give two different
    /// 19-digit ids the same form, and one approval would then cover both.
    pub fn write_canonical(self, out: &mut impl FnMut(&str)) {
        match self.kind() {
            Kind::Object => write_object(self.members().collect(), out),
            Kind::Array => {
                out("[");
                for (index, item) in self.items().enumerate() {
                    if index > 0 {
                        out(",");
                    }
                    item.write_canonical(out);
                }
                out("]");
            }
            Kind::String if may_have_optional_escape(self.raw().as_bytes()) => {
                out(&quoted(&self.as_str().unwrap_or_default()));
            }
            _ => out(self.raw()),
        }
    }

    /// The canonical form of an object without its member `key`.
    pub fn write_canonical_without(self, key: &str, out: &mut impl FnMut(&str)) {
        write_object(self.members().filter(|(name, _)| name != key).collect(), out);
    }

    pub fn canonical(self) -> String {
        let mut text = String::with_capacity(self.raw().len());
        self.write_canonical(&mut |part| text.push_str(part));
        text
    }
}

fn write_object(
    mut members: Vec<(std::borrow::Cow<'_, str>, Json<'_>)>,
    out: &mut impl FnMut(&str),
) {
    members.sort_by(|(a, _), (b, _)| a.encode_utf16().cmp(b.encode_utf16()));
    let mut key_text = String::new();
    out("{");
    for (index, (key, value)) in members.iter().enumerate() {
        key_text.clear();
        if index > 0 {
            key_text.push(',');
        }
        crate::push_quoted(&mut key_text, key);
        key_text.push(':');
        out(&key_text);
        value.write_canonical(out);
    }
    out("}");
}

/// Only `\u` and `\/` can spell a character differently from the canonical form.
fn may_have_optional_escape(raw: &[u8]) -> bool {
    memchr_iter(b'\\', raw).any(|at| matches!(raw.get(at + 1), Some(b'u' | b'/')))
}
