/*
 * Choosing which copy of a dataset each reference reads: the target's own, or production's.
 */
#include "postgres_fe.h"

#include "cli/project/select.h"
#include "cli/server/defer.h"
#include "cli/server/deployed.h"
#include "cli/util/output.h"
#include "cli/util/table.h"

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

static bool
reads_production(const Array *deployed, const Entry *dataset, const Entry *parent)
{
	const Deployed *reader = deployed_find(deployed, dataset);

	return reader != NULL &&
		   array_contains(&reader->vertex.parents, array_find(deployed, parent->production.name));
}

/* The copies that the target has go on reading production where they do now. */
void
defer_as_deployed(const Site *site, const Array *deployed)
{
	array_each(Entry, dataset, &site->project->datasets)
	{
		array_each(Reference, reference, &dataset->references)
		{
			const Entry *parent = reference->entry;

			if (!site->is_development || !dataset->built.exists || !is_to_dataset(reference))
				continue;
			reference->is_deferred = parent->built.exists ?
										 reads_production(deployed, dataset, parent) :
										 parent->production.exists && !parent->is_selected;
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
