# Operations on grants, policies and owners.  What the curious role is granted lasts, so that later
# operations make their tables under it.
package Dlt::Admin::Rights;

use strict;
use warnings;

use Dlt::Admin::Pipeline;
use Dlt::Random qw(pick);

my @TEAM = qw(team.events team.customers);

sub grant_all_tables
{
	my ($db, @schemas) = @_;
	my $list = join ', ', @schemas;

	return $db->is_accepted('', "GRANT USAGE ON SCHEMA $list TO {curious}", "GRANT SELECT ON ALL TABLES IN SCHEMA $list TO {curious}");
}

# The vault's datasets are made again under the new defaults.
sub default_privileges
{
	my ($db) = @_;
	my @names = grep { /^vault\./ } Dlt::Admin::Pipeline::datasets();

	$db->run(map { "ALTER DEFAULT PRIVILEGES GRANT $_ TO {curious}" } 'SELECT ON TABLES', 'USAGE ON SCHEMAS');
	$db->run("SELECT FROM dlt.drop('{$_}')") for @names;
	$db->define(@names);
	return $db->load('', @names);
}

sub read_all_data
{
	my ($db) = @_;

	$db->run('GRANT pg_read_all_data TO {curious}');
	$db->check;
	return $db->run('REVOKE pg_read_all_data FROM {curious}');
}

# The policies of the vault come after its partitions and its rows.
sub replace_policies
{
	my ($db) = @_;
	my %conditions = ('vault.by_group' => 'grp <> 0', 'vault.highest' => 'grp <> 0', 'vault.feed' => "store <> '0'");

	for my $name (sort keys %conditions)
	{
		$db->run("DROP POLICY hide ON {$name}", "ALTER TABLE {$name} DISABLE ROW LEVEL SECURITY");
		$db->run("SELECT FROM dlt.refresh('{$name}')");
		$db->run("CREATE POLICY hide ON {$name} USING (true)", "ALTER TABLE {$name} ENABLE ROW LEVEL SECURITY");
		$db->run("ALTER POLICY hide ON {$name} USING ($conditions{$name})");
	}
	return;
}

# The analyst's view follows the policy.  The stream cannot, and loses nothing while it is stopped.
sub policies_on_sources
{
	my ($db) = @_;
	my @sources = qw(app.customers app.events);

	$db->run("CREATE POLICY few ON {$_} USING (grp <> 1)", "ALTER TABLE {$_} ENABLE ROW LEVEL SECURITY") for @sources;
	$db->names->change(team_sees => 'grp <> 1');
	$db->check('team.events');
	$db->run("DROP POLICY few ON {$_}", "ALTER TABLE {$_} DISABLE ROW LEVEL SECURITY") for @sources;
	return $db->names->change(team_sees => 'true');
}

sub revoke_and_grant
{
	my ($db) = @_;

	$db->run('REVOKE SELECT ON {app.customers}, {app.events} FROM analysts');
	$db->check(@TEAM);
	return $db->run('GRANT SELECT ON {app.customers}, {app.events} TO analysts');
}

sub change_owners
{
	my ($db) = @_;

	$db->run("ALTER TABLE {$_} OWNER TO " . pick('{analyst}', 'analyst_deputy')) for @TEAM;
	$db->run('ALTER TABLE {' . pick(qw(bronze.by_group bronze.audit silver.history silver.readings gold.ranked)) . '} OWNER TO keeper');
	return;
}

# The analyst leaves, and the curious role takes the name.
sub replace_role
{
	my ($db) = @_;
	my $name = $db->names->word('analyst');
	my $successor = $db->new_name('analyst');

	$db->run("CREATE ROLE $successor IN ROLE analysts", "REASSIGN OWNED BY $name TO $successor", "DROP OWNED BY $name", "DROP ROLE $name");
	$db->names->change(analyst => $successor);
	$db->run("ALTER ROLE {curious} RENAME TO $name");
	return $db->names->change(curious => $name);
}

sub operations
{
	return (
		'grant all tables' => sub { grant_all_tables(shift, map { "{$_}" } Dlt::Admin::Pipeline::schemas()) },
		"grant all of dlt's tables" => sub { grant_all_tables(shift, qw(dlt dlt_internal)) },
		'grant by default' => \&default_privileges,
		'grant pg_read_all_data' => \&read_all_data,
		'revoke and grant' => \&revoke_and_grant,
		'replace the policies of datasets' => \&replace_policies,
		'put policies on sources' => \&policies_on_sources,
		'change owners' => \&change_owners,
		'replace a role' => \&replace_role);
}

1;
