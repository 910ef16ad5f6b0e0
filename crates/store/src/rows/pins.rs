//! The rows of pins. Their rules are in `pin.rs`.

use super::{Reader, Transaction};
use crate::sql::{Row, values};
use crate::{Pin, PinKey, Pinned, StoreError};

impl Reader<'_> {
    pub fn pin(&self, key: &PinKey, what: &Pinned) -> Result<Option<Pin>, StoreError> {
        let query = "SELECT name, accepted, offered FROM pins WHERE tenant = ? AND server IS ? AND launch IS ? AND name IS ?";
        Ok(self
            .db
            .query(query, values![self.tenant, key.server, key.launch, name(what)], pin)?
            .pop())
    }

    /// In the order of their servers.
    pub fn pins(&self) -> Result<Vec<(PinKey, Pin)>, StoreError> {
        self.db.query(
            "SELECT name, accepted, offered, server, launch FROM pins WHERE tenant = ? ORDER BY server, launch, name",
            values![self.tenant],
            |row| Ok((PinKey { server: row.get(3)?, launch: row.get(4)? }, pin(row)?)),
        )
    }
}

impl Transaction<'_> {
    pub(crate) fn put_pin(&mut self, key: &PinKey, pin: &Pin) -> Result<(), StoreError> {
        self.memo.unchanged.clear();
        self.db.defer(
            "REPLACE INTO pins (tenant, server, launch, name, accepted, offered) VALUES (?, ?, ?, ?, ?, ?)",
            values![self.tenant, key.server, key.launch, name(&pin.what), pin.accepted, pin.offered],
        )
    }

    pub(crate) fn is_known_unchanged(&self, tool: [&str; 3]) -> bool {
        self.memo.unchanged.iter().any(|known| *known == tool)
    }

    pub(crate) fn note_unchanged(&mut self, tool: [&str; 3]) {
        self.memo.unchanged.truncate(127);
        self.memo.unchanged.insert(0, tool.map(str::to_owned));
    }
}

fn name(what: &Pinned) -> String {
    match what {
        Pinned::Tool(name) => format!("tool {name}"),
        Pinned::Instructions => "instructions".to_owned(),
        Pinned::Baseline => "baseline".to_owned(),
    }
}

fn pin(row: Row<'_>) -> Result<Pin, StoreError> {
    let name: String = row.get(0)?;
    let what = match name.strip_prefix("tool ") {
        Some(tool) => Pinned::Tool(tool.to_owned()),
        None if name == "baseline" => Pinned::Baseline,
        None => Pinned::Instructions,
    };
    Ok(Pin { what, accepted: row.get(1)?, offered: row.get(2)? })
}
