//! What programs do with their arguments. The knowledge is in `tables/`.

mod effects;
mod filter;
mod find;
mod reading;
mod table;

pub(crate) use self::effects::{Effects, Launch};
pub(crate) use self::reading::Reading;
pub(crate) use self::table::Traits;
pub use self::table::is_known_program;
