-- What the page shows of a log. It is built anew at each start, so it is no stored format.
-- Times are in ms, and -1 where a record has none. Records without a source have the source ''.

CREATE TABLE alerts (
    number INTEGER PRIMARY KEY,
    id TEXT, image_sha256 TEXT, source TEXT, time INTEGER, key TEXT, score REAL, p_value REAL,
    reasons TEXT,  -- a line each
    origin TEXT,  -- its address and headers, by which to find the original
    alike INTEGER,  -- its group
    label TEXT, picture INTEGER,  -- copies that the triggers keep, so that counting needs no join
    UNIQUE (id, image_sha256)
);
CREATE INDEX alerts_by_group ON alerts (alike, label, time, source);
CREATE INDEX alerts_by_picture ON alerts (alike, picture) WHERE picture IS NOT NULL;

CREATE TABLE pictures (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT, image_sha256 TEXT, source TEXT, time INTEGER, offset INTEGER,
    role TEXT, p_value REAL, picture TEXT, heat_map TEXT,
    UNIQUE (id, image_sha256)
);
CREATE INDEX pictures_by_source ON pictures (source, time, role);

CREATE TABLE labels (
    id TEXT, image_sha256 TEXT, label TEXT, labelled_by TEXT, labelled_at INTEGER,  -- in microseconds
    PRIMARY KEY (id, image_sha256)
);

CREATE TABLE incidents (
    incident_id TEXT PRIMARY KEY,
    source TEXT, is_unnamed INTEGER, kind TEXT, topic TEXT, takes_accept INTEGER,
    opened INTEGER, opened_offset INTEGER, opened_by TEXT, reasons TEXT, since INTEGER,
    closed INTEGER, closed_by TEXT, closing_reasons TEXT
);
CREATE INDEX incidents_by_source ON incidents (source, opened);

CREATE TRIGGER picture_added AFTER INSERT ON pictures BEGIN
    UPDATE alerts SET picture = new.number WHERE (id, image_sha256) = (new.id, new.image_sha256);
END;
CREATE TRIGGER label_added AFTER INSERT ON labels BEGIN
    UPDATE alerts SET label = new.label WHERE (id, image_sha256) = (new.id, new.image_sha256);
END;
