CREATE TABLE tenants (
    id   INTEGER PRIMARY KEY,
    name TEXT NOT NULL UNIQUE
) STRICT;

-- `position` is (tenant id << 40) + seq, so each chain is one range of the table's own key and an
-- append updates no index. `body` is the canonical record without its hash. Nothing is copied
-- out of it into columns, where an edit would escape the chain.
CREATE TABLE ledger (
    position INTEGER PRIMARY KEY,
    body     TEXT NOT NULL,
    hash     TEXT NOT NULL
) STRICT;

-- Times are Unix milliseconds. `expires` is the request's end while pending or denied, and the
-- grant's end once approved.
CREATE TABLE requests (
    tenant      INTEGER NOT NULL,
    id          TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    state       TEXT NOT NULL,
    created     INTEGER NOT NULL,
    expires     INTEGER NOT NULL,
    details     TEXT NOT NULL,
    decided_by  TEXT,
    note        TEXT,
    preview     TEXT,
    UNIQUE (tenant, id)
) STRICT;
CREATE INDEX requests_by_fingerprint ON requests (tenant, fingerprint, expires);
CREATE INDEX requests_open ON requests (tenant, expires) WHERE state IN ('pending', 'approved');

CREATE TABLE policy_texts (
    digest TEXT PRIMARY KEY,
    text   TEXT NOT NULL
) STRICT;

-- The last version of each policy file that loaded.
CREATE TABLE good_policies (
    path   TEXT PRIMARY KEY,
    digest TEXT NOT NULL
) STRICT;

-- The policy that the ledger last named for each combination of files.
CREATE TABLE announced_policies (
    tenant INTEGER NOT NULL,
    scope  TEXT NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (tenant, scope)
) STRICT;

-- Each tool as its server last listed it, for clients that call without listing.
CREATE TABLE tools (
    tenant     INTEGER NOT NULL,
    server     TEXT NOT NULL,
    name       TEXT NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (tenant, server, name)
) STRICT;
