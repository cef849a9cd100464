//! The ways into and out of a part, and what travels on them.

use std::ops::Range;

use serde::{Deserialize, Deserializer, Serialize};

use super::Post;
use crate::{Batch, Piece, Schema, Timestamp};

/// What travels on a link.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Item {
    /// Some rows.
    Rows(Batch),
    /// All of an aggregate's state that begins in a span of time, for the next tier to merge. Where
    /// a graph revises its windows, it replaces what was sent for that span before.
    State(Range<Timestamp>, #[serde(deserialize_with = "copy_pieces")] Vec<Piece>),
    /// All that this watermark completes has been sent.
    Watermark(Timestamp),
    /// A watermark from a tier that closes windows in spite of those who are away.
    Closing {
        /// The watermark.
        closed: Timestamp,
        /// The state before this has everyone's share.
        whole: Timestamp,
    },
}

impl Item {
    /// The state of a span, in items of a size that suits a slow link.
    pub fn states(span: Range<Timestamp>, pieces: Vec<Piece>) -> Vec<Self> {
        const ITEM_BYTES: usize = 256 << 10;
        let (mut items, mut start, mut gathered, mut bytes) = (vec![], span.start, vec![], 0);
        for piece in pieces {
            if bytes >= ITEM_BYTES {
                items.push(Self::State(start..piece.0, std::mem::take(&mut gathered)));
                (start, bytes) = (piece.0, 0);
            }
            bytes += piece.1.len();
            gathered.push(piece);
        }
        items.push(Self::State(start..span.end, gathered));
        items
    }
}

/// Borrows them first, so that nothing is allocated for a length that is only claimed.
fn copy_pieces<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Piece>, D::Error> {
    let pieces = Vec::<(Timestamp, &[u8])>::deserialize(deserializer)?;
    Ok(pieces.into_iter().map(|(start, state)| (start, state.to_vec().into())).collect())
}

/// One stream's way between two posts.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Link {
    /// The stream's name.
    pub stream: String,
    /// Where it comes from.
    pub from: Post,
    /// Where it goes.
    pub to: Post,
}

/// Where a part's output goes.
#[derive(Debug, Clone, PartialEq)]
pub enum Outlet {
    /// To the plan's sink with this number, as rows of these columns.
    Sink(usize, Box<Schema>),
    /// To another post.
    Link(Link),
}

impl Outlet {
    /// The link, if it is one.
    pub fn link(&self) -> Option<&Link> {
        if let Self::Link(link) = self { Some(link) } else { None }
    }
}
