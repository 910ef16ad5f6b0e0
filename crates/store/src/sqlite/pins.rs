//! The rows of pins. Their rules are in `pin.rs`.

use rusqlite::{OptionalExtension, Row, params};

use super::{Reader, Transaction};
use crate::{Pin, PinKey, Pinned, StoreError};

impl Reader<'_> {
    pub fn pin(&self, key: &PinKey, what: &Pinned) -> Result<Option<Pin>, StoreError> {
        let mut query = self.connection.prepare_cached(
            "SELECT name, accepted, offered FROM pins WHERE tenant = ? AND server = ? AND launch = ? AND name = ?",
        )?;
        Ok(query
            .query_row(params![self.tenant, key.server, key.launch, name(what)], pin)
            .optional()?)
    }

    /// In the order of their servers.
    pub fn pins(&self) -> Result<Vec<(PinKey, Pin)>, StoreError> {
        let mut query = self.connection.prepare_cached(
            "SELECT name, accepted, offered, server, launch FROM pins WHERE tenant = ? ORDER BY server, launch, name",
        )?;
        let row =
            |row: &Row<'_>| Ok((PinKey { server: row.get(3)?, launch: row.get(4)? }, pin(row)?));
        Ok(query.query_map([self.tenant], row)?.collect::<Result<_, _>>()?)
    }
}

impl Transaction<'_> {
    pub(crate) fn put_pin(&mut self, key: &PinKey, pin: &Pin) -> Result<(), StoreError> {
        self.memo.unchanged.clear();
        let mut upsert = self.connection.prepare_cached(
            "REPLACE INTO pins (tenant, server, launch, name, accepted, offered) VALUES (?, ?, ?, ?, ?, ?)",
        )?;
        upsert.execute(params![
            self.tenant,
            key.server,
            key.launch,
            name(&pin.what),
            pin.accepted,
            pin.offered
        ])?;
        Ok(())
    }

    pub(crate) fn is_known_unchanged(&self, tool: [&str; 3]) -> bool {
        self.memo.unchanged.iter().any(|known| *known == tool)
    }

    pub(crate) fn note_unchanged(&mut self, tool: [&str; 3]) {
        self.memo.unchanged.truncate(15);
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

fn pin(row: &Row<'_>) -> rusqlite::Result<Pin> {
    let name: String = row.get(0)?;
    let what = match name.strip_prefix("tool ") {
        Some(tool) => Pinned::Tool(tool.to_owned()),
        None if name == "baseline" => Pinned::Baseline,
        None => Pinned::Instructions,
    };
    Ok(Pin { what, accepted: row.get(1)?, offered: row.get(2)? })
}
