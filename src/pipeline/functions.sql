CREATE FUNCTION dlt.explain(dataset text) RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_explain';
COMMENT ON FUNCTION dlt.explain IS 'describe how a dataset, or a query, is kept up to date';

CREATE FUNCTION dlt.graph(selector text DEFAULT '*', format text DEFAULT 'text') RETURNS text
    LANGUAGE c AS 'MODULE_PATHNAME', 'dlt_graph';
COMMENT ON FUNCTION dlt.graph IS 'draw lineage as text, mermaid or dot';

