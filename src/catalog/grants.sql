
-- Take back what ALTER DEFAULT PRIVILEGES, or an older schema "dlt", has granted.  The catalog holds
-- every role's rows, some of the views could be written through, and the trigger functions trust
-- their arguments.
DO $$
DECLARE
    command pg_catalog.text;
BEGIN
    FOR command IN
        WITH ours AS (SELECT * FROM pg_catalog.pg_namespace WHERE nspname IN ('dlt', 'dlt_internal'))
        SELECT DISTINCT pg_catalog.format(
                   'REVOKE %s ON %s FROM %s CASCADE', a.privilege_type, o.object,
                   CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END)
        FROM (SELECT 'SCHEMA ' || nspname, nspowner, nspacl, 'USAGE' FROM ours
              UNION ALL
              SELECT c.oid::regclass::text, c.relowner, c.relacl,
                     CASE WHEN n.nspname = 'dlt' THEN 'SELECT' END
              FROM pg_catalog.pg_class c JOIN ours n ON n.oid = c.relnamespace
              WHERE n.nspname = 'dlt_internal' OR c.relkind = 'v'
              UNION ALL
              SELECT 'FUNCTION ' || p.oid::regprocedure, p.proowner, p.proacl, NULL
              FROM pg_catalog.pg_proc p JOIN ours n ON n.oid = p.pronamespace
              WHERE n.nspname = 'dlt_internal'
                AND p.prorettype IN ('trigger'::regtype, 'event_trigger'::regtype)
             ) o (object, owner, grants, harmless),
             pg_catalog.aclexplode(o.grants) a
        WHERE a.grantee <> o.owner AND a.privilege_type IS DISTINCT FROM o.harmless
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
