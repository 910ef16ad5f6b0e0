-- Times are Unix milliseconds.

CREATE TABLE tenants (
    id         INTEGER PRIMARY KEY,
    name       TEXT NOT NULL UNIQUE,
    inbox_seen INTEGER NOT NULL DEFAULT 0
) STRICT;

-- `position` is (tenant id << 40) + seq, so each chain is one range of the table's own key and an
-- append updates no index. `body` is the canonical record without its hash. Nothing is copied
-- out of it into columns, where an edit would escape the chain.
CREATE TABLE ledger (
    position INTEGER PRIMARY KEY,
    body     TEXT NOT NULL,
    hash     TEXT NOT NULL
) STRICT;

-- The ledger's index, by blocks of 512 records. Any row may be deleted, and is then made again.
CREATE TABLE summaries (
    tenant   INTEGER NOT NULL,
    block    INTEGER NOT NULL,
    earliest INTEGER NOT NULL,
    latest   INTEGER NOT NULL,
    tally    TEXT NOT NULL,
    sieve    TEXT NOT NULL,
    PRIMARY KEY (tenant, block)
) STRICT;

-- The newest checkpoint and when it was signed, the last pruned record, and as JSON the verdict of the
-- last full verification and the reason why signing has stopped.
CREATE TABLE evidence (
    tenant     INTEGER PRIMARY KEY,
    checkpoint TEXT,
    signed     INTEGER NOT NULL DEFAULT 0,
    pruned_to  INTEGER NOT NULL DEFAULT 0,
    verified   TEXT,
    alarm      TEXT
) STRICT;

-- The Merkle tree's subtrees of 256 records and more, and the smaller ones that a prune ends with.
-- They are numbered in the order in which a growing tree completes them.
CREATE TABLE subtrees (
    tenant INTEGER NOT NULL,
    number INTEGER NOT NULL,
    hash   TEXT NOT NULL,
    PRIMARY KEY (tenant, number)
) STRICT, WITHOUT ROWID;

-- `expires` is the request's end while pending or denied, and that of the yes once approved.
CREATE TABLE requests (
    tenant      INTEGER NOT NULL,
    id          TEXT NOT NULL,
    fingerprint TEXT NOT NULL,
    session     TEXT NOT NULL,
    state       TEXT NOT NULL,
    created     INTEGER NOT NULL,
    expires     INTEGER NOT NULL,
    details     TEXT NOT NULL,
    answered    TEXT,
    round       INTEGER NOT NULL DEFAULT 0,
    preview     TEXT,
    UNIQUE (tenant, id)
) STRICT;
CREATE INDEX requests_by_fingerprint ON requests (tenant, fingerprint, expires);
CREATE INDEX requests_open ON requests (tenant, expires) WHERE state IN ('pending', 'approved');

-- Standing grants, approval tokens and delegations.
CREATE TABLE grants (
    tenant  INTEGER NOT NULL,
    lookup  TEXT NOT NULL,
    id      TEXT NOT NULL,
    expires INTEGER NOT NULL,
    details TEXT NOT NULL,
    PRIMARY KEY (tenant, lookup, id)
) STRICT, WITHOUT ROWID;

CREATE TABLE sessions (
    tenant   INTEGER NOT NULL,
    id       TEXT NOT NULL,
    agent    TEXT NOT NULL,
    project  TEXT NOT NULL,
    started  INTEGER NOT NULL,
    seen     INTEGER NOT NULL,
    last     INTEGER NOT NULL,
    alike    INTEGER NOT NULL,
    failures INTEGER NOT NULL,
    workflow TEXT,
    labels   TEXT NOT NULL,
    PRIMARY KEY (tenant, id)
) STRICT, WITHOUT ROWID;

-- An empty `session` is the emergency stop.
CREATE TABLE pauses (
    tenant  INTEGER NOT NULL,
    session TEXT NOT NULL,
    person  TEXT NOT NULL,
    reason  TEXT,
    since   INTEGER NOT NULL,
    PRIMARY KEY (tenant, session)
) STRICT, WITHOUT ROWID;

-- Amounts are decimal text, since their sums can pass 64 bits. `charged` is when the row last changed.
CREATE TABLE charges (
    tenant  INTEGER NOT NULL,
    session TEXT NOT NULL,
    counter TEXT NOT NULL,
    frees   INTEGER NOT NULL,
    before  TEXT NOT NULL,
    amount  TEXT NOT NULL,
    charged INTEGER NOT NULL,
    PRIMARY KEY (tenant, session, counter, frees)
) STRICT, WITHOUT ROWID;

-- The state of calls between two steps.
CREATE TABLE parked (
    tenant  INTEGER NOT NULL,
    key     TEXT NOT NULL,
    number  INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    state   TEXT NOT NULL,
    PRIMARY KEY (tenant, key, number)
) STRICT;
CREATE INDEX parked_by_end ON parked (tenant, expires);

-- What every process on the store must agree on.
CREATE TABLE settings (
    name  TEXT PRIMARY KEY,
    value TEXT NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE policy_versions (
    tenant  INTEGER NOT NULL,
    number  INTEGER NOT NULL,
    digest  TEXT NOT NULL,
    person  TEXT NOT NULL,
    created INTEGER NOT NULL,
    PRIMARY KEY (tenant, number)
) STRICT, WITHOUT ROWID;

CREATE TABLE policy_texts (
    digest TEXT PRIMARY KEY,
    text   TEXT NOT NULL
) STRICT;

-- The files of each policy that a decision names, by layer. Their texts are in `policy_texts`.
CREATE TABLE policy_layers (
    digest TEXT PRIMARY KEY,
    layers TEXT NOT NULL
) STRICT;

-- Encrypted, and outside the chain so that they can be erased. `seq` is that of the decision.
CREATE TABLE kept_arguments (
    tenant  INTEGER NOT NULL,
    seq     INTEGER NOT NULL,
    expires INTEGER NOT NULL,
    sealed  TEXT NOT NULL,
    PRIMARY KEY (tenant, seq)
) STRICT;
CREATE INDEX kept_arguments_by_end ON kept_arguments (tenant, expires);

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

-- `launch` is a digest of the server's command line. `name` is `tool NAME`, `instructions` or `baseline`.
CREATE TABLE pins (
    tenant   INTEGER NOT NULL,
    server   TEXT NOT NULL,
    launch   TEXT NOT NULL,
    name     TEXT NOT NULL,
    offered  TEXT,
    accepted TEXT,
    PRIMARY KEY (tenant, server, launch, name)
) STRICT;

-- Each tool as its server last listed it, for clients that call without listing.
CREATE TABLE tools (
    tenant     INTEGER NOT NULL,
    server     TEXT NOT NULL,
    name       TEXT NOT NULL,
    definition TEXT NOT NULL,
    PRIMARY KEY (tenant, server, name)
) STRICT;
