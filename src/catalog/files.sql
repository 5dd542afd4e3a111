-- The catalog of loaded files.  The rules in catalog.sql hold here too.

CREATE TABLE dlt_internal.file (
    flow_id integer NOT NULL,
    path text COLLATE "C" NOT NULL,     -- with the volume's name in front
    size bigint NOT NULL,               -- these two as last seen
    modified_at timestamptz NOT NULL,
    is_replaced boolean NOT NULL,       -- what was last seen is not what was loaded
    was_overwritten boolean NOT NULL,   -- an earlier file of this name was loaded too
    inode bigint NOT NULL,              -- for an object, a hash of its ETag
    loaded_size bigint NOT NULL,
    checksum integer NOT NULL,          -- CRC-32C of that many bytes; 0 if not all were read
    last_line bigint NOT NULL,          -- where the last record starts
    last_line_records bigint NOT NULL,  -- how many start there
    last_length integer NOT NULL,       -- of that record
    records bigint NOT NULL,
    rescued bigint NOT NULL,
    quarantined bigint NOT NULL,
    loaded_at timestamptz NOT NULL,
    update_id bigint NOT NULL,
    changed_at timestamptz,             -- its ctime as last seen; -infinity if too new to trust
    born_at timestamptz,                -- of its inode, where the file system tells
    gone_at timestamptz NOT NULL DEFAULT 'infinity',    -- when a refresh missed it at this path
    loaded_as text,                     -- its path when the last record was read, if another
    PRIMARY KEY (flow_id, path, gone_at)
);

SELECT pg_catalog.pg_extension_config_dump('dlt_internal.file', '');
