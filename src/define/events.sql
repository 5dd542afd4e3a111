-- Any role may use this one, since the server clones it to a new partition as that role.
CREATE FUNCTION dlt_internal.guard() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_guard';
COMMENT ON FUNCTION dlt_internal.guard() IS 'refuse or record users'' own writes to a dataset';
GRANT EXECUTE ON FUNCTION dlt_internal.guard() TO PUBLIC;

CREATE FUNCTION dlt_internal.follow_ddl() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_follow_ddl';
COMMENT ON FUNCTION dlt_internal.follow_ddl() IS 'keep capture and the catalog in step with DDL';
REVOKE ALL ON FUNCTION dlt_internal.follow_ddl() FROM PUBLIC;

CREATE EVENT TRIGGER dlt_ddl_start ON ddl_command_start
    WHEN TAG IN ('DROP TABLE', 'DROP SCHEMA', 'ALTER TABLE', 'ALTER FOREIGN TABLE')
    EXECUTE FUNCTION dlt_internal.follow_ddl();
CREATE EVENT TRIGGER dlt_ddl_end ON ddl_command_end
    WHEN TAG IN ('CREATE TABLE', 'CREATE FOREIGN TABLE', 'CREATE SCHEMA', 'CREATE TRIGGER',
                 'ALTER TABLE', 'ALTER FOREIGN TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW',
                 'ALTER TYPE', 'ALTER TRIGGER', 'ALTER SERVER', 'CREATE VIEW', 'CREATE FUNCTION',
                 'CREATE EXTENSION')
    EXECUTE FUNCTION dlt_internal.follow_ddl();
CREATE EVENT TRIGGER dlt_drop ON sql_drop
    EXECUTE FUNCTION dlt_internal.follow_ddl();
CREATE EVENT TRIGGER dlt_rewrite ON table_rewrite
    EXECUTE FUNCTION dlt_internal.follow_ddl();

ALTER EVENT TRIGGER dlt_ddl_start ENABLE ALWAYS;
ALTER EVENT TRIGGER dlt_ddl_end ENABLE ALWAYS;
ALTER EVENT TRIGGER dlt_drop ENABLE ALWAYS;
ALTER EVENT TRIGGER dlt_rewrite ENABLE ALWAYS;

CREATE FUNCTION dlt_internal.follow_restore() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_follow_restore';
COMMENT ON FUNCTION dlt_internal.follow_restore() IS 'make way for what a dump drops';
REVOKE ALL ON FUNCTION dlt_internal.follow_restore() FROM PUBLIC;

-- Event triggers fire in the order of their names, and this one goes before dlt_ddl_start.
CREATE EVENT TRIGGER dlt_clean ON ddl_command_start EXECUTE FUNCTION dlt_internal.follow_restore();
ALTER EVENT TRIGGER dlt_clean ENABLE ALWAYS;

CREATE FUNCTION dlt_internal.follow_names() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_follow_names';
COMMENT ON FUNCTION dlt_internal.follow_names() IS 'have datasets follow a table that is replaced';
REVOKE ALL ON FUNCTION dlt_internal.follow_names() FROM PUBLIC;

-- This one comes first, so that the others do not meet the copies which it takes out of the way.
CREATE EVENT TRIGGER dlt_before_ddl ON ddl_command_start
    WHEN TAG IN ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE FOREIGN TABLE',
                 'CREATE VIEW', 'CREATE MATERIALIZED VIEW', 'CREATE SCHEMA', 'ALTER TABLE',
                 'ALTER FOREIGN TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER SCHEMA',
                 'DROP TABLE', 'DROP FOREIGN TABLE', 'DROP VIEW', 'DROP MATERIALIZED VIEW',
                 'DROP SCHEMA')
    EXECUTE FUNCTION dlt_internal.follow_names();
ALTER EVENT TRIGGER dlt_before_ddl ENABLE ALWAYS;
