\echo Use "ALTER EXTENSION dlt UPDATE" to load this file. \quit

SET LOCAL search_path = pg_catalog, pg_temp;

--
-- Lost flows, rows that exist nowhere else, and restores
--

ALTER TABLE dlt_internal.dataset ADD lost text;

--
-- Capture
--

--
-- Change streams and apply_changes
--

--
-- Snapshots and writers
--

--
-- Materialized views
--

--
-- Roles and row security
--

--
-- State and events
--

--
-- Grants
--
