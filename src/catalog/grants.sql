
-- The catalog holds every role's rows, some of the views could be written through, and the trigger
-- functions trust their arguments.  So nothing may be granted on them.
CREATE FUNCTION dlt_internal.revoke_grants(schemas text[]) RETURNS boolean
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    command text;
BEGIN
    FOR command IN
        WITH ours AS (SELECT * FROM pg_namespace
                      WHERE nspname IN ('dlt', 'dlt_internal') AND nspname = ANY (schemas))
        SELECT DISTINCT format('REVOKE %s ON %s FROM %s CASCADE', a.privilege_type, o.object,
                               CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
        FROM (SELECT 'SCHEMA ' || nspname, nspowner, nspacl, 'USAGE' FROM ours
              UNION ALL
              SELECT c.oid::regclass::text, c.relowner, c.relacl,
                     CASE WHEN n.nspname = 'dlt' THEN 'SELECT' END
              FROM pg_class c JOIN ours n ON n.oid = c.relnamespace
              WHERE n.nspname = 'dlt_internal' OR c.relkind = 'v'
              UNION ALL
              SELECT 'FUNCTION ' || p.oid::regprocedure, p.proowner, p.proacl,
                     -- TimescaleDB copies this trigger to new chunks as the hypertable's owner.
                     (SELECT 'EXECUTE' FROM pg_extension
                      WHERE extname = 'timescaledb' AND p.proname = 'capture')
              FROM pg_proc p JOIN ours n ON n.oid = p.pronamespace
              WHERE n.nspname = 'dlt_internal'
                AND (p.prorettype IN ('trigger'::regtype, 'event_trigger'::regtype)
                     OR p.proname = 'revoke_grants')
                AND p.proname <> 'guard'
             ) o (object, owner, grants, harmless),
             aclexplode(o.grants) a
        WHERE a.grantee <> o.owner AND a.privilege_type IS DISTINCT FROM o.harmless
    LOOP
        EXECUTE command;
    END LOOP;
    RETURN FOUND;
END
$$;
COMMENT ON FUNCTION dlt_internal.revoke_grants(text[]) IS 'take back what was granted on the objects of dlt';
REVOKE ALL ON FUNCTION dlt_internal.revoke_grants(text[]) FROM PUBLIC;

CREATE FUNCTION dlt_internal.follow_rights() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_follow_rights';
COMMENT ON FUNCTION dlt_internal.follow_rights() IS 'keep copies of rows, and pipelines, from other roles';
REVOKE ALL ON FUNCTION dlt_internal.follow_rights() FROM PUBLIC;

CREATE EVENT TRIGGER dlt_rights_start ON ddl_command_start WHEN TAG IN ('ALTER TABLE')
    EXECUTE FUNCTION dlt_internal.follow_rights();
CREATE EVENT TRIGGER dlt_rights_end ON ddl_command_end
    WHEN TAG IN ('ALTER TABLE', 'ALTER SCHEMA', 'GRANT',
                 'CREATE TABLE', 'CREATE VIEW', 'CREATE SEQUENCE')
    EXECUTE FUNCTION dlt_internal.follow_rights();
ALTER EVENT TRIGGER dlt_rights_start ENABLE ALWAYS;
ALTER EVENT TRIGGER dlt_rights_end ENABLE ALWAYS;

-- Protect each internal table as util/protect.c does those that are made later.  Then take back
-- what ALTER DEFAULT PRIVILEGES, or an older schema "dlt", has granted.
DO $$
DECLARE
    has_policies boolean := EXISTS (SELECT FROM pg_catalog.pg_class
                                    WHERE relrowsecurity AND relpersistence <> 't');
    relation pg_catalog.regclass;
BEGIN
    FOR relation IN
        SELECT oid FROM pg_catalog.pg_class
        WHERE relnamespace = 'dlt_internal'::pg_catalog.regnamespace AND relkind = 'r' ORDER BY oid
    LOOP
        EXECUTE pg_catalog.format(
            'CREATE TRIGGER dlt_owner_only BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON %s'
            ' EXECUTE FUNCTION dlt_internal.guard()', relation);
        EXECUTE pg_catalog.format('ALTER TABLE %s ENABLE ALWAYS TRIGGER dlt_owner_only', relation);
        IF has_policies THEN
            EXECUTE pg_catalog.format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', relation);
        END IF;
    END LOOP;
    PERFORM dlt_internal.revoke_grants('{dlt,dlt_internal}');
END
$$;
