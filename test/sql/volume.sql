-- A volume "landing" in the server's data directory, and ways to put files in it.  Include this
-- after helpers.sql, and call test.drop_volume() before cleanup.sql.
\set ECHO none
CREATE FUNCTION test.folder() RETURNS text LANGUAGE sql AS $$ SELECT current_setting('data_directory') || '/landing' $$;

-- Run a shell command in the volume.
CREATE PROCEDURE test.shell(command text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('COPY (SELECT WHERE false) TO PROGRAM %L', 'mkdir -p landing && cd landing && ' || command);
END
$$;

-- Write a file, dated in the past so that no refresh waits for it.
CREATE SEQUENCE test.clock;
CREATE PROCEDURE test.put_bytes(path text, content bytea) LANGUAGE plpgsql AS $$
DECLARE
    object oid := lo_from_bytea(0, content);
BEGIN
    CALL test.shell(format('mkdir -p "$(dirname %L)"', path));
    PERFORM lo_export(object, test.folder() || '/' || path), lo_unlink(object);
    CALL test.shell(format('touch -d @%s %L', 1e9 + nextval('test.clock'), path));
END
$$;

CREATE PROCEDURE test.put(path text, content text, encoding name DEFAULT 'UTF8') LANGUAGE plpgsql AS $$
BEGIN
    CALL test.put_bytes(path, convert_to(content, encoding));
END
$$;

CREATE PROCEDURE test.drop_volume() LANGUAGE plpgsql SET client_min_messages = error AS $$
BEGIN
    DROP SERVER landing;
    CALL test.shell('cd .. && rm -r landing');
END
$$;

CALL test.shell('true');
SELECT format('CREATE SERVER landing FOREIGN DATA WRAPPER dlt_files OPTIONS (path %L)', test.folder()) \gexec
\set ECHO all
