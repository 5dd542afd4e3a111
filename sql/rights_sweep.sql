-- Every function and relation of the extension, tried on another role's objects.
\getenv root PG_ABS_SRCDIR
\i :root/test/sql/helpers.sql
\i :root/test/sql/volume.sql
SET client_min_messages = error;

-- The keeper owns everything.  The viewer may select from its datasets, and the outsider may only
-- name them.  Each value that neither may learn has "secret" in it.  The Kafka server has no broker.
CREATE ROLE regress_dlt_keeper;
CREATE ROLE regress_dlt_viewer;
CREATE ROLE regress_dlt_outsider;
CREATE SCHEMA bronze AUTHORIZATION regress_dlt_keeper;
CREATE SCHEMA gold AUTHORIZATION regress_dlt_keeper;
GRANT USAGE ON SCHEMA bronze, gold TO PUBLIC;
GRANT ALL ON SCHEMA s TO PUBLIC;
CREATE SERVER brokers FOREIGN DATA WRAPPER dlt_kafka OPTIONS ("bootstrap.servers" '');
CREATE USER MAPPING FOR regress_dlt_keeper SERVER brokers OPTIONS ("sasl.password" 'secret');
GRANT USAGE ON FOREIGN SERVER landing, brokers TO regress_dlt_keeper;
CALL test.put('secret.csv', E'id\n1\nsecret\n');

SET ROLE regress_dlt_keeper;
CREATE TABLE bronze.t (id int PRIMARY KEY, store text, note text);
INSERT INTO bronze.t VALUES (1, 'north', 'secret'), (-1, 'secret', 'secret');
SELECT dlt.create_streaming_table('gold.appended', 'SELECT id, store FROM STREAM(bronze.t)'),
       dlt.expect_or_quarantine('gold.appended', 'positive', 'id > 0'),
       dlt.apply_changes('gold.keyed', 'bronze.t', '{id}', 'id', column_list => '{id}', stored_as_scd_type => 2),
       dlt.create_materialized_view('gold.totals', 'SELECT count(DISTINCT note) FROM bronze.t'),
       dlt.create_streaming_table('gold.loaded', $$SELECT id FROM STREAM read_files('landing/*.csv', schema => 'id int')$$),
       dlt.create_demux('gold.feed', 'SELECT store FROM gold.appended'),
       dlt.add_route('gold.feed', 'gold.appended', '{id}', 'store') \gset
SELECT count(*) FROM dlt.refresh('gold');
SELECT dlt.create_kafka_sink('gold.sink', 'gold.feed', 'brokers', 'store.{store}'),
       dlt.create_streaming_table('gold.consumed', $$SELECT value FROM STREAM read_kafka('brokers', topics => 't', format => 'text')$$),
       dlt.create_pipeline('gold', notify => '{secret@example.com}'),
       dlt.create_materialized_view('gold.constant', 'SELECT 1 AS id', pipeline => 'undeclared'),
       dlt.create_pipeline('empty') \gset
INSERT INTO bronze.t VALUES (2, 'secret', 'secret');
GRANT SELECT ON ALL TABLES IN SCHEMA gold TO regress_dlt_viewer;
SELECT max(update_id) AS update FROM dlt.updates \gset
RESET ROLE;

CREATE TABLE own AS SELECT 1 AS id;
GRANT TRIGGER ON own TO PUBLIC;
CREATE TABLE test.kinds AS SELECT unnest('{gold.appended,gold.keyed,gold.totals,gold.loaded,gold.consumed,gold.feed,gold.sink}'::text[]) AS name;
CREATE VIEW test.functions AS
SELECT oid, oid::regproc::text AS name, pronamespace, proargtypes FROM pg_proc
WHERE pronamespace IN ('dlt'::regnamespace, 'dlt_internal'::regnamespace);
CREATE VIEW test.relations AS
SELECT oid, oid::regclass::text AS name, relnamespace, relkind FROM pg_class
WHERE relnamespace IN ('dlt'::regnamespace, 'dlt_internal'::regnamespace) AND relkind NOT IN ('i', 'c');

-- All that the keeper has, and all that the extension keeps.
CREATE FUNCTION test.contents() RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    relation pg_class;
BEGIN
    FOR relation IN SELECT * FROM pg_class WHERE relnamespace::regnamespace::text IN ('bronze', 'gold', 'dlt_internal') LOOP
        RETURN NEXT (relation.oid, relation.relname, relation.relowner, relation.relacl, pg_get_viewdef(relation.oid))::text;
        CONTINUE WHEN relation.relkind <> 'r';
        RETURN QUERY EXECUTE format('SELECT r::text FROM %s r WHERE %s', relation.oid::regclass,
            CASE WHEN relation.relname IN ('update', 'event') THEN $q$role::text = 'regress_dlt_keeper'$q$ ELSE 'true' END);
    END LOOP;
    RETURN QUERY SELECT r::text FROM pg_foreign_server r UNION ALL SELECT r::text FROM pg_user_mapping r;
END $$;
CREATE TABLE test.before AS SELECT * FROM test.contents();

-- What a statement gives a role: "refused", another SQLSTATE, or how many rows.  It "LEAKS" if its
-- rows or its error tell a secret, or tell the outsider a name that the statement did not have.
CREATE FUNCTION test.try(who text, statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    outcome text;
    told text;
    detail text;
    hint text;
BEGIN
    BEGIN
        PERFORM set_config('role', 'regress_dlt_' || who, true);
        IF statement ~ '^(SELECT|TABLE)' THEN
            EXECUTE format($q$SELECT 'rows: ' || count(*), string_agg(r::text, '') FROM (%s) r$q$, statement) INTO outcome, told;
        ELSE
            EXECUTE statement;
            outcome := 'done';
        END IF;
        RESET ROLE;
    EXCEPTION WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, hint = PG_EXCEPTION_HINT;
        outcome := CASE SQLSTATE WHEN '42501' THEN 'refused' ELSE SQLSTATE END;
        told := concat_ws(' ', SQLERRM, detail, hint);
    END;
    RETURN outcome || CASE WHEN told ~ 'secret(?!_access_key)|/landing' OR who = 'outsider' AND EXISTS (
        SELECT FROM regexp_matches(told, 'gold\.\w+|bronze\.\w+|north|undeclared', 'g') name
        WHERE strpos(statement, name[1]) = 0) THEN ' LEAKS' ELSE '' END;
END $$;

-- A case with a $ is tried on each kind of dataset.
CREATE TABLE test.cases (number serial, statement text);
CREATE VIEW test.outcomes AS
SELECT regexp_replace(statement, 'wait\(\d+', 'wait(N') AS statement, outsider, viewer
FROM test.cases, LATERAL (
    SELECT string_agg(DISTINCT test.try('outsider', s), ', ') AS outsider,
           string_agg(DISTINCT test.try('viewer', s), ', ') AS viewer
    FROM (SELECT DISTINCT regexp_replace(replace(statement, '$', name), '^dlt', 'SELECT * FROM dlt') FROM test.kinds) _ (s)) _
ORDER BY number;
\set ECHO none
INSERT INTO test.cases (statement) SELECT btrim(line) FROM string_to_table(replace($cases$
    dlt.create_streaming_table('$', comment => 'mine')
    dlt.create_materialized_view('$', 'SELECT 1 AS id', reset => true)
    dlt.create_table('$', 'SELECT 1 AS id', reset => true)
    dlt.append_flow('$', 'f', 'SELECT 1 AS id', once => true)
    dlt.apply_changes('$', 'bronze.t', '{id}', 'id', reset => true)
    dlt.apply_changes_from_snapshot('$', 'SELECT 1 AS id', '{id}', reset => true)
    dlt.create_demux('$', 'SELECT 1')
    dlt.add_route('$', 'pg_am', '{oid}', shared => true)
    dlt.drop_route('$', 'nothing')
    dlt.create_kafka_sink('$', 'gold.feed', topic => 'mine.{store}')
    dlt.resend('$')
    dlt.resume_sink('$')
    dlt.drop_sink('$')
    dlt.drop('$', cascade => true)
    dlt.drop_flow('$', 'nothing')
    dlt.rename_column('$', 'nothing', 'other')
    dlt.resume_stream('$')
    dlt.expect('$', 'e', 'false')
    dlt.expect_or_drop('$', 'e', 'false')
    dlt.expect_or_quarantine('$', 'e', 'false')
    dlt.expect_or_fail('$', 'e', 'false')
    dlt.drop_expectation('$', 'positive')
    dlt.refresh('$')
    dlt.refresh('$+', full_refresh => true, allow_loss => true)
    dlt.refresh('gold')
    dlt.refresh('* bronze.t+')
    dlt.verify('$')
    dlt.verify()
    dlt.reset('$')
    dlt.reset('*')
    dlt.purge('$', 'true')
    dlt.backfill('$', 'true')
    dlt.set_retention('$', NULL, NULL)
    dlt.replay('$')
    dlt.discard('$')
    dlt.seek('$', 'earliest')
    dlt.deploy('CREATE MATERIALIZED VIEW $ AS SELECT 1 AS id')
    dlt.deploy('CREATE STREAMING TABLE $', dry_run => true)
    dlt_internal.deploy('CREATE MATERIALIZED VIEW $ AS SELECT 1 AS id')
    dlt.deploy('CREATE FLOW f AS INSERT ONCE INTO $ BY NAME SELECT 1 AS id')
    dlt.diff('CREATE STREAMING TABLE $') WHERE status <> 'unknown'
    dlt.explain('$')
    dlt.explain('SELECT count(*) FROM $')
    dlt.explain('SELECT count(*) FROM bronze.t')
    dlt.explain('SELECT * FROM STREAM(bronze.t)')
    dlt.graph('$')
    dlt.graph() WHERE graph <> ''
    dlt.read_feed('$', 'north')
    dlt.refresh('total')
    dlt.graph('undeclare')
    dlt.drop('gold.total')
    dlt.resend('sink')
    dlt.start('undeclare')
    dlt.create_pipeline('gold', retries => 0)
    dlt.create_pipeline('undeclared')
    dlt.create_pipeline('bronze')
    dlt.start('gold')
    dlt.start('undeclared')
    dlt.stop('gold')
    dlt.stop('undeclared')
    dlt.drop_pipeline('gold')
    dlt.drop_pipeline('empty')
    dlt.wait(UPDATE)
    dlt.create_streaming_table('mine', pipeline => 'gold')
    dlt.create_streaming_table('mine', pipeline => 'empty')
    dlt.create_streaming_table('mine', pipeline => 'undeclared')
    dlt.create_streaming_table('mine', pipeline => 'bronze')
    dlt.create_demux('mine', 'SELECT 1', pipeline => 'gold')
    dlt.deploy('CREATE STREAMING TABLE mine', pipeline => 'gold')
    dlt.create_streaming_table('gold.mine')
    dlt.create_streaming_table('dlt.mine')
    dlt.create_table('mine', 'SELECT 1 AS x FROM STREAM($)')
    dlt.create_table('mine', 'SELECT _change_type FROM CHANGES($)')
    dlt.create_table('mine', 'SELECT count(*) FROM $')
    dlt.create_materialized_view('mine', 'TABLE bronze.t', refresh_policy => 'full')
    dlt.create_materialized_view('mine', 'TABLE dlt_internal.quarantine', refresh_policy => 'full')
    dlt.apply_changes_from_snapshot('mine', 'bronze.t', '{id}')
    dlt.apply_changes_from_snapshot('mine', 'SELECT 1 AS id', '{id}', '(SELECT max(id) FROM bronze.t)')
    dlt.create_demux('mine', 'SELECT store FROM bronze.t')
    dlt.create_kafka_sink('s.mine', 'gold.feed', 'brokers', 'mine.{store}')
    dlt.create_table('mine', 'SELECT * FROM read_files(''landing/*.csv'')')
    dlt.create_table('mine', 'SELECT * FROM STREAM read_files(''landing/nothing'', schema => ''id int'')')
    dlt.create_table('mine', 'SELECT * FROM STREAM read_kafka(''brokers'', topics => ''t'', format => ''text'')')
    dlt.create_table('mine', 'SELECT * FROM dlt_internal.read_files(''landing/*.csv'', ''{}'', true, true) f (FILE)')
    dlt.explain('SELECT * FROM read_files(''landing/*.csv'')')
    dlt_internal.read_files('landing/*.csv', '{}', false, true) f (FILE)
    dlt_internal.read_kafka('brokers', '{topics,t,format,text}') f (value text)
    dlt_internal.dataset_state('$'::regclass) WHERE state IS NOT NULL
    dlt_internal.inputs('$'::regclass)
    dlt_internal.store_topics('$'::regclass)
    dlt.store_status('gold.feed')
    dlt_internal.kafka_offsets()
    dlt_internal.jobs()
    dlt_internal.refreshes()
    dlt_internal.pipeline_state('nobody') WHERE pipeline_state <> 'idle'
    dlt_internal.acts_for('regress_dlt_keeper'::regrole) WHERE acts_for
    dlt_internal.validate_volume('{path=/}', 'pg_foreign_server'::regclass)
    dlt_internal.validate_kafka('{bootstrap.servers=}', 'pg_foreign_server'::regclass)
    dlt_internal.validate_kafka('{sasl.mechanism=secret}', 'pg_user_mapping'::regclass)
    CREATE TRIGGER mine AFTER INSERT ON own FOR EACH ROW EXECUTE FUNCTION dlt_internal.capture(1)
    CREATE TRIGGER dlt_capture_1 BEFORE INSERT ON own EXECUTE FUNCTION dlt_internal.guard()
    CREATE EVENT TRIGGER mine ON ddl_command_start EXECUTE FUNCTION dlt_internal.follow_restore()
    CREATE EVENT TRIGGER mine ON sql_drop EXECUTE FUNCTION dlt_internal.follow_ddl()
    CREATE EVENT TRIGGER mine ON sql_drop EXECUTE FUNCTION dlt_internal.follow_types()
    CREATE EVENT TRIGGER mine ON sql_drop EXECUTE FUNCTION dlt_internal.drop_owned()
    CREATE EVENT TRIGGER mine ON sql_drop EXECUTE FUNCTION dlt_internal.follow_rights()
    CREATE EVENT TRIGGER mine ON ddl_command_start EXECUTE FUNCTION dlt_internal.follow_names()
    dlt_internal.begin_dry_run(), dlt.refresh('$')
    dlt_internal.revoke_grants('{dlt}')
    dlt_internal.stream(true)
    dlt_internal.stream_with_quarantine(true)
    dlt_internal.changes()
    dlt_internal.changes_with_old_rows()
    CREATE SERVER mine FOREIGN DATA WRAPPER dlt_files OPTIONS (path '/')
    CREATE SERVER mine FOREIGN DATA WRAPPER dlt_kafka OPTIONS ("bootstrap.servers" '')
    ALTER SERVER landing OPTIONS (SET path '/')
    CREATE USER MAPPING FOR CURRENT_USER SERVER brokers
    ALTER USER MAPPING FOR regress_dlt_keeper SERVER brokers OPTIONS (DROP "sasl.password")
    SELECT umoptions FROM pg_user_mappings WHERE umoptions IS NOT NULL
    SELECT * FROM pg_stats WHERE schemaname = 'dlt_internal'
    DROP TABLE $ CASCADE
    DROP SCHEMA gold CASCADE
    ALTER TABLE $ OWNER TO CURRENT_USER
$cases$, 'FILE', 'id text, _file text, _line bigint, _rescued_data jsonb'), E'\n') line WHERE line <> '';
UPDATE test.cases SET statement = replace(statement, '(UPDATE)', '(' || :update || ')');
\set ECHO all

-- A function needs a case, unless it only computes from its arguments.
SELECT name AS without_a_case FROM test.functions
WHERE NOT EXISTS (SELECT FROM test.cases WHERE strpos(statement, name || '(') > 0)
  AND name !~ '^dlt_internal\.((image|value)_hash|scale_tally.*|exact_s.*|decimal_.*|(float|real)_sum|float_average|(float_)?variance|tie_break|named_row|note_clock_text|recast|first_of|any_value|(relation|role)_(in|out))$';

-- The keeper holds its locks meanwhile, so a call that locks before it checks would show 55P03.
ANALYZE dlt_internal.quarantine, dlt_internal.event;
BEGIN;
SET LOCAL ROLE regress_dlt_keeper;
SELECT count(dlt.discard(dataset, '{}')) FROM dlt.datasets;
SELECT dlt.stop('gold'), dlt.stop('undeclared'), dlt.stop('empty');
SELECT format('LOCK bronze.t, %s IN EXCLUSIVE MODE', string_agg(dataset, ', ' ORDER BY dataset)) FROM dlt.datasets \gexec
PREPARE TRANSACTION 'regress_dlt_keeper';
SET lock_timeout = '100ms';
\pset format unaligned
\pset fieldsep ' | '
TABLE test.outcomes;
\pset format aligned
RESET lock_timeout;
ROLLBACK PREPARED 'regress_dlt_keeper';

-- Each view.  A condition that is cheap, and tells what it is given, gets no further.
CREATE FUNCTION test.tell(anyelement) RETURNS boolean COST 0.0001 LANGUAGE plpgsql AS $$
BEGIN
    IF $1::text ~ 'secret' OR current_user = 'regress_dlt_outsider' AND $1::text ~ 'gold' THEN RAISE '%', $1; END IF;
    RETURN true;
END $$;
SELECT name, test.try('outsider', statement) AS outsider, test.try('viewer', statement) AS viewer
FROM test.relations r, LATERAL (
    SELECT format('SELECT * FROM %s WHERE %s', name, string_agg(format('test.tell(%I)', attname), ' AND '))
           || CASE WHEN name = 'dlt.updates' THEN ' AND role <> current_user' ELSE '' END
    FROM pg_attribute WHERE attrelid = r.oid AND attnum > 0) _ (statement)
WHERE relnamespace = 'dlt'::regnamespace ORDER BY 1;

-- Nothing else can be done with a view, and nothing at all with what is internal.
SELECT regexp_replace(name, '\d+', 'N', 'g') AS relation,
       string_agg(DISTINCT test.try(who, format(statement, name)), ', ') AS outcomes,
       bool_or(has_table_privilege('regress_dlt_' || who, oid, 'INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER')) AS writable
FROM test.relations, unnest('{outsider,viewer}'::text[]) who,
     unnest(CASE WHEN relnamespace = 'dlt'::regnamespace THEN '{"DROP VIEW %s"}'
                 WHEN relkind = 'S' THEN '{"TABLE %s", "SELECT nextval(%L)", "SELECT setval(%L, 1)"}'
                 WHEN relkind = 'v' THEN '{"TABLE %s", "LOCK %s", "DROP VIEW %s"}'
                 ELSE '{"TABLE %s", "LOCK %s", "DELETE FROM %s", "DROP TABLE %s"}' END::text[]) statement
GROUP BY 1 ORDER BY 1;

-- With a policy on each of the keeper's own tables, no other table shows a row to a role that may
-- read all data: neither those that there were, nor those that are made later.  Nothing internal can
-- be written by a role that may write all data.
BEGIN;
GRANT pg_read_all_data, pg_write_all_data TO regress_dlt_outsider;
SET LOCAL ROLE regress_dlt_keeper;
SELECT dlt.create_streaming_table('gold.parted', 'SELECT * FROM STREAM(bronze.t)', partition_by => 'store'),
       dlt.refresh('gold.parted') \gset
SELECT count(test.sqlstate(format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY', name)))
FROM (SELECT dataset FROM dlt.datasets WHERE kind <> 'sink' UNION SELECT 'bronze.t') _ (name);
INSERT INTO bronze.t VALUES (5, 'later', 'secret');
SELECT dlt.create_materialized_view('gold.later', 'SELECT count(DISTINCT note) FROM gold.parted'),
       dlt.apply_changes('gold.later_keyed', 'gold.parted', '{id}', 'id'),
       dlt.create_kafka_sink('gold.later_sink', 'bronze.t', 'brokers', 'later', keys => '{id}') \gset
SELECT count(*) FROM dlt.refresh('gold.later gold.later_keyed');
ALTER TABLE gold.later ENABLE ROW LEVEL SECURITY;
ALTER TABLE gold.later_keyed ENABLE ROW LEVEL SECURITY;
SET LOCAL ROLE regress_dlt_outsider;
SELECT count(*) > 40 AS has_tables,
       string_agg(oid::regclass::text, ', ') FILTER (WHERE NOT row_security_active(oid)) AS readable,
       string_agg(oid::regclass::text, ', ') FILTER (
           WHERE relnamespace = 'dlt_internal'::regnamespace
             AND test.sqlstate(format('DELETE FROM %s', oid::regclass)) IS DISTINCT FROM '42501') AS writable
FROM pg_class WHERE relkind IN ('r', 'p') AND relnamespace::regnamespace::text IN ('bronze', 'gold', 'dlt_internal');
SELECT DISTINCT test.try('outsider', format('TABLE %s', name)) ~ 'LEAKS' AS leaks
FROM test.relations WHERE name <> 'dlt_internal.visible_dataset' AND relnamespace = 'dlt_internal'::regnamespace;
ROLLBACK;

-- Nulls and nonsense, in every combination for an internal function of few arguments, are never an internal error.
CREATE TABLE test.samples (type regtype, samples text[]);
INSERT INTO test.samples VALUES
    ('text', ARRAY[$$''$$, $$'"'$$, $$'a.b.c.d'$$, $$'gold.feed'$$, $$repeat('x', 10000)$$]),
    ('text[]', ARRAY[$$'{}'$$, $$'{NULL}'$$, $$'{a}'$$, $$'{{=,a=},{NULL,b}}'$$, $$'[5:7]={a,a,""}'$$]),
    ('bigint[]', ARRAY[$$'{}'$$, $$'{NULL,1}'$$, $$'{1}'$$, $$'{{1,2},{3,4}}'$$, $$'{9223372036854775807,0,-1,-1}'$$]),
    ('bigint', ARRAY['0', '-1', '2', $$'-9223372036854775808'$$, '9223372036854775807']),
    ('integer', ARRAY['0', '-1', '2147483647']),
    ('numeric', ARRAY['0', '-1e-16000', $$'NaN'$$, $$'-Infinity'$$]),
    ('double precision', ARRAY['0', '-1e308', $$'NaN'$$, '5e-324']),
    ('bytea', ARRAY[$$''$$, $$'\x0064'$$, $$'\x01c700000001'$$, $$'\x03ff'$$, $$'\x0000ffffffff00000000'$$]),
    ('internal', ARRAY['NULL']),
    ('boolean', ARRAY['true', 'false']),
    ('interval', ARRAY[$$'-1 day'$$]),
    ('jsonb', ARRAY[$$'1'$$, $$'[{}]'$$, $$'{"a": null}'$$]),
    ('oid', ARRAY['0', '4294967295', $$'pg_class'::regclass$$, $$'pg_user_mapping'::regclass$$, $$'bronze.t'::regclass$$]),
    ('cstring', ARRAY[$$''$$, $$'1'$$, $$'a.b.c'$$, $$'gold.feed'$$]),
    ('dlt_internal.relation', ARRAY[$$'1'$$, $$'gold.feed'$$]),
    ('dlt_internal.role', ARRAY[$$'-'$$, $$'regress_dlt_keeper'$$]),
    ('record', ARRAY['ROW()', $$ROW(1, NULL, 'a')$$, '(SELECT a FROM pg_am a LIMIT 1)']),
    ('anyelement', ARRAY['1', 'point(1, 1)']),
    ('anycompatible', ARRAY['1', 'NULL::record', 'NULL::pg_node_tree']),
    ('"any"', ARRAY[$$'a'$$, 'ROW(point(1, 1))', $$VARIADIC ARRAY[1, NULL]$$, $$''::text::void$$]);
SELECT DISTINCT type::regtype AS without_samples FROM test.functions, unnest(proargtypes) type
WHERE type NOT IN (SELECT type FROM test.samples);
CREATE VIEW test.arguments AS
SELECT f.oid, place, choice, CASE WHEN typtype = 'p' THEN sample ELSE format('(%s)::%s', sample, type::regtype) END AS sample
FROM test.functions f, unnest(proargtypes) WITH ORDINALITY a (type, place) JOIN pg_type t ON t.oid = type
JOIN test.samples USING (type), generate_series(0, 5) choice,
     LATERAL (SELECT CASE WHEN choice = 0 THEN 'NULL' ELSE samples[1 + choice % cardinality(samples)] END) _ (sample);
BEGIN;
WITH RECURSIVE calls (oid, name, is_internal, place, choice, list) AS (
    SELECT oid, name, pronamespace <> 'dlt'::regnamespace AND cardinality(proargtypes) <= 5, 0::bigint, NULL::int, '{}'::text[] FROM test.functions
    UNION
    SELECT oid, name, is_internal, a.place, CASE WHEN NOT is_internal THEN a.choice END, list || sample
    FROM calls c JOIN test.arguments a USING (oid)
    WHERE a.place = c.place + 1 AND a.choice = coalesce(c.choice, a.choice)),
tried AS MATERIALIZED (
    SELECT name, statement, test.try('outsider', statement) AS outcome
    FROM calls JOIN pg_proc USING (oid), format('SELECT %s(%s)', name, array_to_string(list, ', ')) statement
    WHERE place = pronargs)
SELECT count(DISTINCT name) = (SELECT count(*) FROM test.functions) AS tried_all,
       string_agg(statement || ': ' || outcome, E'\n') FILTER (WHERE outcome ~ '^XX|LEAKS') AS faults
FROM tried;
ROLLBACK;

-- All of that has changed nothing.
(TABLE test.before EXCEPT ALL SELECT * FROM test.contents())
UNION ALL
(SELECT * FROM test.contents() EXCEPT ALL TABLE test.before);

-- A stream's stored spelling can be written by hand, but in no other form.
SELECT marker, test.sqlstate(format($$SELECT dlt.create_streaming_table('spelled', %L), dlt.refresh('spelled'), dlt.drop('spelled')$$,
                                    'SELECT * FROM (own ' || marker || ') x'))
FROM unnest(ARRAY[
    'CROSS JOIN dlt_internal.changes()', 'CROSS JOIN dlt_internal.changes() WITH ORDINALITY',
    'CROSS JOIN dlt_internal.stream(false) WITH ORDINALITY',
    'CROSS JOIN ROWS FROM (dlt_internal.changes(), repeat(''x'', 9))',
    'CROSS JOIN dlt_internal.stream(NULL)', 'CROSS JOIN dlt_internal.stream(id > 0)',
    'FULL JOIN dlt_internal.changes() ON false']) marker;

-- Another role's pipeline does not hide a dataset of the same name.
SET ROLE regress_dlt_outsider;
SELECT dlt.create_streaming_table('squatter', pipeline => 'totals');
SET ROLE regress_dlt_keeper;
SET search_path = gold;
SELECT dataset, method FROM dlt.refresh('totals');
SET search_path = s;

-- A role that has been let into a pipeline may add to it.  Another's sink stays out of its feed's.
RESET ROLE;
SELECT dlt.create_streaming_table('squatter', pipeline => 'empty');
GRANT USAGE ON FOREIGN SERVER brokers TO regress_dlt_viewer;
SELECT test.try('outsider', $$SELECT dlt.create_streaming_table('second', pipeline => 'empty')$$) AS joins,
       test.try('outsider', $$SELECT dlt.start('empty')$$) AS starts,
       test.try('viewer', $$SELECT dlt.create_kafka_sink('s.tap', 'gold.feed', 'brokers', '{store}', pipeline => 'gold')$$) AS sink_joins,
       test.try('viewer', $$SELECT dlt.create_kafka_sink('s.tap', 'gold.feed', 'brokers', '{store}')$$) AS sink;
SELECT dataset, pipeline FROM dlt.datasets WHERE dataset LIKE 's.%' ORDER BY 1;

-- A sink tells a feed's stores only to a role that may read all of the feed.
SELECT test.try('viewer', 'TABLE dlt.store_topics');
ALTER TABLE gold.feed ENABLE ROW LEVEL SECURITY;
SELECT test.try('viewer', 'TABLE dlt.store_topics');
ALTER TABLE gold.feed DISABLE ROW LEVEL SECURITY;
REVOKE SELECT ON gold.feed FROM regress_dlt_viewer;
SELECT test.try('viewer', 'TABLE dlt.store_topics') AS topics, test.try('viewer', $$SELECT dlt.refresh('s.tap')$$) AS refresh;
DROP TABLE tap;

-- A log holds whole rows, so the right to one column is not enough to go on reading it.
GRANT SELECT, TRIGGER ON bronze.t TO regress_dlt_viewer;
SET ROLE regress_dlt_viewer;
SELECT dlt.create_materialized_view('copy', 'TABLE bronze.t', refresh_policy => 'incremental'),
       dlt.create_streaming_table('streamed', 'SELECT * FROM STREAM(bronze.t)'),
       dlt.apply_changes('latest', 'CHANGES(bronze.t)', '{id}', '_change_id'),
       dlt.create_demux('routed', 'SELECT 1'), dlt.add_route('routed', 'bronze.t', '{id}', shared => true) \gset
SELECT count(*) FROM dlt.refresh('copy streamed latest routed');
RESET ROLE;
REVOKE SELECT ON bronze.t FROM regress_dlt_viewer;
GRANT SELECT (id) ON bronze.t TO regress_dlt_viewer;
INSERT INTO bronze.t VALUES (3, 'south', 'secret');
SELECT name, test.try('viewer', format('SELECT dlt.refresh(%L)', name)) FROM unnest('{copy,streamed,latest,routed}'::text[]) name;
DROP TABLE copy, streamed, latest, routed;
REVOKE ALL ON bronze.t FROM regress_dlt_viewer;

-- Revoking USAGE stops a flow or a sink at once.
BEGIN;
SELECT test.try('keeper', $$SELECT dlt.refresh('gold.loaded')$$);
REVOKE USAGE ON FOREIGN SERVER landing, brokers FROM regress_dlt_keeper;
SELECT name, test.try('keeper', format('SELECT dlt.refresh(%L, upstream => false)', name))
FROM unnest('{gold.loaded,gold.consumed,gold.sink}'::text[]) name;
ROLLBACK;

-- A new owner gets the quarantine and the state, and needs rights of its own.  The old one keeps nothing.
BEGIN;
SELECT count(test.sqlstate(format('ALTER TABLE %s OWNER TO regress_dlt_viewer', name))) FROM test.kinds;
REVOKE USAGE ON FOREIGN SERVER brokers FROM regress_dlt_viewer;
SELECT name, test.try('keeper', format('SELECT dlt.refresh(%L)', name)) AS old_owner,
       test.try('viewer', format('SELECT dlt.refresh(%L)', name)) AS new_owner
FROM test.kinds;
SELECT who, test.try(who, 'SELECT id FROM dlt.quarantine') AS quarantine, test.try(who, 'SELECT size FROM dlt.files') AS files,
       (SELECT bool_or(has_table_privilege('regress_dlt_' || who, oid, 'SELECT')) FROM test.relations WHERE name ~ 'state_') AS state
FROM unnest('{keeper,viewer}'::text[]) who;
ROLLBACK;

-- A right that came with owning the database goes with it, though the flow has been planned.
BEGIN;
GRANT SELECT, TRIGGER ON bronze.t TO pg_database_owner;
ALTER DATABASE :"DBNAME" OWNER TO regress_dlt_viewer;
SELECT test.try('viewer', $$SELECT dlt.create_streaming_table('streamed', 'SELECT id FROM STREAM(bronze.t)')$$);
SELECT test.try('viewer', $$SELECT dlt.refresh('streamed')$$) FROM generate_series(1, 3);
ALTER DATABASE :"DBNAME" OWNER TO regress_dlt_keeper;
INSERT INTO bronze.t VALUES (4);
SELECT test.try('viewer', $$SELECT dlt.refresh('streamed')$$);
ROLLBACK;

-- A script cannot lock another role's view to get it out of the way.
SET ROLE regress_dlt_outsider;
SELECT action FROM dlt.deploy('CREATE MATERIALIZED VIEW base AS SELECT 1 AS id');
SET ROLE regress_dlt_keeper;
CREATE VIEW gold.upon AS SELECT id FROM base;
BEGIN;
COMMENT ON VIEW gold.upon IS 'locked';
PREPARE TRANSACTION 'regress_dlt_keeper';
RESET ROLE;
SET lock_timeout = '100ms';
SELECT test.try('outsider', $$SELECT dlt.deploy('CREATE MATERIALIZED VIEW base AS SELECT ''a'' AS id; CREATE VIEW gold.upon AS SELECT id FROM s.base')$$);
RESET lock_timeout;
ROLLBACK PREPARED 'regress_dlt_keeper';

-- Anyone can make a view of a relation that they cannot read.  That does not keep ours from going.
SELECT string_agg(DISTINCT test.try('outsider', format('CREATE VIEW pin_%s AS TABLE %s', oid, name)), ', ') AS views
FROM test.relations WHERE name ~ '\d' AND name !~ 'log_';
SELECT string_agg(DISTINCT test.try('outsider', format('CREATE TABLE typed_%s OF dlt_internal.log_%1$s_row', id)), ', ') AS tables,
       string_agg(DISTINCT test.try('outsider', format('CREATE VIEW field_%s AS SELECT rows[1].note FROM dlt_internal.log_%1$s', id)), ', ') AS views
FROM dlt_internal.source WHERE relation::oid = 'bronze.t'::regclass;
SET ROLE regress_dlt_keeper;
SELECT dlt.drop('gold.totals'), dlt.drop('gold.keyed');
ALTER TABLE bronze.t DROP note;
SELECT dlt.drop('gold.appended', cascade => true);
SELECT dlt.drop_pipeline('gold'), dlt.drop_pipeline('empty');
RESET ROLE;

DROP OWNED BY regress_dlt_keeper, regress_dlt_viewer, regress_dlt_outsider CASCADE;
DROP SERVER brokers CASCADE;
DROP ROLE regress_dlt_keeper, regress_dlt_viewer, regress_dlt_outsider;
CALL test.drop_volume();
\i :root/test/sql/cleanup.sql
