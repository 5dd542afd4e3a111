# The pipeline that the administrator works on, and the model of each dataset.  Names in braces are
# those of Dlt::Admin::Names.
package Dlt::Admin::Pipeline;

use strict;
use warnings;

use Dlt::Admin::Ledger;
use Dlt::Sql qw(literal);
use List::Util qw(any uniq);

# All sources have the columns id, grp, amount and note.  Only the administrator writes app.extras.
sub busy_sources { return map { "app.$_" } qw(customers events orders payroll prices readings); }
sub sources { return busy_sources(), 'app.extras'; }
sub is_append_only { return shift =~ /^app\.(?:events|extras)$/; }
sub door { return shift =~ s/^app/door/r; }
sub schemas { return qw(app attic bronze silver gold shop team vault live); }
sub secret { return 'classified'; }

# The parts of definitions that operations change.
sub variables
{
	return (
		bonus => 0, threshold => 30, spread => '', spread_name => '', latest_by => 'id', extras_flow => 'from_extras',
		customer_columns => 'id', customer_types => 'PRIMARY KEY (id)', team_sees => 'true');
}

sub columns
{
	my ($source) = @_;

	return "id, grp, {$source.amount} AS amount, note";
}

sub call
{
	my ($function, @arguments) = @_;

	return "SELECT FROM dlt.$function(" . join(', ', @arguments) . ')';
}

# Each of the next four makes an entry of the list below, which has:
#
#   kind     "view", "stream", "keyed", "feed", or "plain" for a view that is no dataset
#   define   the statements that define it; FLAGS stands for further arguments, such as "reset"
#   model    a query of the ledger and of other models, for the rows that it should hold
#   stored   the query to compare with that, if not the whole table
#   follows  the sources whose entries the ledger hands it, if its rows depend on when it started
sub view
{
	my ($name, $query, %more) = @_;
	my $define = call('create_materialized_view', "'{$name}'", literal($query), $more{options} // ());

	return { name => $name, kind => 'view', define => [ $define, @{ $more{then} // [] } ], model => $query, %more };
}

sub stream
{
	my ($name, $source, $query, %more) = @_;
	my $define = call('create_streaming_table', "'{$name}'", literal($query), $more{options} // (), 'FLAGS');

	return {
		name => $name, kind => 'stream', define => [ $define, @{ $more{then} // [] } ],
		model => Dlt::Admin::Ledger::arrivals($name), follows => [$source], %more
	};
}

sub copy
{
	my ($name, $source, %more) = @_;
	my $skip = is_append_only($source) ? '' : ', skip_changes => true';

	return stream($name, $source, 'SELECT ' . columns($source) . " FROM STREAM({$source}$skip)", %more);
}

# CHANGES knows its own order, deletes and truncates, so the keys are enough.
sub mirror
{
	my ($name, $source, $condition, %more) = @_;
	my $query = 'SELECT ' . columns($source) . " FROM CHANGES({$source}) WHERE $condition";
	my $define = call('apply_changes', "'{$name}'", literal($query), "keys => ARRAY['id']", $more{options} // (), 'FLAGS');

	return { name => $name, kind => 'keyed', define => [$define], model => "SELECT * FROM {$source} s WHERE $condition", %more };
}

sub policy
{
	my ($table, $condition) = @_;

	return "ALTER TABLE {$table} ENABLE ROW LEVEL SECURITY", "DROP POLICY IF EXISTS hide ON {$table}",
	  "CREATE POLICY hide ON {$table} USING ($condition)", "GRANT SELECT ON {$table} TO {curious}";
}

# The statement that deploys the schema "shop", with or without its second flow.
sub deploy
{
	my ($has_extras) = @_;
	my $flow = 'AS INSERT INTO {shop.arrivals} BY NAME SELECT';
	my @script = (
		'CREATE OR REFRESH STREAMING TABLE {shop.arrivals}',
		"CREATE FLOW from_events $flow " . columns('app.events') . ' FROM STREAM({app.events})',
		'CREATE OR REFRESH MATERIALIZED VIEW {shop.totals} AS SELECT grp, {spread} count(*) AS n FROM {shop.arrivals} GROUP BY grp');

	push @script, "CREATE FLOW {extras_flow} $flow " . columns('app.extras') . ' FROM STREAM({app.extras})' if $has_extras;
	return call('deploy', literal(join ";\n", @script), "schema => '{shop}'", 'FLAGS');
}

my $CHECKED = Dlt::Admin::Ledger::arrivals('silver.checked');

# Each comes after those that it reads.
my @DATASETS = (
	copy('bronze.events', 'app.events'),
	copy('bronze.by_group', 'app.events', options => "partition_by => 'grp'"),
	copy('bronze.readings', 'app.readings'),
	stream(
		'bronze.orders', 'app.orders',
		'SELECT id, grp, {app.orders.amount} + {bonus} AS amount, note FROM STREAM({app.orders}, skip_changes => true)'),
	stream(
		'bronze.audit', 'app.orders', 'SELECT ' . columns('app.orders') . ', _change_type, _change_id FROM CHANGES({app.orders})',
		stored => 'SELECT id, amount, note, _change_type, row_number() OVER (PARTITION BY id ORDER BY _change_id) FROM {bronze.audit}',
		model => Dlt::Admin::Ledger::changes('bronze.audit')),
	stream(
		'silver.checked', 'app.events', 'SELECT * FROM STREAM({bronze.events})',
		then => [ call('expect_or_quarantine', "'{silver.checked}'", "'small'", "'amount < 80'") ],
		stored => <<~'SQL',
			SELECT id, note, true FROM {silver.checked} UNION ALL
			SELECT (record ->> 'id')::int, record ->> 'note', false FROM dlt.quarantine WHERE dataset = '{silver.checked}'
			SQL
		model => "SELECT id, note, amount < 80 FROM ($CHECKED) a"),
	mirror('silver.customers', 'app.customers', 'true'),
	mirror('silver.orders', 'app.orders', 'grp <> 2'),
	mirror('silver.readings', 'app.readings', 'true'),
	mirror(
		'silver.history', 'app.orders', 'true',
		options => 'stored_as_scd_type => 2',
		follows => ['app.orders'],
		stored => 'SELECT id, amount, note, row_number() OVER (PARTITION BY id ORDER BY __start_at), __end_at IS NULL FROM {silver.history}',
		model => Dlt::Admin::Ledger::versions('silver.history')),
	{
		name => 'silver.latest',
		kind => 'keyed',
		define => [
			call(
				'apply_changes', "'{silver.latest}'", literal('SELECT ' . columns('app.events') . ' FROM STREAM({app.events})'),
				"keys => ARRAY['grp']", "sequence_by => '{latest_by}'", 'FLAGS')
		],
		follows => ['app.events'],
		model => 'SELECT DISTINCT ON (grp) * FROM (' . Dlt::Admin::Ledger::arrivals('silver.latest') . ') a ORDER BY grp, ({latest_by}) DESC'
	},
	{
		name => 'silver.prices',
		kind => 'keyed',
		define => [
			call(
				'apply_changes_from_snapshot', "'{silver.prices}'", literal('SELECT ' . columns('app.prices') . ' FROM {app.prices}'),
				"keys => ARRAY['id']", 'FLAGS')
		],
		model => 'SELECT * FROM {app.prices} p'
	},
	{
		name => 'app.large',
		kind => 'plain',
		define => [
			'CREATE OR REPLACE VIEW {app.large} AS SELECT ' . columns('app.orders')
			  . ' FROM {app.orders} WHERE {app.orders.amount} > {threshold}'
		],
		model => 'SELECT * FROM {app.orders} o WHERE amount > {threshold}'
	},
	view('gold.large', 'SELECT DISTINCT grp, amount / 10 AS band FROM {app.large} l'),
	view(
		'gold.totals',
		'SELECT grp, count(*) AS n, sum({app.orders.amount}) AS total, max({app.orders.amount}) AS most FROM {app.orders} o GROUP BY grp'),
	view('gold.top', 'SELECT grp, total FROM {gold.totals} t ORDER BY total DESC, grp LIMIT 2'),
	view(
		'gold.joined',
		'SELECT c.grp, count(DISTINCT o.grp) AS groups, count(*) AS n FROM {app.orders} o LEFT JOIN {app.customers} c USING (id) GROUP BY 1'),
	view('gold.ranked', 'SELECT id, rank() OVER (PARTITION BY grp ORDER BY {app.readings.amount}) FROM {app.readings} r'),
	view(
		'gold.events', 'SELECT grp, {spread} sum(amount) AS total FROM {bronze.events} e GROUP BY grp',
		stored => 'SELECT grp, {spread_name} total FROM {gold.events}'),
	view('gold.groups', 'SELECT grp, count(*) AS n FROM {bronze.by_group} g GROUP BY grp'),
	view(
		'gold.customers', 'SELECT {customer_columns} FROM {app.customers} c',
		options => "columns => '{customer_types}'"),
	{
		name => 'shop.arrivals',
		kind => 'stream',
		define => [ deploy(1) ],
		reads => [qw(app.events app.extras)],
		follows => [qw(app.events app.extras)],
		model => Dlt::Admin::Ledger::arrivals('shop.arrivals')
	},
	{
		name => 'shop.totals',
		kind => 'view',
		define => [],
		reads => ['shop.arrivals'],
		stored => 'SELECT grp, {spread_name} n FROM {shop.totals}',
		model => 'SELECT grp, {spread} count(*) FROM {shop.arrivals} a GROUP BY grp'
	},
	copy('team.events', 'app.events', owner => 'analyst', model => Dlt::Admin::Ledger::arrivals('team.events') . ' AND {team_sees}'),
	view(
		'team.customers', 'SELECT grp, min(note) FROM {app.customers} c GROUP BY grp',
		owner => 'analyst',
		model => 'SELECT grp, min(note) FROM {app.customers} c WHERE {team_sees} GROUP BY grp'),
	copy(
		'vault.by_group', 'app.payroll',
		options => "partition_by => 'grp'",
		then => [ policy('vault.by_group', 'grp <> 0'), call('expect_or_quarantine', "'{vault.by_group}'", "'small'", "'amount < 80'") ],
		model => Dlt::Admin::Ledger::arrivals('vault.by_group') . ' AND amount < 80'),
	view(
		'vault.highest', 'SELECT DISTINCT ON (grp) grp, note FROM {app.payroll} p ORDER BY grp, {app.payroll.amount} DESC, id',
		then => [ policy('vault.highest', 'grp <> 0') ]),
	{
		name => 'vault.feed',
		kind => 'feed',
		define => [
			call('create_demux', "'{vault.feed}'", "stores => 'VALUES (0), (1), (2), (3)'"),
			call('add_route', "'{vault.feed}'", "'{app.payroll}'", "keys => ARRAY['id']", "store_column => 'grp'", "record => 'pay'"),
			policy('vault.feed', "store <> '0'")
		],
		stored => "SELECT store, value ->> 'id', value ->> 'note' FROM {vault.feed} WHERE value IS NOT NULL",
		model => 'SELECT grp, id, note FROM {app.payroll} p'
	},

	# Workers refresh these at moments that the test does not know, so their models must not depend on that.
	copy('live.events', 'app.events', follows => [], model => 'SELECT * FROM {app.events} e'),
	mirror('live.customers', 'app.customers', 'true'),
	view('live.totals', 'SELECT grp, sum({app.orders.amount}) AS total FROM {app.orders} o GROUP BY grp'));

my %DATASETS = map { $_->{name} => $_ } @DATASETS;

sub entry { return $DATASETS{ shift() }; }
sub is_live { return shift =~ /^live\./; }
sub kind { return entry(shift)->{kind}; }
sub follows { return @{ entry(shift)->{follows} // [] }; }

# With the plain view, and without.
sub everything { return map { $_->{name} } @DATASETS; }
sub datasets { return grep { kind($_) ne 'plain' } everything(); }

sub reads
{
	my ($name) = @_;
	my $entry = entry($name);

	return @{ $entry->{reads} } if $entry->{reads};
	return grep { $_ ne $name } uniq "@{ $entry->{define} }" =~ /\{(\w+\.\w+)\}/g;
}

# All that reads some tables, directly or not, in order.
sub downstream
{
	my (@tables) = @_;
	my %is_reached = map { $_ => 1 } @tables;

	return grep { (any { $is_reached{$_} } reads($_)) && ($is_reached{$_} = 1) } everything();
}

sub stored
{
	my ($name) = @_;

	return 'SELECT ' . columns($name) . " FROM {$name}" if !entry($name);
	return entry($name)->{stored} // "TABLE {$name}";
}

# The model of a dataset or a source, which reads nothing but the ledger.
sub model
{
	my ($name) = @_;

	return Dlt::Admin::Ledger::rows($name) if !entry($name);
	return entry($name)->{model} =~ s/\{\w+\.\w+\.(\w+)\}/$1/gr =~ s/\{(\w+\.\w+)\}/'(' . model("$1") . ')'/ger;
}

1;
