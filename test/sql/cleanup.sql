\set ECHO none
RESET ROLE;
SET client_min_messages = error;
DROP SCHEMA IF EXISTS s, bronze, silver, gold, test CASCADE;
RESET client_min_messages;

-- Dropping the datasets must have left nothing of ours.
SELECT (SELECT count(*) FROM dlt_internal.dataset) + (SELECT count(*) FROM dlt_internal.flow)
     + (SELECT count(*) FROM dlt_internal.source) + (SELECT count(*) FROM dlt_internal.reader)
     + (SELECT count(*) FROM dlt_internal.expectation) + (SELECT count(*) FROM dlt_internal.quarantine)
     + (SELECT count(*) FROM dlt_internal.roster) + (SELECT count(*) FROM dlt_internal.sink)
     + (SELECT count(*) FROM pg_class
        WHERE relnamespace = 'dlt_internal'::regnamespace AND relname ~ '_[0-9]+') AS left_behind;

-- Under "make installcheck" the next test has this database too, and must not see this one's events.
SET client_min_messages = error;
DROP EXTENSION dlt CASCADE;
CREATE EXTENSION dlt;
RESET client_min_messages;
\set ECHO all
