-- Format 1. Times are nanoseconds since the Unix epoch.

CREATE TABLE sensors (
    id        INTEGER PRIMARY KEY,
    node      TEXT NOT NULL,
    name      TEXT NOT NULL,
    sealed    INTEGER NOT NULL DEFAULT 0,  -- its log up to here is in chunks
    position  BLOB,                        -- where its source stood then
    earliest  INTEGER,                     -- the bounds of its sealed readings
    latest    INTEGER,
    trimmed   INTEGER NOT NULL DEFAULT 0,  -- its log up to here is deleted
    expired   INTEGER,                     -- retention may have deleted readings before this
    overtaken INTEGER NOT NULL DEFAULT 0,  -- how often that passed a follower
    checksum  INTEGER,                     -- of the columns above
    UNIQUE (node, name)
) STRICT;

-- A row for each sensor in each commit. It has no index, so that a small commit writes one page.
CREATE TABLE log (
    id     INTEGER PRIMARY KEY,  -- the sensor's id << 40 | the entry's sequence number
    latest INTEGER NOT NULL,     -- of its readings
    entry  BLOB NOT NULL
) STRICT;

-- A series' chunks never overlap in time.
CREATE TABLE chunks (
    sensor INTEGER NOT NULL,
    key    TEXT NOT NULL,
    last   INTEGER NOT NULL,
    chunk  BLOB NOT NULL,  -- its summaries, and where in a pack its readings are
    PRIMARY KEY (sensor, key, last)
) STRICT, WITHOUT ROWID;
-- Finds the few series that reach into a recent range, among many that have gone.
CREATE INDEX chunks_by_end ON chunks (sensor, last);

-- The readings of several chunks, end to end. A row for each chunk would leave pages a third empty.
CREATE TABLE packs (
    id   INTEGER PRIMARY KEY,
    data BLOB NOT NULL
) STRICT;
CREATE TABLE pack_usage (
    id     INTEGER PRIMARY KEY,
    sensor INTEGER NOT NULL,
    live   INTEGER NOT NULL,  -- bytes that chunks refer to
    dead   INTEGER NOT NULL
) STRICT;

-- Small things that roles remember. A name ends in the version of its value's format.
CREATE TABLE records (
    name  TEXT PRIMARY KEY,
    value BLOB NOT NULL
) STRICT;

-- Ordered lists that roles keep, such as a graph's output that has yet to be taken.
CREATE TABLE lists (
    id   INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
) STRICT;
CREATE TABLE entries (
    list   INTEGER NOT NULL,
    number INTEGER NOT NULL,
    tag    TEXT NOT NULL,
    value  BLOB NOT NULL,
    UNIQUE (list, number, tag)
) STRICT;
