//! Puts chunks' readings into packs, and gets them out again.

use rusqlite::{Connection, MAIN_DB, blob::Blob};

use crate::{
    Error,
    chunk::{self, Address, CHUNK_READINGS, Chunk, Chunks},
    points::{Points, Run},
};

const PACK_BYTES: usize = 32 << 10;
/// About what changing a chunk writes, beyond its readings.
const ROW_BYTES: usize = 512;
/// A transaction ends once it has written so much, which keeps the write-ahead log short.
const STEP_BYTES: usize = 2 << 20;

/// Reads chunks within one transaction.
pub(crate) struct Unpacker<'a> {
    db: &'a Connection,
    /// It remembers the pages of the pack that it was last at.
    open: Option<(i64, Blob<'a>)>,
    data: Vec<u8>,
}

/// Changes one sensor's chunks within one transaction, which must end with [`Self::finish`].
pub(crate) struct Packer<'a> {
    db: &'a Connection,
    sensor: i64,
    /// The pack that is being filled.
    open: Option<(i64, Vec<u8>)>,
    written: usize,
}

impl<'a> Unpacker<'a> {
    pub fn new(db: &'a Connection) -> Self {
        Self { db, open: None, data: Vec::new() }
    }

    pub fn points(&mut self, key: &str, chunk: &Chunk<'_>) -> Result<Points, Error> {
        chunk.decode(key, self.data(chunk.address)?)
    }

    fn is_sound(&mut self, key: &str, chunk: &Chunk<'_>) -> bool {
        self.data(chunk.address).and_then(|data| chunk.check(key, data)).is_ok()
    }

    fn data(&mut self, Address { pack, offset, length, .. }: Address) -> Result<&[u8], Error> {
        let blob = match self.open.take() {
            Some((id, blob)) if id == pack => blob,
            Some((_, mut blob)) => blob.reopen(pack).map(|()| blob)?,
            None => self.db.blob_open(MAIN_DB, c"packs", c"data", pack, true)?,
        };
        self.data.resize(length as usize, 0);
        self.open.insert((pack, blob)).1.read_at_exact(&mut self.data, offset as usize)?;
        Ok(&self.data)
    }
}

impl<'a> Packer<'a> {
    pub fn new(db: &'a Connection, sensor: i64) -> Self {
        Self { db, sensor, open: None, written: 0 }
    }

    pub fn chunks<'k>(&self, key: &'k str) -> Chunks<'k>
    where
        'a: 'k,
    {
        Chunks { db: self.db, sensor: self.sensor, key }
    }

    /// Whether the transaction should end.
    pub fn has_done_enough(&self) -> bool {
        self.written >= STEP_BYTES
    }

    /// Writes readings that no chunk overlaps, as chunks of even size.
    pub fn insert(&mut self, key: &str, points: Run<'_>) -> Result<(), Error> {
        let pieces = (points.len() + CHUNK_READINGS / 2) / CHUNK_READINGS;
        let length = points.len().div_ceil(pieces.max(1)).max(1);
        for start in (0..points.len()).step_by(length) {
            let piece = points.slice(start..points.len().min(start + length));
            let address = self.add(&chunk::encode(piece)?, is_short(piece.len()))?;
            self.file(key, &Chunk::new(piece, address))?;
        }
        Ok(())
    }

    pub fn is_sound(&self, key: &str, chunk: &Chunk<'_>) -> bool {
        Unpacker::new(self.db).is_sound(key, chunk)
    }

    /// Deletes a chunk, and returns its readings.
    pub fn take(&mut self, key: &str, chunk: &Chunk<'_>) -> Result<Points, Error> {
        let points = Unpacker::new(self.db).points(key, chunk)?;
        self.delete(key, chunk).map(|()| points)
    }

    pub fn delete(&mut self, key: &str, chunk: &Chunk<'_>) -> Result<(), Error> {
        let delete = "DELETE FROM chunks WHERE sensor = ? AND key = ? AND last = ?";
        self.db.prepare_cached(delete)?.execute((self.sensor, key, chunk.last.0))?;
        self.release(chunk.address)
    }

    /// Moves a chunk's readings to a new pack, as they are.
    pub fn repack(&mut self, key: &str, mut chunk: Chunk<'_>) -> Result<(), Error> {
        let old = chunk.address;
        let data = Unpacker::new(self.db).data(old)?.to_vec();
        // Any damage must stay detectable.
        chunk.address = Address { checksum: old.checksum, ..self.add(&data, false)? };
        self.file(key, &chunk)?;
        self.release(old)
    }

    pub fn finish(&mut self) -> Result<(), Error> {
        self.open.take().map_or(Ok(()), |(pack, data)| self.store(pack, &data))
    }

    /// A short chunk is soon replaced, so it gets a pack of its own, which goes with it.
    fn add(&mut self, data: &[u8], is_short: bool) -> Result<Address, Error> {
        let (pack, mut all) = match self.open.take_if(|_| !is_short) {
            Some(open) => open,
            None => {
                let insert = "INSERT INTO pack_usage (sensor, live, dead) VALUES (?, 0, 0)";
                (self.db.prepare_cached(insert)?.insert([self.sensor])?, Vec::new())
            }
        };
        let (offset, length) = (all.len() as u32, data.len() as u32);
        all.extend(data);
        match is_short || all.len() >= PACK_BYTES {
            true => self.store(pack, &all)?,
            false => self.open = Some((pack, all)),
        }
        self.written += data.len();
        Ok(Address { pack, offset, length, checksum: chunk::checksum(0, data) })
    }

    fn store(&self, pack: i64, data: &[u8]) -> Result<(), Error> {
        self.db.prepare_cached("INSERT INTO packs VALUES (?, ?)")?.execute((pack, data))?;
        let update = "UPDATE pack_usage SET live = ? WHERE id = ?";
        Ok(self.db.prepare_cached(update)?.execute((data.len() as i64, pack)).map(drop)?)
    }

    fn file(&mut self, key: &str, chunk: &Chunk<'_>) -> Result<(), Error> {
        self.written += ROW_BYTES;
        let mut insert = self.db.prepare_cached("REPLACE INTO chunks VALUES (?, ?, ?, ?)")?;
        Ok(insert.execute((self.sensor, key, chunk.last.0, chunk.stored(key))).map(drop)?)
    }

    fn release(&mut self, Address { pack, length, .. }: Address) -> Result<(), Error> {
        self.written += ROW_BYTES;
        let update = "UPDATE pack_usage SET live = live - ?1, dead = dead + ?1 WHERE id = ?2";
        self.db.prepare_cached(update)?.execute((length, pack))?;
        let unused = "DELETE FROM pack_usage WHERE id = ? AND live = 0";
        if self.db.prepare_cached(unused)?.execute([pack])? > 0 {
            self.db.prepare_cached("DELETE FROM packs WHERE id = ?")?.execute([pack])?;
        }
        Ok(())
    }
}

/// Whether a chunk of so many readings takes in those that are sealed next to it.
pub(crate) fn is_short(readings: usize) -> bool {
    readings < CHUNK_READINGS / 2
}
