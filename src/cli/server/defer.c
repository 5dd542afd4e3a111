/*
 * Choosing which copy of a dataset each reference reads: the target's own, or production's.
 */
#include "postgres_fe.h"

#include "cli/project/select.h"
#include "cli/server/connection.h"
#include "cli/server/defer.h"
#include "cli/util/output.h"
#include "cli/util/table.h"
#include "cli/util/text.h"

static bool
is_to_dataset(const Reference *reference)
{
	return reference->entry != NULL && reference->entry->kind != ENTRY_SOURCE;
}

/* --defer: a parent that is not selected is production's, unless the target has a copy. */
void
defer_to_production(const Site *site, bool favors_production)
{
	Array selected = selected_datasets(site->project);

	array_each(Entry, dataset, &selected)
	{
		array_each(Reference, reference, &dataset->references)
		{
			const Entry *parent = reference->entry;

			if (!is_to_dataset(reference) || parent->is_selected)
				continue;
			if (!parent->built.exists && !parent->production.exists && !reference->is_text)
				fail(EXIT_FAILURE, psprintf("Select it too, as with +%s.", dataset->vertex.name),
					 "%s reads %s, which is neither in production nor in target %s",
					 dataset->vertex.name, parent->vertex.name, site->target->name);
			reference->is_deferred =
				!parent->built.exists || (favors_production && parent->production.exists);
		}
	}
}

/*
 * For each copy in the target, sorted, a Setting with text that names what it reads directly.
 * dlt.lineage will not do, since it looks through views.
 */
static Array
read_definitions(const Site *site)
{
	const PGresult *result = server_query(
		"SELECT name, pg_catalog.string_agg(reads, ' ') FROM ("
		"  SELECT dataset, query FROM dlt.flows UNION ALL"
		"  SELECT (pg_catalog.pg_identify_object(d.refclassid, r.ev_class, 0)).identity,"
		"    (pg_catalog.pg_identify_object(d.refclassid, d.refobjid, 0)).identity"
		"  FROM pg_catalog.pg_rewrite r JOIN pg_catalog.pg_class c ON c.oid = r.ev_class"
		"  JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace"
		"  JOIN pg_catalog.pg_depend d ON (d.classid, d.objid, d.refclassid) ="
		"    (r.tableoid, r.oid, c.tableoid)"
		"  WHERE pg_catalog.starts_with(n.nspname, $1)) all_reads (name, reads)"
		" GROUP BY 1",
		PARAMETERS(site->prefix));

	return result_settings(result);
}

static bool
mentions(const Setting *definition, const char *name)
{
	const char *text = definition ? definition->value : "";

	for (const char *at = text; (at = strstr(at, name)) != NULL; at++)
	{
		if ((at == text || !is_name_byte(at[-1])) && !is_name_byte(at[strlen(name)]))
			return true;
	}
	return false;
}

/*
 * The copies that the target has go on reading production where they do now.  So does a new
 * reference of theirs to a dataset that has no copy, unless that is selected.
 */
void
defer_as_deployed(const Site *site)
{
	Array definitions;

	if (!site->is_development || !site->has_extension)
		return;
	definitions = read_definitions(site);
	array_each(Entry, dataset, &site->project->datasets)
	{
		const Setting *definition = array_find(&definitions, dataset->built.name);

		array_each(Reference, reference, &dataset->references)
		{
			const Entry *parent = reference->entry;

			if (!dataset->built.exists || !is_to_dataset(reference))
				continue;
			if (parent->built.exists)
				reference->is_deferred = mentions(definition, parent->production.name) &&
										 !mentions(definition, parent->built.name);
			else
				reference->is_deferred = parent->production.exists && !parent->is_selected;
		}
	}
}

/* Select too what the selected datasets read in the target, if it is not there yet. */
void
defer_add_missing(const Site *site)
{
	Array selected = selected_datasets(site->project);

	array_each(Entry, dataset, &selected)
	{
		array_each(Reference, reference, &dataset->references)
		{
			Entry *parent = reference->entry;

			if (!is_to_dataset(reference) || reference->is_text || reference->is_deferred ||
				parent->is_selected || parent->built.exists)
				continue;
			parent->is_selected = true;
			array_add(&selected, parent);
		}
	}
}

/* Say which copy each reference of these datasets reads. */
void
defer_print(const Site *site, const Array *datasets)
{
	Table table = {
		"references",
		(Column[]){{"dataset"}, {"reference"}, {"copy", .is_status = true}, {"reads"}, {NULL}}};

	array_each(Entry, dataset, datasets)
	{
		Array shown = {0};

		array_each(Reference, reference, &dataset->references)
		{
			const Entry *parent = reference->entry;

			if (!is_to_dataset(reference) || array_contains(&shown, parent))
				continue;
			array_add(&shown, parent);
			table_add(&table,
					  (const char *[]){dataset->built.name, psprintf("${%s}", reference->name),
									   reference->is_deferred ? "production" : site->target->name,
									   reference->is_deferred ? parent->production.name :
																parent->built.name},
					  true);
		}
	}
	table_finish(&table);
}
