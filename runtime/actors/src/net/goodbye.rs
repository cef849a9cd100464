//! What a host says when it closes a connection.

use quinn::{Connection, VarInt};

use crate::certificates::Flaw;

/// The code of a close over protocol versions, whose reason names both. It must never change.
pub(super) const INCOMPATIBLE: VarInt = VarInt::from_u32(3);

#[derive(Clone, Copy)]
pub(super) enum Goodbye {
    ShuttingDown,
    Superseded,
    BadFrame,
    Flawed(Flaw),
    Full,
    NameTaken,
}

impl Goodbye {
    pub(super) fn on_the_wire(self) -> (VarInt, &'static [u8]) {
        match self {
            Self::ShuttingDown => (VarInt::from_u32(0), b"shutting down"),
            Self::Superseded => (VarInt::from_u32(1), b"replaced by a newer connection"),
            Self::BadFrame => (VarInt::from_u32(2), b"bad frame"),
            Self::Flawed(flaw) => (VarInt::from_u32(4), flaw.in_words()[1].as_bytes()),
            Self::Full => (VarInt::from_u32(5), b"it has too many connections"),
            Self::NameTaken => (VarInt::from_u32(6), b"one of the fleet's own hosts has our name"),
        }
    }

    pub(super) fn close(self, connection: &Connection) {
        let (code, reason) = self.on_the_wire();
        connection.close(code, reason);
    }
}
