# The reference agrees with the catalog, and the manual's links lead somewhere.
#
# A function's entry is a heading with its name, a block with its signature, and a table with a row
# for each argument.  A view's entry is a heading with its name, and a table of columns and types.
use strict;
use warnings;

use Dlt::Node;
use File::Basename qw(dirname);
use File::Spec;
use FindBin;
use PostgreSQL::Test::Utils;
use Test::More;

my $root = File::Spec->rel2abs($ENV{DLT_ROOT} // "$FindBin::RealBin/../..");
my $node = Dlt::Node->launch('reference');

# The text under each heading of a page, up to the next heading of any level.
sub sections_of
{
	my ($page) = @_;

	return slurp_file("$root/docs/$page") =~ /^#+ ([^\n]+)\n(.*?)(?=^#|\z)/msg;
}

# A query's first column as keys, and its second as values.
sub catalog
{
	my ($query) = @_;

	return { map { split /[|]/, $_, 2 } split /\n/, $node->sql($query) };
}

# Spell a declaration as the reference does: on one line, with no quoted names or cast defaults.
sub normalized
{
	my ($declaration) = @_;

	$declaration =~ s/::\w+(?:\[\])?|"//g;
	$declaration =~ s/timestamp with time zone/timestamptz/g;
	$declaration =~ s/\s+/ /g;
	$declaration =~ s/ ?[(] ?/(/g;
	return $declaration;
}

sub check_functions
{
	my %sections = sections_of('reference.md');
	my (%signatures, %arguments);

	for my $name (keys %sections)
	{
		my ($signature) = $sections{$name} =~ /^```\n(dlt[.].*?)\n```$/ms or next;

		$signatures{$name} = normalized($signature);
		$arguments{$name} = join ', ', $sections{$name} =~ /^[|] `(\w+)` [|] \S.*[.] [|]$/mg;
	}

	my $installed = catalog(<<~'SQL');
		SELECT proname, string_agg(format('dlt.%s(%s) RETURNS %s', proname, pg_get_function_arguments(oid),
		                                  pg_get_function_result(oid)), ' and ')
		FROM pg_proc WHERE pronamespace = 'dlt'::regnamespace GROUP BY proname
		SQL
	$_ = normalized($_) for values %$installed;
	is_deeply(\%signatures, $installed, 'each function has its signature');

	is_deeply(\%arguments, catalog(<<~'SQL'), 'each argument has a sentence');
		SELECT proname, array_to_string(proargnames[1:pronargs], ', ')
		FROM pg_proc WHERE pronamespace = 'dlt'::regnamespace
		SQL
	return;
}

sub check_views
{
	my %sections = sections_of('reference-views.md');
	my %columns;

	for my $name (grep { /^dlt[.]/ } keys %sections)
	{
		$columns{$name} = join ' ', $sections{$name} =~ /^[|] `(\w+)` [|] `(\S+)` [|] \S.*[.] [|]$/mg;
	}

	my $installed = catalog(<<~'SQL');
		SELECT 'dlt.' || relname, string_agg(attname || ' ' || format_type(atttypid, atttypmod), ' ' ORDER BY attnum)
		FROM pg_class c JOIN pg_attribute ON attrelid = c.oid AND attnum > 0
		WHERE relnamespace = 'dlt'::regnamespace GROUP BY relname
		SQL
	$_ = normalized($_) for values %$installed;
	is_deeply(\%columns, $installed, 'each column of a view has its type and a sentence');
	return;
}

# pg_settings hides the relay for mail, so the defaults are asked for by name.
sub check_settings
{
	my %sections = sections_of('reference.md');
	my %defaults = $sections{Settings} =~ /^[|] `(dlt[.]\w+)` [|] \w+ [|] (\S+) [|]/mg;
	my $names = join ',', keys %defaults;

	is_deeply(\%defaults, catalog(<<~"SQL"), 'each setting has its default');
		LOAD 'dlt';
		SELECT name, coalesce('`' || nullif(current_setting(name), '') || '`', 'None')
		FROM (SELECT name FROM pg_settings WHERE name LIKE 'dlt.%' UNION SELECT unnest('{$names}'::text[])) s
		SQL
	return;
}

sub prose_of
{
	my ($path) = @_;

	return slurp_file($path) =~ s/^ *```.*?^ *```$//msgr;
}

# Whether a page has a heading to which GitHub gives this anchor.
sub has_anchor
{
	my ($path, $anchor) = @_;

	return scalar grep { (lc($_) =~ s/[^\w -]//gr =~ tr/ /-/r) eq $anchor } prose_of($path) =~ /^#+ (.+)$/mg;
}

sub check_links
{
	my @broken;

	for my $page (glob "'$root/*.md' '$root/docs/*.md' '$root/test/harness/*.md'")
	{
		for my $link (grep { !/^\w+:/ } prose_of($page) =~ /\][(]([^()\s]+)[)]/g)
		{
			my ($file, $anchor) = split /#/, $link;
			my $path = $file eq '' ? $page : dirname($page) . "/$file";

			push @broken, "$page: $link" if !-e $path || (defined $anchor && !has_anchor($path, $anchor));
		}
	}
	is(join("\n", @broken), '', 'each link leads to a file and a heading');
	return;
}

check_functions();
check_views();
check_settings();
check_links();

done_testing();
