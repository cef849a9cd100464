-- Format 1. Times are nanoseconds since the Unix epoch.

CREATE TABLE sensors (
    id       INTEGER PRIMARY KEY,
    node     TEXT NOT NULL,
    name     TEXT NOT NULL,
    position BLOB,                        -- where its source resumes
    sealed   INTEGER NOT NULL DEFAULT 0,  -- its log up to here is in chunks
    trimmed  INTEGER NOT NULL DEFAULT 0,  -- its log up to here is deleted
    UNIQUE (node, name)
) STRICT;

-- One row per commit, with only the readings that were new or corrected.
CREATE TABLE log (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    sensor   INTEGER NOT NULL,
    readings BLOB NOT NULL
) STRICT;
CREATE INDEX log_by_sensor ON log (sensor, sequence);

-- A series' chunks never overlap in time.
CREATE TABLE chunks (
    sensor INTEGER NOT NULL,
    key    TEXT NOT NULL,
    first  INTEGER NOT NULL,
    last   INTEGER NOT NULL,
    count  INTEGER NOT NULL,
    times  BLOB NOT NULL,
    "values" BLOB NOT NULL,
    UNIQUE (sensor, key, last)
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
