-- A copy as release 0.1 wrote it, halfway through reading again after a 410. Later releases must resume it.
PRAGMA application_id = 1463896901;
PRAGMA user_version = 1;
CREATE TABLE entries (id text primary key not null, version integer, data text not null);
INSERT INTO entries VALUES ('a', 9, '{"id":"a","VERSION":9}');
CREATE TABLE incoming (id text primary key not null, version integer, data text not null);
INSERT INTO incoming VALUES ('b', 1, '{"id":"b","VERSION":1}');
CREATE TABLE bookmark (
    source text not null, token text, windows_read integer not null, replacing integer not null,
    synced_at integer
);
INSERT INTO bookmark VALUES ('SERVICE/feed?criteria=total%3E5&sort=id%3Adesc', 'stored', 0, 1, 1767225600000);
