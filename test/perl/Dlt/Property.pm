# Runs seeded property tests.
#
# A round is one SQL script that makes its own objects in the schema "trial" and checks itself,
# printing a line that starts with FAILED for anything wrong.  So the script is all that it takes
# to replay a failure.  DLT_SEED sets the seed of the first round, and DLT_ROUNDS their number.
package Dlt::Property;

use strict;
use warnings;

use Dlt::Random qw(chance several);
use Dlt::Sql qw(difference);
use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(check_property must_hold transaction);

my $PROLOGUE = <<~'SQL';
	SET client_min_messages = warning;
	CREATE EXTENSION IF NOT EXISTS dlt;
	DROP SCHEMA IF EXISTS trial CASCADE;
	CREATE SCHEMA trial;
	SET search_path = trial;
	SQL

# Run the scripts that a function makes, up to the first that fails.  Return the lines they print.
sub check_property
{
	my ($node, $name, $default_rounds, $make_script) = @_;
	my $first_seed = $ENV{DLT_SEED} || 1;
	my $rounds = $ENV{DLT_ROUNDS} || $default_rounds;
	my @printed;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	for my $seed ($first_seed .. $first_seed + $rounds - 1)
	{
		# Neighbouring seeds would otherwise start with similar choices.
		srand($seed * 2_654_435_761 % 2**32);
		my $script = $PROLOGUE . $make_script->();
		my ($status, $output, $messages) = $node->attempt($script);
		my @lines = split /\n/, $output;
		my @failures = grep { /^FAILED/ } @lines;

		push @printed, @lines;
		next if ok($status == 0 && !@failures, "$name, seed $seed");

		my $file = "$PostgreSQL::Test::Utils::log_path/" . ("$name $seed" =~ s/\W+/_/gr) . '.sql';
		PostgreSQL::Test::Utils::append_to_file($file, $script);
		diag join "\n", $script, @failures, $messages,
		  "Replay with DLT_SEED=$seed DLT_ROUNDS=1, or run the script above, saved as $file.";
		last;
	}
	return @printed;
}

# SQL that fails the round unless a table holds exactly the rows of a query.
sub must_hold
{
	my ($table, $query, $when) = @_;
	my $difference = difference($table, $query) =~ s/\s*\n\s*/ /gr;

	return "SELECT 'FAILED $when: $table: ' || fault FROM ($difference) d (fault);\n";
}

# A transaction of statements from a function, in nested savepoints of which some are rolled back.
sub transaction
{
	my ($make_statement) = @_;

	return
		"BEGIN;\n"
	  . statements($make_statement, 2)
	  . (chance(0.1) ? "ROLLBACK;\n" : "COMMIT;\n");
}

sub statements
{
	my ($make_statement, $depth) = @_;

	return join '', several(
		1,
		$depth + 2,
		sub {
			return $make_statement->() if $depth == 0 || chance(0.8);
			return
				"SAVEPOINT s$depth;\n"
			  . statements($make_statement, $depth - 1)
			  . (chance(0.5) ? "ROLLBACK TO s$depth;\n" : '')
			  . "RELEASE s$depth;\n";
		});
}

1;
