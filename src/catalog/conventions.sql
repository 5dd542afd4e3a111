-- What flows have settled about the columns of their files.  The rules in catalog.sql hold here too.

CREATE TABLE dlt_internal.convention (
    flow_id integer NOT NULL,
    path text COLLATE "C" NOT NULL,     -- as read_files is given it
    column_name text COLLATE "C" NOT NULL,  -- in the form that fields are matched by
    convention integer NOT NULL,        -- the decimal mark or the order of dates; or 0
    basis "char" NOT NULL,              -- a value, an option or the file's format
    currency text,
    file text NOT NULL,                 -- these two tell where it was settled
    line bigint NOT NULL,
    PRIMARY KEY (flow_id, path, column_name)
);

SELECT pg_catalog.pg_extension_config_dump('dlt_internal.convention', '');
