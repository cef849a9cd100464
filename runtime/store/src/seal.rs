//! Moves a sensor's head into chunks, and wins back the room that replaced chunks leave.

use std::{collections::BTreeSet, sync::atomic::Ordering};

use jadeflow_flow::Timestamp;

use crate::{
    Error, Sensor,
    chunk::{CHUNKS_FROM, Chunk},
    database::{Need, lock},
    packs::{Packer, is_short},
    points::{Points, Run},
};

/// How many chunks a transaction looks at, when all must be looked at.
const PAGE_CHUNKS: usize = 1024;

impl Sensor {
    /// Seals it before it is closed, so that it takes less room and opens sooner. If it has had a
    /// follower, which may have failed and still need the log, it is left as it is.
    pub fn tidy(&self) -> Result<(), Error> {
        let _still = self.hold_still();
        if self.0.followers_opened.load(Ordering::Relaxed) > 0 {
            return Ok(());
        }
        self.seal_head(Need::Room)
    }

    pub(crate) fn seal_if_ripe(&self) -> Result<(), Error> {
        let is_ripe = self.head().is_ripe();
        if is_ripe { self.seal_head(Need::Room) } else { Ok(()) }
    }

    /// It may take several transactions. If it stops short, some readings are both in chunks and
    /// in the head, which changes no result.
    pub(crate) fn seal_head(&self, need: Need) -> Result<(), Error> {
        let head = self.head();
        if head.sequence == head.sealed_sequence {
            return Ok(());
        }
        let (recent, bounds, has_stale) =
            (head.recent(Timestamp::MIN), head.bounds(), head.stale_chunks > 0);
        let (sequence, position) = (head.sequence, head.position.clone());
        drop(head);
        let slowest = lock(&self.0.followers).values().map(|place| place.cursor).min();
        let mut rest = Vec::from_iter(recent.iter().map(|(key, points)| (&**key, points.all())));
        rest.reverse();
        loop {
            rest = self.0.store.transact(need, |db| {
                let (mut packer, mut rest) = (Packer::new(db, self.0.id), rest.clone());
                while let Some((key, points)) = rest.pop_if(|_| !packer.has_done_enough()) {
                    let later = seal_some(&mut packer, key, points)?;
                    rest.extend(later.first().map(|_| (key, later)));
                }
                packer.finish()?;
                if rest.is_empty() {
                    let update = "UPDATE sensors SET sealed = ?, position = ?, earliest = ?, \
                                  latest = ? WHERE id = ?";
                    let (position, id) = (position.as_ref().map(|it| &it.0), self.0.id);
                    db.execute(
                        update,
                        (sequence, position, bounds.earliest.0, bounds.latest.0, id),
                    )?;
                    self.log(db).trim(slowest.map_or(sequence, |cursor| cursor.min(sequence)))?;
                }
                Ok(rest)
            })?;
            if rest.is_empty() {
                break;
            }
        }
        self.head().mark_sealed();
        if has_stale { self.compact(need) } else { Ok(()) }
    }

    /// Once a third of all packs' bytes are dead, empties those of which a quarter are.
    pub(crate) fn compact(&self, need: Need) -> Result<(), Error> {
        let select = "SELECT id FROM pack_usage WHERE sensor = ?1 AND 3 * dead > live \
                      AND (SELECT 2 * sum(dead) > sum(live) FROM pack_usage WHERE sensor = ?1)";
        let sparse: BTreeSet<i64> = self.0.store.read(|db| {
            let mut select = db.prepare_cached(select)?;
            Ok(select.query_map([self.0.id], |row| row.get(0))?.collect::<Result<_, _>>()?)
        })?;
        if !sparse.is_empty() {
            self.revise_chunks(need, |packer, key, chunk| {
                if sparse.contains(&chunk.address.pack) {
                    packer.repack(key, chunk)
                } else {
                    Ok(())
                }
            })?;
        }
        Ok(())
    }

    /// Lets `revise` change or delete each chunk, in many short transactions.
    pub(crate) fn revise_chunks(
        &self,
        need: Need,
        mut revise: impl FnMut(&mut Packer<'_>, &str, Chunk<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut next = Some((String::new(), Timestamp::MIN));
        while let Some((key, from)) = next {
            next = self.0.store.transact(need, |db| {
                let mut select = db.prepare_cached(CHUNKS_FROM)?;
                let page = select.query_and_then((self.0.id, &key, from.0), |row| {
                    let key: String = row.get(2)?;
                    Chunk::read(row, &key).map(|chunk| (key, chunk.into_owned()))
                })?;
                let page = page.take(PAGE_CHUNKS).collect::<Result<Vec<_>, Error>>()?;
                let (mut packer, mut next) = (Packer::new(db, self.0.id), None);
                for (key, chunk) in page {
                    let after = chunk.last.shifted(1);
                    revise(&mut packer, &key, chunk)?;
                    next = Some((key, after));
                }
                packer.finish().map(|()| next)
            })?;
        }
        Ok(())
    }
}

/// Seals the first of `points` and those that belong with it. Returns the others.
fn seal_some<'a>(packer: &mut Packer<'_>, key: &str, points: Run<'a>) -> Result<Run<'a>, Error> {
    let (chunks, time) = (packer.chunks(key), points.times[0]);
    // A damaged neighbour is left alone, so that new readings can still be sealed.
    let would_grow = |chunk: &Chunk<'_>| is_short(chunk.len()) && packer.is_sound(key, chunk);
    let (joined, end) = match chunks.reaching(time)? {
        Some(next) if next.first <= time || would_grow(&next) => {
            let end = next.last.shifted(1);
            (Some(next), end)
        }
        next => {
            let before = chunks.before(time).ok().flatten().filter(would_grow);
            (before, next.map_or(Timestamp::MAX, |next| next.first))
        }
    };
    let (now, later) = points.split(end);
    let sealed: Option<Points> = joined.map(|chunk| packer.take(key, &chunk)).transpose()?;
    let merged = sealed.map(|sealed| sealed.all().overlay(now));
    packer.insert(key, merged.as_ref().map_or(now, Points::all))?;
    Ok(later)
}
