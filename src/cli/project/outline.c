/*
 * What a dataset's file declares, and what it reads.
 *
 * A file declares the dataset of its name, and may add temporary views and flows into that dataset.
 * It writes nowhere else, which is what keeps a development target out of production.  Only the
 * heads of statements are parsed here; the server judges the rest.
 */
#include "postgres_fe.h"

#include "cli/project/finding.h"
#include "cli/project/outline.h"
#include "cli/project/scan.h"
#include "cli/project/tables.h"
#include "cli/util/text.h"

typedef struct Outline
{
	Entry *dataset;
	const char *stem; /* of its file's name, in lower case */
	Array tokens;
	int next;
	bool is_declared;
	Array temporary_views; /* their names */
	Array table_names;
	Array flow_targets; /* of Reference */
} Outline;

static bool
take(Outline *self, const char *words)
{
	return tokens_take(&self->tokens, &self->next, words);
}

static int
current_line(const Outline *self)
{
	return token_at(&self->tokens, self->next)->line;
}

static char *
take_name(Outline *self)
{
	(void) take(self, "if not exists");
	(void) take(self, "live .");
	return take_dotted_name(&self->tokens, &self->next);
}

static void
read_declaration(Outline *self, EntryKind kind)
{
	Entry *dataset = self->dataset;
	int line = current_line(self);
	const char *name = take_name(self);

	if (self->is_declared)
		finding_add(FINDING_MISNAMED, dataset->file, line,
					"Move it to a file of its own, or make it a temporary view.",
					"The file declares a second dataset, %s.", name);
	else if (strpbrk(name, ".$") != NULL || *name == '\0')
		finding_add(FINDING_MISNAMED, dataset->file, line,
					psprintf("Write just %s: the folder and the target give the schema.",
							 quote_name(self->stem)),
					"The dataset cannot be declared as \"%s\".", name);
	else if (strcmp(text_lower(name), self->stem) != 0)
		finding_add(FINDING_MISNAMED, dataset->file, line,
					psprintf("Rename the file to %s.sql, or the dataset to %s.", name, self->stem),
					"The file is named for %s, but declares %s.", self->stem, name);
	else
		dataset->relation = name;
	if (!self->is_declared)
	{
		dataset->kind = kind;
		dataset->line = line;
	}
	self->is_declared = true;
}

/* Note the dataset that a flow leads into.  False if the statement names none. */
static bool
read_flow(Outline *self)
{
	Reference *target;

	while (!take(self, "into"))
	{
		if (token_at(&self->tokens, self->next)->kind == TOKEN_END)
			return false;
		self->next++;
	}
	if (!token_is(&self->tokens, self->next, "once by name"))
		(void) take(self, "once");
	target = pg_malloc0(sizeof(Reference));
	target->line = current_line(self);
	target->name = take_name(self);
	array_add(&self->flow_targets, target);
	return true;
}

/* Read the start of a statement.  False if it is not Pipeline SQL. */
static bool
read_head(Outline *self)
{
	bool is_temporary;

	if (take(self, "apply changes") || take(self, "auto cdc") || take(self, "create flow"))
		return read_flow(self);
	if (!take(self, "create"))
		return false;
	(void) (take(self, "or refresh") || take(self, "or replace"));
	is_temporary = take(self, "temporary") || take(self, "temp") || take(self, "private");
	if (take(self, "flow"))
		return read_flow(self);
	if (take(self, "streaming table") || take(self, "streaming live table"))
		read_declaration(self, ENTRY_STREAMING_TABLE);
	else if (take(self, "materialized view") || take(self, "live table"))
		read_declaration(self, ENTRY_MATERIALIZED_VIEW);
	else if (take(self, "live view") || take(self, "streaming live view") ||
			 (is_temporary && take(self, "view")))
		array_add(&self->temporary_views, take_name(self));
	else if (take(self, "view"))
		read_declaration(self, ENTRY_VIEW);
	else
		return false;
	return true;
}

static bool
read_statements(Outline *self)
{
	for (; self->next < self->tokens.count; self->next++)
	{
		int line = current_line(self);

		if (token_at(&self->tokens, self->next)->kind != TOKEN_END && !read_head(self))
		{
			finding_add(
				FINDING_UNREADABLE, self->dataset->file, line,
				psprintf("Start it as in \"CREATE MATERIALIZED VIEW %s AS\".", self->stem),
				"This does not declare a materialized view, streaming table, view or flow.");
			return false;
		}
		find_table_names(&self->table_names, &self->tokens, self->next);
		while (token_at(&self->tokens, self->next)->kind != TOKEN_END)
			self->next++;
	}
	return true;
}

static void
check_flow_targets(Outline *self)
{
	Entry *dataset = self->dataset;

	array_each(Reference, target, &self->flow_targets)
	{
		if (strcmp(target->name, dataset->relation) != 0)
			finding_add(FINDING_MISPLACED, dataset->file, target->line,
						"Put a flow in the file of its dataset, and name that without a schema.",
						"A flow in the file of %s leads into %s.", dataset->relation, target->name);
	}

	/* Flows alone would be added to those that the dataset has, and not replace them. */
	if (!self->is_declared)
		finding_add(FINDING_MISNAMED, dataset->file, 1,
					psprintf(self->flow_targets.count > 0 ?
								 "Add \"CREATE STREAMING TABLE %s;\" for its flows to fill." :
								 "Declare %s in it, or remove the file.",
							 self->stem),
					"The file declares no dataset.");
}

/*
 * Fill in a dataset's kind, name and references from its text.  So far it is named after its file.
 */
void
outline_read(Entry *dataset)
{
	Outline self = {dataset, dataset->relation};

	if (!scan_file(dataset, &self.tokens) || !read_statements(&self))
		return;
	check_flow_targets(&self);
	array_each(Reference, table, &self.table_names)
	{
		const char *name = table->name + (text_starts_with(table->name, "live.") ? 5 : 0);

		if (texts_index(&self.temporary_views, name) < 0)
			array_add(&dataset->table_names, table);
	}
}
