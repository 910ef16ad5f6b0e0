//! What people may ask of Callgate.
