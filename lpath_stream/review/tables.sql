-- What the page shows of a log. It is built anew at each start, so it is no stored format.
-- Times are in ms, and -1 where a record has none. Records without a source have the source ''.

-- Every alert, and the other images of the sets.
CREATE TABLE images (
    number INTEGER PRIMARY KEY,
    id TEXT, image_sha256 TEXT, source TEXT, time INTEGER, arrival INTEGER, is_ood INTEGER, p_value REAL,
    reasons TEXT,  -- a line each
    file TEXT, address TEXT, image_index INTEGER,  -- by which to find the original
    details TEXT,  -- its fields and headers
    alike INTEGER,  -- an alert's group
    label TEXT, picture INTEGER,  -- copies that the triggers keep, so that counting needs no join
    UNIQUE (id, image_sha256)
);
CREATE INDEX images_by_group ON images (alike, label, time, source, is_ood);
CREATE INDEX images_by_picture ON images (alike, picture) WHERE picture IS NOT NULL;

-- The groups of what is new.
CREATE TABLE sets (name INTEGER, image INTEGER, rank INTEGER, PRIMARY KEY (name, image));

CREATE TABLE pictures (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT, image_sha256 TEXT, source TEXT, time INTEGER, observed_at INTEGER, offset INTEGER,
    role TEXT, p_value REAL, picture TEXT, heat_map TEXT,
    UNIQUE (id, image_sha256)
);
CREATE INDEX pictures_by_arrival ON pictures (source, observed_at, offset, role, time, p_value);

CREATE TABLE labels (
    id TEXT, image_sha256 TEXT, label TEXT, labelled_by TEXT, labelled_at INTEGER,  -- in microseconds
    PRIMARY KEY (id, image_sha256)
);
CREATE TABLE classes (
    id TEXT, image_sha256 TEXT, label TEXT, labelled_by TEXT, labelled_at INTEGER,
    PRIMARY KEY (id, image_sha256)
);
-- From these, a filter is worked out as it stood when a page was drawn.
CREATE TABLE changes (version INTEGER PRIMARY KEY, image INTEGER, earlier TEXT);
CREATE INDEX changes_by_image ON changes (image, version);

CREATE TABLE incidents (
    incident_id TEXT PRIMARY KEY,
    source TEXT, is_unnamed INTEGER, kind TEXT, topic TEXT, is_camera INTEGER,
    opened INTEGER, opened_offset INTEGER, opened_arrival INTEGER, opened_by TEXT, reasons TEXT, since INTEGER,
    examples TEXT,  -- ids, a line each
    closed INTEGER, closed_arrival INTEGER, closed_by TEXT, closing_reasons TEXT, ending TEXT
);
CREATE INDEX incidents_by_source ON incidents (source, opened);

CREATE TRIGGER picture_added AFTER INSERT ON pictures BEGIN
    UPDATE images SET picture = new.number WHERE (id, image_sha256) = (new.id, new.image_sha256);
END;
CREATE TRIGGER label_added AFTER INSERT ON labels BEGIN
    INSERT INTO changes SELECT NULL, number, ifnull(label, 'unmarked') FROM images
        WHERE (id, image_sha256) = (new.id, new.image_sha256) AND label IS NOT new.label;
    UPDATE images SET label = new.label WHERE (id, image_sha256) = (new.id, new.image_sha256);
END;
